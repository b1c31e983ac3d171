-- Tell a penguin's sex from its measurements: split, tune, choose a cutoff, test, score.
-- Run it from the project's folder: dmsql run examples/prediction.sql

CREATE VIEW penguins AS FROM read_csv('examples/penguins.csv', nullstr = 'NA');
CREATE VIEW known AS FROM penguins WHERE sex IS NOT NULL;
CREATE VIEW unsexed AS FROM penguins WHERE sex IS NULL;
SET VARIABLE features = ['species', 'bill_length_mm', 'bill_depth_mm', 'flipper_length_mm', 'body_mass_g'];

CREATE TABLE parts AS FROM dm_split('known', shares := [0.6, 0.2, 0.2], stratify := 'sex');
CREATE VIEW train AS FROM parts WHERE part = 'train';
CREATE VIEW validation AS FROM parts WHERE part = 'validation';
CREATE VIEW test AS FROM parts WHERE part = 'test';

SET VARIABLE k = (SELECT k FROM dm_knn_tuning('validation', 'train', getvariable('features'), 'sex') WHERE chosen);
CREATE MACRO scored(penguins, at_least) AS TABLE
    FROM dm_knn_classify(penguins, 'train', getvariable('features'), 'sex', k := getvariable('k'),
        missing := 'impute', probabilities := true, positive := 'female', cutoff := at_least);

-- The highest cutoff that still finds 95% of the females.
CREATE TABLE validated AS FROM scored('validation', 0.5);
SET VARIABLE cutoff = (SELECT max(cutoff) FROM dm_cutoff_curve('validated', 'sex', 'probability', 'female') WHERE recall >= 0.95);
SELECT getvariable('k') AS k, getvariable('cutoff') AS cutoff;

CREATE TABLE tested AS FROM scored('test', getvariable('cutoff'));
FROM dm_classification_metrics('tested', 'sex', 'prediction');

SELECT species, body_mass_g, prediction, probability FROM scored('unsexed', getvariable('cutoff'));
