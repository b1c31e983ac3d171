-- How good predictions are, over the rows that have both values.

CREATE OR REPLACE MACRO __dm_error(actual, predicted) AS
    __dm_number(CAST(predicted AS DOUBLE) - CAST(actual AS DOUBLE));

CREATE OR REPLACE MACRO dm_me(actual, predicted) AS
    __dm_number(avg(__dm_error(actual, predicted)));
COMMENT ON MACRO dm_me IS 'Mean error. Positive means over-prediction. Example: dm_me(price, prediction)';

CREATE OR REPLACE MACRO dm_mae(actual, predicted) AS
    avg(abs(__dm_error(actual, predicted)));
COMMENT ON MACRO dm_mae IS 'Mean absolute error. Example: dm_mae(price, prediction)';

-- An actual value of 0 becomes NaN, which spoils the mean where a NULL would be skipped.
CREATE OR REPLACE MACRO dm_mape(actual, predicted) AS
    __dm_number(100 * avg(abs(
        __dm_error(actual, predicted) / coalesce(nullif(CAST(actual AS DOUBLE), 0), __dm_nan()))));
COMMENT ON MACRO dm_mape IS 'Mean absolute error in percent of the actual value. NULL if any actual value is 0. Example: dm_mape(price, prediction)';

CREATE OR REPLACE MACRO __dm_squared_error(actual, predicted) AS
    __dm_error(actual, predicted) * __dm_error(actual, predicted);

CREATE OR REPLACE MACRO dm_sse(actual, predicted) AS
    sum(__dm_squared_error(actual, predicted));
COMMENT ON MACRO dm_sse IS 'Sum of the squared errors. Example: dm_sse(price, prediction)';

CREATE OR REPLACE MACRO dm_rmse(actual, predicted) AS
    sqrt(avg(__dm_squared_error(actual, predicted)));
COMMENT ON MACRO dm_rmse IS 'Root of the mean squared error. Example: dm_rmse(price, prediction)';

CREATE OR REPLACE MACRO dm_r2(actual, predicted) AS
    1 - __dm_ratio(
        dm_sse(actual, predicted),
        dm_ssd(CASE WHEN __dm_number(predicted) IS NOT NULL THEN actual END));
COMMENT ON MACRO dm_r2 IS 'Share of the variation that the predictions explain. NULL if the actual values are constant. Example: dm_r2(price, prediction)';

CREATE OR REPLACE MACRO __dm_correct(actual, predicted) AS
    __dm_label(actual) = __dm_label(predicted);

CREATE OR REPLACE MACRO __dm_share(condition) AS
    avg(CAST(CAST(condition AS INTEGER) AS DOUBLE));

CREATE OR REPLACE MACRO dm_accuracy(actual, predicted) AS
    __dm_share(__dm_correct(actual, predicted));
COMMENT ON MACRO dm_accuracy IS 'Share of the predictions that are right. Example: dm_accuracy(species, prediction)';

CREATE OR REPLACE MACRO dm_error_rate(actual, predicted) AS
    __dm_share(NOT (__dm_correct(actual, predicted)));
COMMENT ON MACRO dm_error_rate IS 'Share of the predictions that are wrong. Example: dm_error_rate(species, prediction)';

CREATE OR REPLACE MACRO dm_precision(actual, predicted, positive) AS
    __dm_share(CASE WHEN predicted = positive THEN __dm_correct(actual, predicted) END);
COMMENT ON MACRO dm_precision IS 'Among the rows predicted positive, the share that are. Example: dm_precision(churned, prediction, ''yes'')';

CREATE OR REPLACE MACRO dm_recall(actual, predicted, positive) AS
    __dm_share(CASE WHEN actual = positive THEN __dm_correct(actual, predicted) END);
COMMENT ON MACRO dm_recall IS 'Among the positive rows, the share predicted so. Example: dm_recall(churned, prediction, ''yes'')';

-- From counts, so that it is 0 rather than NULL when only one of precision and recall is undefined.
CREATE OR REPLACE MACRO __dm_f1(hits, mistakes) AS
    __dm_ratio(2 * hits, 2 * hits + mistakes);

CREATE OR REPLACE MACRO dm_f1(actual, predicted, positive) AS
    __dm_f1(
        count(CASE WHEN actual = positive AND __dm_correct(actual, predicted) THEN 1 END),
        count(CASE WHEN (actual = positive OR predicted = positive)
            AND NOT (__dm_correct(actual, predicted)) THEN 1 END));
COMMENT ON MACRO dm_f1 IS 'Harmonic mean of precision and recall. Example: dm_f1(churned, prediction, ''yes'')';
