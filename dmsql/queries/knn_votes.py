"""The vote of the neighbours as a query: the twin of `kernels.knn_votes` and `Request.decide`.

A class goes by its place in the order of precedence, so the smallest wins a tie.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dmsql import syntax
from dmsql.queries import knn_search
from dmsql.queries.knn_search import NEAR, Search
from dmsql.syntax import ROWS, Columns, Node, column, fill

KS = "__dm_ks"  # A column k.

_WEIGHT_BY_DISTANCE = "CASE WHEN distance = 0 THEN seats ELSE seats * (nearest / distance) END"
_MEAN_DISTANCE = "sum(seats * distance) / sum(seats)"
_LOT = "sum(lot * (2 - 1 / (1 + distance))) - floor(sum(lot * (2 - 1 / (1 + distance))))"


@dataclass(frozen=True)
class Election:
    search: Search
    classes: int  # 0 for a regression.
    by_distance: bool
    by_lot: bool
    with_shares: bool
    positive: int | None
    cutoff: float


def outputs(name: str, labels: Sequence[object] | None, shares: Mapping[str, int]) -> Columns:
    """The prediction, and the share of the given class in each named column."""
    winner = column("__dm_winner")
    prediction = winner if labels is None else syntax.case(enumerate(labels), of=winner)
    return {name: prediction} | {each: column(f"__dm_p{rank}") for each, rank in shares.items()}


def predictions(election: Election, values: Columns, added: Columns) -> Node:
    """Every row with the added columns, which are NULL where no one votes."""
    last = fill(
        f"SELECT {ROWS}.*, :added FROM {ROWS} LEFT JOIN __dm_result ON :same",
        added=added,
        same=knn_search.same_values(election.search, values, "__dm_"),
    )
    return syntax.with_steps(_steps(election, values), last)


def losses(election: Election, actual: Node, precedence: Sequence[int]) -> Node:
    """`k`, its `loss` and the rows `scored`, over rows of values that have an `actual` code."""
    values, winner = syntax.columns(election.search.is_text), column("__dm_winner")
    if election.classes:
        wrong = "CASE WHEN :actual = :code THEN 0 ELSE 1 END"
        loss = fill(wrong, actual=actual, code=syntax.case(enumerate(precedence), of=winner))
    else:
        loss = fill("(:winner - :actual) * (:winner - :actual)", winner=winner, actual=actual)
    last = fill(
        f"""SELECT __dm_k AS k, CAST(sum(:loss) AS DOUBLE) AS loss, count(*) AS scored
        FROM {ROWS} JOIN __dm_result ON :same
        WHERE :actual IS NOT NULL
        GROUP BY __dm_k""",
        loss=loss,
        actual=actual,
        same=knn_search.same_values(election.search, values, "__dm_"),
    )
    return syntax.with_steps(_steps(election, values), last)


def _steps(election: Election, values: Columns) -> dict[str, Node]:
    """Steps that end in __dm_result, whose names all start with __dm_, unlike the user's."""
    search = election.search
    parts: dict[str, object] = {
        "keys": search.keys,
        "results": {f"__dm_{name}": column(name) for name in [*search.is_text, "k"]},
        "below": 1 - search.tolerance,
        "beyond": 1 + search.tolerance,
    }
    weight = _WEIGHT_BY_DISTANCE if election.by_distance else "seats"
    templates = {
        "__dm_ranked": f"""SELECT *, sum(size) OVER (
                PARTITION BY :keys ORDER BY distance ROWS UNBOUNDED PRECEDING) - size AS ahead
            FROM {NEAR}""",
        "__dm_cut": f"""SELECT *,
                max(CASE WHEN ahead < k THEN distance END) OVER (PARTITION BY :keys, k) AS kth,
                min(distance) OVER (PARTITION BY :keys, k) AS nearest
            FROM __dm_ranked CROSS JOIN {KS}""",
        "__dm_counted": """SELECT *,
                sum(CASE WHEN distance < kth * :below THEN size ELSE 0 END)
                    OVER (PARTITION BY :keys, k) AS nearer,
                sum(size) OVER (PARTITION BY :keys, k) AS seated
            FROM __dm_cut
            WHERE distance <= kth * :beyond""",
        "__dm_seated": """SELECT *, CASE WHEN distance < kth * :below THEN size
                ELSE size * (least(k, seated) - nearer) / (seated - nearer) END AS seats
            FROM __dm_counted""",
        "__dm_votes": f"SELECT *, {weight} AS weight FROM __dm_seated",
    }
    if election.classes:
        templates |= _by_class(_LOT if election.by_lot else _MEAN_DISTANCE)
        parts |= _decision(election)
    else:
        templates["__dm_result"] = """
            SELECT :results, sum(weight * outcome) / sum(weight) AS __dm_winner
            FROM __dm_votes GROUP BY :keys, k"""
    near = knn_search.steps(search, values, ["size", "outcome", *["lot"] * election.by_lot])
    return near | {name: fill(template, **parts) for name, template in templates.items()}


def _by_class(cost: str) -> dict[str, str]:
    return {
        "__dm_classes": f"""SELECT :keys, k, outcome, sum(weight) AS votes, {cost} AS cost
            FROM __dm_votes WHERE weight > 0 GROUP BY :keys, k, outcome""",
        "__dm_shares": """SELECT *,
                votes / sum(votes) OVER (PARTITION BY :keys, k) AS portion,
                :rival AND votes >= :below * max(CASE WHEN :rival THEN votes END)
                    OVER (PARTITION BY :keys, k) AS leads
            FROM __dm_classes""",
        "__dm_leaders": """SELECT *,
                leads AND cost <= :beyond * min(CASE WHEN leads THEN cost END)
                    OVER (PARTITION BY :keys, k) AS wins
            FROM __dm_shares""",
        "__dm_result": "SELECT :results, :decided FROM __dm_leaders GROUP BY :keys, k",
    }


def _decision(election: Election) -> dict[str, object]:
    def share(rank: int) -> Node:
        return fill("sum(CASE WHEN outcome = :rank THEN portion ELSE 0 END)", rank=rank)

    winner, positive = fill("min(CASE WHEN wins THEN outcome END)"), election.positive
    if positive is not None:
        cutoff = election.cutoff * (1 - election.search.tolerance)
        reached = fill(":share >= :cutoff", share=share(positive), cutoff=cutoff)
        winner = syntax.case([(reached, positive)], winner)
    shares = {f"__dm_p{n}": share(n) for n in range(election.classes) if election.with_shares}
    return {
        "rival": positive is None or fill("outcome <> :positive", positive=positive),
        "decided": {"__dm_winner": winner, **shares},
    }
