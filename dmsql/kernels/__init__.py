"""Compiled loops: arrays in, arrays out.

Each module is imported on first use, so `import dmsql` never loads the compiler.
"""

lazy from dmsql.kernels import baskets as baskets
lazy from dmsql.kernels import distances as distances
lazy from dmsql.kernels import duplicates as duplicates
lazy from dmsql.kernels import eclat as eclat
lazy from dmsql.kernels import hierarchical as hierarchical
lazy from dmsql.kernels import itemsets as itemsets
lazy from dmsql.kernels import kmeans as kmeans
lazy from dmsql.kernels import knn_search as knn_search
lazy from dmsql.kernels import knn_votes as knn_votes
lazy from dmsql.kernels import metrics as metrics
lazy from dmsql.kernels import ordering as ordering
lazy from dmsql.kernels import pair_linkage as pair_linkage
lazy from dmsql.kernels import rule_measures as rule_measures
lazy from dmsql.kernels import rules as rules
lazy from dmsql.kernels import seeding as seeding
lazy from dmsql.kernels import sets as sets
lazy from dmsql.kernels import silhouette as silhouette
lazy from dmsql.kernels import split as split
lazy from dmsql.kernels import threads as threads
lazy from dmsql.kernels import tree_bins as tree_bins
lazy from dmsql.kernels import tree_rows as tree_rows
lazy from dmsql.kernels import tree_scores as tree_scores
lazy from dmsql.kernels import tree_subsets as tree_subsets
lazy from dmsql.kernels import tree_walk as tree_walk
