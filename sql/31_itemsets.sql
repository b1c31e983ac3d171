-- Apriori with no Python, one level of itemsets a step.

CREATE OR REPLACE MACRO __dm_whole_fault(name, value) AS
    CASE WHEN value < 1 OR value <> floor(value)
        THEN name || ' must be a whole number of 1 or more, not ' || value || '.'
    END;

CREATE OR REPLACE MACRO __dm_share_fault(name, value) AS
    CASE WHEN NOT coalesce(value BETWEEN 0 AND 1, false)
        THEN name || ' must be a share from 0 to 1, not ' || coalesce(CAST(value AS VARCHAR), 'NULL') || '.'
            || CASE WHEN value > 1 AND value <= 100 THEN ' For ' || value || '%, write ' || value / 100 || '.' ELSE '' END
    END;

CREATE OR REPLACE MACRO __dm_too_many(what, most) AS
    error('These settings give more than ' || format('{:,}', CAST(most AS BIGINT)) || ' ' || what
        || '. Raise min_support or min_count, or set max_size.');

-- How many non-empty subsets of `total` items have at most `size` of them.
CREATE OR REPLACE MACRO __dm_subsets(total, size) AS
    list_sum(list_transform(
        range(1, least(coalesce(total, 0), size, 64) + 1),
        lambda __dm_k: exp(least(lgamma(total + 1) - lgamma(__dm_k + 1) - lgamma(total - __dm_k + 1), 100))));

-- Each row is a frequent itemset. Its tails are what is left of its baskets after its last item,
-- rare items first, with equal tails merged and weighted, so that no step goes back to the table.
CREATE OR REPLACE MACRO __dm_apriori(source, basket, item, min_support, min_count, max_size, most) AS TABLE
    WITH RECURSIVE __dm_rows AS MATERIALIZED (
        SELECT __dm_row.__dm_basket, __dm_row.__dm_items
        FROM __dm_basket_rows(__dm_unless(coalesce(
            __dm_share_fault('min_support', min_support),
            __dm_whole_fault('min_count', min_count),
            __dm_whole_fault('max_size', max_size),
            __dm_whole_fault('max_results', coalesce(most, 0))), source), basket, item) AS __dm_row
    ),
    __dm_held AS MATERIALIZED (FROM __dm_basket_items('__dm_rows')),
    __dm_counted AS (
        SELECT CASE WHEN count(*) = 0
            THEN error('The table has no rows.')
            ELSE count(DISTINCT __dm_row.__dm_basket)
        END AS baskets
        FROM __dm_rows AS __dm_row
    ),
    __dm_totals AS MATERIALIZED (
        SELECT
            __dm_counted.baskets,
            -- The product may round either way, so the division has the last word.
            CAST(round(__dm_counted.baskets * CAST(min_support AS DOUBLE)) AS BIGINT) AS nearest,
            coalesce(min_count, nearest + CAST(nearest / __dm_counted.baskets < CAST(min_support AS DOUBLE) AS INTEGER)) AS needed,
            greatest(most, 10000000) + 20 * (SELECT count(*) FROM __dm_held) AS room
        FROM __dm_counted
    ),
    __dm_codes AS MATERIALIZED (
        SELECT __dm_held.__dm_item, CAST(row_number() OVER (ORDER BY count(*) ASC, __dm_held.__dm_item ASC) AS INTEGER) AS code
        FROM __dm_held
        GROUP BY __dm_held.__dm_item
        HAVING count(*) >= (SELECT __dm_totals.needed FROM __dm_totals)
    ),
    __dm_coded AS (
        SELECT list_sort(list(__dm_codes.code), 'ASC') AS tail
        FROM __dm_held JOIN __dm_codes ON __dm_codes.__dm_item = __dm_held.__dm_item
        GROUP BY __dm_held.__dm_basket
    ),
    __dm_levels AS (
        SELECT
            CAST([] AS INTEGER[]) AS codes,
            CAST(0 AS BIGINT) AS count,
            list({'tail': __dm_tail.tail, 'weight': __dm_tail.weight}) AS tails
        FROM (SELECT __dm_coded.tail, count(*) AS weight FROM __dm_coded GROUP BY __dm_coded.tail) AS __dm_tail
        -- Every part of a basket that is frequent by itself is frequent too.
        HAVING CASE
            WHEN __dm_subsets(
                max(CASE WHEN __dm_tail.weight >= (SELECT __dm_totals.needed FROM __dm_totals) THEN len(__dm_tail.tail) ELSE 0 END),
                max_size) > most + 0.5
                THEN __dm_too_many('itemsets', most)
            ELSE true
        END
        UNION ALL
        (
            WITH __dm_open AS MATERIALIZED (
                SELECT row_number() OVER () AS node, __dm_level.codes, __dm_level.tails
                FROM __dm_levels AS __dm_level
                WHERE len(__dm_level.tails) > 0
            ),
            __dm_tails AS MATERIALIZED (
                SELECT
                    __dm_open.node,
                    len(__dm_open.codes) + 1 < coalesce(max_size, 64) AS grows,
                    unnest(__dm_open.tails, recursive := true)
                FROM __dm_open
            ),
            __dm_steps AS NOT MATERIALIZED (
                SELECT
                    __dm_tail.*,
                    unnest(__dm_tail.tail) AS code,
                    unnest(range(len(__dm_tail.tail) - 1, -1, -1)) AS later
                FROM __dm_tails AS __dm_tail
            ),
            __dm_frequent AS MATERIALIZED (
                SELECT
                    __dm_step.node,
                    __dm_step.code,
                    CAST(sum(__dm_step.weight) AS BIGINT) AS count,
                    sum(__dm_step.later) FILTER (__dm_step.grows) AS work
                FROM __dm_steps AS __dm_step, __dm_totals
                GROUP BY __dm_step.node, __dm_step.code
                HAVING sum(__dm_step.weight) >= max(__dm_totals.needed)
            ),
            __dm_growing AS (
                FROM __dm_frequent
                WHERE __dm_frequent.work > 0 AND (
                    -- Carrying an itemset on costs about as much as twenty steps.
                    SELECT CASE WHEN sum(nullif(__dm_frequent.work, 0) + 20) > max(__dm_totals.room)
                        THEN error('These settings need more than ' || format('{:,}', max(__dm_totals.room))
                            || ' steps at one level. Raise min_support or min_count, set max_size, raise'
                            || ' max_results to allow more steps, or run dmsql.install, which needs fewer.')
                        ELSE true
                    END
                    FROM __dm_frequent, __dm_totals)
            ),
            __dm_merged AS (
                SELECT
                    __dm_step.node,
                    __dm_step.code,
                    __dm_step.tail[-__dm_step.later:] AS rest,
                    CAST(sum(__dm_step.weight) AS BIGINT) AS weight
                FROM __dm_steps AS __dm_step SEMI JOIN __dm_growing
                    ON __dm_growing.node = __dm_step.node AND __dm_growing.code = __dm_step.code
                WHERE __dm_step.later > 0
                GROUP BY ALL
            ),
            __dm_rests AS (
                SELECT __dm_merged.node, __dm_merged.code, list({'tail': __dm_merged.rest, 'weight': __dm_merged.weight}) AS tails
                FROM __dm_merged
                GROUP BY __dm_merged.node, __dm_merged.code
            )
            SELECT list_append(__dm_open.codes, __dm_frequent.code), __dm_frequent.count, __dm_rests.tails
            FROM __dm_frequent
            JOIN __dm_open ON __dm_open.node = __dm_frequent.node
            LEFT JOIN __dm_rests ON __dm_rests.node = __dm_frequent.node AND __dm_rests.code = __dm_frequent.code
        )
    ),
    __dm_found AS MATERIALIZED (
        SELECT __dm_level.codes, __dm_level.count
        FROM __dm_levels AS __dm_level
        WHERE __dm_level.count > 0
        LIMIT most + 1
    ),
    __dm_names AS (SELECT list(__dm_codes.__dm_item ORDER BY __dm_codes.code ASC) AS names FROM __dm_codes)
    SELECT
        list_sort(list_select(__dm_names.names, __dm_found.codes), 'ASC') AS itemset,
        __dm_found.count,
        __dm_totals.baskets
    FROM __dm_found, __dm_names, __dm_totals
    WHERE (SELECT CASE WHEN count(*) > most THEN __dm_too_many('itemsets', most) ELSE true END FROM __dm_found);

CREATE OR REPLACE MACRO dm_frequent_itemsets(
    source, basket, item, min_support := 0.01, min_count := NULL, max_size := NULL, max_results := 10000000
) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source)))
    SELECT __dm_set.itemset, __dm_set.count, __dm_support(__dm_set.count, __dm_set.baskets) AS support
    FROM __dm_apriori('__dm_given_source', basket, item, min_support, min_count, max_size, max_results) AS __dm_set
    ORDER BY __dm_set.count DESC, __dm_set.itemset ASC;
COMMENT ON MACRO TABLE dm_frequent_itemsets IS 'The sets of items that at least min_support of the baskets hold, commonest first. Example: FROM dm_frequent_itemsets(''sales'', ''basket'', ''item'', min_support := 0.01)';
