"""A tree as one expression, and what its leaves get wrong on validation rows."""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from dmsql import syntax
from dmsql.syntax import Columns, Node, column, fill

LEAF, MEAN = "__dm_leaf", "__dm_mean"
COUNT = {"rows": fill("count(y)")}
MOMENTS = {**COUNT, "errors": fill("sum(y)"), "squares": fill("sum(y * y)")}


def below(value: Node, threshold: float, *, left: bool, gaps: bool) -> Node:
    """Whether a row goes to this side of a threshold, given whether gaps do."""
    test = fill(":x < :t" if left else ":x >= :t", x=value, t=threshold)
    return fill("coalesce(:test, TRUE)", test=test) if gaps else test


def among(value: Node, members: Sequence[object], *, left: bool, gaps: bool) -> Node:
    """The same for the categories that go left."""
    if not members:  # Then gaps alone go left.
        return fill(":x IS NULL" if left else ":x IS NOT NULL", x=value)
    test = fill(":x IN (:members)", x=value, members=list(members))
    test = test if left else fill("NOT :test", test=test)
    return fill("coalesce(:test, TRUE)", test=test) if gaps else test


def cascade(
    lefts: Mapping[int, int],
    goes: Callable[[int, bool], Node],
    results: Mapping[int, object],
    otherwise: object = None,
) -> Node:
    """The result at the leaf that a row reaches, or `otherwise` where there is none.

    `lefts` has the left child of each inner node, and `goes(node, left)` is the test for a side.
    The larger child continues the same CASE, so the nesting is logarithmic at any depth.
    """
    # Its branches from the last, its ELSE, and its size.
    type Chain = tuple[list[tuple[Node, Node]], object, int]
    chains: dict[int, Chain] = {leaf: ([], result, 1) for leaf, result in results.items()}
    for node in sorted(lefts, reverse=True):
        left, right = (chains.pop(lefts[node] + side, ([], otherwise, 0)) for side in (0, 1))
        if left == right and not left[0]:  # The split changes nothing.
            chains[node] = left
        elif size := left[2] + right[2]:
            left_first = left[2] <= right[2]
            smaller, (branches, default, _) = (left, right) if left_first else (right, left)
            branches.append((goes(node, left_first), syntax.case(smaller[0][::-1], smaller[1])))
            chains[node] = branches, default, size
    branches, default, _ = chains[0]
    return syntax.case(branches[::-1], default)


def per_row(result: Node, value: Node) -> Node:
    """A tree may be one constant, which Polars would give once and not for each row."""
    if result.find(exp.Column):
        return result
    return fill("CASE WHEN :x IS NULL THEN :result ELSE :result END", x=value, result=result)


def outcomes(actual: Node) -> Columns:
    return {LEAF: column(LEAF), "y": actual}


def errors(actual: Node) -> Columns:
    return outcomes(fill(":actual - :mean", actual=actual, mean=column(MEAN)))
