"""Compiled loops: arrays in, arrays out.

`kernels.kmeans` imports its module on first use, so `import dmsql` never loads the compiler.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dmsql.kernels import baskets as baskets
    from dmsql.kernels import distances as distances
    from dmsql.kernels import duplicates as duplicates
    from dmsql.kernels import eclat as eclat
    from dmsql.kernels import hierarchical as hierarchical
    from dmsql.kernels import itemsets as itemsets
    from dmsql.kernels import kmeans as kmeans
    from dmsql.kernels import knn_search as knn_search
    from dmsql.kernels import knn_votes as knn_votes
    from dmsql.kernels import metrics as metrics
    from dmsql.kernels import ordering as ordering
    from dmsql.kernels import pair_linkage as pair_linkage
    from dmsql.kernels import rule_measures as rule_measures
    from dmsql.kernels import rules as rules
    from dmsql.kernels import seeding as seeding
    from dmsql.kernels import sets as sets
    from dmsql.kernels import silhouette as silhouette
    from dmsql.kernels import split as split
    from dmsql.kernels import threads as threads
    from dmsql.kernels import tree_bins as tree_bins
    from dmsql.kernels import tree_rows as tree_rows
    from dmsql.kernels import tree_scores as tree_scores
    from dmsql.kernels import tree_subsets as tree_subsets
    from dmsql.kernels import tree_walk as tree_walk
else:

    def __getattr__(name: str) -> ModuleType:
        if name.startswith("__"):
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.{name}")
