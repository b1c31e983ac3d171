"""From neighbours to votes. A point stands for `counts` identical training rows."""

from typing import NamedTuple

import numpy as np

from dmsql.arrays import Floats, Ints
from dmsql.kernels.compiler import kernel
from dmsql.kernels.knn_search import Found


class Votes(NamedTuple):
    """For each point that was found, over all its rows. Both are 0 where it has no say."""

    seats: Floats  # How many of the k it holds.
    weights: Floats


@kernel
def weigh(found: Found, counts: Floats, k: int, by_distance: bool, tolerance: float) -> Votes:
    """Give a seat to each of the k nearest rows. Those tied with the k-th share what is left."""
    _, ends, points, distances = found
    seats, weights = np.zeros(len(points)), np.zeros(len(points))
    for q in range(len(ends) - 1):
        start, stop = ends[q], ends[q + 1]
        kth, reached = np.nan, 0.0
        for place in range(start, stop):
            if reached >= k:
                break
            kth, reached = distances[place], reached + counts[points[place]]

        nearer = tied = 0.0
        for place in range(start, stop):
            if distances[place] < kth * (1 - tolerance):
                nearer += counts[points[place]]
            elif distances[place] <= kth * (1 + tolerance):
                tied += counts[points[place]]
            else:
                stop = place
                break

        for place in range(start, stop):
            distance, seat = distances[place], counts[points[place]]
            if distance >= kth * (1 - tolerance):
                seat = seat * min(k - nearer, tied) / tied
            if not by_distance or distance == 0:
                seats[place] = weights[place] = seat
            elif distances[start] > 0:  # Otherwise exact matches take all the weight.
                seats[place], weights[place] = seat, seat * (distances[start] / distance)
    return Votes(seats, weights)


@kernel
def tally(ends: Ints, terms: Floats, groups: Ints, size: int) -> Floats:
    """Sum `terms`, one for each point that was found, by group and then by query."""
    sums = np.zeros((size, len(ends) - 1))
    for q in range(len(ends) - 1):
        for place in range(ends[q], ends[q + 1]):
            sums[groups[place], q] += terms[place]
    return sums
