-- Removing the rows that lie far from the rest.

-- The least and the greatest value to keep. The slack keeps a value that lies exactly on a limit.
CREATE OR REPLACE MACRO __dm_widened(low, high, reach) AS [
    low - reach * (1 + 1e-10) - abs(low) * 1e-14,
    high + reach * (1 + 1e-10) + abs(high) * 1e-14];

CREATE OR REPLACE MACRO __dm_fences(x, method, threshold) AS
    CASE
        WHEN min(x) = max(x) THEN [min(x), max(x)]
        WHEN method = 'zscore' THEN __dm_widened(avg(x), avg(x), coalesce(threshold, 3) * stddev_samp(x))
        ELSE __dm_widened(quantile_cont(x, 0.25), quantile_cont(x, 0.75),
            coalesce(threshold, 1.5) * (quantile_cont(x, 0.75) - quantile_cont(x, 0.25)))
    END;

CREATE OR REPLACE MACRO dm_remove_outliers(source, "columns", method := 'iqr', threshold := NULL) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS NOT MATERIALIZED (
        FROM __dm_table_unless('__dm_given_source', coalesce(
            __dm_not_among('method', method, ['iqr', 'zscore']),
            CASE WHEN NOT (threshold >= 0 AND isfinite(CAST(threshold AS DOUBLE)))
                THEN concat('threshold must be a number of 0 or more, not ', threshold, '.')
            END))),
    __dm_values AS (
        SELECT __dm_finite_feature(COLUMNS(__dm_names("columns")), alias(COLUMNS(__dm_names("columns"))))
        FROM __dm_rows),
    __dm_each AS (SELECT __dm_fences(COLUMNS(*), method, CAST(threshold AS DOUBLE)) FROM __dm_values),
    __dm_limits AS (SELECT map(list_value(UNPACK(alias(COLUMNS(*)))), list_value(UNPACK(COLUMNS(*)))) AS __dm_by_name FROM __dm_each)
    SELECT __dm_rows.*
    FROM __dm_rows
    WHERE coalesce(
        __dm_as_number(COLUMNS(__dm_names("columns")))
            BETWEEN (FROM __dm_limits)[alias(COLUMNS(__dm_names("columns")))][1]
            AND (FROM __dm_limits)[alias(COLUMNS(__dm_names("columns")))][2],
        true);
COMMENT ON MACRO TABLE dm_remove_outliers IS 'The rows with no value past 1.5 IQR from the quartiles, or with method := ''zscore'' past 3 standard deviations. Example: FROM dm_remove_outliers(''customers'', [''income''])';
