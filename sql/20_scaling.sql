-- Scaling and filling whole tables.

-- The named columns as numbers. __dm_measures finds an infinite one from its extremes.
CREATE OR REPLACE MACRO __dm_number_columns(source, names) AS TABLE
    SELECT __dm_number_or(
        COLUMNS(__dm_names(names)), __dm_no_number(COLUMNS(__dm_names(names)), alias(COLUMNS(__dm_names(names)))))
    FROM query_table(source);

-- `measures` is one row, with a struct for each column that holds its `low` and its `high`.
-- This gives a row for each: __dm_key, its name in lower case, and __dm_m.
CREATE OR REPLACE MACRO __dm_measures(measures) AS TABLE
    SELECT lower(__dm_name) AS __dm_key, __dm_m
    FROM (
        SELECT unnest(list_value(UNPACK(alias(COLUMNS(*))))) AS __dm_name, unnest(list_value(UNPACK(COLUMNS(*)))) AS __dm_m
        FROM query_table(measures))
    WHERE CASE WHEN isinf(__dm_m.low) OR isinf(__dm_m.high) THEN __dm_infinite(__dm_name) ELSE true END;

-- The mean and the standard deviation.
CREATE OR REPLACE MACRO __dm_moments(x) AS
    [avg(x), stddev_samp(__dm_tame(x))];

CREATE OR REPLACE MACRO __dm_sound_moments(m) AS
    CASE WHEN greatest(-m.low, m.high) < 1e150 AND m.high - m.low >= 1e-150 THEN m.moments ELSE __dm_unscalable(m.low) END;

CREATE OR REPLACE MACRO __dm_scaled(x, units) AS
    (x - units[1]) / units[2];

-- By aggregates, since the windows of dm_zscore take several times as long to plan and to run.
CREATE OR REPLACE MACRO dm_normalize(source, "columns", method := 'zscore') AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS MATERIALIZED (
        FROM __dm_table_unless('__dm_given_source', __dm_not_among('method', method, ['zscore', 'minmax']))),
    __dm_measured AS (
        SELECT {
            'low': min(COLUMNS(*)),
            'high': max(COLUMNS(*)),
            'moments': CASE WHEN method = 'zscore' THEN __dm_moments(COLUMNS(*)) END}
        FROM __dm_number_columns('__dm_rows', "columns")),
    __dm_plan AS (
        SELECT map(list(__dm_key), list(CASE
            WHEN __dm_m.low IS NOT DISTINCT FROM __dm_m.high THEN [__dm_m.low, 1]
            WHEN method = 'zscore' THEN __dm_sound_moments(__dm_m)
            WHEN isinf(__dm_m.high - __dm_m.low) THEN __dm_unscalable(__dm_m.low)
            ELSE [__dm_m.low, __dm_m.high - __dm_m.low]
        END)) AS __dm_units
        FROM __dm_measures('__dm_measured')),
    __dm_marked AS (
        SELECT
            __dm_scaled(
                __dm_as_number(COLUMNS(__dm_names("columns"))),
                __dm_units[lower(alias(COLUMNS(__dm_names("columns"))))]) AS '\0__dm',
            COLUMNS(__dm_rows.*) AS '\0__dm'
        FROM __dm_rows, __dm_plan)
    FROM __dm_replaced('__dm_given_source', '__dm_marked');
COMMENT ON MACRO TABLE dm_normalize IS 'The rows, with the columns replaced by their z-scores or min-max values. Example: FROM dm_normalize(''customers'', [''age'', ''income''], method := ''minmax'')';

-- A value as a number. `amounts` has the names of the features that were no category in training.
CREATE OR REPLACE MACRO __dm_number_among(x, name, amounts) AS
    __dm_number_or(x, CASE
        WHEN list_contains(amounts, lower(name)) THEN __dm_gap_unless_word(x, name)
        ELSE TRY_CAST(CAST(x AS VARCHAR) AS DOUBLE)
    END);

-- A column's new value, in the type of `typed`, from its row as a list of numbers and one of text.
CREATE OR REPLACE MACRO __dm_transformed
    (typed BIGINT, f, numbers, texts) AS CAST(coalesce(texts[f.place], f.fill_text) AS BIGINT),
    (typed DOUBLE, f, numbers, texts) AS CASE
        WHEN isinf(numbers[f.place]) THEN __dm_infinite(f.name)
        ELSE (coalesce(numbers[f.place], f.fill) - f.center) / f.scale
    END,
    (typed, f, numbers, texts) AS cast_to_type(CASE
        WHEN f.is_category THEN coalesce(texts[f.place], f.fill_text)
        WHEN isinf(numbers[f.place]) THEN __dm_infinite(f.name)
        WHEN numbers[f.place] IS NULL THEN f.fill_text
        WHEN regexp_matches(texts[f.place], ':\d\d\.\d{7}')
            THEN error(concat('The column ''', f.name, ''' has nanoseconds, which dm_transform would lose. Cast it to TIMESTAMP.'))
        ELSE texts[f.place]
    END, typed);

CREATE OR REPLACE MACRO dm_transform(source, model) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_checked AS MATERIALIZED (
        FROM __dm_model('__dm_given_model', ['scaler', 'imputer'])
        UNION ALL BY NAME  -- So that a model of another kind gets as far as its error.
        SELECT {'__dm_spare': 0} AS outputs WHERE false),
    __dm_plan AS (
        SELECT
            map(list(lower(__dm_f.feature)), list({
                'name': __dm_f.feature,
                'place': __dm_f.__dm_column,
                'is_category': __dm_f.categories IS NOT NULL,
                'center': __dm_f.center,
                'scale': __dm_f.scale,
                'fill': coalesce(__dm_f.fill, TRY_CAST(__dm_f.fill_category AS DOUBLE)),
                'fill_text': CASE
                    WHEN __dm_f.categories IS NOT NULL THEN __dm_f.fill_category
                    WHEN __dm_f.type = 'boolean' THEN CAST(__dm_f.fill = 1 AS VARCHAR)
                    ELSE TRY(make_timestamp(CAST(__dm_f.fill * 86400000000 AS BIGINT))) || '+00'
                END})) AS __dm_by_name,
            list(lower(__dm_f.feature)) FILTER (__dm_f.categories IS NULL) AS __dm_amounts,
            list(lower(__dm_f.feature)) FILTER (__dm_f.categories IS NOT NULL
                OR (__dm_f.model = 'imputer' AND __dm_f.type NOT IN ('number', 'integer'))) AS __dm_kept
        FROM __dm_features('__dm_given_source', '__dm_checked') AS __dm_f),
    -- One row, with a column for each feature that has the type of its result.
    __dm_types AS (SELECT unnest(__dm_outputs) FROM (SELECT (SELECT __dm_checked.outputs FROM __dm_checked LIMIT 0) AS __dm_outputs)),
    __dm_steps AS (
        SELECT
            __dm_amounts,
            __dm_kept,
            {'typed': COLUMNS(__dm_types.*), 'f': __dm_by_name[lower(alias(COLUMNS(__dm_types.*)))]} AS '\0__dm_step'
        FROM __dm_types, __dm_plan),
    __dm_read AS (
        SELECT
            __dm_steps.*,
            list_value(UNPACK(__dm_number_among(COLUMNS(__dm_rows.*), alias(COLUMNS(__dm_rows.*)), __dm_amounts))) AS __dm_numbers,
            list_value(UNPACK(CASE WHEN list_contains(__dm_kept, lower(alias(COLUMNS(__dm_rows.*))))
                THEN __dm_as_category(COLUMNS(__dm_rows.*))
            END)) AS __dm_texts,
            COLUMNS(__dm_rows.*) AS '\0__dm_old'
        FROM __dm_given_source AS __dm_rows, __dm_steps),
    __dm_marked AS (
        SELECT
            __dm_transformed(
                COLUMNS('(?s)^(.*)__dm_step$').typed, COLUMNS('(?s)^(.*)__dm_step$').f, __dm_numbers, __dm_texts) AS '\1__dm',
            COLUMNS('(?s)^(.*)__dm_old$') AS '\1__dm'
        FROM __dm_read)
    SELECT * EXCLUDE (__dm_spare) FROM __dm_replaced('__dm_given_source', '__dm_marked');
COMMENT ON MACRO TABLE dm_transform IS 'The rows, with the columns of a scaler or an imputer replaced. Example: FROM dm_transform(''new_customers'', ''my_scaler'')';

-- NULL, of the type that an imputer gives a column.
CREATE OR REPLACE MACRO __dm_filled_type
    (x BOOLEAN) AS CAST(NULL AS BOOLEAN),
    (x DOUBLE) AS CAST(NULL AS DOUBLE),
    (x DATE) AS CAST(NULL AS DATE),
    (x TIMESTAMP) AS CAST(NULL AS TIMESTAMP),
    (x TIMESTAMPTZ) AS CAST(NULL AS TIMESTAMPTZ),
    (x) AS CAST(NULL AS VARCHAR);
