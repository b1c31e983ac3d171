-- Removing the rows that lie far from the rest.

-- The least and the greatest value to keep. The slack keeps a value that lies exactly on a limit.
CREATE OR REPLACE MACRO __dm_widened(low, high, reach) AS [
    low - reach * (1 + 1e-10) - abs(low) * 1e-14,
    high + reach * (1 + 1e-10) + abs(high) * 1e-14];

CREATE OR REPLACE MACRO __dm_fences(m, method, threshold) AS
    CASE
        WHEN m.low IS NOT DISTINCT FROM m.high THEN [m.low, m.high]
        WHEN method = 'zscore' THEN __dm_widened(m.moments[1], m.moments[1], coalesce(threshold, 3) * __dm_sound_moments(m)[2])
        ELSE __dm_widened(m.quartiles[1], m.quartiles[2], coalesce(threshold, 1.5) * (m.quartiles[2] - m.quartiles[1]))
    END;

CREATE OR REPLACE MACRO __dm_is_inside(x, fences) AS
    coalesce(x BETWEEN fences[1] AND fences[2], true);

CREATE OR REPLACE MACRO dm_remove_outliers(source, "columns", method := 'iqr', threshold := NULL) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS NOT MATERIALIZED (
        FROM __dm_table_unless('__dm_given_source', coalesce(
            __dm_not_among('method', method, ['iqr', 'zscore']),
            CASE WHEN NOT (threshold >= 0 AND isfinite(CAST(threshold AS DOUBLE)))
                THEN concat('threshold must be a number of 0 or more, not ', threshold, '.')
            END))),
    __dm_measured AS (
        SELECT {
            'low': min(COLUMNS(*)),
            'high': max(COLUMNS(*)),
            'moments': CASE WHEN method = 'zscore' THEN __dm_moments(COLUMNS(*)) END,
            'quartiles': CASE WHEN method = 'iqr' THEN quantile_cont(COLUMNS(*), [0.25, 0.75]) END}
        FROM __dm_number_columns('__dm_rows', "columns")),
    __dm_plan AS (
        SELECT map(list(__dm_key), list(__dm_fences(__dm_m, method, CAST(threshold AS DOUBLE)))) AS __dm_limits
        FROM __dm_measures('__dm_measured'))
    SELECT __dm_rows.*
    FROM __dm_rows, __dm_plan
    WHERE __dm_is_inside(
        __dm_as_number(COLUMNS(__dm_names("columns"))),
        __dm_limits[lower(alias(COLUMNS(__dm_names("columns"))))]);
COMMENT ON MACRO TABLE dm_remove_outliers IS 'The rows with no value past 1.5 IQR from the quartiles, or with method := ''zscore'' past 3 standard deviations. Example: FROM dm_remove_outliers(''customers'', [''income''])';
