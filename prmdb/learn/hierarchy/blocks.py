"""The terms that a subclass's CPD may have, before they have weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from prmdb.arrays import Array, Floats, Ints
from prmdb.features.feature import Feature, Filter
from prmdb.inference.ground import aggregates
from prmdb.kernels.factors import MEDIAN, MODE
from prmdb.learn.hierarchy.effects import frequencies
from prmdb.learn.hierarchy.sample import Study
from prmdb.model.linear import LinearTerm, Scale
from prmdb.model.table import Axis, TableTerm
from prmdb.model.weights import Weights
from prmdb.schema.classes import Chain
from prmdb.values import replace

MOST_PEER_LABELS = 24
_MOST_PAIR_CELLS = 64
_IMAGINED_PEERS = 6.0
_SHARE_SCALE = 5.0  # Shares vary less than indicators do. This lets one penalty serve both.


@dataclass(frozen=True, eq=False)
class Table:
    """A table over `axes`. `cells` gives the key of each of some rows."""

    axes: tuple[Axis, ...]
    cells: Callable[[Ints], Ints]

    @property
    def width(self) -> int:
        return math.prod(axis.radix for axis in self.axes)

    def inputs(self, rows: Ints) -> Floats:
        found = np.zeros((len(rows), self.width), np.float32)
        found[np.arange(len(rows)), self.cells(rows)] = 1
        return found

    def term(self, weights: Floats) -> TableTerm:
        return TableTerm(self.axes, Weights(weights))


@dataclass(frozen=True, eq=False)
class Shares:
    """A linear term in the label shares of some peers. `counts` gives [rows, labels]."""

    members: Feature
    priors: Floats
    counts: Callable[[Ints], Floats]

    @property
    def width(self) -> int:
        return len(self.priors)

    def inputs(self, rows: Ints) -> Floats:
        counts = self.counts(rows)
        total = counts.sum(axis=1, keepdims=True)
        centred: Floats = (counts - total * self.priors) * (_SHARE_SCALE / (total + _IMAGINED_PEERS))
        return centred.astype(np.float32)

    def term(self, weights: Floats) -> LinearTerm:
        share = replace(self.members, aggregate="share", strength=_IMAGINED_PEERS)
        scales = (Scale(replace(share, label=label, prior=float(p))) for label, p in enumerate(self.priors))
        # Shares sum to 1, so this centres them, and a row with no peers scores 0.
        return LinearTerm(tuple(scales), Weights(_SHARE_SCALE * (weights - self.priors @ weights)))


Block = Table | Shares


def is_about(block: Block, way: Chain) -> bool:
    """Whether a block reads nothing but what lies along `way`."""
    return isinstance(block, Table) and all(axis.feature.chain[: len(way)] == way for axis in block.axes)


def parent_tables(study: Study, parents: list[Axis], paired: tuple[Axis, ...] = ()) -> list[Block]:
    """A table for each parent, and for each small pair of the `paired` ones."""
    digits = dict(zip(parents, study.sample.digits(parents), strict=True))

    def table(*axes: Axis) -> Table:
        radices = [axis.radix for axis in axes]
        return Table(axes, lambda rows: np.ravel_multi_index([digits[axis][rows] for axis in axes], radices))

    pairs = [table(*pair) for pair in combinations(paired, 2)]
    return [*map(table, parents), *(pair for pair in pairs if pair.width <= _MOST_PAIR_CELLS)]


class Peers:
    """The labels of each row's peers, by subclass. Where rows have a time, only of strictly earlier peers."""

    def __init__(self, study: Study, subclasses: Ints, size: int) -> None:
        self._study, self._size, self._labels = study, size, study.attribute.domain.size
        self._places = study.sample.moments[0] if study.sample.timed else study.sample.groups
        self._firsts = study.sample.moments[1] if study.sample.timed else None
        members = np.flatnonzero((study.codes >= 0) & (self._places >= 0))
        cells = (self._places[members], subclasses[members] * self._labels + study.codes[members])
        shape = (self._places.max() + 2, size * self._labels)  # Place -1 finds the last row, which is empty.
        self._tally = sparse.csr_array((np.ones(len(members), np.float32), cells), shape)
        self._priors = frequencies(study.codes[study.known], self._labels)
        self._counted: dict[tuple[int, ...], Floats] = {}

    def block(self, chosen: Filter, shares: bool) -> Block:
        """A term in the peers that pass a filter: their shares, or else their median or mode."""
        members = replace(
            self._study.peer_feature(), filter=chosen if len(chosen.codes) < self._size else None
        )

        def counts(rows: Ints) -> Floats:
            return self._counts(chosen.codes).take(self._places[rows], axis=0)

        if shares:
            return Shares(members, self._priors, counts)
        is_ordered = self._study.attribute.domain.ordered

        def digits(rows: Ints) -> Ints:
            tallies = self._counts(chosen.codes).astype(np.float64)
            codes = np.where(
                tallies.any(axis=1), aggregates(tallies, MEDIAN if is_ordered else MODE), self._labels
            )
            return np.where(self._places[rows] < 0, 0, 1 + codes[self._places[rows]])

        return Table((Axis(replace(members, aggregate="median" if is_ordered else "mode")),), digits)

    def _counts(self, codes: tuple[int, ...]) -> Floats:
        if codes not in self._counted:
            picked = np.isin(np.arange(self._size), codes)[:, None]
            counts: Array = self._tally @ np.kron(picked, np.eye(self._labels, dtype=np.float32))
            if self._firsts is not None:
                before = counts.cumsum(axis=0) - counts
                counts[:-1] = before[:-1] - before[self._firsts]
            self._counted[codes] = counts
        return self._counted[codes]
