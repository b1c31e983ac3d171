-- Cutting a dendrogram. Its n leaves are nodes 1 to n, and merge s makes node n + s.

CREATE OR REPLACE MACRO __dm_instead_of(x, replacement) AS
    replacement;

CREATE OR REPLACE MACRO dm_cut(model, k := NULL, height := NULL, name := 'cluster') AS TABLE
    WITH RECURSIVE __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_checked AS MATERIALIZED (
        FROM __dm_model('__dm_given_model', ['dendrogram'])
        UNION ALL BY NAME  -- So that a model of another kind gets as far as its error.
        SELECT NULL AS id, 0 AS "left", 0 AS "right", CAST(0 AS DOUBLE) AS height, {'__dm_spare': 0} AS outputs
        WHERE false),
    __dm_merges AS (
        SELECT
            __dm_checked.position AS __dm_step,
            [__dm_checked."left", __dm_checked."right"] AS __dm_children,
            max(__dm_checked.height) OVER (ORDER BY __dm_checked.position ASC) AS __dm_reached
        FROM __dm_checked
        WHERE __dm_checked.part = 'merge'),
    __dm_leaves AS (
        SELECT __dm_checked.position AS __dm_leaf, __dm_checked.id AS __dm_id
        FROM __dm_checked
        WHERE __dm_checked.part = 'leaf'),
    __dm_size AS MATERIALIZED (
        SELECT CASE
            WHEN (k IS NULL) = (height IS NULL) THEN error('dm_cut needs either k or height, and not both.')
            WHEN k IS NOT NULL AND NOT coalesce(list_contains(range(1, count(*) + 1), TRY_CAST(k AS DOUBLE)), false)
                THEN error(concat('k must be a whole number from 1 to ', count(*), ', not ', k, '.'))
            WHEN height < 0 OR NOT isfinite(CAST(height AS DOUBLE))
                THEN error(concat('height must be a number of 0 or more, not ', height, '.'))
            WHEN count(DISTINCT __dm_id) < count(*) OR range(1, 2 * count(*) - 1) IS DISTINCT FROM (
                SELECT list_sort(coalesce(flatten(list(__dm_children)), []), 'ASC') FROM __dm_merges)
                THEN error(concat('The model ''', model, ''' is damaged: its merges do not form a tree.'))
            ELSE count(*)
        END AS __dm_n
        FROM __dm_leaves),
    __dm_parents AS (
        SELECT unnest(__dm_children) AS __dm_node, __dm_n + __dm_step AS __dm_parent
        FROM __dm_merges, __dm_size
        WHERE coalesce(__dm_step <= __dm_n - TRY_CAST(k AS BIGINT), __dm_reached <= CAST(height AS DOUBLE) * (1 + 1e-9))),
    -- Each round doubles how far up a node has climbed.
    __dm_climb AS (
        SELECT __dm_node, coalesce(__dm_parent, __dm_node) AS __dm_top, __dm_n AS __dm_left
        FROM (SELECT unnest(range(1, 2 * __dm_n)) AS __dm_node, __dm_n FROM __dm_size)
        LEFT JOIN __dm_parents USING (__dm_node)
        UNION ALL
        SELECT __dm_below.__dm_node, __dm_above.__dm_top, __dm_below.__dm_left // 2
        FROM __dm_climb AS __dm_below JOIN __dm_climb AS __dm_above ON __dm_below.__dm_top = __dm_above.__dm_node
        WHERE __dm_below.__dm_left > 0),
    __dm_grouped AS (
        SELECT
            __dm_leaf,
            __dm_id,
            count(*) OVER (PARTITION BY __dm_top) AS __dm_members,
            min(__dm_leaf) OVER (PARTITION BY __dm_top) AS __dm_first
        FROM __dm_leaves JOIN __dm_climb ON __dm_node = __dm_leaf AND __dm_left = 0),
    -- The id column takes its name from the field of `outputs`.
    __dm_named AS (
        SELECT
            __dm_instead_of(COLUMNS(__dm_outputs.*), __dm_id) AS '\0',
            dense_rank() OVER (ORDER BY __dm_members DESC, __dm_first ASC) AS __dm_new_1,
            __dm_leaf
        FROM __dm_grouped, (SELECT unnest(first(__dm_checked.outputs)) FROM __dm_checked) AS __dm_outputs),
    __dm_ordered AS (SELECT * EXCLUDE (__dm_leaf) FROM __dm_named ORDER BY __dm_leaf ASC)
    SELECT * EXCLUDE (__dm_spare) FROM __dm_added('__dm_ordered', '__dm_ordered', [name]);
COMMENT ON MACRO TABLE dm_cut IS 'Each id of a dendrogram with its cluster, for k clusters or at a height. Example: FROM dm_cut(''my_dendrogram'', k := 4)';
