-- The distances between all pairs of rows, on numeric features.

CREATE OR REPLACE MACRO __dm_features_fault(names) AS
    CASE
        WHEN len(names) = 0 THEN 'features must name at least one column.'
        WHEN list_unique(list_transform(names, lambda __dm_name: lower(__dm_name))) < len(names)
            THEN 'features names a column twice.'
    END;

-- Each row of a table as its `label` and the list of its features, in the order in which they were named.
CREATE OR REPLACE MACRO __dm_labelled_values(checked_source, names, label) AS TABLE
    WITH __dm_read AS (
        SELECT
            __dm_bytewise(__dm_label(COLUMNS([label]))) AS __dm_key,
            list_value(UNPACK(lower(alias(COLUMNS(names))))) AS __dm_order,
            list_value(UNPACK(__dm_finite_feature(COLUMNS(names), alias(COLUMNS(names))))) AS __dm_found
        FROM query_table(checked_source))
    SELECT
        __dm_key,
        list_transform(names, lambda __dm_name: __dm_found[list_position(__dm_order, lower(__dm_name))]) AS __dm_values
    FROM __dm_read;

CREATE OR REPLACE MACRO __dm_distance_fault(names, metric, scale, square, missing, categorical) AS
    coalesce(
        __dm_not_among('metric', metric, [
            'euclidean', 'manhattan', 'chebyshev', 'cosine', 'matching', 'jaccard', 'gower', 'taxonomy', 'haversine']),
        __dm_not_among('scale', coalesce(scale, 'zscore'), ['zscore', 'minmax']),
        __dm_not_among('missing', missing, ['error', 'drop', 'impute']),
        __dm_features_fault(names),
        CASE
            WHEN metric = 'haversine' AND len(names) <> 2
                THEN 'haversine needs two numeric features, the latitude and then the longitude.'
            WHEN square THEN 'square needs Python. In SQL, PIVOT the pairs ON b USING first(distance).'
            WHEN len(__dm_names(categorical)) > 0 THEN 'categorical needs dmsql.install(con).'
        END);

-- A row for each cell: its row's id, its feature's place in `names`, and its value.
CREATE OR REPLACE MACRO __dm_cells_by_id(checked_source, names, id) AS TABLE
    WITH __dm_numbered AS (SELECT *, row_number() OVER () AS __dm_row FROM query_table(checked_source))
    SELECT __dm_key AS __dm_id, generate_subscripts(__dm_values, 1) AS __dm_place, unnest(__dm_values) AS __dm_value
    FROM __dm_labelled_values('__dm_numbered', names, coalesce(id, '__dm_row'))
    QUALIFY CASE
        WHEN __dm_key IS NULL
            THEN error(concat('The id ''', id, ''' is missing in some rows. Fill it in, or leave out id to number the rows.'))
        WHEN count(*) OVER (PARTITION BY __dm_key) > 1
            THEN error(concat('The id ''', id, ''' has the value ', __dm_key,
                ' more than once. Choose a column that tells the rows apart, or leave out id to number them.'))
        ELSE true
    END;

-- `__dm_differences`, of lists whose cells are checked. A gap stays NULL.
CREATE OR REPLACE MACRO __dm_plain_differences(a, b) AS
    list_transform(a, lambda __dm_x, __dm_j: abs(__dm_x - b[__dm_j]));

CREATE OR REPLACE MACRO dm_distance_matrix(
    source, features, id := NULL, metric := 'euclidean', scale := NULL, square := false,
    missing := 'error', categorical := NULL
) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS (
        FROM __dm_table_unless(
            '__dm_given_source', __dm_distance_fault(__dm_names(features), metric, scale, square, missing, categorical))),
    __dm_kept AS MATERIALIZED (
        FROM __dm_cells_by_id('__dm_rows', __dm_names(features), id)
        QUALIFY missing <> 'drop' OR bool_and(__dm_value IS NOT NULL) OVER (PARTITION BY __dm_id)),
    __dm_filled AS (
        SELECT __dm_id, __dm_place, coalesce(__dm_value, CASE
            WHEN missing = 'impute' AND count(__dm_value) OVER __dm_feature > 0 THEN median(__dm_value) OVER __dm_feature
            WHEN missing = 'impute' OR metric <> 'gower' THEN error(concat(
                'distance_matrix cannot use every row: ', __dm_names(features)[__dm_place], ' has gaps. ',
                'Pass missing := ''impute'' to fill them with the median, or missing := ''drop'' to leave those rows out.'))
        END) AS __dm_number
        FROM __dm_kept
        WINDOW __dm_feature AS (PARTITION BY __dm_place)),
    __dm_scaled AS (
        SELECT __dm_id, __dm_place, CASE
            WHEN metric = 'gower' THEN dm_minmax(__dm_number, per := __dm_place)
            WHEN metric NOT IN ('euclidean', 'manhattan', 'chebyshev', 'cosine') OR scale IS NULL THEN __dm_number
            WHEN scale = 'zscore' THEN dm_zscore(__dm_number, per := __dm_place)
            ELSE dm_minmax(__dm_number, per := __dm_place)
        END AS __dm_coordinate
        FROM __dm_filled),
    __dm_verdict AS (
        SELECT CASE WHEN count(*) > 0 THEN true
            ELSE error('distance_matrix cannot use this table: it is empty, or no row is free of gaps.') END AS __dm_usable
        FROM __dm_kept),
    __dm_points AS MATERIALIZED (
        SELECT __dm_id, list(__dm_coordinate ORDER BY __dm_place ASC) AS __dm_point
        FROM __dm_verdict LEFT JOIN __dm_scaled ON true
        WHERE __dm_usable
        GROUP BY __dm_id)
    SELECT __dm_a.__dm_id AS a, __dm_b.__dm_id AS b, CASE metric
        -- The cells are checked by now, and the scalar macros would check them again for every pair.
        WHEN 'euclidean' THEN list_distance(__dm_a.__dm_point, __dm_b.__dm_point)
        WHEN 'manhattan' THEN list_sum(__dm_plain_differences(__dm_a.__dm_point, __dm_b.__dm_point))
        WHEN 'chebyshev' THEN list_max(__dm_plain_differences(__dm_a.__dm_point, __dm_b.__dm_point))
        WHEN 'cosine' THEN __dm_number(list_cosine_distance(__dm_a.__dm_point, __dm_b.__dm_point))
        WHEN 'gower' THEN list_avg(__dm_plain_differences(__dm_a.__dm_point, __dm_b.__dm_point))
        WHEN 'matching' THEN dm_matching(__dm_a.__dm_point, __dm_b.__dm_point)
        WHEN 'jaccard' THEN dm_jaccard(__dm_a.__dm_point, __dm_b.__dm_point)
        WHEN 'taxonomy' THEN dm_taxonomy(__dm_a.__dm_point, __dm_b.__dm_point)
        WHEN 'haversine' THEN dm_haversine(__dm_a.__dm_point, __dm_b.__dm_point)
    END AS distance
    -- In a CASE, or ids that are all equal would let the planner skip the query and its checks.
    FROM __dm_points AS __dm_a JOIN __dm_points AS __dm_b ON CASE WHEN __dm_a.__dm_id < __dm_b.__dm_id THEN true END
    ORDER BY __dm_a.__dm_id ASC, __dm_b.__dm_id ASC;
COMMENT ON MACRO TABLE dm_distance_matrix IS 'The distance of every pair of rows, as a, b, distance with a < b. Example: FROM dm_distance_matrix(''customers'', [''age'', ''income''], ''name'', scale := ''zscore'')';
