-- Scaling as window functions. A gap stays a gap, and a constant column becomes 0.

CREATE OR REPLACE MACRO __dm_unscalable(low) AS
    error(concat('Cannot scale the values from ', low, ' up: one is infinite, or float64 cannot hold their spread.'));

-- Constancy is tested on the extremes, because the computed deviation of equal values need not be 0.
CREATE OR REPLACE MACRO __dm_rescale(x, center, spread, low, high) AS
    CASE
        WHEN low = high THEN x - low
        WHEN low < high AND NOT (spread > 0 AND spread < CAST('Infinity' AS DOUBLE)) THEN __dm_unscalable(low)
        ELSE __dm_ratio(x - center, spread)
    END;

-- Each has a form without `per`, because PARTITION BY reorders the rows even on a constant.
CREATE OR REPLACE MACRO dm_zscore
    (x) AS __dm_rescale(
        __dm_finite(x),
        avg(__dm_number(x)) OVER (),
        stddev_samp(__dm_number(x)) OVER (),
        min(__dm_number(x)) OVER (),
        max(__dm_number(x)) OVER ()),
    (x, per) AS __dm_rescale(
        __dm_finite(x),
        avg(__dm_number(x)) OVER (PARTITION BY per),
        stddev_samp(__dm_number(x)) OVER (PARTITION BY per),
        min(__dm_number(x)) OVER (PARTITION BY per),
        max(__dm_number(x)) OVER (PARTITION BY per));
COMMENT ON MACRO dm_zscore IS 'Distance from the mean in sample standard deviations, over all rows or within each group. Example: dm_zscore(income, per := region)';

CREATE OR REPLACE MACRO __dm_minmax(x, low, high) AS
    __dm_rescale(x, low, high - low, low, high);

CREATE OR REPLACE MACRO dm_minmax
    (x) AS __dm_minmax(
        __dm_finite(x),
        min(__dm_number(x)) OVER (),
        max(__dm_number(x)) OVER ()),
    (x, per) AS __dm_minmax(
        __dm_finite(x),
        min(__dm_number(x)) OVER (PARTITION BY per),
        max(__dm_number(x)) OVER (PARTITION BY per));
COMMENT ON MACRO dm_minmax IS 'Position from the minimum (0) to the maximum (1), over all rows or within each group. Example: dm_minmax(income, per := region)';
