"""Gibbs sampling with running per-label counts and averaged conditionals."""

import math
from typing import NamedTuple

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.kernels.factors import (
    SHARES,
    Graph,
    State,
    aggregate,
    choose,
    exponentiate,
    log_probability,
    move,
    score,
    value_of,
)
from prmdb.kernels.jit import kernel
from prmdb.kernels.lists import Lists

# Stands for log 0, so that a chain which starts in an impossible state can find its way out.
PENALTY = -1000.0
SMALL_SHIFT = 0.25


class Blankets(NamedTuple):
    own: Ints  # [variables]: the factor whose child it is
    groups: Lists  # per variable: its groups, but for the pooled ones
    readers: Lists  # per node: the factors that read it and have evidence at or below them
    clamped: Mask  # [variables]


class Pools(NamedTuple):
    """A pool is the factors of one CPD that read the same label shares, taken as copies of their mean.

    A member's label shifts all their scores alike, so its effect on them costs one evaluation, not one
    each. The slope of the likelihood is exact, and its curvature slightly overstated.
    """

    groups: Lists  # per variable: its pooled groups
    links: Lists  # per node: pairs of a pool that reads it and the linear term by which it does
    pool_of: Ints  # [factors]: -1 for none
    members: Ints  # the factors that have a pool
    expected: Floats  # [pools, labels]: the sum of its factors' distributions
    observed: Floats  # [pools, labels]: counts of their children's labels


class Scratch(NamedTuple):
    logits: Floats  # [most labels]
    scores: Floats  # [most labels]
    affected: Ints  # [factors]
    marked: Mask  # [factors], all false between calls
    listed: Ints  # [most pools of one variable]
    slot_of: Ints  # [pools]: where each is listed, if it is
    shifts: Floats  # [most pools of one variable, its labels × theirs]


@kernel(inner=True)
def _can_change(graph: Graph, state: State, group: int, old: int, weight: int) -> bool:
    """Whether what a group's readers see depends on a member with label `old` that counts `weight` times."""
    labels, kind, start = graph.nodes[group, 0], graph.nodes[group, 1], graph.nodes[group, 2]
    if kind == SHARES:
        return True
    changes = False
    state.tallies[start + old] -= weight
    for label in range(labels):
        state.tallies[start + label] += weight
        changes |= aggregate(state.tallies, start, labels, kind) != state.values[group]
        state.tallies[start + label] -= weight
    state.tallies[start + old] += weight
    return changes


@kernel(inner=True)
def _add_children(graph: Graph, state: State, blankets: Blankets, scratch: Scratch, variable: int) -> None:
    """Add to `scratch.logits` the log likelihood of the variable's children under each of its labels."""
    old, groups, readers, count = state.values[variable], blankets.groups, blankets.readers, 0
    first, end, weight = groups.starts[variable], groups.starts[variable + 1], 0
    for i in range(first - 1, end):  # The variable itself, then its groups.
        node, weight = variable if i < first else groups.items[i], weight + 1
        if i + 1 < end and groups.items[i + 1] == node:
            continue
        matters, weight = node == variable or _can_change(graph, state, node, old, weight), 0
        if matters:
            for factor in readers.items[readers.starts[node] : readers.starts[node + 1]]:
                if not scratch.marked[factor]:
                    scratch.marked[factor], scratch.affected[count] = True, factor
                    count += 1
    if count == 0:
        return
    for label in range(graph.nodes[variable, 0]):
        move(graph, state, groups, variable, state.values[variable], label)
        total = 0.0
        for factor in scratch.affected[:count]:
            total += max(log_probability(graph, state, factor, scratch.scores), PENALTY)
            scratch.marked[factor] = False
        scratch.logits[label] += total
    move(graph, state, groups, variable, state.values[variable], old)


@kernel(inner=True)
def _gather_pools(graph: Graph, state: State, pools: Pools, scratch: Scratch, variable: int) -> int:
    """List the pools that read a variable, with what each of its labels adds to their scores. Count them."""
    count, labels, width = 0, graph.nodes[variable, 0], pools.expected.shape[1]
    for group in pools.groups.items[pools.groups.starts[variable] : pools.groups.starts[variable + 1]]:
        scale = state.tallies[graph.nodes[group, 2] + labels]
        for i in range(pools.links.starts[group], pools.links.starts[group + 1], 2):
            pool, term = pools.links.items[i], pools.links.items[i + 1]
            slot = scratch.slot_of[pool]
            if slot >= count or scratch.listed[slot] != pool:
                slot = scratch.slot_of[pool] = count
                scratch.listed[slot] = pool
                count += 1
                for cell in range(labels * width):
                    scratch.shifts[slot, np.uint64(cell)] = 0
            weights, theirs = graph.terms[term, 1], graph.terms[term, 3]
            for label in range(labels):
                for y in range(theirs):
                    weight = graph.weights[np.uint64(weights + label * theirs + y)]
                    scratch.shifts[slot, np.uint64(label * width + y)] += scale * weight
    return count


@kernel(inner=True)
def _pool_gain(pools: Pools, scratch: Scratch, slot: int, old: int, new: int) -> float:
    """The change in a listed pool's log likelihood were the variable to go from `old` to `new`."""
    pool, width = np.uint64(scratch.listed[slot]), pools.expected.shape[1]
    gain = size = first = second = third = largest = 0.0
    for y in range(width):
        step = (
            scratch.shifts[slot, np.uint64(new * width + y)]
            - scratch.shifts[slot, np.uint64(old * width + y)]
        )
        weight = pools.expected[pool, np.uint64(y)]
        gain, size = gain + step * pools.observed[pool, np.uint64(y)], size + weight
        first, second, third = first + weight * step, second + weight * step**2, third + weight * step**3
        largest = max(largest, abs(step))
    if largest < SMALL_SHIFT:  # Three cumulants stand for the log of the mean exponential.
        mean = first / size
        return (
            gain - first - (second - first * mean) / 2 - (third - mean * (3 * second - 2 * first * mean)) / 6
        )
    tilted = 0.0
    for y in range(width):
        step = scratch.shifts[slot, new * width + y] - scratch.shifts[slot, old * width + y]
        tilted += pools.expected[pool, y] * math.exp(step)
    return gain - size * math.log(tilted / size)


@kernel(inner=True)
def _tilt_pool(pools: Pools, scratch: Scratch, slot: int, old: int, new: int) -> None:
    """Update a listed pool's distribution for the variable's move from `old` to `new`."""
    pool, width = scratch.listed[slot], pools.expected.shape[1]
    before = after = 0.0
    for y in range(width):
        step = scratch.shifts[slot, new * width + y] - scratch.shifts[slot, old * width + y]
        before += pools.expected[pool, y]
        pools.expected[pool, y] *= 1 + step + step**2 / 2 if abs(step) < SMALL_SHIFT else math.exp(step)
        after += pools.expected[pool, y]
    for y in range(width):
        pools.expected[pool, y] *= before / after


@kernel(bare=True)
def refresh_pools(graph: Graph, state: State, pools: Pools, scores: Floats) -> None:
    """Recompute the pools' sums from the current state."""
    for pool in range(len(pools.expected)):
        for label in range(pools.expected.shape[1]):
            pools.expected[pool, label] = pools.observed[pool, label] = 0
    for factor in pools.members:
        pool = pools.pool_of[factor]
        for label in range(score(graph, state, factor, scores)):
            pools.expected[pool, label] += math.exp(scores[label])
        pools.observed[pool, value_of(state, graph.inputs[graph.factors[factor, 1]])] += 1


@kernel(bare=True)
def sweep(
    graph: Graph, state: State, blankets: Blankets, pools: Pools, scratch: Scratch,
    order: Ints, stream: int, sweeps: int, forward: bool, starts: Ints, sums: Floats,
) -> None:  # fmt: skip
    """Resample the variables of `order`, `sweeps` times, and add each conditional at `starts[variable]`.

    `forward` ignores children. A clamped variable keeps its label and adds each label's odds against that
    one: their mean is proportional to its distribution given all the other evidence.
    """
    logits = scratch.logits
    for repeat in range(sweeps):
        for variable in order:
            old, own = state.values[variable], blankets.own[variable]
            labels, listed = score(graph, state, own, logits), 0
            if not forward:
                _add_children(graph, state, blankets, scratch, variable)
                listed = _gather_pools(graph, state, pools, scratch, variable)
            for slot in range(listed):
                for label in range(labels):
                    if label != old:
                        logits[label] += _pool_gain(pools, scratch, slot, old, label)
            if blankets.clamped[variable]:
                for label in range(labels):
                    sums[starts[variable] + label] += math.exp(min(logits[label] - logits[old], 600.0))
                continue
            exponentiate(logits, 0, labels)
            for label in range(labels):
                sums[starts[variable] + label] += logits[label]
            new = choose(logits, 0, labels, stream + repeat, variable)
            if new == old:
                continue
            move(graph, state, blankets.groups, variable, old, new)
            move(graph, state, pools.groups, variable, old, new)
            for slot in range(listed):
                _tilt_pool(pools, scratch, slot, old, new)
            if pools.pool_of[own] >= 0:
                pools.observed[pools.pool_of[own], old] -= 1
                pools.observed[pools.pool_of[own], new] += 1


@kernel(bare=True)
def find_violations(graph: Graph, state: State, factors: Ints, scores: Floats, violated: Mask) -> None:
    """Mark which of `factors` give the current state probability zero."""
    for i in range(len(factors)):
        violated[i] = log_probability(graph, state, factors[i], scores) == -math.inf
