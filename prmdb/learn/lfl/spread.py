"""Dyads that stay on Spark's executors, where the same kernel trains on them.

Each block of the grid is one partition. In a round, the driver sends every block the weights that its dyads
touch, and takes them back changed. Blocks of a round share no member, so this is what threads would do.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.spark import SparkEngine, pieces
from prmdb.errors import PrmdbError
from prmdb.kernels.descent import Members, Shared, descend
from prmdb.kernels.grid import deal
from prmdb.kernels.lanes import aligned
from prmdb.kernels.pool import run_parallel
from prmdb.learn.lfl.contexts import MOST_PERIODS, PERIODS, Source, attribute_source, period_codes
from prmdb.learn.lfl.dyads import LABEL, LARGEST_SIDE, Cuts, Dyads, Grid, Step, finish_block, tally
from prmdb.learn.lfl.encode import BYTES_PER_UNLABELLED, Encoder, Found, Scan, only
from prmdb.model.latent import PeriodTerm, period_sql
from prmdb.settings.common import Settings

PIECES_PER_BATCH = 50  # of 10,000 rows, unless the session says otherwise
MOST_BLOCK_ROWS = 4_000_000


class Batches(NamedTuple):
    engine: SparkEngine
    parts: RDD[Ints]


def spread(engine: Engine, scan: Scan, settings: Settings) -> Found:
    """Encode the dyads where they are. The driver gets counts, and a sample of the pairs with no label."""
    assert isinstance(engine, SparkEngine)
    if not scan.target.columns:
        raise PrmdbError(
            f"{scan.target.table}: links without labels are not trained on Spark's executors, and"
            f" {scan.rows:,} are too many for its driver. Fit this model on DuckDB."
        )
    read = pieces(engine.frame(scan.query))
    most = settings.budget // BYTES_PER_UNLABELLED // max(1, read.getNumPartitions())
    encoded = engine.kept(read.mapPartitions(partial(_encode, scan, most)))
    *tables, lost = encoded.map(lambda part: part.totals).treeAggregate(
        [0] * (2 + len(scan.attributes)), _added, _added
    )
    kept = scan.informative([np.asarray(table) for table in tables])
    sides = range(LABEL if scan.time else 0)
    periods = [(side, source) for side in sides for source in _periods(engine, scan, side, int(tables[0][0]))]
    terms = [(side, source.blank) for side, source in periods if isinstance(source.blank, PeriodTerm)]

    def finish(part: _Encoded) -> Ints:
        codes = [period_codes(term, part.batch[side], part.times) for side, term in terms]
        return np.vstack([only(part.batch, kept), *codes], dtype=np.int32)

    sources = [attribute_source(scan.attributes[i]) for i in kept] + [source for _, source in periods]
    unlabelled = encoded.flatMap(lambda part: part.unlabelled).collect()
    return Found(Batches(engine, encoded.map(finish)), sources, unlabelled, lost)


class _Encoded(NamedTuple):
    batch: Ints
    times: Floats
    unlabelled: list[Ints]
    totals: list[Any]  # the encoder's tables, then its lost rows


def _encode(scan: Scan, most_unlabelled: int, read: Iterable[pa.Table]) -> Iterator[_Encoded]:
    read = iter(read)
    while some := list(islice(read, PIECES_PER_BATCH)):
        piece = pa.concat_tables(some)
        encoder = Encoder(scan, np.empty((len(piece), scan.fields), np.int32))
        encoder.add(piece, most_unlabelled)
        unlabelled = [pairs[:, :most_unlabelled] for pairs in encoder.unlabelled]
        most_unlabelled -= sum(pairs.shape[1] for pairs in unlabelled)
        times = encoder.times if scan.time else np.empty(0)
        yield _Encoded(encoder.batches[0], times, unlabelled, [*encoder.tables, encoder.lost])


def _added(some: list[Any], others: list[Any]) -> list[Any]:
    return [one + other for one, other in zip(some, others, strict=True)]


def _periods(engine: Engine, scan: Scan, side: int, dyads: int) -> list[Source]:
    """The driver reads one row for each of the shortest periods that could have weights."""
    assert scan.time is not None
    time, labelled = f"c{scan.fields}", f"({scan.query}) AS t WHERE c{LABEL} >= 0"
    for seconds in reversed(PERIODS):
        period = period_sql(time, scan.time[1], seconds)
        firsts = f"SELECT c{side}, min({time}) FROM {labelled} GROUP BY c{side}, {period}"
        if engine.count(f"({firsts})") < MOST_PERIODS * dyads:
            keys, times = engine.fetch(firsts).columns
            members = scan.rosters[side].find(keys)
            found = scan.periods(side, members[members >= 0], times.to_numpy()[members >= 0], dyads)
            return [source for source, _ in found if getattr(source.blank, "seconds", 0) >= seconds]
    return []


@dataclass(frozen=True, eq=False)
class SpreadDyads(Dyads):
    batches: Batches  # type: ignore[assignment]

    def __len__(self) -> int:
        return int(self.counts[LABEL].sum())

    @cached_property
    def counts(self) -> list[Ints]:
        sizes = self.sizes
        found: list[Ints] = self.batches.parts.mapPartitions(lambda some: [tally(some, sizes)]).treeReduce(
            _added
        )
        return found

    @cached_property
    def side(self) -> int:
        """A round costs a job, so there are only enough blocks to busy the cores and to fit their memory."""
        wanted = max(self.batches.parts.context.defaultParallelism, (len(self) / MOST_BLOCK_ROWS) ** 0.5, 2)
        return min(LARGEST_SIDE, 1 << int(np.ceil(np.log2(wanted))), max(2, super().side))

    def arranged(self, held: int, tied: bool, settings: Settings) -> Grid:
        return SpreadGrid(self, held, tied, settings)


class _Block(NamedTuple):
    """The members and contexts of `rows` are places in `touched`: the left members, the right, the contexts."""

    rows: Ints
    touched: list[Ints]
    held: Ints


class SpreadGrid(Grid):
    def __init__(self, dyads: SpreadDyads, held: int, tied: bool, settings: Settings) -> None:
        (engine, parts), cuts, fields = dyads.batches, Cuts.of(dyads, tied), len(dyads.sizes)
        super().__init__(dyads, parts.mapPartitions(lambda some: [cuts.sizes(some)]).treeReduce(np.add), held)
        shares, shifts, seed = self._held, self._shifts, settings.seed

        def assemble(place: int, dealt: Iterable[tuple[int, Ints]]) -> list[_Block]:
            rows = np.vstack([np.empty((0, fields), np.int32), *(some for _, some in dealt)])
            held_out = finish_block(rows, seed + place, shares[place], shifts[place % cuts.side])
            return [_Block(rows, _renumber(rows, tied), held_out)]

        dealt = parts.flatMap(partial(_deal, cuts)).partitionBy(self.side**2, int)
        self._blocks, self._tied = engine.kept(dealt.mapPartitionsWithIndex(assemble)), tied
        self._touched, held_out = zip(*self._blocks.map(lambda block: block[1:]).collect(), strict=True)
        self.held = np.vstack(held_out).T.copy()

    def train(self, blocks: Ints, step: Step) -> None:
        run_parallel(partial(self._train_block, step), blocks, self.side)

    def _train_block(self, step: Step, block: Ints) -> None:
        slot, start, stop = block.tolist()
        place = int(np.searchsorted(self.starts, start, "right")) - 1
        *sides, codes = self._touched[place]
        left, right = (
            Members(*(table[rows] if len(table) > 1 else table for table in members))
            for members, rows in zip(step[:2], sides, strict=True)
        )
        own = [[slot], [slot], codes, codes]
        shared = Shared(*(table[rows] for table, rows in zip(step.shared, own, strict=True)))
        context = self._blocks.context
        sent = context.broadcast(step._replace(left=left, right=right, shared=shared))
        try:
            work = partial(_descend, sent, stop - start, self._tied)
            changed = context.runJob(self._blocks, work, [place])
        finally:
            sent.destroy()
        places = [sides[0], sides[0], sides[1], sides[1], *own[:3]]
        for table, rows, values in zip(_moving(step), places, changed, strict=True):
            table[rows] = values

    def pairs(self, most: int) -> Ints:
        shares = self._shares(most)

        def first(place: int, blocks: Iterable[_Block]) -> list[Ints]:
            ((rows, touched, _),) = blocks
            return [np.array([touched[side][rows[: shares[place], side]] for side in range(LABEL)])]

        return np.hstack(self._blocks.mapPartitionsWithIndex(first).collect())


def _deal(cuts: Cuts, batch: Ints) -> Iterator[tuple[int, Ints]]:
    starts = np.concatenate([[0], np.cumsum(cuts.sizes([batch]))])
    rows = np.empty(batch.shape[::-1], np.int32)
    deal(batch, *cuts, starts[:-1].copy(), rows)
    return ((place, some) for place, some in enumerate(np.split(rows, starts[1:-1])) if len(some))


def _renumber(rows: Ints, tied: bool) -> list[Ints]:
    """Number a block's members and contexts from 0, and return their codes. Tied sides are numbered as one."""
    touched = []
    members = [rows[:, :LABEL]] if tied else [rows[:, 0], rows[:, 1]]
    for codes in [*members, rows[:, LABEL + 1 :]]:
        distinct, codes[:] = np.unique(codes, return_inverse=True)
        touched.append(distinct)
    return touched[:1] * tied + touched


def _descend(sent: Any, stop: int, tied: bool, blocks: Iterable[_Block]) -> list[Floats]:
    """On an executor: train on a block's first rows, and return the weights that moved."""
    (block,), step = blocks, sent.value
    left, right = (Members(*map(_aligned, members)) for members in step[:2])
    right = right._replace(vectors=left.vectors) if tied else right
    rules = step.rules._replace(labels=_aligned(step.rules.labels))
    step = step._replace(left=left, right=right, shared=Shared(*map(_aligned, step.shared)), rules=rules)
    descend(block.rows, np.array([[0, 0, stop]]), *step)
    return _moving(step)


def _moving(step: Step) -> list[Floats]:
    return [*step.left[:2], *step.right[:2], *step.shared[:3]]


def _aligned(table: Floats) -> Floats:
    copy: Floats = aligned(1, table.size).reshape(table.shape)
    copy[:] = table
    return copy
