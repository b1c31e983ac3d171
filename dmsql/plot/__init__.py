"""Charts of results, as Altair charts. They need the extra `plot`."""

from importlib.util import find_spec

from dmsql.errors import Error

if find_spec("altair") is None:
    raise Error("Charts need Altair. Install it with: pip install 'dmsql[plot]'")

from dmsql.plot.curves import cutoffs, elbow, tuning
from dmsql.plot.dendrograms import dendrogram
from dmsql.plot.points import clusters, residuals
from dmsql.plot.tables import confusion, rules
from dmsql.plot.trees import tree

__all__ = [
    "clusters",
    "confusion",
    "cutoffs",
    "dendrogram",
    "elbow",
    "residuals",
    "rules",
    "tree",
    "tuning",
]
