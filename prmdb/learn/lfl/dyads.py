"""The rows that LFL learns from, as codes, and their arrangement in a grid of blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels import grid as kernels
from prmdb.kernels.descent import Members, Rules, Shared, descend
from prmdb.kernels.pool import run_parallel
from prmdb.learn.lfl.spill import allocate, release, too_large
from prmdb.settings.common import Settings

LABEL = 2  # The fields of a dyad are its two members, its label, then its contexts.
BLOCK_ROWS = 12_000
LARGEST_SIDE = 64


@dataclass(frozen=True)
class Context:
    """A discrete feature of the dyad itself. It is `owned` if each code belongs to one member."""

    codes: int
    owned: bool = False


@dataclass(frozen=True, eq=False)
class Dyads:
    """Every code is valid: kernels do not check."""

    batches: list[Ints]  # each [fields, rows], of int32
    members: tuple[int, ...]  # for each side, how many there are
    labels: int
    values: Floats | None = None  # each label's number, where labels are ordered
    contexts: tuple[Context, ...] = ()
    attributes: tuple[Floats | None, ...] = (None, None)  # for each side, [members, attributes]
    unlabelled: Ints | None = None  # [2, rows]: pairs that exist, with no known label
    one_table: bool = False  # both sides number the same members

    def __len__(self) -> int:
        return sum(batch.shape[1] for batch in self.batches)

    def stream(self) -> Iterator[Ints]:
        for batch in self.batches:
            yield batch
            release(batch)

    @cached_property
    def counts(self) -> list[Ints]:
        """For each field, the number of dyads that have each code."""
        return tally(self.stream(), self.sizes)

    @property
    def sizes(self) -> list[int]:
        """For each field, the number of codes."""
        return [*self.members, self.labels, *(context.codes for context in self.contexts)]

    @property
    def side(self) -> int:
        """The number of blocks along each side of the grid. It is a power of two."""
        return int(min(LARGEST_SIDE, 2 ** (max(1, len(self) // BLOCK_ROWS).bit_length() - 1 >> 1)))

    def arranged(self, held: int, tied: bool, settings: Settings) -> "Grid":
        return LocalGrid(self, held, tied, settings)


def tally(batches: Iterable[Ints], sizes: list[int]) -> list[Ints]:
    counts: list[Ints] = [np.zeros(size, np.int64) for size in sizes]
    for batch in batches:
        for codes, count in zip(batch, counts, strict=True):
            kernels.tally(codes, count)
    return counts


class Step(NamedTuple):
    """What `descend` takes besides the dyads."""

    left: Members
    right: Members
    shared: Shared
    rules: Rules
    pace: float
    short: tuple[int, ...]


class Grid(ABC):
    """Dyads in shuffled blocks. The blocks of a round share no member, so they can train at the same time.

    The grid depends on the set of dyads and the seed alone, so a model is the same on any number of threads.
    The end of each block is held out. A context that is not owned has a copy of its codes for each slot.
    """

    held: Ints  # [fields, rows], with the dyads' codes

    def __init__(self, dyads: Dyads, sizes: Ints, held: int) -> None:
        self.side = dyads.side
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.copies = np.array([1 if context.owned else self.side for context in dyads.contexts], np.int64)
        codes = np.array([context.codes for context in dyads.contexts], np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.copies * codes)])
        self._shifts = self.offsets[:-1] + codes * (np.arange(self.side)[:, None] % self.copies)
        self._held = self._shares(held)

    @abstractmethod
    def train(self, blocks: Ints, step: Step) -> None:
        """Take a step for each dyad of a round's `blocks`."""

    @abstractmethod
    def pairs(self, most: int) -> Ints:
        """The members of every dyad, or of a random sample of about `most`, as [2, rows]."""

    def blocks(self, number: int, hold_out: bool) -> Ints:
        """The blocks of a round that have rows, as [blocks, 3]: slot, start and stop."""
        these = slice(number * self.side, (number + 1) * self.side)
        stops = self.starts[1:][these] - hold_out * self._held[these]
        blocks = np.column_stack([np.arange(self.side), self.starts[these], stops])
        return blocks.compress(stops > self.starts[these], axis=0)

    def _shares(self, most: int) -> Ints:
        """Each block's part of a sample of `most` dyads."""
        shares: Ints = np.diff(self.starts * min(most, self.starts[-1]) // self.starts[-1])
        return shares


class LocalGrid(Grid):
    """The blocks are in this process, or in its temporary file, and train on threads."""

    def __init__(self, dyads: Dyads, held: int, tied: bool, settings: Settings) -> None:
        cuts, fields = Cuts.of(dyads, tied), len(dyads.sizes)
        super().__init__(dyads, cuts.sizes(dyads.stream()), held)
        self._threads = settings.workers
        self.rows = allocate(len(dyads), fields, too_large(len(dyads) * fields, settings))
        ends = self.starts[:-1].copy()
        for batch in dyads.stream():
            kernels.deal(batch, *cuts, ends, self.rows)
            release(self.rows)

        def finish_round(number: int) -> Ints:
            pieces = []
            for place, shift in enumerate(self._shifts, number * self.side):
                block = self.rows[self.starts[place] : self.starts[place + 1]]
                pieces.append(finish_block(block, settings.seed + place, self._held[place], shift))
            release(self.rows)
            return np.vstack(pieces)

        self.held = np.vstack(run_parallel(finish_round, range(self.side), self._threads)).T.copy()

    def train(self, blocks: Ints, step: Step) -> None:
        shares = np.array_split(blocks, min(self._threads, len(blocks)))
        run_parallel(
            lambda share: descend(self.rows, np.ascontiguousarray(share), *step), shares, self._threads
        )
        release(self.rows)

    def pairs(self, most: int) -> Ints:
        pieces = []
        for start, size in zip(self.starts, self._shares(most), strict=False):
            pieces.append(self.rows[start : start + size, :LABEL].T.copy())
            release(self.rows)
        return np.hstack(pieces)


class Cuts(NamedTuple):
    """The stripe of each member of each side, which together say what block a dyad is in."""

    left: Ints
    right: Ints
    side: int
    tied: bool

    @staticmethod
    def of(dyads: Dyads, tied: bool) -> "Cuts":
        counts = dyads.counts[:LABEL]
        left, right = (_stripes(counts[0] + counts[1] if tied else count, dyads.side) for count in counts)
        return Cuts(left, right, dyads.side, tied)

    def sizes(self, batches: Iterable[Ints]) -> Ints:
        """The number of these dyads in each block."""
        sizes = np.zeros(self.side**2, np.int64)
        for batch in batches:
            kernels.count_blocks(batch, *self, sizes)
        return sizes


def finish_block(block: Ints, seed: int, held: int, shift: Ints) -> Ints:
    """Shuffle a block [rows, fields], and point its contexts at its slot. Returns its held-out dyads."""
    # Sorting first makes the model independent of the order in which the rows were read.
    kernels.shuffle(block, np.sort(kernels.fingerprints(block)), seed)
    held_out = block[len(block) - held :].copy()
    block[:, LABEL + 1 :] += shift
    return held_out


def _stripes(counts: Ints, side: int) -> Ints:
    """Cut members into runs with about as many dyads each. Neighbours in memory then share a thread."""
    stripes: Ints = ((np.cumsum(counts) - (counts + 1) // 2) * side // (counts.sum() + 1)).astype(np.int32)
    return stripes
