-- From a till export (synthetic) to rules, sentences and recommendations. Needs no Python.
CREATE TABLE sales AS FROM dm_read_baskets('examples/baskets.csv');
CREATE TABLE rules AS
FROM dm_association_rules('sales', 'basket', 'item', min_support := 0.02, max_consequent := 1);

SELECT sentence FROM dm_explain('rules') LIMIT 3;

CREATE TABLE carts AS FROM (VALUES ('Ann', ['tea', 'scones']), ('Bo', ['pasta'])) AS t(cart, items);
FROM dm_recommend('carts', 'cart', 'items', 'rules', n := 2);
