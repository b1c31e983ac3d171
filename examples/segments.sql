-- From the penguins as saved, gaps and all, to named segments.
-- Run it from the project's folder: dmsql run examples/segments.sql

CREATE VIEW penguins AS FROM read_csv('examples/penguins.csv', nullstr = 'NA');
SET VARIABLE features = ['bill_length_mm', 'bill_depth_mm', 'flipper_length_mm', 'body_mass_g'];

FROM dm_elbow('penguins', getvariable('features'), missing := 'impute');

CREATE TABLE segments AS FROM dm_kmeans('penguins', getvariable('features'), k := 3, missing := 'impute');
PIVOT (SELECT cluster, feature, mean FROM segments WHERE part = 'centroid')
ON feature USING round(first(mean), 1) ORDER BY cluster;

SELECT ['small, short bill', 'heavy, long flippers', 'long, deep bill'][cluster] AS segment, species, count(*) AS penguins
FROM dm_kmeans_predict('penguins', 'segments')
GROUP BY ALL ORDER BY ALL;
