"""Queries over baskets. Each groups the rows into one array of item codes a basket, once.

A basket then walks down a prefix tree of itemsets, one unnest and one join to a small table a
level. Nothing joins the rows to themselves, so all but the grouping is a single pipeline.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from dmsql.arrays import Ints
from dmsql.syntax import ROWS, Node, fill

STOP = 2**31 - 1  # Ends every basket. A walk that takes it stays where it is.


class PrefixTree(NamedTuple):
    """Sorted sets of codes. An edge's `step` is `parent * width + code`, and the root is node 0."""

    edges: dict[str, pl.DataFrame]  # The query's inputs: `step` and `node`, for each level.
    width: int
    nodes: Ints  # The node of each set.


def long_rows(is_list: bool, has_basket: bool) -> Node:
    """A row for each item, from rows of `basket` and `item`."""
    rows = f"SELECT {'basket' if has_basket else '__dm_row_id() AS basket'}, item FROM {ROWS}"
    return fill(
        f"SELECT basket, {'unnest(item)' if is_list else 'item'} AS item FROM ({rows}) AS r"
    )


def list_sizes() -> dict[str, Node]:
    items = fill("CAST(coalesce(sum(array_length(item)), 0) AS BIGINT)")
    return {"lists": fill("count(*)"), "items": items}


def totals(has_basket: bool, float_ids: bool) -> dict[str, Node]:
    if not has_basket:
        return {"baskets": fill("count(*)"), "gaps": fill("count(*) - count(*)")}
    gaps = fill("count(CASE WHEN :gap THEN 1 END)", gap=no_basket(float_ids))
    return {"baskets": fill("count(DISTINCT basket)"), "gaps": gaps}


def no_basket(float_ids: bool) -> Node:
    return fill(f"{'__dm_number(basket)' if float_ids else 'basket'} IS NULL")


def item_counts(min_count: int, listed: Sequence[object], exact: bool) -> Node:
    """The frequent and the listed items, by their baskets or else by their rows."""
    total = "count(DISTINCT basket)" if exact else "count(*)"
    return fill(
        f"""
        SELECT item, {total} AS total
        FROM {ROWS}
        WHERE item IS NOT NULL
        GROUP BY item
        HAVING {total} >= :min_count OR :listed
        """,
        min_count=min_count,
        listed=fill("item IN (:items)", items=list(listed)) if listed else fill("1 = 0"),
    )


def coded(at_least: int) -> Node:
    """The baskets that hold enough of the items in the input `codes`."""
    return fill(
        f"""
        SELECT basket, items
        FROM (
            SELECT r.basket, __dm_set_of(codes.code) AS items
            FROM {ROWS} AS r JOIN codes ON codes.item = r.item
            GROUP BY r.basket
        ) AS grouped
        WHERE array_length(items) >= :at_least
        """,
        at_least=at_least,
    )


def _walk(tree: PrefixTree, with_basket: bool = False) -> str:
    """A row for each coded basket and each node that it reaches. The step -1 is to stop there."""
    kept = "basket, " * with_basket
    rows = f"SELECT {kept}array_append(items, {STOP}) AS items, 0 AS node, 0 AS latest FROM {ROWS}"
    for level in range(len(tree.edges)):
        rows = f"""
            SELECT {kept}items, coalesce(edges.node, steps.node) AS node, code AS latest
            FROM (SELECT {kept}items, node, latest, unnest(items) AS code FROM ({rows}) w) AS steps
            JOIN edges{level} AS edges ON edges.step = CASE
                WHEN code = {STOP} THEN -1
                ELSE CAST(steps.node AS BIGINT) * {tree.width} + code
            END
            WHERE code >= latest
        """
    return rows


def count_nodes(tree: PrefixTree, min_count: int) -> Node:
    return fill(
        f"""
        SELECT node, count(*) AS baskets
        FROM ({_walk(tree)}) AS w
        GROUP BY node
        HAVING count(*) >= :least
        """,
        least=min_count,
    )


def count_extensions(tree: PrefixTree, min_count: int, limit: int) -> Node:
    """Count each node with each later item, for when the candidates are too many to send.

    A single item is also counted with itself.
    """
    return fill(
        f"""
        SELECT node, code, count(*) AS baskets
        FROM (SELECT node, latest, unnest(items) AS code FROM ({_walk(tree)}) AS w) AS steps
        WHERE code {">=" if len(tree.edges) == 1 else ">"} latest AND code < {STOP}
        GROUP BY node, code
        HAVING count(*) >= :least
        LIMIT :most
        """,
        least=min_count,
        most=limit,
    )


def best_offers(tree: PrefixTree, n: int) -> Node:
    """Each basket's first `n` of the input `offers`, as described by the input `reasons`."""
    return fill(
        f"""
        SELECT basket, CAST(place AS BIGINT) AS "rank", item, antecedent, confidence, lift
        FROM (
            SELECT basket, offer, row_number() OVER (PARTITION BY basket ORDER BY offer) AS place
            FROM (
                SELECT basket, min(offer) AS offer
                FROM ({_walk(tree, with_basket=True)}) AS w JOIN offers ON offers.node = w.node
                WHERE NOT array_contains(items, code)
                GROUP BY basket, code
            ) AS best
        ) AS ranked
        JOIN reasons ON reasons.offer = ranked.offer
        WHERE place <= :n
        ORDER BY basket, place
        """,
        n=n,
    )


def sentences() -> Node:
    sentence = fill("__dm_sentence(antecedent, consequent, confidence, lift)")
    return fill(f"SELECT :sentence AS sentence FROM {ROWS}", sentence=sentence)


def in_words() -> Node:
    return fill(f"SELECT CAST(value AS VARCHAR) FROM {ROWS}")
