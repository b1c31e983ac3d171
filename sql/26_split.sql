-- Splitting rows at random, in the same way on every engine and in every version.

-- One round of a 32-bit integer hash. No product reaches 2^63. Other engines write xor as an operator,
-- each with its own precedence, hence all the parentheses.
CREATE OR REPLACE MACRO __dm_stir(x, shift, factor) AS
    ((xor(x, (x >> shift))) * factor) & 4294967295;

-- A key's place in the shuffle. It is the key's low 31 bits under a hash that is one-to-one in
-- the next 31, so two keys never tie. Engines' own hashes differ, and md5 is slow.
CREATE OR REPLACE MACRO __dm_draw(key, seed) AS
    __dm_stir(__dm_stir(
        xor((key & 2147483647), ((((key >> 31) & 2147483647) * 739982445 + seed * 695872825 + 1759714724) & 4294967295)),
        16, 569420461), 15, 1935289751) * 2147483648 + (key & 2147483647);

CREATE OR REPLACE MACRO __dm_text_number(x) AS
    CAST('0x' || substr(md5(x), 1, 15) AS BIGINT);

-- A key of any type as a whole number, of which the shuffle reads the low 62 bits.
CREATE OR REPLACE MACRO __dm_key_number(x, name) AS
    CASE
        WHEN __dm_label(x) IS NULL
            THEN error(concat('The key ''', name, ''' has gaps. Filter those rows out, or give them keys.'))
        WHEN typeof(x) IN ('BOOLEAN', 'INTEGER', 'BIGINT') THEN TRY_CAST(x AS BIGINT)
        WHEN __dm_feature_type(typeof(x)) = 'text' THEN __dm_text_number(CAST(x AS VARCHAR))
        WHEN isinf(__dm_as_number(x)) THEN __dm_infinite(name)
        WHEN __dm_feature_type(typeof(x)) = 'timestamptz' THEN CAST(__dm_utc_micros(TRY_CAST(x AS TIMESTAMPTZ)) AS BIGINT)
        WHEN __dm_feature_type(typeof(x)) IN ('date', 'timestamp') THEN CAST(__dm_micros(TRY_CAST(x AS TIMESTAMP)) AS BIGINT)
        WHEN floor(__dm_as_number(x)) = __dm_as_number(x) AND abs(__dm_as_number(x)) < 1e37
            THEN CAST(TRY_CAST(x AS HUGEINT) % 4611686018427387904 AS BIGINT)
        ELSE error(concat('The key ''', name, ''' must be whole numbers, dates or text. Cast it to text.'))
    END;

CREATE OR REPLACE MACRO __dm_stratum_label(x, name) AS
    __dm_bytewise(CASE
        WHEN __dm_feature_type(typeof(x)) IS NULL
            THEN error(concat('The column ''', name, ''' is ', typeof(x), '. Cast it to a number, a boolean, a date or text.'))
        WHEN __dm_feature_type(typeof(x)) LIKE 'timestamp%'
            THEN error(concat('The timestamps in ''', name, ''' cannot be categories. Cast them to text.'))
        ELSE __dm_label(x)
    END);

-- The whole rows that each part is sure of. The first part always has one.
CREATE OR REPLACE MACRO __dm_sure_rows(size, shares) AS
    list_transform(shares, lambda __dm_share, __dm_j:
        greatest(CAST(floor(size * __dm_share * (1 + 1e-12)) AS BIGINT), CAST(__dm_j = 1 AS BIGINT)));

-- A stratum's spare rows go one each to the parts that are owed the most, then to those that
-- rounding took the most from. A part that already has more than its share comes last.
CREATE OR REPLACE MACRO __dm_dealt(size, shares, sure, owed) AS
    list_transform(
        list_grade_up(list_grade_up(list_transform(sure, lambda __dm_whole, __dm_j: [
            CAST(__dm_whole > size * shares[__dm_j] * (1 + 1e-12) AS BIGINT),
            -owed[__dm_j],
            CAST(floor((__dm_whole - size * shares[__dm_j]) * 1e6 + 0.5) AS BIGINT),
            __dm_j]), 'ASC'), 'ASC'),
        lambda __dm_rank: CAST(__dm_rank <= size - list_sum(sure) AS BIGINT));

-- Where each part ends, as a count of each stratum's rows. `strata` has __dm_stratum and __dm_size.
CREATE OR REPLACE MACRO __dm_part_ends(strata, shares) AS TABLE
    WITH __dm_listed AS (
        SELECT
            list(__dm_stratum ORDER BY __dm_size ASC, __dm_stratum ASC) AS __dm_codes,
            list(__dm_size ORDER BY __dm_size ASC, __dm_stratum ASC) AS __dm_sizes,
            list_transform(shares, lambda __dm_share: __dm_share / list_sum(shares)) AS __dm_shares
        FROM query_table(strata)),
    __dm_floors AS (
        SELECT
            *,
            list_transform(__dm_sizes, lambda __dm_n: __dm_sure_rows(__dm_n, __dm_shares)) AS __dm_sure,
            list_transform(range(len(shares) + 1), lambda __dm_j: CAST(floor(
                list_sum(__dm_sizes) * coalesce(list_sum(__dm_shares[1:__dm_j]), 0) * (1 + 1e-12) + 0.5) AS BIGINT)) AS __dm_marks
        FROM __dm_listed),
    __dm_owing AS (
        SELECT *, list_transform(range(1, len(shares) + 1), lambda __dm_j: CAST(
            __dm_marks[__dm_j + 1] - __dm_marks[__dm_j]
            - list_sum(list_transform(__dm_sure, lambda __dm_row: __dm_row[__dm_j])) AS BIGINT)) AS __dm_owed
        FROM __dm_floors),
    -- What the parts are owed before each stratum, and after the last.
    __dm_dealing AS (
        SELECT *, list_reduce(
            list_transform(range(1, len(__dm_sizes) + 1), lambda __dm_i: [[__dm_i]]),
            lambda __dm_past, __dm_at: list_append(__dm_past, list_transform(
                __dm_dealt(__dm_sizes[__dm_at[1][1]], __dm_shares, __dm_sure[__dm_at[1][1]], __dm_past[-1]),
                lambda __dm_extra, __dm_k: __dm_past[-1][__dm_k] - __dm_extra)),
            [__dm_owed]) AS __dm_debts
        FROM __dm_owing)
    SELECT
        unnest(__dm_codes) AS __dm_stratum,
        unnest(list_transform(__dm_sure, lambda __dm_row, __dm_i: list_transform(range(1, len(shares)), lambda __dm_j: CAST(
            list_sum(__dm_row[1:__dm_j]) + list_sum(__dm_debts[__dm_i][1:__dm_j]) - list_sum(__dm_debts[__dm_i + 1][1:__dm_j])
            AS BIGINT)))) AS __dm_ends
    FROM __dm_dealing;

-- One of 1,024 equal pieces of the shuffle: the top 10 of a place's 63 bits.
CREATE OR REPLACE MACRO __dm_bucket_of(place) AS
    place >> 53;

-- By stratum, the places past which rows are no longer train, and are test: NULL if there are none.
-- `drawn` has __dm_stratum and __dm_place. A histogram finds the bucket in which a part ends, so
-- only that bucket's keys are sorted.
CREATE OR REPLACE MACRO __dm_part_limits(drawn, shares) AS TABLE
    WITH __dm_buckets AS MATERIALIZED (
        SELECT __dm_stratum, __dm_bucket_of(__dm_place) AS __dm_bucket, count(*) AS __dm_height,
            sum(count(*)) OVER (PARTITION BY __dm_stratum ORDER BY __dm_bucket ASC) - count(*) AS __dm_before
        FROM query_table(drawn) GROUP BY __dm_stratum, __dm_bucket),
    __dm_strata AS (
        SELECT __dm_stratum, CAST(sum(__dm_height) AS BIGINT) AS __dm_size FROM __dm_buckets GROUP BY __dm_stratum),
    __dm_probes AS (
        FROM __dm_buckets
        JOIN (
            SELECT __dm_stratum, unnest(__dm_ends) AS __dm_end, generate_subscripts(__dm_ends, 1) AS __dm_part
            FROM __dm_part_ends('__dm_strata', shares)) USING (__dm_stratum)
        WHERE __dm_end - __dm_before BETWEEN 0 AND __dm_height - 1),
    __dm_near AS (
        SELECT __dm_stratum, __dm_part, __dm_end, __dm_place, count(*) AS __dm_size,
            __dm_before + sum(count(*)) OVER (PARTITION BY __dm_stratum, __dm_part ORDER BY __dm_place ASC) AS __dm_reach
        FROM (SELECT __dm_stratum, __dm_place, __dm_bucket_of(__dm_place) AS __dm_bucket FROM query_table(drawn))
        JOIN __dm_probes USING (__dm_stratum, __dm_bucket)
        GROUP BY __dm_stratum, __dm_part, __dm_end, __dm_before, __dm_place),
    -- A key's rows go to the part that holds their middle, and a stratum's first to the first part.
    __dm_lasts AS (
        SELECT __dm_stratum, __dm_part, coalesce(
            min(__dm_place - 1) FILTER (__dm_reach > __dm_size AND 2 * __dm_reach - __dm_size > 2 * __dm_end),
            max(__dm_place)) AS __dm_last
        FROM __dm_near GROUP BY __dm_stratum, __dm_part)
    SELECT
        __dm_stratum,
        min(__dm_last) FILTER (__dm_part = 1) AS __dm_last_train,
        min(__dm_last) FILTER (__dm_part = len(shares) - 1) AS __dm_last_validation
    FROM __dm_lasts GROUP BY __dm_stratum;

CREATE OR REPLACE MACRO __dm_split_fault(shares, seed) AS
    CASE
        WHEN NOT coalesce(len(shares) IN (2, 3) AND list_count(shares) = len(shares)
            AND list_min(shares) > 0 AND abs(list_sum(shares) - 1) < 1e-9, false)
            THEN concat('shares must be two or three positive numbers that add up to 1, not ', CAST(shares AS VARCHAR), '.')
        WHEN NOT coalesce(seed = floor(seed) AND seed BETWEEN 0 AND 4294967295, false)
            THEN concat('seed must be a whole number from 0 to 4,294,967,295, not ', seed, '.')
    END;

CREATE OR REPLACE MACRO dm_split(source, shares := [0.7, 0.3], key := NULL, stratify := NULL, seed := 0) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_numbered AS (
        SELECT *, row_number() OVER () AS __dm_row, 0 AS __dm_all
        FROM __dm_table_unless('__dm_given_source', __dm_split_fault(shares, seed))),
    __dm_keyed AS (
        SELECT
            *,
            __dm_key_number(COLUMNS([coalesce(key, '__dm_row')]), key) AS __dm_key,
            __dm_stratum_label(COLUMNS([coalesce(stratify, '__dm_all')]), stratify) AS __dm_class
        FROM __dm_numbered),
    __dm_rows AS MATERIALIZED (
        SELECT * EXCLUDE (__dm_all, __dm_key), __dm_draw(__dm_key, CAST(seed AS BIGINT)) AS __dm_place FROM __dm_keyed),
    __dm_ranks AS (
        SELECT __dm_class AS __dm_known, row_number() OVER (ORDER BY count(*) ASC, __dm_as_category(__dm_class) ASC) AS __dm_rarity
        FROM __dm_rows
        GROUP BY __dm_class
        QUALIFY CASE
            WHEN count(*) OVER () > 1000
                THEN error(concat('stratify: ''', stratify, ''' has more than 1,000 different values. Group them first.'))
            WHEN (SELECT list_contains(list_transform(__dm_names, lambda __dm_name: lower(__dm_name)), 'part') FROM __dm_column_names('__dm_given_source'))
                THEN error('The table already has a column ''part''. Rename it first.')
            ELSE true
        END),
    __dm_by_class AS NOT MATERIALIZED (
        SELECT __dm_rows.*, __dm_rarity AS __dm_stratum
        FROM __dm_rows JOIN __dm_ranks ON __dm_class IS NOT DISTINCT FROM __dm_known),
    -- Rows that share a key go together, with the rarest stratum among them.
    __dm_by_key AS MATERIALIZED (
        FROM __dm_rows
        JOIN (SELECT __dm_place, min(__dm_stratum) AS __dm_stratum FROM __dm_by_class GROUP BY __dm_place) USING (__dm_place)),
    __dm_drawn AS NOT MATERIALIZED (
        FROM query_table(CASE WHEN key IS NULL OR stratify IS NULL THEN '__dm_by_class' ELSE '__dm_by_key' END))
    SELECT __dm_drawn.* EXCLUDE (__dm_row, __dm_class, __dm_place, __dm_stratum), CASE
        WHEN __dm_place > __dm_last_validation THEN 'test'
        WHEN __dm_place > __dm_last_train THEN 'validation'
        ELSE 'train'
    END AS part
    FROM __dm_drawn LEFT JOIN __dm_part_limits('__dm_drawn', CAST(shares AS DOUBLE[])) USING (__dm_stratum)
    ORDER BY __dm_row ASC;
COMMENT ON MACRO TABLE dm_split IS 'The rows plus `part`: train or test, with validation between them for three shares. Example: FROM dm_split(''customers'', [0.6, 0.2, 0.2], key := ''id'', stratify := ''churned'')';
