"""A fitted tree: reading it, scoring with it, and choosing how far to prune it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from dmsql import arguments, kernels
from dmsql.algorithms.model import HEADER, Exportable, Parts, require
from dmsql.algorithms.predictor import Predictor, Request, tuning_table
from dmsql.algorithms.target import Target
from dmsql.algorithms.trees import node_losses, storage, wording
from dmsql.algorithms.trees.nodes import Nodes
from dmsql.algorithms.trees.search import CRITERIA
from dmsql.arrays import Floats, Ints
from dmsql.engines.inputs import Data, source_of
from dmsql.engines.source import Source
from dmsql.features import Encoding
from dmsql.queries import trees as queries
from dmsql.syntax import Node

_SETTINGS: Mapping[str, Any] = {"complexity": pl.Float64, "leaves": pl.Int64}
_PRINTED_NODES = 127
_PRINTED_CATEGORIES = 8
_BLOCK_VALUES = 640_000  # Scored at a time, so that they stay in the processor's cache.


@dataclass(frozen=True, repr=False, eq=False)
class Tree(Predictor, Exportable):
    """A classification or regression tree."""

    encoding: Encoding
    gaps: tuple[int, ...]  # By feature, in the training rows.
    criterion: str
    _nodes: Nodes

    kind: ClassVar = "tree"
    layout: ClassVar = {
        HEADER: {"target": pl.String, "criterion": pl.String},
        "node": storage.LAYOUT,
        "feature": {**Encoding.LAYOUT, "gaps": pl.Int64, "importance": pl.Float64},
        "class": Target.LAYOUT,
        "tuning": {**_SETTINGS, **Predictor.TUNING},
    }

    @property
    def nodes(self) -> pl.DataFrame:
        """A row a node, level by level and left child first.

        Rows go left if they are under `threshold`, or among `categories`; gaps do if `gaps_left`.
        `condition` words the way into the node.
        """
        nodes = self._nodes
        return self._table.select(
            pl.int_range(1, pl.len() + 1).alias("node"),
            *["parent", "feature", "threshold", "categories", "count", "impurity", "prediction"],
            is_leaf=pl.Series(nodes.is_leaf),
            gaps_left="gaps_left",
            depth="depth",
            condition=pl.Series(self._conditions(len(nodes))),
        )

    @property
    def importances(self) -> pl.DataFrame:
        """Each `feature`'s share of the impurity that the splits remove, largest first."""
        table = pl.DataFrame({"feature": self.encoding.names, "importance": self._importances})
        return table.sort(pl.col("importance").round(10), descending=True, maintain_order=True)

    def rules(self) -> pl.DataFrame:
        """A row a leaf: `node`, `rule`, `count`, `prediction` and that class's `probability`."""
        leaves = self._table.with_columns(node=pl.int_range(1, pl.len() + 1))
        return leaves.filter(self._nodes.is_leaf).select(
            "node",
            pl.Series("rule", self._rules),
            "count",
            "prediction",
            probability=pl.col("class_counts").list.max() / pl.col("count"),
        )

    def tune(self, validation: Data) -> Self:
        """The pruning of this tree that does best on the rows, or the smallest among equals."""
        losses, rows = self._losses(source_of(validation))
        complexities, splits, totals = self._nodes.prunings(losses)
        settings = {"complexity": complexities, "leaves": splits + 1}
        tuning = tuning_table(self.target, settings, totals, rows)
        chosen = tuning.filter("chosen")["complexity"].item()
        return replace(self, _nodes=self._nodes.pruned(chosen), tuning=tuning)

    def to_text(self, max_depth: int | None = None) -> str:
        """The tree as indented text. Printing gives the same, for as many levels as fit a page."""
        nodes, levels = self._nodes, self._nodes.levels
        if max_depth is not None:
            levels = levels[: arguments.whole_number("max_depth", max_depth, 0) + 1]
        shown = levels[-1].stop
        counts, values = nodes.groups.count[:shown], nodes.groups.value[:shown]
        lines = []
        for condition, prediction, count, value in zip(
            self._conditions(shown), self._predictions()[:shown], counts, values, strict=True
        ):
            rows = f"{count:,} row{'s' * int(count > 1)}"
            if self.target.labels is None:
                lines.append(f"{condition}: {prediction:.7g} ({rows})")
            else:
                lines.append(f"{condition}: {prediction} ({value.max() / count:.0%} of {rows})")
        leaves = len(nodes) // 2 + 1
        title = (
            f"Tree for {self.target.name}, by {self.criterion}: "
            f"{leaves:,} {'leaves' if leaves > 1 else 'leaf'}, depth {len(nodes.levels) - 1}"
        )
        rest = [f"{len(nodes) - shown:,} more nodes: see .to_text()"] * (shown < len(nodes))
        return "\n".join([title, *wording.outline(nodes, lines), *rest])

    def __repr__(self) -> str:
        return self.to_text(sum(level.stop <= _PRINTED_NODES for level in self._nodes.levels) - 1)

    def _conditions(self, nodes: int) -> list[str]:
        branches = wording.branches(self._nodes, self.encoding.features, self.gaps)
        texts = (branch.text(_PRINTED_CATEGORIES) for branch in islice(branches, nodes - 1))
        return [wording.ROOT, *texts]

    @property
    def _rules(self) -> list[str]:
        branches = wording.branches(self._nodes, self.encoding.features, self.gaps)
        return wording.rules(self._nodes, list(branches))

    @property
    def _importances(self) -> Floats:
        nodes = self._nodes
        gains = np.maximum(nodes.gains(nodes.groups.loss), 0)[nodes.inner]
        removed = np.bincount(nodes.splits.feature[nodes.inner], gains, len(self.encoding))
        return removed / removed.sum() if removed.any() else np.zeros(len(removed))

    @cached_property
    def _table(self) -> pl.DataFrame:
        table = storage.node_table(self._nodes, self.encoding, self.target)
        return table.with_columns(prediction=self._predictions())

    @property
    def _shares(self) -> Floats:
        return self._nodes.groups.value / self._nodes.groups.count[:, None]

    def _predictions(self, request: Request | None = None) -> pl.Series:
        """By node."""
        if self.target.labels is None:
            return pl.Series(self._nodes.groups.value[:, 0])
        return self.target.labels[self._classes(request or Request())]

    def _classes(self, request: Request) -> Ints:
        return request.decide(self._shares, self.target.precedence)

    def _score(self, source: Source, request: Request) -> Source:
        outputs = {request.name: self._predictions(request)}
        if request.probabilities:
            shares = self._shares.T
            outputs |= {name: pl.Series(shares[k]) for name, k in request.probabilities.items()}
        return self._look_up(source, pl.DataFrame(outputs))

    def _look_up(self, source: Source, by_node: pl.DataFrame) -> Source:
        """Add to each row what `by_node` holds for its leaf."""
        source = self.encoding.checked(source)
        used = np.unique(self._nodes.splits.feature[self._nodes.inner]).tolist() or [0]
        encoding = Encoding(tuple(self.encoding.features[position] for position in used))

        def in_python(values: pl.DataFrame) -> pl.DataFrame:
            return by_node[self._leaves(encoding, used, values)]

        def in_sql() -> Source:
            values = list(self.encoding.read(source).values())
            columns = {column.name: self._expression(values, column) for column in by_node}
            return source.with_columns(columns).cast(by_node.schema)

        return source.computed(encoding.read(source), in_python, by_node.schema, in_sql)

    def _leaves(self, encoding: Encoding, used: list[int], values: pl.DataFrame) -> Ints:
        nodes, columns = self._nodes, encoding.arrays(values)
        routes = nodes.splits.routes()._replace(feature=np.searchsorted(used, nodes.splits.feature))
        rights = np.where(nodes.is_leaf, np.arange(len(nodes)), nodes.left + 1)
        leaves = np.zeros(values.height, np.int64)

        def walk(start: int, stop: int) -> None:
            block = np.stack([column[start:stop] for column in columns])
            kernels.tree_walk.walk(routes, rights, block, leaves[start:stop])

        kernels.threads.map_blocks(walk, values.height, _BLOCK_VALUES // max(len(used), 10))
        return leaves

    def _expression(self, values: list[Node], by_node: pl.Series) -> Node:
        leaves = np.flatnonzero(self._nodes.is_leaf)
        results = dict(zip(leaves.tolist(), by_node[leaves], strict=True))
        return self._nodes.splits.route(values, results, self.encoding.features)

    def _export(self) -> tuple[str, Node]:
        values = list(self.encoding.read().values())
        return "prediction", queries.per_row(
            self._expression(values, self._predictions()), values[0]
        )

    def _losses(self, source: Source) -> tuple[Floats, int]:
        actual, leaves = self.target.read(source), {queries.LEAF: np.arange(len(self._nodes))}
        if self.target.labels is None:
            placed = self._look_up(
                source, pl.DataFrame({**leaves, queries.MEAN: self._predictions()})
            )
            return node_losses.squared_errors(self._nodes, placed, actual)
        placed = self._look_up(source, pl.DataFrame(leaves))
        return node_losses.wrong_classes(self._nodes, placed, actual, self._classes(Request()))

    def _parts(self) -> Parts:
        rules = pl.repeat(None, len(self._nodes), dtype=pl.String, eager=True)
        learned = {"gaps": pl.Series(self.gaps), "importance": pl.Series(self._importances)}
        return {
            HEADER: pl.DataFrame({"target": self.target.name, "criterion": self.criterion}),
            "node": self._table.with_columns(
                rule=rules.scatter(np.flatnonzero(self._nodes.is_leaf), self._rules)
            ),
            "feature": self.encoding.to_frame().with_columns(**learned),
            "class": self.target.to_frame(),
            "tuning": self._tuning_part(_SETTINGS),
        }

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        shared, criterion = cls._shared_from(parts), parts[HEADER]["criterion"].item()
        regression = shared["target"].labels is None
        require(criterion in CRITERIA and regression == (criterion == "ssd"), "it has no criterion")
        encoding = Encoding.from_frame(parts["feature"])
        gaps = parts["feature"]["gaps"].fill_null(0)
        nodes = storage.read_nodes(parts["node"], encoding, shared["target"], criterion)
        return cls(encoding, tuple(gaps), criterion, nodes, **shared)
