-- A column of any type as a feature's value, as dmsql.features reads it.

-- float64, with dates as days since 1970. NULL for a gap and for text.
CREATE OR REPLACE MACRO __dm_as_number(x) AS
    CASE
        WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE'
            THEN epoch_us(TRY_CAST(x AS TIMESTAMPTZ)) / CAST(86400000000 AS DOUBLE)
        WHEN typeof(x) = 'DATE' OR regexp_full_match(typeof(x), 'TIMESTAMP\w*')
            THEN epoch_us(TRY_CAST(x AS TIMESTAMP)) / CAST(86400000000 AS DOUBLE)
        WHEN regexp_full_match(typeof(x), 'U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DECIMAL\([\d, ]*\)')
            THEN nullif(TRY_CAST(x AS DOUBLE), CAST('NaN' AS DOUBLE))
    END;

-- Text, in which a code is the same category whether it is stored as 7 or as 7.0.
CREATE OR REPLACE MACRO __dm_as_category(x) AS
    CASE
        WHEN NOT regexp_full_match(typeof(x), 'FLOAT|DOUBLE|DECIMAL\([\d, ]*\)') THEN CAST(x AS VARCHAR)
        WHEN floor(__dm_as_number(x)) = __dm_as_number(x) AND abs(__dm_as_number(x)) < 1e18
            THEN CAST(CAST(__dm_as_number(x) AS BIGINT) AS VARCHAR)
        ELSE CAST(__dm_as_number(x) AS VARCHAR)
    END;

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

-- A feature that must be a number, named for the message.
CREATE OR REPLACE MACRO __dm_finite_feature(x, name) AS
    CASE
        WHEN coalesce(__dm_feature_type(typeof(x)), 'text') = 'text'
            THEN error(concat('The column ''', name, ''' is ', typeof(x), '. Cast it to a number, or leave it out.'))
        WHEN isinf(__dm_as_number(x))
            THEN error(concat('The column ''', name, ''' has an infinite value. Filter those rows out, or make it NULL.'))
        ELSE __dm_as_number(x)
    END;
