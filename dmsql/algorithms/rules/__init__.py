"""Market baskets: itemsets, rules and recommendations."""
