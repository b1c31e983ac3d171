"""Where k-means starts: seeded restarts on a sample, and swaps that improve the best of them."""

import math

import numpy as np
from numpy.random import Generator

from dmsql import kernels
from dmsql.algorithms.kmeans.held_rows import HeldRows
from dmsql.algorithms.kmeans.lloyd import Tally, lloyd
from dmsql.algorithms.kmeans.samples import Sample
from dmsql.arrays import Floats

_TIE = 1e-9
_STEPS = 100  # A start need only be good enough to compare: the best one converges later.
_TOLERANCE = 3e-4
_WORTH_A_SWAP = 1e-3
_FEW_ROWS = 500  # Up to here, one row can move a mean enough for Hartigan's method to matter.


def best_start(sample: Sample, k: int, init: str, restarts: int, seed: int) -> Floats:
    """The centroids with the least WSS found on the sample."""
    if len(sample) <= k:  # Lloyd's loop finds rows for the centroids that repeat.
        return np.resize(sample.points, (k, sample.points.shape[1]))
    choose = _plus_plus if init == "k-means++" else _at_random
    *generators, swapping = np.random.default_rng(seed).spawn(restarts + 1)
    tallies = sample.map(lambda random: _settle(sample, choose(sample, k, random)), generators)
    best = tallies[_first_least([tally.wss for tally in tallies])]
    return _swap(sample, best, restarts - 1, swapping).means if k > 1 else best.means


def _at_random(sample: Sample, k: int, random: Generator) -> Floats:
    shares = sample.weights / sample.weights.sum()
    return sample.points[random.choice(len(shares), k, replace=False, p=shares)]


def _plus_plus(sample: Sample, k: int, random: Generator) -> Floats:
    costs = np.full(len(sample), np.inf)
    centres = []
    for position in range(k):
        odds, trials = (costs, _trials(k)) if position else (sample.weights, 1)
        centre, costs = _best_centre(sample, costs, odds, trials, random)
        centres.append(centre)
    return np.array(centres)


def _swap(sample: Sample, best: Tally, patience: int, random: Generator) -> Tally:
    """Trade the least useful centre for a new one, until that has failed `patience` times running.

    Restarts alone often end a percent or more above the best WSS that others would find.
    """
    failures = 0
    while failures < patience:
        if not failures:
            costs, _ = sample.costs(best.means)
        centre, _ = _best_centre(sample, costs, costs, _trials(len(best.means)), random)
        centres = np.vstack([best.means, centre])
        _, losses = sample.costs(centres)
        tally = _settle(sample, np.delete(centres, _first_least(losses[:-1].tolist()), axis=0))
        if tally.wss < best.wss * (1 - _WORTH_A_SWAP):
            best, failures = tally, 0
        else:
            failures += 1
    return best


def _settle(sample: Sample, centroids: Floats) -> Tally:
    rows = HeldRows(sample.columns, sample.weights)
    tally = lloyd(rows, centroids, _STEPS, _TOLERANCE).tally
    if len(sample) > _FEW_ROWS:
        return tally
    means, sizes = tally.means.copy(), tally.sizes.copy()
    kernels.seeding.hartigan(sample.columns, sample.weights, rows.members.labels, means, sizes)
    return lloyd(HeldRows(sample.columns, sample.weights), means, 1).tally


def _best_centre(
    sample: Sample, costs: Floats, odds: Floats, trials: int, random: Generator
) -> tuple[Floats, Floats]:
    """Of some rows drawn by their odds, the one that lowers the costs most, and what it leaves."""
    candidates = sample.points[kernels.seeding.pick(odds, random.random(trials))]
    after, totals = kernels.seeding.costs_with(sample.tiles, sample.weights, costs, candidates)
    best = _first_least(totals.tolist())
    return candidates[best], after[best]


def _trials(k: int) -> int:
    return 2 + int(math.log(k))


def _first_least(values: list[float]) -> int:
    tied = min(values) * (1 + _TIE)
    return next(place for place, value in enumerate(values) if value <= tied)
