"""Read a table's dyads as codes, in one scan."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prmdb.arrays import Array, Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import Pipeline, name
from prmdb.errors import PrmdbError
from prmdb.features.feature import Feature
from prmdb.features.query import FeatureQuery, Roots
from prmdb.features.rows import condition
from prmdb.learn.lfl.contexts import Source, attribute_source, is_informative, period_sources, time_feature
from prmdb.learn.lfl.dyads import LABEL, Dyads
from prmdb.learn.lfl.spill import allocate, release, too_large
from prmdb.model.factors import SIDES
from prmdb.model.members import key_feature
from prmdb.model.roster import Roster, read_roster
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout, Slot
from prmdb.schema.profile import read_attributes
from prmdb.settings.lfl import LFLSettings
from prmdb.values import replace

STREAMED_ROWS = 2**19
MOST_CODES = 512  # of one side's attributes
BYTES_FOR_TIME = 200  # a dyad, to find its periods and keep their weights


@dataclass(frozen=True, eq=False)
class Reading:
    dyads: Dyads
    rosters: list[Roster]
    sources: list[Source]  # one for each of the dyads' contexts
    notes: list[str]


def read_rosters(engine: Engine, layout: Layout, slots: list[Slot], settings: LFLSettings) -> list[Roster]:
    """Each side's members, with as many attributes as fit the budget, those with few labels first."""
    found: dict[str, tuple[Attribute, ...]] = {}
    for table in {slot.target for slot in slots}:
        usable = settings.side_information is not False and not layout[table].virtual
        attributes = _usable(engine, layout, table) if usable else []
        attributes.sort(key=lambda attribute: attribute.domain.size)
        members = engine.count(layout.relation(table)) if attributes else 0
        most = min(MOST_CODES, settings.budget // (100 * members + 1))
        sizes = np.cumsum([attribute.domain.size for attribute in attributes])
        found[table] = tuple(attributes[: np.searchsorted(sizes, most, side="right")])
    return [read_roster(engine, layout, slot, found[slot.target]) for slot in slots]


def _usable(engine: Engine, layout: Layout, table: str, target: Attribute | None = None) -> list[Attribute]:
    """A table's attributes, but for its outcomes and the target, which are not even profiled."""
    cls = layout[table]
    barred = dict.fromkeys([*cls.outcomes, *(target.columns if target else ())], "ignore")
    classes = layout.classes | {table: replace(cls, roles=cls.roles | barred)}
    return read_attributes(engine, replace(layout, classes=classes), table)


def read_dyads(
    engine: Engine, layout: Layout, target: Attribute, rosters: list[Roster], settings: LFLSettings
) -> Reading:
    """The dyads that meet `settings.where`, with whatever side information of their own is worth having."""
    table, links = target.table, not target.columns
    where = condition(engine, layout, table, settings.where)
    relation = f"(SELECT * FROM {layout.relation(table)} AS {name(table)} WHERE {where})"
    rows = engine.count(relation)
    wanted = settings.side_information is not False and not links
    attributes = _usable(engine, layout, table, target) if wanted else []
    on_disk = too_large(rows * (LABEL + 1 + len(attributes)), settings)
    timely = wanted and settings.effort != "fast" and not on_disk and rows * BYTES_FOR_TIME < settings.budget
    time = time_feature(layout[table]) if timely else None

    query = _query(layout, relation, target, rosters, attributes, time[0] if time else None)
    encoder = _Encoder(rosters, target, attributes, allocate(rows, LABEL + 1 + len(attributes), on_disk))
    for piece in engine.stream(query, STREAMED_ROWS) if on_disk else [engine.fetch(query)]:
        encoder.add(piece, settings.budget // 400)
    if not sum(batch.shape[1] for batch in encoder.batches):
        ends = " and a known ".join(roster.slot.name for roster in rosters)
        raise PrmdbError(f"{target.name}: no row to learn from has a label, a known {ends}.")

    batches, sources = encoder.informative()
    for side in SIDES if time else ():
        assert time is not None
        key, keys = key_feature(rosters[side].slot), rosters[side].keys
        periods = period_sources(key, keys, batches[0][side], time, encoder.times)
        batches = [np.vstack([batches[0], *(codes for _, codes in periods)])]
        sources += [source for source, _ in periods]

    domain, (left, right) = target.domain, rosters
    dyads = Dyads(
        batches,
        (len(left), len(right)),
        domain.size,
        np.array(domain.numbers or range(domain.size), float) if domain.ordered or domain.size == 2 else None,
        tuple(source.context for source in sources),
        (left.one_hot(), right.one_hot()),
        np.hstack(encoder.unlabelled) if encoder.unlabelled else None,
        left.slot.target == right.slot.target and left.keys.equals(right.keys),
    )
    lost = f"{table}: {encoder.lost:,} row(s) name no known {left.slot.name} or {right.slot.name}, and were left out."
    return Reading(dyads, rosters, sources, [lost] if encoder.lost else [])


def _query(
    layout: Layout,
    relation: str,
    target: Attribute,
    rosters: list[Roster],
    attributes: list[Attribute],
    time: Feature | None,
) -> str:
    """Both keys, the label or -1, each attribute's context code, and the time."""
    query = FeatureQuery(layout, Roots(target.table, relation), Pipeline())
    columns = [query.value(key_feature(roster.slot)) for roster in rosters]
    columns.append(f"CAST(coalesce({target.code_sql('r')}, -1) AS SMALLINT)")
    columns += [f"CAST(coalesce({attribute.code_sql('r')} + 1, 0) AS SMALLINT)" for attribute in attributes]
    columns += [query.value(time)] if time else []
    return f"SELECT {', '.join(f'{sql} AS c{i}' for i, sql in enumerate(columns))} FROM {query.source()}"


class _Encoder:
    """Turns pieces of `_query`'s result into batches of dyads, which it lays end to end in `space`."""

    def __init__(
        self, rosters: list[Roster], target: Attribute, attributes: list[Attribute], space: Ints
    ) -> None:
        self._rosters, self._attributes, self._free = rosters, attributes, space.reshape(-1)
        self._labels = target.domain.size
        self._tables = [np.zeros((a.domain.size + 1) * self._labels, np.int64) for a in attributes]
        self.batches: list[Ints] = []
        self.unlabelled: list[Ints] = []
        self.times: Floats = np.empty(0)
        self.lost = 0

    def add(self, piece: pa.Table, most_unlabelled: int) -> None:
        fields = LABEL + 1 + len(self._attributes)
        columns: list[Array] = [roster.find(piece.column(side)) for side, roster in enumerate(self._rosters)]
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
        for table, codes in zip(self._tables, batch[LABEL + 1 :], strict=True):
            table += np.bincount(codes * self._labels + batch[LABEL], minlength=len(table))
        self.batches.append(batch)
        self.times = columns[-1]
        release(batch)

    def informative(self) -> tuple[list[Ints], list[Source]]:
        """The batches without the attributes that say nothing of the label, and the sources of the rest."""
        kept = [i for i, table in enumerate(self._tables) if is_informative(table.reshape(-1, self._labels))]
        for batch in self.batches if kept else ():
            batch[LABEL + 1 :][: len(kept)] = batch[LABEL + 1 :][kept]
            release(batch)
        sources = [attribute_source(self._attributes[i]) for i in kept]
        return [batch[: LABEL + 1 + len(kept)] for batch in self.batches], sources
