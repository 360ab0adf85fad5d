"""Bayesian Dirichlet scores of families, from joint counts.

`digits` [columns, cells] holds each distinct combination of a class's columns, and `weights` [cells] its count.
Digit 0 means unknown. A cell whose child is unknown counts for nothing.
"""

import math

import numpy as np

from prmdb.arrays import Array
from prmdb.kernels.jit import kernel


@kernel()
def index_cells(digits: Array, radices: Array) -> tuple[Array, Array, Array]:
    """List the cells that have each digit of each column, but for the column's commonest digit.

    Those with digit d in column c are `cells[starts[c, d] : starts[c, d + 1]]`. Also returns how many digits
    each column really has. The commonest digit's counts follow by subtraction, which saves most of the work.
    """
    starts = np.zeros((len(digits), radices.max() + 1), np.int64)
    seen, commonest, total = np.zeros(len(digits), np.int64), np.zeros(len(digits), np.int64), 0
    for c in range(len(digits)):
        sizes = np.zeros(starts.shape[1], np.int64)
        for digit in digits[c]:
            sizes[digit] += 1
        commonest[c] = sizes.argmax()
        for d in range(starts.shape[1]):
            seen[c] += sizes[d] > 0
            starts[c, d] = total
            total += 0 if d == commonest[c] else sizes[d]
    cells = np.empty(total, np.uint32)
    for c in range(len(digits)):
        free = starts[c].copy()
        for cell in range(digits.shape[1]):
            if digits[c, cell] != commonest[c]:
                cells[free[digits[c, cell]]] = cell
                free[digits[c, cell]] += 1
    return starts, cells, seen


@kernel()
def family_counts(
    digits: Array, weights: Array, radices: Array, child: int, parents: Array
) -> tuple[Array, Array]:
    """Counts [seen combinations of the parents, the child's digits], and each cell's flat place in them."""
    places, combinations = np.zeros(len(weights), np.uint32), 1
    for parent in parents:
        column, radix = digits[parent], np.uint32(radices[parent])
        numbers = np.zeros(combinations * radix, np.uint32)
        for cell in range(len(weights)):
            places[cell] = places[cell] * radix + column[cell]
        combinations *= radices[parent]
        if combinations > 64:  # Number only the combinations that occur.
            for cell in range(len(weights)):
                numbers[places[cell]] = 1
            combinations = 0
            for key in range(len(numbers)):
                numbers[key], combinations = combinations, combinations + numbers[key]
            for cell in range(len(weights)):
                places[cell] = numbers[places[cell]]
    column, radix = digits[child], np.uint32(radices[child])
    counts = np.zeros(combinations * radix)
    for cell in range(len(weights)):
        places[cell] = places[cell] * radix + column[cell]
    for cell in range(len(weights)):
        counts[places[cell]] += weights[cell]
    return counts.reshape((combinations, np.int64(radix))), places


@kernel()
def uniform_evidence(counts: Array, strength: float) -> float:
    """The log probability of counts [combinations, digits], with `strength` imagined rows in each combination."""
    share = strength / (counts.shape[1] - 1)
    of_share, of_strength, total = math.lgamma(share), math.lgamma(strength), 0.0
    for row in counts:
        rows = 0.0
        for digit in range(1, len(row)):
            if row[digit] > 0:
                total += math.lgamma(row[digit] + share) - of_share
                rows += row[digit]
        if rows > 0:
            total += of_strength - math.lgamma(rows + strength)
    return total


@kernel()
def score_additions(
    counts: Array,
    places: Array,
    weights: Array,
    index: tuple[Array, Array, Array],
    candidates: Array,
    strength: float,
) -> Array:
    """The family's score with each candidate column as one more parent. `strength` is as it was without."""
    starts, cells, seen = index
    scores = np.zeros(len(candidates))
    part, rest = np.empty_like(counts), np.empty_like(counts)
    whole, flat_part, flat_rest = counts.ravel(), part.ravel(), rest.ravel()
    for position, c in enumerate(candidates):
        for place in range(len(whole)):
            flat_rest[place] = whole[place]
        for d in range(starts.shape[1] - 1):
            if starts[c, d] < starts[c, d + 1]:
                flat_part[:] = 0
                for cell in cells[starts[c, d] : starts[c, d + 1]]:
                    flat_part[places[cell]] += weights[cell]
                for place in range(len(whole)):
                    flat_rest[place] -= flat_part[place]
                scores[position] += uniform_evidence(part, strength / seen[c])
        scores[position] += uniform_evidence(rest, strength / seen[c])
    return scores


@kernel()
def best_strength(counts: Array, priors: Array, strengths: Array) -> float:
    """Of `strengths`, the number of imagined rows that makes counts [n, labels] likeliest around `priors`."""
    best, most = strengths[0], -np.inf
    for strength in strengths:
        total = 0.0
        for i in range(len(counts)):
            rows = 0.0
            for k in range(counts.shape[1]):
                if counts[i, k] > 0:
                    total += math.lgamma(counts[i, k] + strength * priors[i, k]) - math.lgamma(
                        strength * priors[i, k]
                    )
                    rows += counts[i, k]
            total += math.lgamma(strength) - math.lgamma(rows + strength)
        if total > most:
            best, most = strength, total
    return best  # type: ignore[no-any-return]
