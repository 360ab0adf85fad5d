"""A ground network as flat arrays, and the evaluation of its factors.

Nodes are the variables, then the groups. A factor's inputs are nodes, or constants written as `~digit`;
the first input is the factor's child.
"""

import math
from typing import NamedTuple

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel
from prmdb.kernels.lists import Lists

VARIABLE, MODE, MEDIAN, SHARES = range(4)  # Kinds of node.
DENSE, SPARSE, LINEAR = range(3)  # Kinds of term.


class Graph(NamedTuple):
    nodes: Ints  # [nodes, 3]: labels, kind, where a group's tallies start
    cpds: Ints  # [CPDs, 5]: labels, inputs, first term, end of terms, whether one dense term holds log p
    terms: Ints  # [terms, 4]: kind, where its weights start, start of strides or input, keys or labels
    keys: Ints  # per table term: a stride for each input of the CPD, then its sorted keys
    weights: Floats  # per term: [keys or member labels, labels]
    factors: Ints  # [factors, 2]: CPD, where its inputs start
    inputs: Ints


class State(NamedTuple):
    values: Ints  # [nodes]: each variable's label, and each group's mode or median
    tallies: Floats  # per group: a count for each label, then the scale that turns counts into shares


@kernel(inner=True)
def value_of(state: State, reference: int) -> int:
    return state.values[reference] if reference >= 0 else ~reference


@kernel(inner=True)
def aggregate(tallies: Floats, start: int, labels: int, kind: int) -> int:
    """The mode or median of per-label counts. Ties go to the lower label."""
    best = 0
    if kind == MODE:
        for label in range(1, labels):
            if tallies[start + label] > tallies[start + best]:
                best = label
    elif kind == MEDIAN:
        balance = 0.0
        for label in range(labels):
            balance -= tallies[start + label]
        for best in range(labels):
            balance += 2 * tallies[start + best]
            if balance >= 0:
                break
    return best


@kernel(inner=True)
def move(graph: Graph, state: State, groups: Lists, variable: int, old: int, new: int) -> None:
    """Change a variable's label, and the running counts of the groups listed for it."""
    state.values[variable] = new
    for i in range(groups.starts[variable], groups.starts[variable + 1]):
        group = groups.items[i]
        start = graph.nodes[group, 2]
        state.tallies[start + old] -= 1
        state.tallies[start + new] += 1
        state.values[group] = aggregate(state.tallies, start, graph.nodes[group, 0], graph.nodes[group, 1])


@kernel(inner=True)
def _key(graph: Graph, state: State, strides: int, inputs: int, count: int) -> int:
    key = 0
    for i in range(1, count):
        key += graph.keys[strides + i] * value_of(state, graph.inputs[inputs + i])
    return key


@kernel(bare=True)
def score(graph: Graph, state: State, factor: int, out: Floats) -> int:
    """Write the log probability of each label of a factor's child to `out`; return the number of labels."""
    cpd, inputs = graph.factors[factor, 0], graph.factors[factor, 1]
    labels, count = graph.cpds[cpd, 0], graph.cpds[cpd, 1]
    for label in range(labels):
        out[label] = 0
    for term in range(graph.cpds[cpd, 2], graph.cpds[cpd, 3]):
        kind, weights, place = graph.terms[term, 0], graph.terms[term, 1], graph.terms[term, 2]
        if kind == LINEAR:
            group = graph.inputs[inputs + place]
            size, start = graph.nodes[group, 0], graph.nodes[group, 2]
            for member in range(size):
                share = state.tallies[start + member] * state.tallies[start + size]
                for label in range(labels):
                    out[label] += share * graph.weights[weights + member * labels + label]
            continue
        row = _key(graph, state, place, inputs, count)
        if kind == SPARSE:
            key, row, left = row, 0, graph.terms[term, 3]
            while left > 1:
                half = left >> 1
                row += half * (graph.keys[place + count + row + half] <= key)
                left -= half
            if left == 0 or graph.keys[place + count + row] != key:
                continue
        for label in range(labels):
            out[label] += graph.weights[weights + row * labels + label]
    if not graph.cpds[cpd, 4]:
        top, total = -math.inf, 0.0
        for label in range(labels):
            top = max(top, out[label])
        for label in range(labels):
            total += math.exp(out[label] - top)
        top += math.log(total)
        for label in range(labels):
            out[label] -= top
    return labels  # type: ignore[no-any-return]


@kernel(inner=True)
def log_probability(graph: Graph, state: State, factor: int, scratch: Floats) -> float:
    """A factor's value in the current state."""
    cpd, inputs = graph.factors[factor, 0], graph.factors[factor, 1]
    child = value_of(state, graph.inputs[inputs])
    if graph.cpds[cpd, 4]:
        term = graph.cpds[cpd, 2]
        row = _key(graph, state, graph.terms[term, 2], inputs, graph.cpds[cpd, 1])
        return graph.weights[graph.terms[term, 1] + row * graph.cpds[cpd, 0] + child]  # type: ignore[no-any-return]
    score(graph, state, factor, scratch)
    return scratch[child]  # type: ignore[no-any-return]


@kernel(inner=True)
def exponentiate(values: Floats, start: int, count: int) -> float:
    """Turn a run of logs into probabilities that sum to 1, or into zeros. Return the log of their sum."""
    top, total = -1e300, 0.0
    for i in range(start, start + count):
        top = max(top, values[i])
    for i in range(start, start + count):
        values[i] = math.exp(values[i] - top)
        total += values[i]
    scale = 1 / max(total, 1.0)
    for i in range(start, start + count):
        values[i] *= scale
    return top + math.log(total)


@kernel(inner=True)
def choose(probabilities: Floats, start: int, count: int, stream: int, variable: int) -> int:
    """Draw a label. The draw is a hash (SplitMix64) of its stream and variable, so no order matters."""
    bits = np.uint64(stream) * np.uint64(0xD1342543DE82EF95) + np.uint64(variable) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    left = ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
    chosen = 0
    for label in range(count):
        if probabilities[start + label] > 0 and left >= 0:
            chosen = label
        left -= probabilities[start + label]
    return chosen
