-- How the formulas read their operands: in float64, with NaN missing like NULL.

CREATE OR REPLACE MACRO __dm_nan() AS
    CAST('NaN' AS DOUBLE);

CREATE OR REPLACE MACRO __dm_number(x) AS
    CASE WHEN __dm_is_number(CAST(x AS DOUBLE)) THEN CAST(x AS DOUBLE) END;

CREATE OR REPLACE MACRO __dm_is_finite(x) AS
    isfinite(x);

-- As two equalities, which the statistics of a table or a file can rule out unread.
CREATE OR REPLACE MACRO __dm_is_infinite(x) AS
    CAST(x AS DOUBLE) = CAST('Infinity' AS DOUBLE) OR CAST(x AS DOUBLE) = CAST('-Infinity' AS DOUBLE);

CREATE OR REPLACE MACRO __dm_finite(x) AS
    CASE WHEN isfinite(CAST(x AS DOUBLE)) THEN CAST(x AS DOUBLE)
        WHEN isinf(CAST(x AS DOUBLE))
        THEN error('Cannot scale or measure an infinite value. Filter it out, or make it NULL.')
    END;

-- A value of any type, which keeps that type.
CREATE OR REPLACE MACRO __dm_label(x) AS
    CASE WHEN typeof(x) IN ('FLOAT', 'DOUBLE') AND NOT __dm_is_number(TRY_CAST(x AS DOUBLE))
        THEN NULL
        ELSE x
    END;

CREATE OR REPLACE MACRO __dm_ratio(numerator, denominator) AS
    CAST(numerator AS DOUBLE) / nullif(CAST(denominator AS DOUBLE), 0);

-- NULL for a number so large that a variance would overflow, which DuckDB treats as an error.
CREATE OR REPLACE MACRO __dm_tame(x) AS
    CASE WHEN abs(x) < CAST('1e150' AS DOUBLE) THEN x END;

-- Text for a driver to compare. Each dialect adds its collation by bytes.
CREATE OR REPLACE MACRO __dm_text(x) AS
    CAST(x AS VARCHAR);

-- Polars needs telling that an instant keeps its own time zone.
CREATE OR REPLACE MACRO __dm_filled_instant(x, fill) AS
    coalesce(x, fill);

CREATE OR REPLACE MACRO __dm_from_micros(x) AS
    make_timestamp(CAST(x AS BIGINT));

CREATE OR REPLACE MACRO __dm_from_utc_micros(x) AS
    make_timestamptz(CAST(x AS BIGINT));

-- A costly column. Unless it looks random, a filter on it would compute it again. Only a NULL
-- pays for drawing the number.
CREATE OR REPLACE MACRO __dm_once(x) AS
    coalesce(x, CASE WHEN random() > 2 THEN NULL END);
