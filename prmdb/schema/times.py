"""Which column says when each row came to exist."""

from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError, match
from prmdb.schema.classes import Chain, Class, Layout, Slot, Time, TimeUnit
from prmdb.schema.types import DATES, NUMBERS, family, words
from prmdb.values import replace

# Dates that describe a row, or follow it, without saying when it appeared.
_NOT_AN_EVENT = (
    "birth", "born", "dob", "death", "died", "founded", "established", "independence", "due", "required",
    "expir", "until", "end", "closed", "last", "updated", "modified", "deleted", "cancel",
)  # fmt: skip
_CLOCKS = {"timestamp", "ts", "time", "unix", "epoch"}
_LEAST_FILLED = 0.9


def with_times(engine: Engine, layout: Layout, stated: dict[str, str | bool]) -> Layout:
    """Give each class the time that the user stated, else its own event date, else that of its event."""
    times: dict[str, Time | None] = {}
    origins = dict(layout.origins)
    for table in layout.tables:
        if table in stated:
            times[table] = _stated(engine, layout, table, str(stated[table])) if stated[table] else None
            origins[f"{table}:time"] = "stated"
        elif own := _guessed(engine, layout, layout[table]):
            times[table] = own
    while inherited := {
        t: time for t in layout.tables if t not in times and (time := _event(layout, t, times))
    }:
        times |= inherited
    classes = {table: replace(cls, time=times.get(table)) for table, cls in layout.classes.items()}
    return replace(layout, classes=classes, origins=origins)


def _stated(engine: Engine, layout: Layout, table: str, path: str) -> Time:
    """Read `date`, or `race_id.date` for the date of a referenced row."""
    chain: Chain = ()
    while "." in path and path not in layout[table].columns:
        step, path = path.split(".", 1)
        forward = [slot for slot in layout.slots(table) if not slot.inverse]
        slots = {slot.name: slot for slot in forward} | {slot.columns[0]: slot for slot in forward}
        chain += (slots[match(step, slots, "reference", f"{table}.")],)
        table = chain[-1].target
    column = match(path, layout[table].columns, "column", f"{table}.")
    kind = family(layout[table].columns[column])
    if kind in DATES:
        return Time(column, "date" if kind == "date" else "timestamp", chain)
    if kind not in NUMBERS:
        raise PrmdbError(f"{table}.{column}: a time must be a date or a number. Cast it in a view.")
    years = f"SELECT min({name(column)}) >= 1000 AND max({name(column)}) < 3000"
    (is_year,) = engine.row(f"{years} FROM {layout.relation(table)} AS t")
    return Time(column, "year" if is_year else "seconds", chain)


def _guessed(engine: Engine, layout: Layout, cls: Class) -> Time | None:
    """Of several event dates, the earliest on average: the others are things that happened to the row."""
    found: list[tuple[float, Time]] = []
    for column, sql_type in cls.columns.items():
        kind, parts = family(sql_type), words(column)
        if cls.roles.get(column) == "ignore" or column in cls.outcomes:
            continue
        if any(part.startswith(_NOT_AN_EVENT) for part in parts) or "birth" in column.lower():
            continue
        if kind in DATES or (kind in NUMBERS and _CLOCKS.intersection(parts)):
            unit: TimeUnit = "date" if kind == "date" else "timestamp" if kind in DATES else "seconds"
            time = Time(column, unit)
            seconds = time.seconds(name(column))
            filled, mean, low = engine.row(
                f"SELECT count({seconds}) / greatest(count(*), 1), avg({seconds}), min({seconds})"
                f" FROM {layout.relation(cls.name)} AS t"
            )
            if filled >= _LEAST_FILLED and (kind in DATES or 1e8 < low <= mean < 5e9):
                found.append((mean, time))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _event(layout: Layout, table: str, times: dict[str, Time | None]) -> Time | None:
    """The time of a dated event that the table references. An event references something in turn."""

    def is_event(slot: Slot) -> bool:
        onward = [step for step in layout.slots(slot.target) if not step.inverse]
        return any(step.target != slot.target for step in onward)

    for slot in layout.slots(table):
        if not slot.inverse and (time := times.get(slot.target)) and is_event(slot):
            return replace(time, chain=(slot, *time.chain))
    return None
