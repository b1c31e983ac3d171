"""Histograms of rows held in memory: the twin of `queries/tree_histograms.py`.

Each value is coded once by its rank in a sample, and a node's bins are runs of these codes.
Only the few bins that could hide the best split are ever sorted.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmsql.arrays import Flags, Floats, Ints
from dmsql.kernels.compiler import leaf
from dmsql.kernels.ordering import sort_pairs
from dmsql.kernels.tree_bins import Bins, put
from dmsql.kernels.tree_scores import COUNT, RESIDUALS, SIZES, SQUARES, add

type Codes = NDArray[np.uint16]
type Positions = NDArray[np.uint32]


class Coded(NamedTuple):
    """Rows arranged so that each node's are together. Code 0 is a gap."""

    values: Floats  # Features by rows, never moved.
    numeric: Flags
    lows: Floats  # Features by codes: the least value with this code or a higher one.
    highs: Floats  # The greatest with this code or a lower one.
    codes: Codes  # Features by positions.
    rows: Positions  # The row at each position.
    target: Floats  # By position.
    regression: bool


class Spans(NamedTuple):
    """Where some nodes' rows are."""

    starts: Ints
    stops: Ints
    centers: Floats  # What their residuals are measured from.
    bins: Ints  # The most bins that a numeric feature gets.


@leaf
def encode(
    values: Floats, edges: Floats, codes: Codes, lows: Floats, highs: Floats, found: Positions
) -> None:
    """Code each value by 1 + the edges at or below it. `edges` is one short of a power of two."""
    for start in range(0, len(values), len(found)):
        block, coded = values[start : start + len(found)], codes[start : start + len(found)]
        for i in range(len(block)):
            found[i] = 0
        step = np.uint32((len(edges) + 1) // 2)
        while step:  # A block of binary searches in step has no branch to mispredict.
            ahead = edges[step - 1 :]
            for i in range(len(block)):
                found[i] += step * np.uint32(ahead[found[i]] <= block[i])
            step = np.uint32(step >> 1)
        for i in range(len(block)):
            value = block[i]
            coded[i] = code = np.uint32((found[i] + 1) * (value == value))
            lows[code] = value if value < lows[code] else lows[code]
            highs[code] = value if value > highs[code] else highs[code]


@leaf
def _zoom(codes: Codes, bins: int) -> tuple[int, int, int]:
    """The lowest and highest code of a value, and the shift that fits them into `bins` bins."""
    below, highest = np.uint16(0xFFFF), np.uint16(0)
    for i in range(len(codes)):
        below = min(below, np.uint16(codes[i] - np.uint16(1)))  # A gap wraps round to the top.
        highest = max(highest, codes[i])
    lowest, shift = min(np.int64(below), np.int64(highest)) + 1, 0
    while (np.int64(highest) - lowest) >> shift >= bins:
        shift += 1
    return int(lowest), int(np.int64(highest)), shift


@leaf
def _key(code: Any, lowest: int, shift: int) -> Any:
    """The bin of a code: 0 for a gap, else from 1. Unsigned, so that indexing is quicker."""
    return np.uint32(max(((code - lowest) >> shift) + 1, 0))


@leaf
def _tally(sums: Floats, at: int, target: float, center: float, regression: bool) -> None:
    if regression:
        residual = target - center
        sums[at, COUNT] += 1.0
        sums[at, RESIDUALS] += residual
        sums[at, SIZES] += abs(residual)
        sums[at, SQUARES] += residual * residual
    else:
        sums[at, COUNT] += 1.0
        sums[at, np.uint32(target + 1)] += 1.0


@leaf
def histograms(held: Coded, spans: Spans, features: Ints, out: Bins, tallies: Floats) -> None:
    """Bin each node by each feature. `tallies` comes zeroed and is left so."""
    size = 0
    for node in range(len(spans.starts)):
        start, stop, center = spans.starts[node], spans.stops[node], spans.centers[node]
        target = held.target[start:stop]
        for place in range(len(features)):
            feature = features[place]
            codes = held.codes[feature][start:stop]
            wanted = spans.bins[node] if held.numeric[feature] else len(tallies)
            lowest, highest, shift = _zoom(codes, wanted)
            for i in range(len(codes)):
                _tally(tallies, _key(codes[i], lowest, shift), target[i], center, held.regression)
            for key in range(_key(highest, lowest, shift) + 1):
                if tallies[key, COUNT]:
                    first = lowest + ((key - 1) << shift) if key else 0
                    last = min(first + (1 << shift) - 1, highest) if key else 0
                    out.key[size] = key
                    out.low[size] = held.lows[feature, first]
                    out.high[size] = held.highs[feature, last]
                    for k in range(tallies.shape[1]):
                        out.sums[size, k], tallies[key, k] = tallies[key, k], 0.0
                    size += 1
            out.starts[node * len(features) + place + 1] = size


@leaf
def refine(
    held: Coded,
    spans: Spans,
    features: Ints,
    bins: Bins,
    divided: Flags,
    out: Bins,
    slots: Ints,
    pairs: Floats,
    places: Ints,
) -> None:
    """Replace each of the `divided` bins by one bin a value. `slots` comes as -1, and stays so."""
    size, values, targets = 0, pairs[0], pairs[1]
    for histogram in range(len(out.starts) - 1):
        node, place = divmod(histogram, len(features))
        first, stop, feature = bins.starts[histogram], bins.starts[histogram + 1], features[place]
        wanted = 0
        for at in range(first, stop):
            if divided[at]:
                slots[bins.key[at]] = wanted
                wanted += int(bins.sums[at, COUNT])
        if wanted:
            start, end = spans.starts[node], spans.stops[node]
            codes, column = held.codes[feature][start:end], held.values[feature]
            lowest, _, shift = _zoom(codes, spans.bins[node])
            for i in range(len(codes)):
                key = _key(codes[i], lowest, shift)
                if slots[key] >= 0:
                    values[slots[key]] = start + i
                    slots[key] += 1
            for i in range(wanted):  # On their own, these cache misses overlap.
                position = np.uint32(values[i])
                values[i], targets[i] = column[held.rows[position]], held.target[position]
        for at in range(first, stop):
            if not divided[at]:
                put(out, size, bins.key[at], bins.low[at], bins.high[at])
                add(out.sums[size], bins.sums[at], 1.0)
                size += 1
                continue
            end, slots[bins.key[at]] = slots[bins.key[at]], -1
            start = end - int(bins.sums[at, COUNT])
            keys, payload = pairs[2][: end - start], pairs[3][: end - start]
            _spread(
                values[start:end],
                targets[start:end],
                bins.low[at],
                bins.high[at],
                keys,
                payload,
                places,
            )
            sort_pairs(keys, payload)
            for i in range(len(keys)):
                if i == 0 or keys[i] > keys[i - 1]:
                    put(out, size, bins.key[at], keys[i], keys[i])
                    size += 1
                _tally(out.sums, size - 1, payload[i], spans.centers[node], held.regression)
        out.starts[histogram + 1] = size


@leaf
def _spread(
    values: Floats,
    targets: Floats,
    low: float,
    high: float,
    keys: Floats,
    payload: Floats,
    places: Ints,
) -> None:
    """Copy a bin's rows in nearly sorted order, which is several times quicker to finish."""
    size = len(values)
    scale = min((size - 0.5) / (high / 2 - low / 2), 1e300)  # Halves cannot overflow.
    for i in range(size + 1):
        places[i] = 0
    for i in range(size):
        places[np.uint32((values[i] / 2 - low / 2) * scale + 1)] += 1
    for i in range(size):
        places[i + 1] += places[i]
    for i in range(size):
        bucket = np.uint32((values[i] / 2 - low / 2) * scale + 1) - 1
        keys[places[bucket]], payload[places[bucket]] = values[i], targets[i]
        places[bucket] += 1


@leaf
def describe(target: Floats, spans: Spans, out: Floats) -> None:
    """Each node's sum of residuals, sum of their squares, and least and greatest target."""
    for node in range(len(spans.starts)):
        residuals, squares, least, greatest = 0.0, 0.0, np.inf, -np.inf
        for position in range(spans.starts[node], spans.stops[node]):
            value = target[position]
            residuals += value - spans.centers[node]
            squares += (value - spans.centers[node]) ** 2
            least, greatest = min(least, value), max(greatest, value)
        out[node, 0], out[node, 1], out[node, 2], out[node, 3] = residuals, squares, least, greatest


@leaf
def move(columns: NDArray[Any], spans: Spans, order: Positions, spare: NDArray[Any]) -> None:
    """Rearrange each node's part of the columns so that its row `order[i]` comes to be row i."""
    for column in range(len(columns)):
        for node in range(len(spans.starts)):
            start, stop = spans.starts[node], spans.stops[node]
            part, origins = columns[column][start:stop], order[start:stop]
            for i in range(len(part)):
                spare[i] = part[origins[i]]
            for i in range(len(part)):
                part[i] = spare[i]
