-- Scoring with a stored k-means model.

-- One row: the model as lists. A number has one coordinate, and a category feature one a category.
CREATE OR REPLACE MACRO __dm_kmeans_plan(source, model) AS TABLE
    WITH __dm_checked AS MATERIALIZED (
        FROM __dm_model(model, ['kmeans'])
        UNION ALL BY NAME  -- So that a model of another kind gets as far as its error.
        SELECT 0 AS cluster, '' AS category, CAST(0 AS DOUBLE) AS mean WHERE false),
    __dm_inputs AS MATERIALIZED (FROM __dm_features(source, '__dm_checked')),
    __dm_centroids AS (
        SELECT
            __dm_c.cluster,
            list((__dm_c.mean - __dm_f.center) / __dm_f.scale ORDER BY __dm_c.position ASC) AS __dm_centroid,
            list({
                'name': __dm_f.feature,
                'place': __dm_f.__dm_column,
                'category': __dm_c.category,
                'center': __dm_f.center,
                'scale': __dm_f.scale,
                'fill': __dm_f.fill,
                'fill_category': __dm_f.fill_category
            } ORDER BY __dm_c.position ASC) AS __dm_axes,
            count(*) FILTER (isfinite(__dm_c.mean) AND __dm_f.feature IS NOT NULL) AS __dm_known
        FROM __dm_checked AS __dm_c
        LEFT JOIN __dm_inputs AS __dm_f ON __dm_f.feature = __dm_c.feature
        WHERE __dm_c.part = 'centroid'
        GROUP BY __dm_c.cluster)
    SELECT
        list(__dm_centroid ORDER BY __dm_centroids.cluster ASC) AS __dm_centroids,
        any_value(__dm_axes) AS __dm_axes,
        -- Text is read for categories, and to refuse it where a number belongs.
        (SELECT list(lower(__dm_f.feature))
            FROM __dm_inputs AS __dm_f
            JOIN (DESCRIBE FROM query_table(source)) AS __dm_d ON lower(__dm_d.column_name) = lower(__dm_f.feature)
            WHERE __dm_f.categories IS NOT NULL OR __dm_feature_type(__dm_d.column_type) = 'text') AS __dm_text_names
    FROM __dm_centroids
    HAVING CASE
        WHEN bool_and(__dm_known = len(__dm_centroid)) AND count(DISTINCT __dm_centroids.__dm_axes) = 1 THEN true
        ELSE error('The model is damaged: a centroid is incomplete.')
    END;

CREATE OR REPLACE MACRO __dm_coordinate(axis, numbers, texts) AS
    CASE
        WHEN axis.category IS NOT NULL
            THEN CAST(coalesce(texts[axis.place], axis.fill_category) = axis.category AS DOUBLE)
        WHEN texts[axis.place] IS NOT NULL AND __dm_is_word(texts[axis.place])
            THEN __dm_scored_number(texts[axis.place], axis.name)
        WHEN isinf(numbers[axis.place]) THEN __dm_infinite(axis.name)
        ELSE (coalesce(numbers[axis.place], axis.fill) - axis.center) / axis.scale
    END;

CREATE OR REPLACE MACRO dm_kmeans_predict(source, model, name := 'cluster') AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_plan AS MATERIALIZED (FROM __dm_kmeans_plan('__dm_given_source', '__dm_given_model')),
    __dm_read AS (
        SELECT
            __dm_rows.*,
            __dm_plan.*,
            list_value(UNPACK(__dm_as_number(COLUMNS(__dm_rows.*)))) AS __dm_numbers,
            list_value(UNPACK(
                CASE WHEN list_contains(__dm_text_names, lower(alias(COLUMNS(__dm_rows.*))))
                    THEN __dm_as_category(COLUMNS(__dm_rows.*))
                END)) AS __dm_texts
        FROM __dm_given_source AS __dm_rows, __dm_plan),
    __dm_encoded AS (
        SELECT *, list_transform(__dm_axes, lambda __dm_axis:
            coalesce(__dm_coordinate(__dm_axis, __dm_numbers, __dm_texts), __dm_nan())) AS __dm_point
        FROM __dm_read),
    -- Each later cluster seems a hair farther, so that rounding never settles a tie.
    __dm_measured AS (
        SELECT *, list_transform(__dm_centroids, lambda __dm_centroid, __dm_place:
            list_distance(__dm_centroid, __dm_point) * (1 + 5e-12 * (__dm_place - 1))) AS __dm_distances
        FROM __dm_encoded),
    __dm_scored AS (
        SELECT
            * EXCLUDE (__dm_centroids, __dm_axes, __dm_text_names, __dm_numbers, __dm_texts, __dm_point, __dm_distances),
            CASE WHEN NOT isnan(__dm_distances[1])
                THEN CAST(list_position(__dm_distances, list_min(__dm_distances)) AS BIGINT)
            END AS __dm_new_1
        FROM __dm_measured)
    FROM __dm_added('__dm_given_source', '__dm_scored', [name]);
COMMENT ON MACRO TABLE dm_kmeans_predict IS 'The rows plus cluster, the number of the nearest centroid of a k-means model. Example: FROM dm_kmeans_predict(''new_customers'', ''segments'')';
