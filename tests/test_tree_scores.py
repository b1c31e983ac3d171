"""Exactness rests on one bound: no cut inside a bin scores above the bin's ceiling."""

from itertools import product

import numpy as np
import pytest

from dmsql.algorithms.trees.search import CRITERIA
from dmsql.kernels import tree_scores
from tests.tree_oracle import loss


def sums(y, classes):
    if classes:
        return np.array([len(y), *np.bincount(y, minlength=classes)], float)
    return np.array([len(y), y.sum(), np.abs(y).sum(), (y * y).sum()])


@pytest.mark.parametrize(
    ("criterion", "classes"), [("entropy", 2), ("entropy", 5), ("gini", 3), ("ssd", 0)]
)
def test_no_part_of_a_bin_beats_its_ceiling(criterion, classes):
    random = np.random.default_rng(0)
    judge = tree_scores.Judge(CRITERIA.index(criterion), 1.0, tree_scores.N_LOG_N)
    for before, size, after in product([0, 1, 4, 60], [2, 3, 6], [0, 1, 9, 200]):
        rows = before + size + after
        y = random.standard_t(2, rows) + np.linspace(0, random.choice([0, 3]), rows)
        y = np.clip(y, 0, classes - 1).astype(int) if classes else y
        left, inside, total = sums(y[:before], classes), y[before : before + size], sums(y, classes)
        ceiling = tree_scores.ceiling(judge, left, sums(inside, classes), total)
        for chosen in map(np.array, product([False, True], repeat=size)):
            side = left + sums(inside[chosen], classes)
            if 0 < side[0] < rows:
                assert tree_scores.score(judge, side, total) <= ceiling + 1e-9


@pytest.mark.parametrize(("criterion", "classes"), [("entropy", 3), ("gini", 3), ("ssd", 0)])
def test_scores_differ_as_gains_do_past_the_end_of_the_table(criterion, classes):
    y = np.sort(np.random.default_rng(0).integers(3, size=80_000)) * (1 if classes else 0.1)
    judge = tree_scores.Judge(CRITERIA.index(criterion), 1.0, tree_scores.N_LOG_N)
    scores, losses = [], []
    for cut in (7, 30_000):
        scores.append(tree_scores.score(judge, sums(y[:cut], classes), sums(y, classes)))
        losses.append(loss(y[:cut].tolist(), criterion) + loss(y[cut:].tolist(), criterion))
    assert scores[1] - scores[0] == pytest.approx(losses[0] - losses[1], rel=1e-9)
