"""Compiled loops: arrays in, arrays out.

`kernels.kmeans` imports its module on first use, so `import dmsql` never loads the compiler.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dmsql.kernels import (
        baskets,
        distances,
        duplicates,
        eclat,
        hierarchical,
        itemsets,
        kmeans,
        knn_search,
        knn_votes,
        ordering,
        pair_linkage,
        rule_measures,
        rules,
        seeding,
        sets,
        silhouette,
        split,
        threads,
        tree_bins,
        tree_rows,
        tree_scores,
        tree_subsets,
        tree_walk,
    )

    __all__ = [
        "baskets",
        "distances",
        "duplicates",
        "eclat",
        "hierarchical",
        "itemsets",
        "kmeans",
        "knn_search",
        "knn_votes",
        "ordering",
        "pair_linkage",
        "rule_measures",
        "rules",
        "seeding",
        "sets",
        "silhouette",
        "split",
        "threads",
        "tree_bins",
        "tree_rows",
        "tree_scores",
        "tree_subsets",
        "tree_walk",
    ]
    from dmsql.kernels import metrics as metrics
else:

    def __getattr__(name: str) -> ModuleType:
        if name.startswith("__"):
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.{name}")
