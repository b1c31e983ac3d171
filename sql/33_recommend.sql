-- Recommendations with no Python. Baskets walk a prefix tree of the antecedents, so that each
-- meets only the rules that it nearly satisfies.

CREATE OR REPLACE MACRO dm_recommend(source, basket, item, rules, n := 3) AS TABLE
    WITH RECURSIVE __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_given_rules AS NOT MATERIALIZED (FROM query_table(__dm_table_name(rules))),
    __dm_rows AS MATERIALIZED (
        FROM __dm_basket_rows(__dm_unless(__dm_whole_fault('n', coalesce(n, 0)), '__dm_given_source'), basket, item)
    ),
    __dm_rules AS MATERIALIZED (
        SELECT
            list_sort(__dm_rule.antecedent, 'ASC') AS antecedent,
            unnest(__dm_rule.consequent) AS __dm_item,
            CAST(__dm_rule.confidence AS DOUBLE) AS confidence,
            CAST(__dm_rule.lift AS DOUBLE) AS lift
        FROM __dm_given_rules AS __dm_rule
    ),
    __dm_codes AS MATERIALIZED (
        SELECT __dm_used.__dm_item, CAST(row_number() OVER (ORDER BY __dm_used.__dm_item ASC) AS INTEGER) AS code
        FROM (
            SELECT unnest(__dm_rules.antecedent) AS __dm_item FROM __dm_rules
            UNION
            SELECT __dm_rules.__dm_item FROM __dm_rules
        ) AS __dm_used
    ),
    __dm_all_offers AS MATERIALIZED (
        SELECT __dm_rules.*, __dm_codes.code, CAST(row_number() OVER (
            ORDER BY __dm_rules.confidence DESC, __dm_rules.lift DESC, __dm_codes.code ASC,
                len(__dm_rules.antecedent) ASC, __dm_rules.antecedent ASC) AS INTEGER) AS offer
        FROM __dm_rules JOIN __dm_codes ON __dm_codes.__dm_item = __dm_rules.__dm_item
    ),
    -- An offer can never win if a better one for its item asks for one item less.
    __dm_offers AS MATERIALIZED (
        FROM __dm_all_offers AS __dm_offer
        WHERE __dm_offer.offer NOT IN (
            SELECT __dm_longer.offer
            FROM (
                SELECT __dm_offer.*, unnest(range(len(__dm_offer.antecedent))) AS kept
                FROM __dm_all_offers AS __dm_offer
            ) AS __dm_longer
            JOIN __dm_all_offers AS __dm_better ON __dm_better.code = __dm_longer.code
                AND __dm_better.antecedent = __dm_longer.antecedent[:__dm_longer.kept] || __dm_longer.antecedent[__dm_longer.kept + 2:]
                AND __dm_better.offer < __dm_longer.offer)
    ),
    __dm_prefixes AS MATERIALIZED (
        SELECT __dm_prefix.items, CAST(row_number() OVER () AS INTEGER) AS node
        FROM (
            SELECT DISTINCT __dm_rule.antecedent[:__dm_rule.size] AS items
            FROM (
                SELECT __dm_offers.antecedent, unnest(range(1, len(__dm_offers.antecedent) + 1)) AS size
                FROM __dm_offers
            ) AS __dm_rule
        ) AS __dm_prefix
    ),
    __dm_edges AS MATERIALIZED (
        SELECT coalesce(__dm_parent.node, 0) AS parent, __dm_codes.code, __dm_child.node
        FROM __dm_prefixes AS __dm_child
        JOIN __dm_codes ON __dm_codes.__dm_item = __dm_child.items[-1]
        LEFT JOIN __dm_prefixes AS __dm_parent ON __dm_parent.items = __dm_child.items[:-2]
    ),
    __dm_places AS MATERIALIZED (
        SELECT __dm_row.__dm_basket, row_number() OVER (ORDER BY __dm_row.__dm_basket ASC) AS place
        FROM __dm_rows AS __dm_row
        GROUP BY __dm_row.__dm_basket
    ),
    __dm_held AS MATERIALIZED (
        SELECT __dm_places.place, __dm_codes.code
        FROM __dm_basket_items('__dm_rows') AS __dm_row
        JOIN __dm_codes ON __dm_codes.__dm_item = __dm_row.__dm_item
        JOIN __dm_places ON __dm_places.__dm_basket = __dm_row.__dm_basket
    ),
    __dm_walk AS (
        SELECT __dm_held.place, 0 AS node, list_sort(list(__dm_held.code), 'ASC') AS tail
        FROM __dm_held
        GROUP BY __dm_held.place
        UNION ALL
        SELECT __dm_step.place, __dm_edges.node, __dm_step.tail[__dm_step.taken + 2:]
        FROM (
            SELECT __dm_walk.*, unnest(__dm_walk.tail) AS code, unnest(range(len(__dm_walk.tail))) AS taken
            FROM __dm_walk
        ) AS __dm_step
        JOIN __dm_edges ON __dm_edges.parent = __dm_step.node AND __dm_edges.code = __dm_step.code
    ),
    __dm_best AS (
        SELECT __dm_walk.place, __dm_link.code, min(__dm_link.offer) AS offer
        FROM __dm_walk JOIN (
            SELECT __dm_prefixes.node, __dm_offers.code, __dm_offers.offer
            FROM __dm_offers JOIN __dm_prefixes ON __dm_prefixes.items = __dm_offers.antecedent
        ) AS __dm_link ON __dm_link.node = __dm_walk.node
        GROUP BY __dm_walk.place, __dm_link.code
    ),
    __dm_ranked AS (
        SELECT
            __dm_best.place,
            __dm_best.offer,
            row_number() OVER (PARTITION BY __dm_best.place ORDER BY __dm_best.offer ASC) AS rank
        FROM __dm_best ANTI JOIN __dm_held ON __dm_held.place = __dm_best.place AND __dm_held.code = __dm_best.code
        QUALIFY rank <= n
    )
    SELECT
        __dm_places.__dm_basket AS basket,
        __dm_ranked.rank,
        __dm_offers.__dm_item AS item,
        __dm_offers.antecedent,
        __dm_offers.confidence,
        __dm_offers.lift
    FROM __dm_ranked
    JOIN __dm_offers ON __dm_offers.offer = __dm_ranked.offer
    JOIN __dm_places ON __dm_places.place = __dm_ranked.place
    ORDER BY __dm_ranked.place ASC, __dm_ranked.rank ASC;
COMMENT ON MACRO TABLE dm_recommend IS 'For each basket, the n best items that it lacks, each with the rule behind it. Example: FROM dm_recommend(''carts'', ''basket'', ''item'', ''rules'', n := 3)';
