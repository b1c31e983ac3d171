-- The metrics as whole tables, over the rows that have both values.

CREATE OR REPLACE MACRO __dm_nothing_to_judge(first, second) AS
    error(concat('No row has both ''', first, ''' and ''', second, ''': there is nothing to judge.'));

CREATE OR REPLACE MACRO __dm_class(x, name) AS
    CASE WHEN __dm_feature_type(typeof(x)) = 'number' AND floor(__dm_as_number(x)) <> __dm_as_number(x)
        THEN error(concat('The column ''', name, ''' has ', x, ', which is no class. Use dm_regression_metrics',
            ' for amounts and dm_cutoff_curve for probabilities, or cast the classes to text.'))
        ELSE x
    END;

-- Each pair of classes that occurs, and its count. The union gives both sides one type.
CREATE OR REPLACE MACRO __dm_pair_counts(source, actual, predicted) AS TABLE
    WITH __dm_pairs AS (
        SELECT __dm_bytewise(__dm_x) AS __dm_a, __dm_bytewise(__dm_y) AS __dm_p
        FROM (SELECT COLUMNS([actual]) AS __dm_x, COLUMNS([predicted]) AS __dm_y FROM query_table(source))),
    __dm_cells AS MATERIALIZED (
        SELECT __dm_class(__dm_a, actual) AS __dm_actual, __dm_class(__dm_p, predicted) AS __dm_predicted, count(*) AS __dm_n
        FROM __dm_pairs
        WHERE __dm_label(__dm_a) IS NOT NULL AND __dm_label(__dm_p) IS NOT NULL
        GROUP BY __dm_a, __dm_p)
    FROM __dm_cells
    UNION ALL
    SELECT any_value(__dm_predicted), any_value(__dm_actual), 0
    FROM __dm_cells
    HAVING CASE
        WHEN count(*) = 0 THEN __dm_nothing_to_judge(actual, predicted)
        WHEN (__dm_feature_type(typeof(any_value(__dm_actual))) = 'text')
            <> (__dm_feature_type(typeof(any_value(__dm_predicted))) = 'text')
            THEN error(concat('The classes in ''', actual, ''' are ', typeof(any_value(__dm_actual)), ', but those in ''',
                predicted, ''' are ', typeof(any_value(__dm_predicted)), '. Cast one to the other''s type.'))
        WHEN greatest(count(DISTINCT __dm_actual), count(DISTINCT __dm_predicted)) > 2000
            THEN error(concat('''', actual, ''' and ''', predicted, ''' have more than 2,000 classes.',
                ' Group them, or use dm_regression_metrics for amounts.'))
        ELSE false
    END;

CREATE OR REPLACE MACRO dm_confusion_matrix(source, actual, predicted) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_counts AS MATERIALIZED (FROM __dm_pair_counts('__dm_given_source', actual, predicted)),
    __dm_classes AS (SELECT __dm_actual AS __dm_c FROM __dm_counts UNION SELECT __dm_predicted FROM __dm_counts)
    SELECT __dm_row.__dm_c AS actual, __dm_column.__dm_c AS predicted, coalesce(__dm_n, 0) AS count
    FROM __dm_classes AS __dm_row
    CROSS JOIN __dm_classes AS __dm_column
    LEFT JOIN __dm_counts ON __dm_actual = __dm_row.__dm_c AND __dm_predicted = __dm_column.__dm_c
    ORDER BY __dm_row.__dm_c ASC, __dm_column.__dm_c ASC;
COMMENT ON MACRO TABLE dm_confusion_matrix IS 'The number of rows for each pair of classes, zero cells included. Example: FROM dm_confusion_matrix(''scored'', ''species'', ''prediction'')';

CREATE OR REPLACE MACRO dm_classification_metrics(source, actual, predicted) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_counts AS MATERIALIZED (FROM __dm_pair_counts('__dm_given_source', actual, predicted)),
    __dm_sides AS (
        SELECT __dm_actual AS __dm_c, __dm_n, 0 AS __dm_called, if(__dm_actual = __dm_predicted, __dm_n, 0) AS __dm_hit
        FROM __dm_counts
        UNION ALL
        SELECT __dm_predicted, 0, __dm_n, 0 FROM __dm_counts),
    __dm_classes AS (
        SELECT __dm_c, sum(__dm_n) AS __dm_size, sum(__dm_called) AS __dm_calls, sum(__dm_hit) AS __dm_hits
        FROM __dm_sides
        GROUP BY __dm_c)
    SELECT
        __dm_c AS class,
        CAST(__dm_size AS BIGINT) AS count,
        __dm_ratio(__dm_hits, __dm_calls) AS precision,
        __dm_ratio(__dm_hits, __dm_size) AS recall,
        __dm_f1(__dm_hits, __dm_size + __dm_calls - 2 * __dm_hits) AS f1,
        __dm_ratio(sum(__dm_hits) OVER (), sum(__dm_size) OVER ()) AS accuracy,
        __dm_ratio(sum(__dm_size - __dm_hits) OVER (), sum(__dm_size) OVER ()) AS error_rate,
        __dm_ratio(max(__dm_size) OVER (), sum(__dm_size) OVER ()) AS baseline
    FROM __dm_classes
    ORDER BY __dm_c ASC;
COMMENT ON MACRO TABLE dm_classification_metrics IS 'Precision, recall and F1 for each class, beside the overall accuracy and that of always predicting the commonest class. Example: FROM dm_classification_metrics(''scored'', ''species'', ''prediction'')';

CREATE OR REPLACE MACRO __dm_amount(x, name) AS
    CASE WHEN __dm_feature_type(typeof(x)) IN ('number', 'integer', 'boolean')
        THEN __dm_as_number(x)
        ELSE error(concat('The column ''', name, ''' must be numbers, but is ', typeof(x),
            '. Cast it to a number, or use dm_classification_metrics for classes.'))
    END;

CREATE OR REPLACE MACRO __dm_squarable(x, name) AS
    CASE WHEN abs(x) >= CAST('1e150' AS DOUBLE)
        THEN error(concat('The column ''', name, ''' has a value that is infinite, or too large to square.',
            ' Filter those rows out, or make it NULL.'))
        ELSE x
    END;

CREATE OR REPLACE MACRO dm_regression_metrics(source, actual, predicted) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_amounts AS (
        SELECT __dm_amount(COLUMNS([actual]), actual) AS __dm_x, __dm_amount(COLUMNS([predicted]), predicted) AS __dm_y
        FROM __dm_given_source),
    __dm_pairs AS NOT MATERIALIZED (
        SELECT __dm_squarable(__dm_x, actual) AS __dm_a, __dm_squarable(__dm_y, predicted) AS __dm_p FROM __dm_amounts),
    -- Unlike dm_r2, this holds no values. Taken from one of them, the variance keeps its digits.
    __dm_least AS (SELECT min(__dm_a) AS __dm_origin FROM __dm_pairs WHERE __dm_p IS NOT NULL)
    SELECT
        count(__dm_p - __dm_a) AS count,
        dm_me(__dm_a, __dm_p) AS me,
        dm_mae(__dm_a, __dm_p) AS mae,
        dm_mape(__dm_a, __dm_p) AS mape,
        dm_rmse(__dm_a, __dm_p) AS rmse,
        dm_sse(__dm_a, __dm_p) AS sse,
        1 - __dm_ratio(dm_sse(__dm_a, __dm_p), count(__dm_p - __dm_a)
            * var_pop(CASE WHEN __dm_p IS NOT NULL THEN __dm_a - __dm_origin END)) AS r2
    FROM __dm_pairs, __dm_least
    HAVING CASE WHEN count(__dm_p - __dm_a) = 0 THEN __dm_nothing_to_judge(actual, predicted) ELSE true END;
COMMENT ON MACRO TABLE dm_regression_metrics IS 'One row with the count, ME, MAE, MAPE, RMSE, SSE and R2. Example: FROM dm_regression_metrics(''scored'', ''price'', ''prediction'')';

-- Numbers match by value, whatever their types, and the rest by their text.
CREATE OR REPLACE MACRO __dm_is_class(x, class) AS
    CASE WHEN __dm_as_number(x) IS NULL OR __dm_as_number(class) IS NULL
        THEN __dm_bytewise(CAST(x AS VARCHAR)) = CAST(class AS VARCHAR)
        ELSE __dm_as_number(x) = __dm_as_number(class)
    END;

CREATE OR REPLACE MACRO dm_cutoff_curve(source, actual, probability, positive) AS TABLE
    WITH __dm_given_source AS NOT MATERIALIZED (FROM query_table(__dm_table_name(source))),
    __dm_pairs AS (
        SELECT COLUMNS([actual]) AS __dm_a, __dm_amount(COLUMNS([probability]), probability) AS __dm_p
        FROM __dm_given_source),
    __dm_groups AS MATERIALIZED (
        SELECT __dm_p, count(*) AS __dm_n, count(*) FILTER (__dm_is_class(__dm_a, positive)) AS __dm_yes
        FROM __dm_pairs
        WHERE __dm_label(__dm_a) IS NOT NULL AND __dm_p IS NOT NULL
        GROUP BY __dm_p),
    __dm_totals AS (
        SELECT CAST(sum(__dm_yes) AS BIGINT) AS __dm_positives, CAST(sum(__dm_n - __dm_yes) AS BIGINT) AS __dm_negatives
        FROM __dm_groups
        HAVING CASE
            WHEN count(*) = 0 THEN __dm_nothing_to_judge(actual, probability)
            WHEN sum(__dm_yes) = 0 THEN error(concat(
                'positive is ''', coalesce(CAST(positive AS VARCHAR), 'NULL'), ''', which must be a class of ''', actual, '''.'))
            ELSE true
        END),
    __dm_calls AS (
        SELECT
            __dm_p,
            CAST(sum(__dm_yes) OVER __dm_above AS BIGINT) AS __dm_tp,
            CAST(sum(__dm_n - __dm_yes) OVER __dm_above AS BIGINT) AS __dm_fp
        FROM __dm_groups
        WINDOW __dm_above AS (ORDER BY __dm_p DESC ROWS UNBOUNDED PRECEDING))
    SELECT
        __dm_p AS cutoff,
        __dm_tp AS tp,
        __dm_fp AS fp,
        __dm_positives - __dm_tp AS fn,
        __dm_negatives - __dm_fp AS tn,
        __dm_ratio(__dm_tp, __dm_tp + __dm_fp) AS precision,
        __dm_ratio(__dm_tp, __dm_positives) AS recall,
        __dm_f1(__dm_tp, __dm_fp + __dm_positives - __dm_tp) AS f1,
        __dm_ratio(__dm_tp + __dm_negatives - __dm_fp, __dm_positives + __dm_negatives) AS accuracy
    FROM __dm_totals LEFT JOIN __dm_calls ON true
    ORDER BY __dm_p ASC;
COMMENT ON MACRO TABLE dm_cutoff_curve IS 'The counts and metrics that each distinct probability would give as the cutoff. Example: FROM dm_cutoff_curve(''scored'', ''churned'', ''probability'', positive := ''yes'')';
