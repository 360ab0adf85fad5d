"""Turn the rows of a query into batches of dyads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from prmdb.arrays import Array, Floats, Ints
from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError
from prmdb.features.feature import Feature
from prmdb.kernels.pool import run_parallel
from prmdb.learn.lfl.contexts import Source, attribute_source, is_informative, period_sources
from prmdb.learn.lfl.dyads import LABEL
from prmdb.learn.lfl.spill import allocate, release
from prmdb.model.members import key_feature
from prmdb.model.roster import Roster
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings

STREAMED_ROWS = 2**19
BYTES_PER_UNLABELLED = 400


@dataclass(frozen=True, eq=False)
class Scan:
    """The query's columns c0, c1... are both keys, the label or -1, each attribute's code, and any time."""

    query: str
    rows: int
    rosters: list[Roster]
    target: Attribute
    attributes: list[Attribute]
    time: tuple[Feature, float] | None

    @property
    def fields(self) -> int:
        return LABEL + 1 + len(self.attributes)

    def informative(self, tables: list[Ints]) -> list[int]:
        """The attributes that say something of the label, by an encoder's `tables`."""
        if not tables[0].any():
            ends = " and a known ".join(roster.slot.name for roster in self.rosters)
            raise PrmdbError(f"{self.target.name}: no row to learn from has a label, a known {ends}.")
        labels = self.target.domain.size
        return [i for i, table in enumerate(tables[1:]) if is_informative(table.reshape(-1, labels))]

    def periods(self, side: int, members: Ints, times: Floats, dyads: int) -> list[tuple[Source, Ints]]:
        assert self.time is not None
        roster = self.rosters[side]
        return period_sources(key_feature(roster.slot), roster.keys, members, self.time, times, dyads)


@dataclass(frozen=True, eq=False)
class Found:
    """What a scan found. `lost` counts the labelled rows that name no known member."""

    batches: Any  # as `Dyads` or `SpreadDyads` takes them
    sources: list[Source]
    unlabelled: list[Ints]
    lost: int


def gather(engine: Engine, scan: Scan, settings: Settings, on_disk: bool) -> Found:
    """Bring the dyads to this process."""
    encoder = Encoder(scan, allocate(scan.rows, scan.fields, on_disk))
    for piece in engine.stream(scan.query, STREAMED_ROWS) if on_disk else [engine.fetch(scan.query)]:
        encoder.add(piece, settings.budget // BYTES_PER_UNLABELLED, settings.workers)
    kept = scan.informative(encoder.tables)
    batches = [only(batch, kept) for batch in encoder.batches]
    sources = [attribute_source(scan.attributes[i]) for i in kept]
    for side in range(LABEL if scan.time else 0):
        periods = scan.periods(side, batches[0][side], encoder.times, batches[0].shape[1])
        batches = [np.vstack([batches[0], *(codes for _, codes in periods)])]
        sources += [source for source, _ in periods]
    return Found(batches, sources, encoder.unlabelled, encoder.lost)


def only(batch: Ints, kept: list[int]) -> Ints:
    """A batch with just these of its attributes, which it moves forward in place."""
    if kept:
        batch[LABEL + 1 :][: len(kept)] = batch[LABEL + 1 :][kept]
        release(batch)
    return batch[: LABEL + 1 + len(kept)]


class Encoder:
    """Turns pieces of a scan into batches of dyads, which it lays end to end in `space`.

    `tables` counts the dyads, and then each attribute's codes against the labels.
    """

    def __init__(self, scan: Scan, space: Ints) -> None:
        self._rosters, self._fields, self._free = scan.rosters, scan.fields, space.reshape(-1)
        self._labels = scan.target.domain.size
        sizes = [1, *((attribute.domain.size + 1) * self._labels for attribute in scan.attributes)]
        self.tables: list[Ints] = [np.zeros(size, np.int64) for size in sizes]
        self.batches: list[Ints] = []
        self.unlabelled: list[Ints] = []
        self.times: Floats = np.empty(0)
        self.lost = 0

    def add(self, piece: pa.Table, most_unlabelled: int, threads: int = 1) -> None:
        fields = self._fields
        columns: list[Array] = run_parallel(
            lambda side: self._rosters[side].find(piece.column(side)), range(LABEL), threads
        )
        columns += [column.to_numpy() for column in piece.columns[LABEL:]]
        if piece.num_rows and min(column.min() for column in columns[: LABEL + 1]) < 0:
            paired, labelled = (columns[0] >= 0) & (columns[1] >= 0), columns[LABEL] >= 0
            self.lost += int((labelled & ~paired).sum())
            if sum(pairs.shape[1] for pairs in self.unlabelled) < most_unlabelled:
                self.unlabelled.append(np.array([column[paired & ~labelled] for column in columns[:LABEL]]))
            columns = [column[paired & labelled] for column in columns]
        size = fields * len(columns[0])
        if size > len(self._free):
            raise PrmdbError(f"{self._rosters[0].slot.source}: its rows changed while they were being read.")
        batch, self._free = self._free[:size].reshape(fields, -1), self._free[size:]
        np.stack(columns[:fields], out=batch)
        self.tables[0] += batch.shape[1]
        for table, codes in zip(self.tables[1:], batch[LABEL + 1 :], strict=True):
            table += np.bincount(codes * self._labels + batch[LABEL], minlength=len(table))
        self.batches.append(batch)
        self.times = columns[-1]
        release(batch)
