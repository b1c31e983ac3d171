-- How a table macro reaches a table and its columns from their names.
--
-- Macros are substituted, not called, so a user's name could capture one of ours, or the reverse.
-- Hence every internal name starts with __dm_, and every other column is qualified.
-- Every sort names its direction, because a session can reverse the default.

-- A name with dots or quotes around it is read as SQL would read it, and any other letter for letter.
--
-- Each public macro opens the user's tables itself, as the CTEs __dm_given_..., and passes on those
-- names. DuckDB takes a macro that reaches itself through a view for endless recursion, so a shared
-- macro that opened a user's view would fail whenever that view called another of ours.
CREATE OR REPLACE MACRO __dm_table_name(source) AS
    CASE
        WHEN source IS NULL THEN error('The name of a table cannot be NULL.')
        WHEN contains(source, '.') OR starts_with(source, '"') THEN source
        ELSE '"' || replace(source, '"', '""') || '"'
    END;

-- The name, unless there is a fault to report. As a table's name, it is checked even if no row is read.
CREATE OR REPLACE MACRO __dm_unless(fault, source) AS
    CASE WHEN fault IS NULL THEN source ELSE error(fault) END;

CREATE OR REPLACE MACRO __dm_table_unless(source, fault) AS TABLE
    FROM query_table(__dm_unless(fault, source));

-- The fault, if an option is none of its choices.
CREATE OR REPLACE MACRO __dm_not_among(name, value, choices) AS
    CASE WHEN NOT coalesce(list_contains(choices, value), false)
        THEN concat(name, ' must be one of ''', array_to_string(choices, ''', '''), ''', not ''', value, '''.')
    END;

-- One name, a list of them or NULL, as a list.
CREATE OR REPLACE MACRO __dm_names
    (names VARCHAR) AS list_filter([names], lambda __dm_name: __dm_name IS NOT NULL),
    (names) AS coalesce(CAST(names AS VARCHAR[]), []);

-- One row, with the table's column names as a list.
CREATE OR REPLACE MACRO __dm_column_names(source) AS TABLE
    SELECT list(__dm_described.column_name) AS __dm_names
    FROM (DESCRIBE FROM query_table(source)) AS __dm_described;

CREATE OR REPLACE MACRO __dm_nothing(x) AS
    NULL;

-- Columns replaced in place, types and all. `marked` has the new columns and then the old ones,
-- each with __dm after its name: DuckDB renames the second of a pair, so the pattern skips it.
CREATE OR REPLACE MACRO __dm_replaced(source, marked) AS TABLE
    SELECT __dm_nothing(COLUMNS(*)) FROM query_table(source) WHERE false
    UNION ALL BY NAME
    SELECT COLUMNS('(?s)^(.*)__dm$') AS '\1' FROM query_table(marked);

-- `rows` has the source's columns and then __dm_new_1, __dm_new_2, ... This gives those their
-- `names`, leaves out any beyond them, and refuses to overwrite a column of the source.
CREATE OR REPLACE MACRO __dm_added(source, "rows", names) AS TABLE
    FROM query(concat(
        'SELECT COLUMNS(lambda __dm_name: NOT starts_with(__dm_name, ''__dm_new_''))',
        array_to_string(list_transform(names, lambda __dm_name, __dm_place: CASE
            WHEN coalesce(__dm_name, '') = '' THEN error('A new column needs a name.')
            ELSE concat(', __dm_new_', __dm_place, ' AS "', replace(__dm_name, '"', '""'), '"')
        END), ''),
        ' FROM ', "rows"))
    WHERE (
        SELECT CASE WHEN count(*) = 0 THEN true ELSE error(concat(
            'The table already has a column ''', min(__dm_described.column_name), '''. Rename it, or pass name := with another.'))
        END
        FROM (DESCRIBE FROM query_table(source)) AS __dm_described
        WHERE list_contains(list_transform(names, lambda __dm_name: lower(__dm_name)), lower(__dm_described.column_name)));
