"""Read a table's dyads as codes, in one scan."""

from dataclasses import dataclass

import numpy as np

from prmdb.engines.base import Engine
from prmdb.engines.sql import Pipeline, drawn, name, names
from prmdb.features.feature import Feature
from prmdb.features.query import FeatureQuery, Roots
from prmdb.features.rows import condition
from prmdb.learn.lfl.contexts import Source, time_feature
from prmdb.learn.lfl.dyads import LABEL, Dyads
from prmdb.learn.lfl.encode import Scan, gather
from prmdb.learn.lfl.spill import too_large
from prmdb.model.members import key_feature
from prmdb.model.roster import Roster, read_roster
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout, Slot
from prmdb.schema.profile import read_attributes
from prmdb.settings.lfl import LFLSettings
from prmdb.values import replace

MOST_GATHERED = 200_000  # dyads that a cluster's driver trains on by itself
PROFILED_ROWS = 1_000_000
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


def _sampled(layout: Layout, rosters: list[Roster], rows: int) -> Layout:
    """The layout with no more dyads than it takes to find their attributes' labels and bins."""
    if rows <= PROFILED_ROWS:
        return layout
    table = rosters[0].slot.source
    pair = names(column for roster in rosters for column in roster.slot.columns)
    return layout.with_relation(
        table, f"(SELECT * FROM {layout.relation(table)} AS t WHERE {drawn(pair, PROFILED_ROWS / rows)})"
    )


def read_dyads(
    engine: Engine, layout: Layout, target: Attribute, rosters: list[Roster], settings: LFLSettings
) -> Reading:
    """The dyads that meet `settings.where`, with whatever side information of their own is worth having."""
    table, links = target.table, not target.columns
    where = condition(engine, layout, table, settings.where)
    relation = f"(SELECT * FROM {layout.relation(table)} AS {name(table)} WHERE {where})"
    rows = engine.count(relation)
    wanted = settings.side_information is not False and not links
    attributes = _usable(engine, _sampled(layout, rosters, rows), table, target) if wanted else []
    on_disk = too_large(rows * (LABEL + 1 + len(attributes)), settings)
    timely = wanted and settings.effort != "fast" and not on_disk and rows * BYTES_FOR_TIME < settings.budget
    time = time_feature(layout[table]) if timely else None

    query = _query(layout, relation, target, rosters, attributes, time[0] if time else None)
    scan = Scan(query, rows, rosters, target, attributes, time)
    kind: type[Dyads] = Dyads
    if engine.distributed and rows > min(MOST_GATHERED, settings.budget // 2000):
        from prmdb.learn.lfl.spread import SpreadDyads, spread

        found, kind = spread(engine, scan, settings), SpreadDyads
    else:
        found = gather(engine, scan, settings, on_disk)

    domain, (left, right) = target.domain, rosters
    dyads = kind(
        found.batches,
        (len(left), len(right)),
        domain.size,
        np.array(domain.numbers or range(domain.size), float) if domain.ordered or domain.size == 2 else None,
        tuple(source.context for source in found.sources),
        (left.one_hot(), right.one_hot()),
        np.hstack(found.unlabelled) if found.unlabelled else None,
        left.slot.target == right.slot.target and left.keys.equals(right.keys),
    )
    lost = f"{table}: {found.lost:,} row(s) name no known {left.slot.name} or {right.slot.name}, and were left out."
    return Reading(dyads, rosters, found.sources, [lost] if found.lost else [])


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
