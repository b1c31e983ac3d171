-- Baskets as they come: a long table or a list column, one basket a line, or one a row.

-- A number that no other row has. It need not be the same the next time.
CREATE OR REPLACE MACRO __dm_row_id() AS
    row_number() OVER ();

-- The distinct values of a group. DuckDB's own DISTINCT keeps a table of all the rows besides.
CREATE OR REPLACE MACRO __dm_set_of(x) AS
    list_distinct(list(x));

-- A row for each row of the source. With no basket column, the row number stands in.
CREATE OR REPLACE MACRO __dm_basket_rows(source, basket, item) AS TABLE
    WITH __dm_picked AS (
        SELECT
            COLUMNS([coalesce(basket, '__dm_place')]) AS __dm_basket,
            COLUMNS([item]) AS __dm_items
        FROM (SELECT *, row_number() OVER () AS __dm_place FROM query_table(source)) AS __dm_numbered
    )
    SELECT
        CASE
            WHEN basket IS NULL AND typeof(__dm_row.__dm_items) NOT LIKE '%]'
                THEN error('basket can be NULL only if item is a list column, and ' || item || ' is not one.')
            WHEN __dm_label(__dm_row.__dm_basket) IS NULL
                THEN error('The basket column ' || basket || ' has gaps. Filter those rows out, or give them an id.')
            ELSE __dm_bytewise(__dm_row.__dm_basket)
        END AS __dm_basket,
        __dm_row.__dm_items
    FROM __dm_picked AS __dm_row;

-- A row for each item of each basket. Going two deep unnests a list column and leaves any other.
CREATE OR REPLACE MACRO __dm_basket_items(basket_rows) AS TABLE
    SELECT DISTINCT __dm_row.__dm_basket, __dm_bytewise(__dm_row.__dm_item) AS __dm_item
    FROM (
        SELECT __dm_row.__dm_basket, unnest([__dm_row.__dm_items], max_depth := 2) AS __dm_item
        FROM query_table(basket_rows) AS __dm_row
    ) AS __dm_row
    WHERE __dm_label(__dm_row.__dm_item) IS NOT NULL;

-- One item of a line: in quotes if they enclose all of it, and otherwise up to the separator.
CREATE OR REPLACE MACRO __dm_item_pattern(separator) AS
    '(?: *"(?:[^"]|"")*" *|[^\n' || regexp_escape(separator) || ']*)';

CREATE OR REPLACE MACRO __dm_trim(text) AS
    CASE WHEN unicode(text) NOT BETWEEN 33 AND 126 OR unicode(right(text, 1)) NOT BETWEEN 33 AND 126
        THEN regexp_replace(text, '^[\s\xA0]+|[\s\xA0]+$', '', 'g')
        ELSE text
    END;

CREATE OR REPLACE MACRO __dm_unquote(text) AS
    CASE
        WHEN NOT starts_with(text, '"') THEN text
        WHEN regexp_full_match(text, '"(?:[^"]|"")*"') THEN __dm_trim(replace(text[2:-2], '""', '"'))
        WHEN contains(text[2:], '"') THEN text
        ELSE error('A quote is never closed, at the item ' || text || '. Close it, or remove it.')
    END;

-- `texts` has a filename and a content for each file.
CREATE OR REPLACE MACRO __dm_parse_baskets(texts, separator) AS TABLE
    WITH __dm_files AS (
        -- A spreadsheet may put a byte-order mark and a line such as sep=; before the first basket.
        SELECT __dm_file.filename, regexp_replace(
            replace(replace(__dm_file.content, chr(13) || chr(10), chr(10)), chr(13), chr(10)),
            '^\x{FEFF}?(sep=.\n)?',
            '') || chr(10) AS content
        FROM query_table(CASE
            WHEN length(separator) = 1 AND separator NOT IN ('"', chr(10), chr(13)) THEN texts
            ELSE error('separator must be one character, such as a comma or a space, not "' || coalesce(separator, 'NULL') || '".')
        END) AS __dm_file
    ),
    __dm_split AS (
        SELECT __dm_file.filename, CASE
            WHEN contains(__dm_file.content, '"') THEN regexp_extract_all(
                __dm_file.content,
                '(' || __dm_item_pattern(separator) || '(?:' || regexp_escape(separator)
                    || __dm_item_pattern(separator) || ')*)\n',
                1)
            ELSE string_split(__dm_file.content, chr(10))
        END AS lines
        FROM __dm_files AS __dm_file
    ),
    __dm_lines AS (
        SELECT
            __dm_file.filename,
            unnest(__dm_file.lines) AS line,
            unnest(range(len(__dm_file.lines))) AS place
        FROM __dm_split AS __dm_file
    ),
    __dm_cells AS (
        SELECT __dm_line.filename, __dm_line.place, list_filter(
            list_transform(
                CASE WHEN contains(__dm_line.line, '"')
                    THEN regexp_extract_all(
                        __dm_line.line || separator,
                        '(' || __dm_item_pattern(separator) || ')' || regexp_escape(separator),
                        1)
                    ELSE string_split(__dm_line.line, separator)
                END,
                lambda __dm_cell: __dm_unquote(__dm_trim(__dm_cell))),
            lambda __dm_cell: __dm_cell <> '') AS items
        FROM __dm_lines AS __dm_line
    ),
    __dm_baskets AS MATERIALIZED (
        SELECT
            row_number() OVER (ORDER BY __dm_line.filename ASC, __dm_line.place ASC) AS basket,
            __dm_line.items
        FROM __dm_cells AS __dm_line
        WHERE len(__dm_line.items) > 0
    ),
    -- Another separator that would split more of the lines than this one does.
    __dm_rival AS (
        SELECT mode(__dm_line.mark) AS mark
        FROM (
            SELECT
                __dm_line.items,
                nullif(nullif(regexp_extract(__dm_line.items[1], '[,;\t|]'), ''), separator) AS mark
            FROM __dm_baskets AS __dm_line
        ) AS __dm_line
        HAVING count(__dm_line.mark) > greatest(count_if(len(__dm_line.items) > 1), count(*) / 4)
    )
    SELECT __dm_line.basket, unnest(__dm_line.items) AS item
    FROM (
        FROM __dm_baskets AS __dm_line
        WHERE (
            SELECT CASE WHEN count(*) = 0 THEN true ELSE error(
                'Most lines are not split by "' || separator || '". Set separator to '
                || replace('"' || any_value(__dm_rival.mark) || '"', '"' || chr(9) || '"', 'a tab') || '.') END
            FROM __dm_rival)
        ORDER BY __dm_line.basket ASC
    ) AS __dm_line;

CREATE OR REPLACE MACRO dm_read_baskets(path, separator := ',') AS TABLE
    WITH __dm_texts AS (
        SELECT __dm_file.filename, __dm_file.content FROM read_text(path) AS __dm_file
        UNION ALL
        SELECT NULL, error('No file matches ' || path || '.') FROM glob(path) HAVING count(*) = 0
    )
    FROM __dm_parse_baskets('__dm_texts', separator);
COMMENT ON MACRO TABLE dm_read_baskets IS 'A file with one basket a line, as rows of basket and item. Example: FROM dm_read_baskets(''till.csv'', separator := '';'')';

CREATE OR REPLACE MACRO dm_baskets(source, columns, id := NULL) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_rows AS (
        SELECT
            COLUMNS([coalesce(id, '__dm_place')]) AS basket,
            __dm_numbered.__dm_place AS place,
            list_value(unpack({
                'name': concat(alias(COLUMNS(columns))),
                'text': CAST(__dm_label(COLUMNS(columns)) AS VARCHAR),
                'number': CASE WHEN __dm_feature_type(typeof(COLUMNS(columns))) IN ('boolean', 'integer', 'number')
                    THEN TRY_CAST(COLUMNS(columns) AS DOUBLE) END
            })) AS cells
        FROM (SELECT *, row_number() OVER () AS __dm_place FROM __dm_given_source) AS __dm_numbered
    ),
    __dm_cells AS (
        SELECT __dm_row.basket, __dm_row.place, unnest(__dm_row.cells, recursive := true)
        FROM __dm_rows AS __dm_row
    ),
    __dm_flags AS (
        SELECT __dm_cell.name, bool_and(coalesce(__dm_cell.number IN (0, 1), false)) AS is_flag
        FROM __dm_cells AS __dm_cell
        WHERE __dm_cell.text IS NOT NULL
        GROUP BY __dm_cell.name
    ),
    __dm_items AS (
        SELECT
            __dm_cell.place,
            __dm_cell.name,
            __dm_cell.name || CASE
                WHEN __dm_flag.is_flag THEN ''
                WHEN __dm_cell.number = 0 THEN '=' || ltrim(__dm_cell.text, '-')  -- Rounding gives -0.0.
                ELSE '=' || __dm_cell.text
            END AS item
        FROM __dm_cells AS __dm_cell JOIN __dm_flags AS __dm_flag ON __dm_flag.name = __dm_cell.name
        WHERE __dm_cell.text IS NOT NULL AND (NOT __dm_flag.is_flag OR __dm_cell.number = 1)
    )
    -- A row with no items is kept, with a NULL one, because it still counts as a basket.
    SELECT __dm_row.basket, __dm_item.item
    FROM __dm_rows AS __dm_row LEFT JOIN __dm_items AS __dm_item ON __dm_item.place = __dm_row.place
    ORDER BY __dm_row.place ASC, list_position(list_transform(columns, lambda __dm_name: lower(__dm_name)), lower(__dm_item.name)) ASC;
COMMENT ON MACRO TABLE dm_baskets IS 'A one-hot or survey table as rows of basket and item. A true/false or 0/1 column gives its name, any other name=value. Example: FROM dm_baskets(''survey'', [''smoker'', ''region''], id := ''person'')';
