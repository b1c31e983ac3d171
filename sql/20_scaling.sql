-- Scaling and filling whole tables.

CREATE OR REPLACE MACRO dm_normalize(source, "columns", method := 'zscore') AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS (
        FROM __dm_table_unless('__dm_given_source', __dm_not_among('method', method, ['zscore', 'minmax']))),
    __dm_read AS (
        SELECT
            __dm_finite_feature(COLUMNS(__dm_names("columns")), alias(COLUMNS(__dm_names("columns")))) AS '\0__dm_new',
            COLUMNS(*) AS '\0__dm_old'
        FROM __dm_rows),
    __dm_marked AS (
        SELECT
            CASE WHEN method = 'zscore'
                THEN dm_zscore(COLUMNS('(?s)^(.*)__dm_new$'))
                ELSE dm_minmax(COLUMNS('(?s)^(.*)__dm_new$'))
            END AS '\1__dm',
            COLUMNS('(?s)^(.*)__dm_old$') AS '\1__dm'
        FROM __dm_read)
    FROM __dm_replaced('__dm_given_source', '__dm_marked');
COMMENT ON MACRO TABLE dm_normalize IS 'The rows, with the columns replaced by their z-scores or min-max values. Example: FROM dm_normalize(''customers'', [''age'', ''income''], method := ''minmax'')';

-- A column's new value, as text that casts exactly to whatever type the model gives it.
CREATE OR REPLACE MACRO __dm_transformed(x, f) AS
    CASE
        WHEN f IS NULL THEN NULL
        WHEN f.is_category THEN coalesce(__dm_as_category(x), f.fill_category)
        WHEN f.keeps_type AND __dm_scored_number(x, f.name) IS NOT NULL THEN CAST(x AS VARCHAR)
        WHEN f.keeps_type THEN f.fill_text
        ELSE CAST((coalesce(__dm_scored_number(x, f.name), f.fill) - f.center) / f.scale AS VARCHAR)
    END;

CREATE OR REPLACE MACRO dm_transform(source, model) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_checked AS MATERIALIZED (
        FROM __dm_model('__dm_given_model', ['scaler', 'imputer'])
        UNION ALL BY NAME  -- So that a model of another kind gets as far as its error.
        SELECT {'__dm_spare': 0} AS outputs WHERE false),
    __dm_plan AS (
        SELECT map(list(lower(__dm_f.feature)), list({
            'name': __dm_f.feature,
            'is_category': __dm_f.categories IS NOT NULL,
            'keeps_type': __dm_f.model = 'imputer' AND __dm_f.type NOT IN ('number', 'integer'),
            'center': __dm_f.center,
            'scale': __dm_f.scale,
            'fill': __dm_f.fill,
            'fill_category': __dm_f.fill_category,
            'fill_text': CASE
                WHEN __dm_f.type = 'boolean' THEN CAST(__dm_f.fill = 1 AS VARCHAR)
                ELSE TRY(make_timestamp(CAST(__dm_f.fill * 86400000000 AS BIGINT))) || '+00'
            END})) AS __dm_by_name
        FROM __dm_features('__dm_given_source', '__dm_checked') AS __dm_f),
    __dm_read AS (
        SELECT
            __dm_transformed(
                COLUMNS(__dm_rows.*), __dm_plan.__dm_by_name[lower(alias(COLUMNS(__dm_rows.*)))]),
            0 AS __dm_spare,
            struct_pack(UNPACK(COLUMNS(__dm_rows.*))) AS __dm_old
        FROM __dm_given_source AS __dm_rows, __dm_plan),
    __dm_packed AS (
        SELECT struct_pack(UNPACK(COLUMNS(* EXCLUDE (__dm_old)))) AS __dm_new, __dm_old FROM __dm_read),
    __dm_typed AS (
        SELECT
            unnest(cast_to_type(__dm_new, (SELECT __dm_checked.outputs FROM __dm_checked LIMIT 0))),
            __dm_old
        FROM __dm_packed),
    __dm_marked AS (
        SELECT COLUMNS(* EXCLUDE (__dm_spare, __dm_old)) AS '\0__dm', COLUMNS(__dm_old.*) AS '\0__dm' FROM __dm_typed)
    FROM __dm_replaced('__dm_given_source', '__dm_marked');
COMMENT ON MACRO TABLE dm_transform IS 'The rows, with the columns of a scaler or an imputer replaced. Example: FROM dm_transform(''new_customers'', ''my_scaler'')';

-- NULL, of the type that an imputer gives a column.
CREATE OR REPLACE MACRO __dm_filled_type
    (x BOOLEAN) AS CAST(NULL AS BOOLEAN),
    (x DOUBLE) AS CAST(NULL AS DOUBLE),
    (x DATE) AS CAST(NULL AS DATE),
    (x TIMESTAMP) AS CAST(NULL AS TIMESTAMP),
    (x TIMESTAMPTZ) AS CAST(NULL AS TIMESTAMPTZ),
    (x) AS CAST(NULL AS VARCHAR);
