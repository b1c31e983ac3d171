-- The measures of a rule X -> Y, first from counts of baskets, then over a column of baskets.
-- Each divides once, so that equal fractions give equal numbers.

CREATE OR REPLACE MACRO __dm_support(count_xy, baskets) AS
    __dm_ratio(count_xy, baskets);

CREATE OR REPLACE MACRO __dm_confidence(count_xy, count_x) AS
    __dm_ratio(count_xy, count_x);

CREATE OR REPLACE MACRO __dm_product(a, b) AS
    CAST(a AS DOUBLE) * CAST(b AS DOUBLE);

CREATE OR REPLACE MACRO __dm_lift(count_xy, count_x, count_y, baskets) AS
    __dm_ratio(__dm_product(count_xy, baskets), __dm_product(count_x, count_y));

CREATE OR REPLACE MACRO __dm_leverage(count_xy, count_x, count_y, baskets) AS
    __dm_ratio(
        __dm_product(count_xy, baskets) - __dm_product(count_x, count_y),
        __dm_product(baskets, baskets));

-- (1 - support(Y)) / (1 - confidence): infinite if the rule never fails, NULL if it never could.
CREATE OR REPLACE MACRO __dm_conviction(count_xy, count_x, count_y, baskets) AS
    CASE WHEN count_xy = count_x AND count_x > 0 AND count_y < baskets
        THEN CAST('Infinity' AS DOUBLE)
        ELSE __dm_ratio(
            __dm_product(count_x, baskets - count_y),
            __dm_product(baskets, count_x - count_xy))
    END;

-- On lists as they come, list_has_all misreads items that Arrow holds as a dictionary.
CREATE OR REPLACE MACRO __dm_holds(items, x) AS
    list_has_all(list_distinct(items), list_distinct(x));

CREATE OR REPLACE MACRO __dm_count_both(items, x, y) AS
    count(CASE WHEN __dm_holds(items, x) AND __dm_holds(items, y) THEN 1 END);

CREATE OR REPLACE MACRO dm_support_count(items, x) AS
    count(CASE WHEN __dm_holds(items, x) THEN 1 END);
COMMENT ON MACRO dm_support_count IS 'Number of baskets that hold every item of the list x. Example: dm_support_count(items, [''tea'', ''jam''])';

CREATE OR REPLACE MACRO dm_support(items, x) AS
    __dm_support(dm_support_count(items, x), count(*));
COMMENT ON MACRO dm_support IS 'Share of the baskets that hold every item of the list x. Example: dm_support(items, [''tea'', ''jam''])';

CREATE OR REPLACE MACRO dm_confidence(items, x, y) AS
    __dm_confidence(__dm_count_both(items, x, y), dm_support_count(items, x));
COMMENT ON MACRO dm_confidence IS 'Among the baskets that hold x, the share that also hold y. Example: dm_confidence(items, [''tea''], [''jam''])';

CREATE OR REPLACE MACRO dm_lift(items, x, y) AS
    __dm_lift(
        __dm_count_both(items, x, y),
        dm_support_count(items, x),
        dm_support_count(items, y),
        count(*));
COMMENT ON MACRO dm_lift IS 'Confidence of x -> y over the support of y. Above 1, x makes y more likely. Example: dm_lift(items, [''tea''], [''jam''])';
