"""A ground Bayesian network over plain arrays: variables, groups of them, and factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.kernels.factors import DENSE, LINEAR, MEDIAN, MODE, SPARSE, VARIABLE, Graph, State
from prmdb.kernels.lists import Lists, gather, offsets, owners_of, ranges

DENSE_CELLS = 1 << 17  # Up to this size, a table is stored whole, which saves the search for a key.


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table term. Its key is the mixed-radix number of the `parents` (by position), the last fastest."""

    parents: tuple[int, ...]
    keys: Ints  # sorted
    weights: Floats  # [keys, labels]


@dataclass(frozen=True, eq=False)
class Slopes:
    """A linear term in the label shares of the group at position `parent`."""

    parent: int
    weights: Floats  # [member labels, labels]


@dataclass(frozen=True, eq=False)
class Distribution:
    """A CPD: the softmax of the sum of `terms`. `radices` counts each parent's digits, 1 for shares."""

    labels: int
    radices: tuple[int, ...]
    terms: tuple[Lookup | Slopes, ...]

    def strides(self, parents: Sequence[int]) -> Ints:
        strides, stride = np.zeros(len(self.radices), np.int64), 1
        for parent in reversed(parents):
            strides[parent], stride = strides[parent] + stride, stride * self.radices[parent]
        return strides

    def log_table(self, terms: Sequence[Lookup]) -> Floats:
        """Log probabilities for every combination of the parents' digits: [combinations, labels]."""
        digits = np.indices(self.radices).reshape(len(self.radices), math.prod(self.radices))
        scores = np.zeros((digits.shape[1], self.labels))
        for term in terms:
            keys = self.strides(term.parents) @ digits
            seen = np.isin(keys, term.keys)
            scores[seen] += term.weights[np.searchsorted(term.keys, keys[seen])]
        scores -= scores.max(axis=1, keepdims=True)
        table: Floats = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        return table


def aggregates(counts: Floats, kinds: Ints | int) -> Ints:
    """The mode or median of each row of per-label counts. Ties go to the lower label."""
    median = (2 * counts.cumsum(axis=1) >= counts.sum(axis=1, keepdims=True)).argmax(axis=1)
    return np.asarray(np.where(kinds == MODE, counts.argmax(axis=1), median))


def _simplify(cpd: Distribution | Floats) -> tuple[Distribution, bool]:
    """The CPD as one whole table of log probabilities if that is small, and whether it is."""
    if isinstance(cpd, Distribution):
        lookups = [term for term in cpd.terms if isinstance(term, Lookup)]
        radices, cells = cpd.radices, math.prod(cpd.radices) * cpd.labels
        if len(lookups) < len(cpd.terms) or cells > DENSE_CELLS or len(radices) > 30:
            return cpd, False
        table = cpd.log_table(lookups)
    else:
        with np.errstate(divide="ignore"):
            radices, table = cpd.shape[:-1], np.log(cpd).reshape(-1, cpd.shape[-1])
    whole = Lookup(tuple(range(len(radices))), np.arange(len(table)), table)
    return Distribution(table.shape[1], radices, (whole,)), True


def pack(distributions: Sequence[Distribution | Floats]) -> Graph:
    """A graph that holds these CPDs, and as yet no nodes or factors. An array is a table of probabilities."""
    cpds: list[list[int]] = []
    terms: list[list[int]] = []
    keys: list[Ints] = [np.zeros(0, np.int64)]
    weights: list[Floats] = [np.zeros(0)]
    key_count = weight_count = 0
    for cpd, whole in map(_simplify, distributions):
        cpds.append([cpd.labels, len(cpd.radices) + 1, len(terms), len(terms) + len(cpd.terms), whole])
        for term in cpd.terms:
            table = term.weights
            if isinstance(term, Slopes):
                terms.append([LINEAR, weight_count, term.parent + 1, cpd.labels])
            else:
                size = math.prod(cpd.radices[parent] for parent in term.parents)
                dense = size <= max(2 * len(term.keys), DENSE_CELLS // cpd.labels)
                if dense and size > len(table):
                    table = np.zeros((size, cpd.labels))
                    table[term.keys] = term.weights
                terms.append([DENSE if dense else SPARSE, weight_count, key_count, len(term.keys)])
                keys.append(
                    np.concatenate([[0], cpd.strides(term.parents), term.keys[: 0 if dense else None]])
                )
                key_count += len(keys[-1])
            weights.append(table.ravel())
            weight_count += table.size
    return Graph(
        nodes=np.zeros((0, 3), np.int64),
        cpds=np.array(cpds, np.int64).reshape(-1, 5),
        terms=np.array(terms, np.int64).reshape(-1, 4),
        keys=np.concatenate(keys, dtype=np.int64),
        weights=np.concatenate(weights, dtype=np.float64),
        factors=np.zeros((0, 2), np.int64),
        inputs=np.zeros(0, np.int32),
    )


@dataclass(frozen=True, eq=False)
class Ground:
    """Every variable is the child of exactly one factor. A factor with a constant child is evidence."""

    graph: Graph
    variables: int
    groups: Lists  # per variable: its groups in order, each once for every time that it counts there
    tallies: Floats  # as in `State`, from the known members alone

    @cached_property
    def sizes(self) -> Ints:
        """Each variable's number of labels."""
        return self.graph.nodes[: self.variables, 0].astype(np.int32)

    @cached_property
    def starts(self) -> Ints:
        """Where each variable's labels start in a flat array of marginals."""
        return offsets(self.sizes)

    @cached_property
    def children(self) -> Ints:
        """Each factor's child: a variable, or `~label`."""
        return self.graph.inputs[self.graph.factors[:, 1]]

    @cached_property
    def own(self) -> Ints:
        """Each variable's factor."""
        factors = np.flatnonzero(self.children >= 0)
        own = np.empty(self.variables, np.int32)
        own[self.children[factors]] = factors
        return own

    @cached_property
    def reads(self) -> tuple[Ints, Ints]:
        """Pairs of a factor and a parent of it that can vary: a variable, or a group that holds one."""
        inputs, firsts = self.graph.inputs, self.graph.factors[:, 1]
        varies = np.zeros(len(self.graph.nodes) + 1, bool)
        varies[: self.variables] = varies[self.groups.items] = True
        read = varies[np.maximum(inputs, -1)]
        read[firsts] = False
        return owners_of(np.append(firsts, len(inputs)))[read], inputs[read]

    @cached_property
    def memberships(self) -> tuple[Ints, Ints]:
        """Pairs of a variable and a group that counts it."""
        return owners_of(self.groups.starts), self.groups.items

    def state(self, labels: Ints | None = None) -> State:
        """The state in which the variables have these labels, or else all label 0."""
        nodes, (members, groups) = self.graph.nodes, self.memberships
        values = np.zeros(len(nodes), np.int32)
        values[: self.variables] = 0 if labels is None else labels
        tallies = self.tallies + np.bincount(nodes[groups, 2] + values[members], minlength=len(self.tallies))
        for size in np.unique(nodes[self.variables :, 0]):
            which = np.flatnonzero((nodes[:, 0] == size) & np.isin(nodes[:, 1], [MODE, MEDIAN]))
            counts = tallies[ranges(nodes[which, 2], nodes[which, 0])].reshape(-1, size)
            values[which] = aggregates(counts, nodes[which, 1])
        return State(values, tallies)


class GroundBuilder:
    """Collects a ground network block by block, given each variable's number of labels."""

    def __init__(self, sizes: Ints) -> None:
        self._variables = len(sizes)
        self._nodes = [
            np.column_stack([sizes, np.full(len(sizes), VARIABLE), np.zeros(len(sizes), np.int64)])
        ]
        self._varies = np.ones(len(sizes), bool)
        self._tallies: list[Floats] = [np.zeros(0)]
        self._memberships: list[Ints] = [np.zeros((2, 0), np.int32)]
        self._distributions: list[Distribution] = []
        self._inputs: list[Ints] = []

    def add_groups(self, kind: int, counts: Floats, scales: Floats, groups: Ints, members: Ints) -> Ints:
        """Add a group for each row of `counts` [groups, labels], and return their nodes.

        Variable `members[i]` also counts in row `groups[i]`. A share is a count times its group's scale.
        """
        count, labels = counts.shape
        nodes = len(self._varies) + np.arange(count, dtype=np.int32)
        starts = sum(map(len, self._tallies)) + np.arange(count) * (labels + 1)
        self._nodes.append(np.column_stack([np.full(count, labels), np.full(count, kind), starts]))
        self._tallies.append(np.column_stack([counts, scales]).ravel())
        self._memberships.append(np.stack([members, nodes[groups]]).astype(np.int32))
        self._varies = np.append(self._varies, np.bincount(groups, minlength=count) > 0)
        return nodes

    def varies(self, inputs: Ints) -> Mask:
        """Which inputs are variables, or groups that hold one."""
        return np.append(self._varies, False)[np.maximum(inputs, -1)]

    def add_factors(self, distribution: Distribution, inputs: Ints) -> None:
        """Add a factor for each row of `inputs` [factors, child and parents]: nodes, or `~digit`."""
        if len(inputs):
            self._distributions.append(distribution)
            self._inputs.append(inputs.astype(np.int32))

    def build(self) -> Ground:
        graph = pack(self._distributions)
        cpds = np.repeat(np.arange(len(self._inputs)), [len(block) for block in self._inputs])
        graph = graph._replace(
            nodes=np.concatenate(self._nodes, dtype=np.int64),
            factors=np.column_stack([cpds, offsets(graph.cpds[cpds, 1])[:-1]]),
            inputs=np.concatenate([graph.inputs, *(block.ravel() for block in self._inputs)]),
        )
        pairs = np.concatenate(self._memberships, axis=1)
        members, groups = pairs[:, np.argsort(pairs[1])]
        tallies = np.concatenate(self._tallies, dtype=np.float64)
        return Ground(graph, self._variables, gather(members, groups, self._variables), tallies)
