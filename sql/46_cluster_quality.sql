-- The sums of squares and the silhouette of any labelling, on numeric features.

CREATE OR REPLACE MACRO __dm_quality_fault(names, scale, missing) AS
    coalesce(
        __dm_not_among('scale', coalesce(scale, 'zscore'), ['zscore', 'minmax']),
        __dm_not_among('With no Python, missing', missing, ['error', 'drop']),
        __dm_features_fault(names));

-- A number from 0 to 1 that depends on the values alone. dmsql.queries.samples.key is its twin.
CREATE OR REPLACE MACRO __dm_sample_key(numbers, magnitudes) AS
    CAST((CAST(list_sum(list_transform(numbers, lambda __dm_x, __dm_j: floor(__dm_x *
        ((1 + 1000 * sqrt(sqrt(__dm_j + 0.5)) % 1) * pow(2, 40) / greatest(magnitudes[__dm_j], 1e-200)))))
        AS BIGINT) + 4503599627370496) % 2147483647 * 1327217885 % 2147483647 AS DOUBLE) * (1 / 2147483647);

-- The rows of the silhouette, from a CTE of distinct rows with their copies, keys and chances.
-- Copies are drawn together, so where that shows, each row gets the chances of all its copies.
CREATE OR REPLACE MACRO __dm_drawn(distinct_rows) AS TABLE
    WITH __dm_verdict AS (
        SELECT pow(sum(__dm_copies / __dm_chance * __dm_lucky) - sum(__dm_copies), 2) > 16 * sum(__dm_variance)
            OR sum(__dm_copies * __dm_variance) > 4 * sum(__dm_variance) AS __dm_lumpy
        FROM (
            SELECT *, CAST(__dm_key < __dm_chance AS INTEGER) AS __dm_lucky,
                __dm_lucky * __dm_copies * (1 - __dm_chance) / pow(__dm_chance, 2) AS __dm_variance
            FROM query_table(distinct_rows))),
    __dm_final AS (
        SELECT * REPLACE (least(1, CASE WHEN __dm_lumpy THEN __dm_copies ELSE 1 END * __dm_chance) AS __dm_chance)
        FROM query_table(distinct_rows), __dm_verdict)
    SELECT row_number() OVER () AS __dm_id, __dm_cluster, __dm_point, __dm_copies,
        __dm_copies / __dm_chance AS __dm_weight
    FROM __dm_final WHERE __dm_key < __dm_chance;

-- The mean silhouette of a CTE from __dm_drawn. A row alone in its cluster has width 0.
CREATE OR REPLACE MACRO __dm_silhouette(drawn) AS TABLE
    WITH __dm_sums AS (
        SELECT
            __dm_a.__dm_id,
            any_value(__dm_a.__dm_weight) AS __dm_own_weight,
            any_value(__dm_a.__dm_cluster = __dm_b.__dm_cluster) AS __dm_is_own,
            sum(__dm_b.__dm_weight * list_distance(__dm_a.__dm_point, __dm_b.__dm_point)) AS __dm_sum,
            sum(CASE WHEN __dm_a.__dm_id = __dm_b.__dm_id THEN __dm_b.__dm_copies - 1 ELSE __dm_b.__dm_weight END)
                AS __dm_size
        FROM query_table(drawn) AS __dm_a, query_table(drawn) AS __dm_b
        GROUP BY __dm_a.__dm_id, __dm_b.__dm_cluster),
    __dm_means AS (
        SELECT
            any_value(__dm_own_weight) AS __dm_weight,
            min(__dm_ratio(__dm_sum, __dm_size)) FILTER (__dm_is_own) AS __dm_own,
            min(__dm_ratio(__dm_sum, __dm_size)) FILTER (NOT __dm_is_own) AS __dm_other
        FROM __dm_sums GROUP BY __dm_id)
    SELECT CASE WHEN count(__dm_other) > 0 THEN weighted_avg(
        coalesce(__dm_ratio(__dm_other - __dm_own, greatest(__dm_own, __dm_other)), 0), __dm_weight)
    END AS __dm_width
    FROM __dm_means;

CREATE OR REPLACE MACRO dm_cluster_quality(source, features, cluster, scale := 'zscore', missing := 'error') AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS MATERIALIZED (
        SELECT __dm_key AS __dm_cluster, __dm_values
        FROM __dm_labelled_values(
            __dm_unless(__dm_quality_fault(__dm_names(features), scale, missing), '__dm_given_source'),
            __dm_names(features), cluster)
        WHERE CASE
            WHEN __dm_key IS NOT NULL AND list_count(__dm_values) = len(__dm_values) THEN true
            WHEN missing = 'drop' THEN false
            ELSE error(concat('The column ''', coalesce(__dm_names(features)[list_position(__dm_values, NULL)], cluster),
                ''' has gaps. Pass missing := ''drop'' to leave those rows out.'))
        END),
    __dm_cells AS NOT MATERIALIZED (
        SELECT __dm_cluster, unnest(__dm_values) AS __dm_x, generate_subscripts(__dm_values, 1) AS __dm_j FROM __dm_rows),
    __dm_units AS MATERIALIZED (
        SELECT
            list(__dm_low ORDER BY __dm_j ASC) AS __dm_lows,
            list(CASE
                WHEN __dm_low = __dm_high OR scale IS NULL THEN 1
                WHEN scale = 'zscore' THEN __dm_deviation
                ELSE __dm_high - __dm_low
            END ORDER BY __dm_j ASC) AS __dm_scales,
            list(greatest(-__dm_low, __dm_high) ORDER BY __dm_j ASC) AS __dm_magnitudes
        FROM (
            SELECT __dm_j, min(__dm_x) AS __dm_low, max(__dm_x) AS __dm_high, stddev_samp(__dm_x) AS __dm_deviation
            FROM __dm_cells GROUP BY __dm_j)),
    __dm_moments AS (
        SELECT
            count(*) AS __dm_size,
            count(*) * var_pop((__dm_x - __dm_lows[__dm_j]) / __dm_scales[__dm_j]) AS __dm_within,
            avg((__dm_x - __dm_lows[__dm_j]) / __dm_scales[__dm_j]) AS __dm_mean,
            __dm_mean - sum(__dm_mean * __dm_size) OVER (PARTITION BY __dm_j) / sum(__dm_size) OVER (PARTITION BY __dm_j)
                AS __dm_offset
        FROM __dm_cells, __dm_units GROUP BY __dm_cluster, __dm_j),
    __dm_chances AS (
        SELECT __dm_cluster, CASE
            WHEN count(*) OVER () > 10000
                THEN error(concat('The column ''', cluster, ''' has more than 10,000 different values, which is the limit on clusters.'))
            ELSE least(1, greatest(5000 / sum(count(*)) OVER (), least(30, 5000 / count(*) OVER ()) / count(*)))
        END AS __dm_chance
        FROM __dm_rows GROUP BY __dm_cluster),
    __dm_distinct AS MATERIALIZED (
        SELECT
            __dm_cluster, __dm_copies, __dm_chance,
            __dm_sample_key(__dm_values, __dm_magnitudes) AS __dm_key,
            list_transform(__dm_values, lambda __dm_x, __dm_j: (__dm_x - __dm_lows[__dm_j]) / __dm_scales[__dm_j])
                AS __dm_point
        FROM (SELECT *, count(*) AS __dm_copies FROM __dm_rows GROUP BY __dm_cluster, __dm_values)
        JOIN __dm_chances USING (__dm_cluster), __dm_units),
    __dm_sample AS MATERIALIZED (FROM __dm_drawn('__dm_distinct')),
    __dm_squares AS (
        SELECT sum(__dm_within) AS __dm_wss, sum(__dm_size * __dm_offset * __dm_offset) AS __dm_bss FROM __dm_moments)
    SELECT __dm_wss AS wss, __dm_bss AS bss, __dm_wss + __dm_bss AS tss, __dm_width AS silhouette
    FROM __dm_squares, __dm_silhouette('__dm_sample')
    WHERE CASE WHEN __dm_wss IS NULL THEN error('The table has no row to measure.') ELSE true END;
COMMENT ON MACRO TABLE dm_cluster_quality IS 'The sums of squares and the mean silhouette of any labelling. Example: FROM dm_cluster_quality(''scored'', [''age'', ''income''], ''cluster'')';
