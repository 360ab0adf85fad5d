"""Which two references of a table make its dyads."""

from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError, match
from prmdb.features.rows import condition
from prmdb.model.members import dyad_key_sql
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout, Slot
from prmdb.settings.lfl import LFLSettings

LEAST_DYADS, LEAST_MEMBERS, LEAST_REPEATS = 1000, 10, 4


def _candidates(layout: Layout, table: str) -> list[Slot]:
    """A reference that is known only afterwards, like any outcome, cannot describe its own row."""
    outcomes = set(layout[table].outcomes)
    return [slot for slot in layout.slots(table) if not slot.inverse and outcomes.isdisjoint(slot.columns)]


def repeats(engine: Engine, layout: Layout, target: Attribute, settings: LFLSettings) -> bool:
    """Whether the known targets are dyads between two sets of members, each of which occurs several times."""
    table = target.table
    if len(_candidates(layout, table)) < 2:
        return False
    keys = [dyad_key_sql(layout, slot, name(table)) for slot in dyad_slots(engine, layout, table, settings)]
    known = " AND ".join(f"({value}) IS NOT NULL" for value in [*keys, target.field.sql(name(table))])
    rows, *members = engine.row(
        f"SELECT count(*), count(DISTINCT {keys[0]}), count(DISTINCT {keys[1]})"
        f" FROM {layout.relation(table)} AS {name(table)}"
        f" WHERE {known} AND {condition(engine, layout, table, settings.where)}"
    )
    return bool(rows >= max(LEAST_DYADS, LEAST_REPEATS * max(members)) and min(members) >= LEAST_MEMBERS)


def dyad_slots(engine: Engine, layout: Layout, table: str, settings: LFLSettings) -> list[Slot]:
    """Those that the user named; else those in the table's key, and then those to the largest tables."""
    slots = _candidates(layout, table)
    if len(slots) < 2:
        raise PrmdbError(
            f"{table}: LFL needs a table with two references, such as a person and a movie, and this has "
            f'{len(slots)}. State them in the schema, or give their columns the role "id".'
        )
    if settings.between:
        named = {slot.columns[0]: slot for slot in slots} | {slot.name: slot for slot in slots}
        chosen = [named[match(wanted, named, "reference", f"{table}.")] for wanted in settings.between]
        if len(set(chosen)) != 2 or len(chosen) != 2:
            raise PrmdbError(f"between: name two different references of {table}.")
        return chosen
    if len(slots) == 2:
        return slots

    def merit(slot: Slot) -> tuple[bool, bool, int]:
        in_key = set(slot.columns) <= set(layout[table].key)
        return not slot.reference.unique, in_key, engine.count(layout.relation(slot.target))

    best = sorted(slots, key=merit, reverse=True)[:2]
    return [slot for slot in slots if slot in best]
