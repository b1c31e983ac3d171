-- Distances between two lists. A gap in either list gives NULL.

-- `a`, once it is known to pair up with `b`.
CREATE OR REPLACE MACRO __dm_as_long_as(a, b) AS
    CASE WHEN len(a) <> len(b)
        THEN error(concat('A distance needs two lists of equal length, not ', len(a), ' and ', len(b), '.'))
        ELSE a
    END;

-- Gaps travel as NaN, because the list functions skip or refuse a NULL.
CREATE OR REPLACE MACRO __dm_element(x) AS
    coalesce(__dm_finite(x), __dm_nan());

CREATE OR REPLACE MACRO __dm_vector(a) AS
    list_transform(a, lambda __dm_x: __dm_element(__dm_x));

CREATE OR REPLACE MACRO __dm_pairs(a, b) AS
    CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN list_zip(__dm_as_long_as(a, b), b) END;

CREATE OR REPLACE MACRO __dm_differences(a, b) AS
    list_transform(__dm_pairs(a, b), lambda __dm_pair: abs(__dm_element(__dm_pair[1]) - __dm_element(__dm_pair[2])));

-- 1 where the lists differ, 0 where they agree, NaN at a gap.
CREATE OR REPLACE MACRO __dm_mismatches(a, b) AS
    list_transform(
        __dm_pairs(a, b),
        lambda __dm_pair: coalesce(
            CAST(__dm_label(__dm_pair[1]) <> __dm_label(__dm_pair[2]) AS DOUBLE), __dm_nan()));

-- 1 for zero, 0 for any other number, NaN at a gap.
CREATE OR REPLACE MACRO __dm_absence(x) AS
    coalesce(CAST(__dm_finite(x) = 0 AS DOUBLE), __dm_nan());

-- Over an empty list, a sum, a maximum or a mean of differences is 0.
CREATE OR REPLACE MACRO __dm_or_zero(terms) AS
    list_resize(terms, greatest(len(terms), 1), 0);

CREATE OR REPLACE MACRO dm_euclidean(a, b) AS
    __dm_number(list_distance(__dm_vector(__dm_as_long_as(a, b)), __dm_vector(b)));
COMMENT ON MACRO dm_euclidean IS 'Straight-line distance between two lists of numbers. Example: dm_euclidean([0, 0], [3, 4])';

CREATE OR REPLACE MACRO dm_manhattan(a, b) AS
    __dm_number(list_sum(__dm_or_zero(__dm_differences(a, b))));
COMMENT ON MACRO dm_manhattan IS 'Sum of the absolute differences between two lists of numbers. Example: dm_manhattan([0, 0], [3, 4])';

CREATE OR REPLACE MACRO dm_chebyshev(a, b) AS
    __dm_number(list_max(__dm_or_zero(__dm_differences(a, b))));
COMMENT ON MACRO dm_chebyshev IS 'Largest absolute difference between two lists of numbers. Example: dm_chebyshev([0, 0], [3, 4])';

CREATE OR REPLACE MACRO dm_cosine(a, b) AS
    __dm_number(list_cosine_distance(__dm_vector(__dm_as_long_as(a, b)), __dm_vector(b)));
COMMENT ON MACRO dm_cosine IS 'One minus the cosine of the angle between two lists of numbers. NULL if either is all zeros. Example: dm_cosine([1, 0], [1, 1])';

CREATE OR REPLACE MACRO dm_matching(a, b) AS
    __dm_number(list_avg(__dm_mismatches(a, b)));
COMMENT ON MACRO dm_matching IS 'Share of the positions at which two lists differ. Example: dm_matching([''red'', ''small''], [''red'', ''large''])';

CREATE OR REPLACE MACRO dm_jaccard(a, b) AS
    __dm_number(list_avg(__dm_or_zero(list_filter(
        list_transform(__dm_pairs(a, b), lambda __dm_pair: __dm_absence(__dm_pair[1]) + __dm_absence(__dm_pair[2])),
        lambda __dm_absent: __dm_absent <> 2))));
COMMENT ON MACRO dm_jaccard IS 'Among the positions that are non-zero in either list, the share that is zero in the other. Example: dm_jaccard([3, 0, 1], [5, 0, 0])';

CREATE OR REPLACE MACRO dm_taxonomy(a, b) AS
    CASE WHEN dm_matching(a, b) IS NOT NULL
        THEN coalesce(len(a) + 1 - list_position(__dm_mismatches(a, b), 1), 0) / len(a)
    END;
COMMENT ON MACRO dm_taxonomy IS 'Share of the levels below the deepest common ancestor of two paths, each listed from broad to narrow. Example: dm_taxonomy([''food'', ''dairy'', ''milk''], [''food'', ''dairy'', ''cheese''])';

-- [latitude, longitude], from degrees to radians.
CREATE OR REPLACE MACRO __dm_place(a) AS
    CASE WHEN len(a) <> 2 OR abs(__dm_finite(a[1])) > 90
        THEN error(concat('haversine needs [latitude, longitude], with a latitude from -90 to 90, not ', CAST(a AS VARCHAR), '.'))
        ELSE list_transform(a, lambda __dm_x: radians(__dm_finite(__dm_x)))
    END;

CREATE OR REPLACE MACRO __dm_haversine(a, b) AS
    pow(sin((a[1] - b[1]) / 2), 2) + cos(a[1]) * cos(b[1]) * pow(sin((a[2] - b[2]) / 2), 2);

-- 6371.0088 km is the mean radius of the Earth. Rounding can carry opposite points past 1.
CREATE OR REPLACE MACRO __dm_arc(haversine) AS
    CASE WHEN haversine IS NOT NULL THEN 2 * 6371.0088 * asin(sqrt(least(haversine, 1))) END;

CREATE OR REPLACE MACRO dm_haversine(a, b) AS
    __dm_arc(__dm_haversine(__dm_place(a), __dm_place(b)));
COMMENT ON MACRO dm_haversine IS 'Great-circle distance in km between two [latitude, longitude] lists, in degrees. Example: dm_haversine([51.5, -0.13], [48.86, 2.35])';
