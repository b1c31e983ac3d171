-- How mixed a column is. Gaps are left out, and no values give NULL.

CREATE OR REPLACE MACRO dm_entropy(label) AS
    CASE WHEN count(__dm_label(label)) > 0 THEN entropy(__dm_label(label)) END;
COMMENT ON MACRO dm_entropy IS 'Entropy of the labels in bits: 0 for one class, 1 for two equal ones. Example: dm_entropy(species)';

CREATE OR REPLACE MACRO dm_gini(label) AS
    1 - __dm_ratio(
        list_sum(list_transform(
            map_values(histogram(__dm_label(label))), lambda __dm_count: pow(__dm_count, 2))),
        pow(count(__dm_label(label)), 2));
COMMENT ON MACRO dm_gini IS 'Gini impurity: the chance that two labels drawn with replacement differ. Example: dm_gini(species)';

-- Measured from the minimum, because var_pop loses digits on values that are large and close.
CREATE OR REPLACE MACRO dm_ssd(y) AS
    __dm_number(count(__dm_number(y)) * list_var_pop(list_transform(
        list(__dm_number(y)), lambda __dm_y: __dm_y - min(__dm_number(y)))));
COMMENT ON MACRO dm_ssd IS 'Sum of the squared deviations from the mean. Example: dm_ssd(price)';
