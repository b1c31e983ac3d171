-- A column of any type as a feature's value, as dmsql.features reads it.

-- Text, or an ENUM, as text that compares by its bytes, whatever collation its column has.
CREATE OR REPLACE MACRO __dm_bytewise
    (x VARCHAR) AS x COLLATE "binary",
    (x) AS x;

-- Microseconds since 1970: of a date or a plain timestamp, and of one with a time zone.
CREATE OR REPLACE MACRO __dm_micros(x) AS
    coalesce(
        CAST(epoch_us(x) AS DOUBLE),
        CASE WHEN x > '1970-01-01' THEN CAST('Infinity' AS DOUBLE) WHEN x < '1970-01-01' THEN CAST('-Infinity' AS DOUBLE) END);

CREATE OR REPLACE MACRO __dm_utc_micros(x) AS
    __dm_micros(x);

-- Parquet's statistics leave NaN out, so DuckDB would take isnan(x) or x = NaN for false, unread.
CREATE OR REPLACE MACRO __dm_is_number(x) AS
    isfinite(x) OR isinf(x);

-- float64, with dates as days since 1970, if the type has a number. Numbers have an overload, which
-- takes a seventh of the time to plan that tests of typeof do. So x cannot be an aggregate.
CREATE OR REPLACE MACRO __dm_number_or
    (x DOUBLE, otherwise) AS CASE WHEN __dm_is_number(x) THEN CAST(x AS DOUBLE) END,
    (x, otherwise) AS CASE
        WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE' THEN __dm_utc_micros(TRY_CAST(x AS TIMESTAMPTZ)) / 86400e6
        WHEN regexp_full_match(typeof(x), 'DATE|TIMESTAMP\w*') THEN __dm_micros(TRY_CAST(x AS TIMESTAMP)) / 86400e6
        WHEN typeof(x) = 'BOOLEAN' THEN TRY_CAST(x AS DOUBLE)
        ELSE otherwise
    END;

-- NULL for a gap and for text.
CREATE OR REPLACE MACRO __dm_as_number(x) AS
    __dm_number_or(x, NULL);

-- Text, in which a code is the same category whether it is stored as 7 or as 7.0.
CREATE OR REPLACE MACRO __dm_as_category(x) AS
    CASE
        WHEN NOT regexp_full_match(typeof(x), 'FLOAT|DOUBLE|DECIMAL\([\d, ]*\)') THEN CAST(x AS VARCHAR)
        WHEN NOT __dm_is_number(TRY_CAST(x AS DOUBLE)) THEN NULL
        WHEN floor(TRY_CAST(x AS DOUBLE)) = TRY_CAST(x AS DOUBLE) AND abs(TRY_CAST(x AS DOUBLE)) < 1e18
            THEN CAST(CAST(TRY_CAST(x AS DOUBLE) AS BIGINT) AS VARCHAR)
        ELSE CAST(TRY_CAST(x AS DOUBLE) AS VARCHAR)
    END COLLATE "binary";

-- What a model's `type` column calls a DuckDB type. NULL if no feature can have it.
CREATE OR REPLACE MACRO __dm_feature_type(sql_type) AS
    CASE
        WHEN regexp_full_match(sql_type, 'U?[A-Z]*INT(EGER)?') THEN 'integer'
        WHEN regexp_full_match(sql_type, 'FLOAT|DOUBLE|"?NULL"?|DECIMAL\([\d, ]*\)') THEN 'number'
        WHEN sql_type IN ('BOOLEAN', 'DATE') THEN lower(sql_type)
        WHEN sql_type = 'TIMESTAMP WITH TIME ZONE' THEN 'timestamptz'
        WHEN regexp_full_match(sql_type, 'TIMESTAMP\w*') THEN 'timestamp'
        WHEN regexp_full_match(sql_type, '(?s)VARCHAR|UUID|ENUM\(.*\)') THEN 'text'
    END;

CREATE OR REPLACE MACRO __dm_infinite(name) AS
    error(concat('The column ''', name, ''' has an infinite value. Filter those rows out, or make it NULL.'));

CREATE OR REPLACE MACRO __dm_no_number(x, name) AS
    error(concat('The column ''', name, ''' is ', typeof(x), '. Cast it to a number, or leave it out.'));

-- A feature that must be a number, named for the message.
CREATE OR REPLACE MACRO __dm_finite_feature(x, name) AS
    CASE WHEN isinf(__dm_as_number(x))
        THEN __dm_infinite(name)
        ELSE __dm_number_or(x, __dm_no_number(x, name))
    END;

-- Text that is more than a gap. A reader may give a column of nothing but gaps the type of text.
CREATE OR REPLACE MACRO __dm_is_word(x) AS
    __dm_bytewise(CAST(x AS VARCHAR)) NOT IN ('NA', 'N/A', 'n/a', '#N/A', '?', 'NULL', 'null', 'NaN', 'nan', '-');

CREATE OR REPLACE MACRO __dm_gap_unless_word(x, name) AS
    CASE WHEN __dm_is_word(x)
        THEN error(concat('The feature ''', name, ''' is VARCHAR here, but was not text in training. Cast it to the same type.'))
    END;

-- A feature that was a number or a date in training, from the rows to score.
CREATE OR REPLACE MACRO __dm_scored_number(x, name) AS
    CASE WHEN isinf(__dm_as_number(x))
        THEN __dm_infinite(name)
        ELSE __dm_number_or(x, __dm_gap_unless_word(x, name))
    END;
