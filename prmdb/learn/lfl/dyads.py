"""The rows that LFL learns from, as codes, and their arrangement in a grid of blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels import grid as kernels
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
        sizes = [*self.members, self.labels, *(context.codes for context in self.contexts)]
        counts: list[Ints] = [np.zeros(size, np.int64) for size in sizes]
        for batch in self.stream():
            for codes, count in zip(batch, counts, strict=True):
                kernels.tally(codes, count)
        return counts


class Grid:
    """Dyads in shuffled blocks. The blocks of a round share no member, so they can train at the same time.

    The grid depends on the set of dyads and the seed alone, so a model is the same on any number of threads.
    The end of each block is held out. A context that is not owned has a copy of its codes for each slot.
    """

    def __init__(self, dyads: Dyads, held: int, tied: bool, settings: Settings) -> None:
        self.side = side = min(LARGEST_SIDE, 2 ** (max(1, len(dyads) // BLOCK_ROWS).bit_length() - 1 >> 1))
        counts = dyads.counts[:LABEL]
        stripes = [_stripes(counts[0] + counts[1] if tied else count, side) for count in counts]
        sizes = np.zeros(side * side, np.int64)
        for batch in dyads.stream():
            kernels.count_blocks(batch, stripes[0], stripes[1], side, tied, sizes)
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.rows = allocate(
            len(dyads), len(dyads.counts), too_large(len(dyads) * len(dyads.counts), settings)
        )
        ends = self.starts[:-1].copy()
        for batch in dyads.stream():
            kernels.deal(batch, stripes[0], stripes[1], side, tied, ends, self.rows)
            release(self.rows)

        self.copies = np.array([1 if context.owned else side for context in dyads.contexts], np.int64)
        self._codes = np.array([context.codes for context in dyads.contexts], np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.copies * self._codes)])
        self._held = np.diff(self.starts * held // len(dyads))
        pieces = run_parallel(
            lambda number: self._finish_round(number, settings.seed), range(side), settings.workers
        )
        self.held: Ints = np.ascontiguousarray(np.vstack(pieces).T)  # [fields, rows], with the dyads' codes

    def _finish_round(self, number: int, seed: int) -> Ints:
        """Shuffle a round's blocks and point their contexts at their slots. Returns its held-out dyads."""
        first = number * self.side
        held = []
        for slot in range(self.side):
            block = self.rows[self.starts[first + slot] : self.starts[first + slot + 1]]
            # Sorting first makes the model independent of the order in which the rows were read.
            kernels.shuffle(block, np.sort(kernels.fingerprints(block)), seed + first + slot)
            held.append(block[len(block) - self._held[first + slot] :].copy())
            if len(self.copies):
                block[:, LABEL + 1 :] += self.offsets[:-1] + self._codes * (slot % self.copies)
        release(self.rows)
        return np.vstack(held)

    def blocks(self, number: int, hold_out: bool) -> Ints:
        """The blocks of a round that have rows, as [blocks, 3]: slot, start and stop."""
        these = slice(number * self.side, (number + 1) * self.side)
        stops = self.starts[1:][these] - hold_out * self._held[these]
        blocks = np.column_stack([np.arange(self.side), self.starts[these], stops])
        return blocks.compress(stops > self.starts[these], axis=0)

    def pairs(self, most: int) -> Ints:
        """The members of every dyad, or of a random sample of about `most`, as [2, rows]."""
        sizes = np.diff(self.starts * min(most, len(self.rows)) // len(self.rows))
        pieces = []
        for start, size in zip(self.starts, sizes, strict=False):
            pieces.append(self.rows[start : start + size, :LABEL].T.copy())
            release(self.rows)
        return np.hstack(pieces)


def _stripes(counts: Ints, side: int) -> Ints:
    """Cut members into runs with about as many dyads each. Neighbours in memory then share a thread."""
    stripes: Ints = ((np.cumsum(counts) - (counts + 1) // 2) * side // (counts.sum() + 1)).astype(np.int32)
    return stripes
