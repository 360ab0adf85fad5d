"""Grow tables by Newton steps on the residuals, one feature or one pair at a time.

A round splits the rows by one feature, and may split each side again. A split is a bit mask over a feature's
digits, so a feature has at most 63. Shapes: `digits` [features, n]; `scores` [n, K]; `basis` [r, K].
A histogram is [digits, 2r]: gradients, then curvatures.
"""

import numpy as np

from prmdb.arrays import Array
from prmdb.kernels.jit import kernel

MOST_DIGITS = 63
Columns = tuple[
    Array, Array, Array, Array
]  # digits; and for each feature its radix, whether ordered, and cost


@kernel(reorder=True)
def _derivatives(
    scores: Array, codes: Array, weights: Array, basis: Array, into: Array, losses: Array
) -> None:
    """Each row's weighted gradient and curvature along the basis, and its log loss."""
    rank, labels = basis.shape
    p = np.empty(labels)
    for i in range(len(codes)):
        top, mass = scores[i, 0], 0.0
        for k in range(1, labels):
            top = max(top, scores[i, k])
        for k in range(labels):
            p[k] = np.exp(scores[i, k] - top) if scores[i, k] < top else 1.0
            mass += p[k]
        if weights[i] == 0:
            losses[i] = top + np.log(mass) - scores[i, codes[i]]
        for r in range(rank):
            mean = square = 0.0
            for k in range(labels):
                mean += p[k] * basis[r, k]
                square += p[k] * basis[r, k] ** 2
            mean, square = mean / mass, square / mass
            into[i, r] = weights[i] * (basis[r, codes[i]] - mean)
            into[i, rank + r] = weights[i] * (square - mean * mean)


@kernel(reorder=True)
def _histogram(column: Array, rows: Array, derivatives: Array, into: Array) -> None:
    width = derivatives.shape[1]
    for digit in range(len(into)):
        for r in range(width):
            into[digit, r] = 0.0
    if width == 2:
        for i in rows:
            into[column[i], 0] += derivatives[i, 0]
            into[column[i], 1] += derivatives[i, 1]
    else:
        for i in rows:
            for r in range(width):
                into[column[i], r] += derivatives[i, r]


@kernel(reorder=True)
def _sum(histogram: Array, mask: int, into: Array) -> None:
    for r in range(len(into)):
        into[r] = 0.0
        for digit in range(len(histogram)):
            into[r] += histogram[digit, r] if mask >> digit & 1 else 0.0


@kernel(reorder=True)
def _best_split(
    histogram: Array, ordered: bool, shrinkage: float, total: Array, left: Array
) -> tuple[float, int]:
    """The gain in nats and the mask of the best split: a threshold with the unknown on either side, or one digit."""
    rank, whole, best, chosen = len(total) // 2, 0.0, 0.0, 0
    _sum(histogram, -1, total)
    for r in range(rank):
        whole += total[r] ** 2 / (total[rank + r] + shrinkage)
    for first in range(2 if ordered and histogram[0, rank] > 0 else 1):
        mask = 0
        for digit in range(first, len(histogram)):
            fresh = digit == first or not ordered
            mask = (0 if fresh else mask) | 1 << digit
            gain = -whole
            for r in range(2 * rank):
                left[r] = histogram[digit, r] + (0.0 if fresh else left[r])
            for r in range(rank):
                gain += left[r] ** 2 / (left[rank + r] + shrinkage)
                gain += (total[r] - left[r]) ** 2 / (total[rank + r] - left[rank + r] + shrinkage)
            if gain > best + 1e-9:
                best, chosen = gain, mask
    return best / 2, chosen


@kernel(reorder=True)
def _steps(
    histogram: Array, mask: int, basis: Array, rate: float, shrinkage: float, total: Array, into: Array
) -> None:
    """The change in scores [2, K] outside the mask and inside it."""
    rank, labels = basis.shape
    for inside in range(2):
        _sum(histogram, mask if inside else ~mask, total)
        for k in range(labels):
            into[inside, k] = 0.0
            for r in range(rank):
                into[inside, k] += rate * total[r] / (total[rank + r] + shrinkage) * basis[r, k]


@kernel()
def boost(
    columns: Columns,
    codes: Array,
    weights: Array,
    basis: Array,
    scores: Array,
    offered: Array,
    paired: Array,
    gains: Array,
    tested: Array,
    rate: float,
    shrinkage: float,
    pair_cost: float,
) -> tuple[Array, Array, Array]:
    """A round for each row of `offered`, which lists the features that it may use. Updates `scores`.

    `paired` [features, features] marks the pairs in use, and its diagonal the features; a new one must gain more.
    `gains` gets each feature's best gain in the last round that offered it. The rows `tested` must weigh 0.

    Returns, for each round: (feature, mask) of the first split and of each side's, [3, 2]; their steps,
    [3, 2, K], of which a row takes its side's; and the tested rows' summed log loss before the round.
    """
    digits, radices, ordered, costs = columns
    (rounds, count), (rank, labels), n = offered.shape, basis.shape, len(codes)
    splits, steps = np.zeros((rounds, 3, 2), np.int64), np.zeros((rounds, 3, 2, labels))
    derivatives, losses, held_out = np.empty((n, 2 * rank), np.float32), np.zeros(n), np.zeros(rounds)
    histograms = np.zeros((3, count, MOST_DIGITS, 2 * rank))
    total, left = np.empty(2 * rank), np.empty(2 * rank)
    rows, some, size = np.empty(n, np.uint32), np.empty(n, np.uint32), 0
    for i in range(n):
        rows[size] = i
        size += weights[i] > 0
    for step in range(rounds):
        _derivatives(scores, codes, weights, basis, derivatives, losses)
        for i in tested:
            held_out[step] += losses[i]
        first, first_mask, inside, smaller = 0, 0, 0, 1
        for node in range(3):  # all the rows; then the smaller side, and the larger by subtraction
            place = 0 if node == 0 else 1 + (smaller if node == 1 else 1 - smaller)
            best, chosen, chosen_mask = -np.inf if node == 0 else 0.0, -1, 0
            for c in range(count):
                f = offered[step, c]
                histogram = histograms[node, c, : radices[f]]
                if node < 2:
                    _histogram(digits[f], some[:inside] if node else rows[:size], derivatives, histogram)
                else:
                    for digit in range(radices[f]):
                        for r in range(2 * rank):
                            histogram[digit, r] = histograms[0, c, digit, r] - histograms[1, c, digit, r]
                gain, mask = _best_split(histogram, ordered[f], shrinkage, total, left)
                gain -= 0.0 if paired[f, f] else costs[f]
                if node and f != first:
                    gain -= pair_cost * (0.3 if paired[first, f] else 1.0)
                gains[f] = max(gains[f], gain) if node else gain
                if gain > best:
                    best, chosen, chosen_mask = gain, c, mask
            if chosen < 0:  # This side stays whole.
                splits[step, place, 0] = first
                for k in range(labels):
                    steps[step, place, 0, k] = steps[step, 0, place - 1, k]
                continue
            f = offered[step, chosen]
            splits[step, place, 0], splits[step, place, 1] = f, chosen_mask
            _steps(
                histograms[node, chosen, : radices[f]],
                chosen_mask,
                basis,
                rate,
                shrinkage,
                total,
                steps[step, place],
            )
            if node == 0:
                first, first_mask = f, chosen_mask
                for i in rows[:size]:
                    inside += first_mask >> digits[f, i] & 1
                smaller, inside = 1 if 2 * inside < size else 0, 0
                for i in rows[:size]:
                    some[inside] = i
                    inside += (first_mask >> digits[f, i] & 1) == smaller
            paired[f, f] = paired[first, f] = paired[f, first] = True
        for i in range(n):
            place = 1 + (first_mask >> digits[first, i] & 1)
            leaf = splits[step, place, 1] >> digits[splits[step, place, 0], i] & 1
            for k in range(labels):
                scores[i, k] += steps[step, place, leaf, k]
    return splits, steps, held_out
