-- Reading a model's table, with the checks that dmsql.load makes.

-- The rows of a whole model of one of these kinds. Anything else is an error, an empty table too.
CREATE OR REPLACE MACRO __dm_model(model, kinds) AS TABLE
    WITH __dm_stored AS MATERIALIZED (
        FROM query_table(model)
        UNION ALL BY NAME  -- So that a table which is no model gets as far as its error.
        SELECT 0 AS format, '' AS "model", '' AS part, 0 AS position, 0 AS "rows", '' AS feature, '' AS type,
            [''] AS categories, 0e0 AS center, 0e0 AS scale, 0e0 AS fill, '' AS fill_category
        WHERE false),
    __dm_verdict AS (
        SELECT CASE
            WHEN count(*) = 0
                THEN error('The model is damaged: it has no rows.')
            WHEN count(__dm_stored.format) = 0
                THEN error('This is not a dmsql model: it has no format. Is the model the right argument?')
            WHEN max(__dm_stored.format) > 1
                THEN error(concat('The model has format ', max(__dm_stored.format),
                    ', and these macros read up to 1. Upgrade dmsql to use it.'))
            WHEN count(DISTINCT __dm_stored.model) > 1 OR count(__dm_stored."rows") > 1
                THEN error('The model is damaged: it mixes rows of several models.')
            WHEN NOT list_contains(kinds, min(__dm_stored.model))
                THEN error(concat('This needs a ', array_to_string(kinds, ' or '), ' model, not a ', min(__dm_stored.model), ' model.'))
            WHEN count(*) IS DISTINCT FROM max(__dm_stored."rows")
                OR count(*) <> count(DISTINCT (__dm_stored.part, __dm_stored.position))
                OR count(*) <> count(CASE WHEN __dm_stored.format = 1 AND __dm_stored.position > 0 THEN __dm_stored.model END)
                THEN error('The model is damaged: a row is missing or repeated.')
            ELSE true
        END AS __dm_whole
        FROM __dm_stored)
    SELECT __dm_stored.* FROM __dm_verdict LEFT JOIN __dm_stored ON true WHERE __dm_verdict.__dm_whole
    UNION ALL BY NAME  -- No row, but the verdict is reached even if a caller's filter empties the join.
    SELECT CAST(__dm_whole AS VARCHAR) AS part FROM __dm_verdict WHERE NOT __dm_whole;

-- The feature rows of a model (a CTE from __dm_model), each with __dm_column: the place, from 1, of
-- its column in the source. A column that is absent or of another kind is an error.
CREATE OR REPLACE MACRO __dm_features(source, checked_model) AS TABLE
    WITH __dm_columns AS (
        SELECT
            list(lower(__dm_described.column_name)) AS __dm_names,
            list(__dm_described.column_type) AS __dm_types
        FROM (DESCRIBE FROM query_table(source)) AS __dm_described),
    __dm_found AS (
        SELECT
            __dm_part.*,
            list_position(__dm_columns.__dm_names, lower(__dm_part.feature)) AS __dm_column,
            __dm_columns.__dm_types[__dm_column] AS __dm_sql_type,
            __dm_feature_type(__dm_sql_type) AS __dm_type
        FROM query_table(checked_model) AS __dm_part, __dm_columns
        WHERE __dm_part.part = 'feature')
    SELECT __dm_found.* EXCLUDE (__dm_sql_type, __dm_type)
    FROM __dm_found
    WHERE CASE
        WHEN __dm_found.feature IS NULL OR NOT coalesce(__dm_found.scale > 0 AND isfinite(__dm_found.center + __dm_found.scale), false)
            THEN error(concat('The model is damaged: the feature ''', __dm_found.feature, ''' is incomplete.'))
        WHEN __dm_column IS NULL
            THEN error(concat('The table has no column ''', __dm_found.feature, ''', which the model needs.'))
        WHEN __dm_type = __dm_found.type OR contains(__dm_sql_type, 'NULL') THEN true
        WHEN __dm_found.categories IS NULL AND __dm_type = 'text' THEN true  -- See __dm_scored_number.
        WHEN __dm_found.categories IS NOT NULL AND __dm_type NOT LIKE 'timestamp%'
            AND ('text' IN (__dm_type, __dm_found.type) OR list_has_all(['number', 'integer'], [__dm_type, __dm_found.type])) THEN true
        WHEN __dm_found.categories IS NULL
            AND (__dm_type IN ('number', 'integer', 'boolean')) = (__dm_found.type IN ('number', 'integer', 'boolean')) THEN true
        ELSE error(concat('The feature ''', __dm_found.feature, ''' is ', __dm_sql_type, ' here, but was ',
            __dm_found.type, ' in training. Cast it to the same type.'))
    END;
