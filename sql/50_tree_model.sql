-- Reading a stored tree.

-- Another kind of model lacks these columns, and should be told so in words.
CREATE OR REPLACE MACRO __dm_tree_model(model) AS TABLE
    FROM __dm_model(model, ['tree'])
    UNION ALL BY NAME
    SELECT NULL AS parent, NULL AS depth, NULL AS feature, NULL AS threshold, NULL AS categories,
        NULL AS gaps_left, NULL AS count, CAST(NULL AS BOOLEAN) AS prediction, CAST(NULL AS BIGINT[]) AS class_counts,
        '' AS rule, 0e0 AS importance, CAST(NULL AS BOOLEAN) AS label
    WHERE false;

-- The node rows of a model (a CTE from __dm_tree_model), each with __dm_left: its left child, if any.
-- Nodes are numbered level by level, so the k-th split has the children 2k and 2k + 1.
CREATE OR REPLACE MACRO __dm_tree_nodes(checked_model) AS TABLE
    WITH __dm_numbered AS (
        SELECT
            __dm_part.*,
            CASE WHEN __dm_part.feature IS NOT NULL
                THEN 2 * count(__dm_part.feature) OVER (ORDER BY __dm_part.position ASC)
            END AS __dm_left,
            count(*) OVER () = 2 * count(__dm_part.feature) OVER () + 1 AS __dm_whole
        FROM query_table(checked_model) AS __dm_part
        WHERE __dm_part.part = 'node')
    SELECT __dm_node.* EXCLUDE (__dm_whole)
    FROM __dm_numbered AS __dm_node
    LEFT JOIN __dm_numbered AS __dm_parent ON __dm_parent.position = __dm_node.parent
    WHERE CASE
        WHEN __dm_node.__dm_whole AND __dm_node.prediction IS NOT NULL AND __dm_node.count > 0
            AND __dm_node.depth = coalesce(__dm_parent.depth + 1, 0)
            AND coalesce(__dm_parent.__dm_left, 0) = __dm_node.position // 2 * 2
            THEN true
        ELSE error('The model is damaged: its nodes do not form a tree.')
    END;

CREATE OR REPLACE MACRO dm_tree_rules(model) AS TABLE
    WITH __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_checked AS MATERIALIZED (FROM __dm_tree_model('__dm_given_model'))
    SELECT
        __dm_leaf.position AS node,
        __dm_leaf.rule,
        __dm_leaf.count,
        __dm_leaf.prediction,
        list_max(__dm_leaf.class_counts) / __dm_leaf.count AS probability
    FROM __dm_tree_nodes('__dm_checked') AS __dm_leaf
    WHERE __dm_leaf.feature IS NULL
    ORDER BY __dm_leaf.position ASC;
COMMENT ON MACRO TABLE dm_tree_rules IS 'A row for each leaf of a tree, with its conditions in words, its count and its prediction. Example: FROM dm_tree_rules(''my_tree'')';

CREATE OR REPLACE MACRO dm_importances(model) AS TABLE
    WITH __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_checked AS MATERIALIZED (FROM __dm_tree_model('__dm_given_model'))
    SELECT __dm_checked.feature, __dm_checked.importance
    FROM __dm_checked
    WHERE __dm_checked.part = 'feature'
    ORDER BY round(__dm_checked.importance, 10) DESC, __dm_checked.position ASC;
COMMENT ON MACRO TABLE dm_importances IS 'Each feature''s share of the impurity that a tree removes, largest first. Example: FROM dm_importances(''my_tree'')';
