-- Scoring with a stored tree.

-- One row: the classes as lists, and the place of the positive one if a cutoff applies.
CREATE OR REPLACE MACRO __dm_tree_classes(checked_model, probabilities, positive, cutoff) AS TABLE
    WITH __dm_listed AS (
        SELECT
            list(__dm_class.label ORDER BY __dm_class.position ASC) AS __dm_labels,
            list(__dm_class.count ORDER BY __dm_class.position ASC) AS __dm_sizes,
            min(__dm_class.position) FILTER (
                __dm_as_category(__dm_class.label) = __dm_as_category(positive)
                OR __dm_as_number(__dm_class.label) = __dm_as_number(positive)) AS __dm_named,
            list(__dm_as_number(__dm_class.label) ORDER BY __dm_class.position ASC) = [0, 1] AS __dm_binary
        FROM query_table(checked_model) AS __dm_class
        WHERE __dm_class.part = 'class')
    SELECT __dm_labels, __dm_sizes, CASE
        WHEN __dm_labels IS NULL AND (probabilities OR positive IS NOT NULL OR cutoff IS NOT NULL)
            THEN error('probabilities, positive and cutoff are for classifiers, and this model predicts a number. Leave them out.')
        WHEN __dm_named IS NOT NULL OR (positive IS NULL AND cutoff IS NULL) THEN __dm_named
        WHEN positive IS NULL AND __dm_binary THEN 2
        ELSE error(concat(
            coalesce('positive is ''' || __dm_as_category(positive) || '''', 'cutoff needs positive'),
            ', which must be a class of the target: ', array_to_string(__dm_labels[:12], ', '), '.'))
        END AS __dm_positive
    FROM __dm_listed;

-- The positive class at its cutoff or above. Below it, the best of the others: by its count in the
-- leaf, then in training, then by label.
CREATE OR REPLACE MACRO __dm_class_at_cutoff(counts, sizes, positive, cutoff) AS
    CASE WHEN counts[positive] / list_sum(counts) >= cutoff * (1 - 1e-10) THEN positive
        ELSE -list_max(list_transform(counts, lambda __dm_count, __dm_k:
            [CASE WHEN __dm_k = positive THEN -1 ELSE __dm_count END, sizes[__dm_k], -__dm_k]))[3]
    END;

-- One row: the tree as lists. A leaf leads to itself, so every row takes the same number of steps.
CREATE OR REPLACE MACRO __dm_tree_plan(source, model, probabilities, positive, cutoff) AS TABLE
    WITH __dm_checked AS MATERIALIZED (FROM __dm_tree_model(model)),
    __dm_inputs AS MATERIALIZED (FROM __dm_features(source, '__dm_checked')),
    __dm_nodes AS (
        SELECT
            __dm_n.position,
            __dm_n.depth,
            {
                'place': coalesce(__dm_f.__dm_column, 1),
                'threshold': __dm_n.threshold,
                'left': coalesce(__dm_n.__dm_left, __dm_n.position),
                'right': coalesce(__dm_n.__dm_left + 1, __dm_n.position),
                'gaps_left': __dm_n.gaps_left
            } AS __dm_split,
            list_transform(__dm_n.categories, lambda __dm_name:
                CAST(1 + list_position(__dm_f.categories, __dm_name) AS DOUBLE))
                || CASE WHEN __dm_n.gaps_left THEN [1e0] ELSE [] END AS __dm_members,
            CASE WHEN __dm_positive IS NULL THEN __dm_n.prediction ELSE cast_to_type(
                __dm_labels[__dm_class_at_cutoff(__dm_n.class_counts, __dm_sizes, __dm_positive, coalesce(cutoff, 0.5))],
                __dm_n.prediction)
            END AS __dm_prediction,
            coalesce(__dm_n.class_counts[__dm_positive], list_max(__dm_n.class_counts)) / __dm_n.count AS __dm_share,
            map(CAST(__dm_labels AS VARCHAR[]),
                list_transform(__dm_n.class_counts, lambda __dm_count: __dm_count / __dm_n.count)) AS __dm_shares
        FROM __dm_tree_nodes('__dm_checked') AS __dm_n
        CROSS JOIN __dm_tree_classes('__dm_checked', probabilities, positive, cutoff)
        LEFT JOIN __dm_inputs AS __dm_f ON __dm_f.feature = __dm_n.feature
        WHERE CASE
            WHEN __dm_n.feature IS NULL THEN true
            WHEN __dm_f.feature IS NOT NULL AND __dm_n.gaps_left IS NOT NULL AND CASE
                WHEN __dm_f.categories IS NULL THEN NOT isnan(__dm_n.threshold)
                ELSE __dm_n.threshold IS NULL AND list_has_all(__dm_f.categories, __dm_n.categories)
            END THEN true
            ELSE error(concat('The model is damaged: the split of node ', __dm_n.position, ' is incomplete.'))
        END)
    SELECT
        range(max(__dm_nodes.depth)) AS __dm_steps,
        list(__dm_split ORDER BY __dm_nodes.position ASC) AS __dm_splits,
        list(__dm_members ORDER BY __dm_nodes.position ASC) AS __dm_subsets,
        list(__dm_prediction ORDER BY __dm_nodes.position ASC) AS __dm_predictions,
        list(__dm_share ORDER BY __dm_nodes.position ASC) AS __dm_probability,
        list(__dm_shares ORDER BY __dm_nodes.position ASC) AS __dm_probabilities,
        (SELECT map(
            list(lower(__dm_f.feature)),
            list(CASE WHEN __dm_f.categories IS NULL THEN [] ELSE list_prepend(NULL, __dm_f.categories) END))
        FROM __dm_inputs AS __dm_f) AS __dm_categories
    FROM __dm_nodes;

-- A feature as a number. `categories` is NULL for another column, empty for a number, and otherwise
-- a gap and then those of training. A category is its place among them, or 0 if it is new.
CREATE OR REPLACE MACRO __dm_tree_value(x, name, categories) AS
    CASE
        WHEN len(categories) = 0 THEN __dm_scored_number(x, name)
        WHEN len(categories) > 0 THEN coalesce(list_position(categories, __dm_as_category(x)), 0)
    END;

CREATE OR REPLACE MACRO __dm_tree_step(split, members, x) AS
    CASE
        WHEN CASE
            WHEN split.threshold IS NULL THEN list_contains(members, x)
            ELSE coalesce(x < split.threshold, split.gaps_left)
        END THEN split.left
        ELSE split.right
    END;

CREATE OR REPLACE MACRO dm_tree_predict(
    source, model, probabilities := false, positive := NULL, cutoff := NULL, name := 'prediction'
) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_given_model AS NOT MATERIALIZED (FROM query_table(__dm_table_name(model))),
    __dm_planned AS (FROM __dm_tree_plan('__dm_given_source', '__dm_given_model', probabilities, positive, cutoff)),
    __dm_rows AS (
        FROM __dm_table_unless('__dm_given_source', CASE
            WHEN cutoff NOT BETWEEN 0 AND 1 THEN concat('cutoff must be a number from 0 to 1, not ', cutoff, '.')
            WHEN probabilities IS NULL THEN 'probabilities must be true or false, not NULL.'
        END)),
    __dm_read AS (
        SELECT
            __dm_rows.*,
            __dm_plan AS __dm_plan,
            list_value(UNPACK(__dm_tree_value(
                COLUMNS(__dm_rows.*),
                alias(COLUMNS(__dm_rows.*)),
                map_extract_value(__dm_plan.__dm_categories, lower(alias(COLUMNS(__dm_rows.*))))))) AS __dm_values
        FROM __dm_rows, __dm_planned AS __dm_plan),
    __dm_walked AS (
        SELECT *, list_reduce(
            __dm_plan.__dm_steps,
            lambda __dm_at, __dm_step: __dm_tree_step(
                __dm_plan.__dm_splits[__dm_at],
                __dm_plan.__dm_subsets[__dm_at],
                __dm_values[__dm_plan.__dm_splits[__dm_at].place]),
            CAST(1 AS BIGINT)) AS __dm_leaf
        FROM __dm_read),
    __dm_scored AS (
        SELECT
            * EXCLUDE (__dm_plan, __dm_values, __dm_leaf),
            __dm_plan.__dm_predictions[__dm_leaf] AS __dm_new_1,
            __dm_plan.__dm_probability[__dm_leaf] AS __dm_new_2,
            __dm_plan.__dm_probabilities[__dm_leaf] AS __dm_new_3
        FROM __dm_walked)
    FROM __dm_added('__dm_given_source', '__dm_scored', CASE WHEN probabilities THEN [name, 'probability', 'probabilities'] ELSE [name] END);
COMMENT ON MACRO TABLE dm_tree_predict IS 'The rows plus a tree''s prediction. Example: FROM dm_tree_predict(''new_customers'', ''my_tree'', positive := ''yes'', cutoff := 0.3)';
