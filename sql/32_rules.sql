-- Association rules with no Python, and rules in words.

CREATE OR REPLACE MACRO dm_association_rules(
    source, basket, item, min_support := 0.01, min_count := NULL, min_confidence := 0.5,
    min_lift := NULL, max_size := NULL, max_consequent := NULL, max_results := 10000000
) AS TABLE
    WITH RECURSIVE __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_sets AS MATERIALIZED (
        FROM __dm_apriori(
            __dm_unless(coalesce(
                __dm_share_fault('min_confidence', min_confidence),
                CASE WHEN min_lift < 0 THEN 'min_lift must be a number of 0 or more, not ' || min_lift || '.' END,
                __dm_whole_fault('max_consequent', max_consequent),
                __dm_whole_fault('max_results', coalesce(max_results, 0))), '__dm_given_source'),
            basket, item, min_support, min_count, max_size, greatest(max_results, 10000000))
    ),
    -- Moving an item to the consequent never raises the confidence, so only confident rules grow.
    __dm_grown AS (
        SELECT
            __dm_set.itemset AS antecedent,
            __dm_set.itemset[:0] AS consequent,
            CAST(1 AS BIGINT) AS place,
            __dm_set.count AS count_xy,
            __dm_set.count AS count_x
        FROM __dm_sets AS __dm_set
        UNION ALL
        (
            WITH __dm_open AS MATERIALIZED (
                FROM __dm_grown AS __dm_rule
                WHERE len(__dm_rule.antecedent) > 1 AND len(__dm_rule.consequent) < coalesce(max_consequent, 64)
            ),
            __dm_moves AS (
                SELECT __dm_rule.*, unnest(range(__dm_rule.place, len(__dm_rule.antecedent) + 1)) AS moved
                FROM __dm_open AS __dm_rule
                WHERE (
                    SELECT CASE WHEN sum(len(__dm_open.antecedent) - __dm_open.place + 1) > greatest(max_results, 10000000)
                        THEN __dm_too_many('candidate rules', greatest(max_results, 10000000))
                        ELSE true
                    END
                    FROM __dm_open)
            )
            SELECT
                __dm_set.itemset,
                list_append(__dm_move.consequent, __dm_move.antecedent[__dm_move.moved]),
                __dm_move.moved,
                __dm_move.count_xy,
                __dm_set.count
            FROM __dm_moves AS __dm_move JOIN __dm_sets AS __dm_set
                ON __dm_set.itemset = __dm_move.antecedent[:__dm_move.moved - 1] || __dm_move.antecedent[__dm_move.moved + 1:]
            WHERE __dm_confidence(__dm_move.count_xy, __dm_set.count) >= CAST(min_confidence AS DOUBLE)
        )
    ),
    __dm_rules AS MATERIALIZED (
        SELECT
            __dm_rule.antecedent,
            __dm_rule.consequent,
            __dm_rule.count_xy AS count,
            __dm_support(__dm_rule.count_xy, __dm_y.baskets) AS support,
            __dm_confidence(__dm_rule.count_xy, __dm_rule.count_x) AS confidence,
            __dm_lift(__dm_rule.count_xy, __dm_rule.count_x, __dm_y.count, __dm_y.baskets) AS lift,
            __dm_support(__dm_rule.count_x, __dm_y.baskets) AS antecedent_support,
            __dm_support(__dm_y.count, __dm_y.baskets) AS consequent_support,
            __dm_leverage(__dm_rule.count_xy, __dm_rule.count_x, __dm_y.count, __dm_y.baskets) AS leverage,
            __dm_conviction(__dm_rule.count_xy, __dm_rule.count_x, __dm_y.count, __dm_y.baskets) AS conviction
        FROM __dm_grown AS __dm_rule JOIN __dm_sets AS __dm_y ON __dm_y.itemset = __dm_rule.consequent
        WHERE lift >= CAST(coalesce(min_lift, 0) AS DOUBLE)
        LIMIT max_results + 1
    )
    FROM __dm_rules AS __dm_rule
    WHERE (SELECT CASE WHEN count(*) > max_results THEN __dm_too_many('rules', max_results) ELSE true END FROM __dm_rules)
    ORDER BY __dm_rule.lift DESC, __dm_rule.count DESC, __dm_rule.antecedent ASC, __dm_rule.consequent ASC;
COMMENT ON MACRO TABLE dm_association_rules IS 'Rules antecedent -> consequent that pass the thresholds, highest lift first. Example: FROM dm_association_rules(''sales'', ''basket'', ''item'', min_support := 0.01, min_confidence := 0.5)';

CREATE OR REPLACE MACRO __dm_in_words(items) AS
    CASE WHEN len(items) > 1 THEN array_to_string(items[:-2], ', ') || ' and ' ELSE '' END
        || CAST(items[-1] AS VARCHAR);

-- Rounding never turns a little into nothing, or nearly all into all.
CREATE OR REPLACE MACRO __dm_percent(share) AS
    CASE
        WHEN share > 0 AND share < 0.005 THEN 'under 1'
        WHEN share >= 0.995 AND share < 1 THEN 'over 99'
        ELSE CAST(CAST(round(100 * share) AS BIGINT) AS VARCHAR)
    END || '%';

CREATE OR REPLACE MACRO __dm_sentence(antecedent, consequent, confidence, lift) AS
    'When a basket has ' || __dm_in_words(antecedent) || ', ' || __dm_percent(confidence)
        || ' of the time it also has ' || __dm_in_words(consequent) || '. That is ' || CASE
            WHEN lift >= 1.995 THEN regexp_replace(printf('%.1f', CAST(lift AS DOUBLE)), '\.0$', '') || ' times as likely as'
            WHEN lift >= 1.005 THEN __dm_percent(lift - 1) || ' more likely than'
            WHEN lift = 1 THEN 'just as likely as'
            WHEN lift > 0.995 THEN 'about as likely as'
            ELSE __dm_percent(1 - lift) || ' less likely than'
        END || ' in an average basket.';

CREATE OR REPLACE MACRO dm_explain(rules) AS TABLE
    WITH __dm_given_rules AS NOT MATERIALIZED (FROM query_table(__dm_table_name(rules)))
    SELECT
        COLUMNS(lambda __dm_name: lower(__dm_name) <> 'sentence'),
        __dm_sentence(__dm_rule.antecedent, __dm_rule.consequent, __dm_rule.confidence, __dm_rule.lift) AS sentence
    FROM __dm_given_rules AS __dm_rule;
COMMENT ON MACRO TABLE dm_explain IS 'The rules, each with a sentence that says it in plain words. Example: SELECT sentence FROM dm_explain(''rules'')';
