"""The inner loops of the collaborative filters that the hPRM paper compares with."""

import math
from typing import NamedTuple

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel


class Raters(NamedTuple):
    """Entries `starts[j]` to `starts[j + 1]` are the training votes for item j."""

    starts: Ints
    people: Ints
    values: Floats  # [votes]: the vote's coordinate in its person's vector
    offsets: Floats  # [votes]: the vote less its person's mean
    lengths: Floats  # [people]: the squared length of each person's whole vector
    scales: Floats  # [items]: what a vote for the item is multiplied by, in a vector


@kernel(reorder=True)
def weigh_neighbours(
    raters: Raters, items: Ints, votes: Floats, known: Ints, correlate: bool, amplify: bool, means: Floats
) -> None:
    """Predict each of one person's `votes` from those `known` but itself. `means` comes in as the fallback.

    A neighbour's weight is a correlation over common items, or else the cosine of the two vectors. Both come
    from a few sums for each neighbour, so leaving a vote out is a subtraction.
    """
    sums = np.zeros((len(raters.lengths), 6))  # of 1, x, y, xx, xy and yy, where x is the active person's
    count = total = length = 0.0
    for v in range(len(items)):
        if not known[v]:
            continue
        x = votes[v] * raters.scales[items[v]]
        count, total, length = count + 1, total + votes[v], length + x * x
        for e in range(raters.starts[items[v]], raters.starts[items[v] + 1]):
            i, y = raters.people[e], raters.values[e]
            sums[i, 0] += 1
            sums[i, 1] += x
            sums[i, 2] += y
            sums[i, 3] += x * x
            sums[i, 4] += x * y
            sums[i, 5] += y * y
    for v in range(len(items)):
        own = float(known[v])
        if count == own:
            continue
        mean, x = (total - own * votes[v]) / (count - own), own * votes[v] * raters.scales[items[v]]
        pull = weight = 0.0
        for e in range(raters.starts[items[v]], raters.starts[items[v] + 1]):
            i, y = raters.people[e], own * raters.values[e]
            product, norms = sums[i, 4] - x * y, (length - x * x) * raters.lengths[i]
            if correlate:
                product -= mean * (sums[i, 2] - y)
                spread = sums[i, 3] - x * x - 2 * mean * (sums[i, 1] - x) + (sums[i, 0] - own) * mean * mean
                norms = spread * (sums[i, 5] - y * y)
            w = product / math.sqrt(norms) if norms > 1e-9 else 0.0
            if amplify:  # to the power 2.5, keeping the sign
                w *= abs(w) * math.sqrt(abs(w))
            pull += w * raters.offsets[e]
            weight += abs(w)
        means[v] = mean + (pull / weight if weight > 1e-12 else 0.0)


@kernel()
def best_test(
    states: Ints, people: Ints, labels: Ints, parents: int, size: int, entropy: Floats
) -> tuple[float, int, int, int]:
    """The gain of the best test `low <= states[person, parent] <= high` for `labels`, then those three.

    A state is 0 for no vote, or 1 more than a label below `size`. `entropy[n]` is n log n.
    """
    counts, totals = np.zeros((size, parents, size + 1), np.int32), np.zeros(size, np.int32)
    for row in range(len(people)):
        totals[labels[row]] += 1
        cells, seen = counts[labels[row]], states[people[row]]
        for parent in range(parents):
            cells[parent, seen[parent]] += 1
    before = -entropy[len(people)]
    for total in totals:
        before += entropy[total]
    best, inside = (0.0, 0, 0, 0), np.zeros(size, np.int32)
    for parent in range(parents):
        for downward in range(2):  # the ranges that start at the lowest vote, then those at the highest
            inside[:] = 0
            for step in range(size - downward):
                state, rows, gain = size - step if downward else step + 1, 0, -before
                for label in range(size):
                    inside[label] += counts[label, parent, state]
                    rows += inside[label]
                    gain += entropy[inside[label]] + entropy[totals[label] - inside[label]]
                gain -= entropy[rows] + entropy[len(people) - rows]
                if gain > best[0]:
                    best = (gain, parent, state if downward else 1, size if downward else state)
    return best


@kernel(inner=True)
def _leaf(nodes: Ints, node: int, states: Ints) -> int:
    while nodes[node, 0] >= 0:
        node = nodes[node, 3] + (nodes[node, 1] <= states[nodes[node, 0]] <= nodes[node, 2])
    return node


@kernel()
def blanket_scores(nodes: Ints, logs: Floats, items: Ints, labels: Ints, known: Ints, scores: Floats) -> None:
    """For each of one person's votes, the log probability of each label and of the other `known` votes.

    A row of `nodes` is an item to test, or -1, the range of its states, and the first of two children.
    Node j is the root of item j's tree, and `logs` [nodes, labels] holds each node's distribution.
    """
    states, place = np.zeros(len(nodes), np.int32), np.full(len(nodes), -1, np.int32)
    for v in range(len(items)):
        states[items[v]], place[items[v]] = known[v] * (labels[v] + 1), v
    last_reader = np.full(len(items), -1, np.int32)
    for v in range(len(items)):
        node = items[v]
        while nodes[node, 0] >= 0:
            parent, state = nodes[node, 0], states[nodes[node, 0]]
            if known[v] and place[parent] >= 0 and last_reader[place[parent]] != v:
                last_reader[place[parent]] = v
                for label in range(logs.shape[1]):
                    states[parent] = label + 1
                    scores[place[parent], label] += logs[_leaf(nodes, node, states), labels[v]]
                states[parent] = state
            node = nodes[node, 3] + (nodes[node, 1] <= state <= nodes[node, 2])
        for label in range(logs.shape[1]):
            scores[v, label] += logs[node, label]
