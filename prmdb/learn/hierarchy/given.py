"""Hierarchies that need no search: those that the schema states, and the paper's flag combinations."""

from datetime import UTC, date, datetime
from graphlib import CycleError
from math import isfinite
from typing import Any, cast

from prmdb.engines.base import Engine
from prmdb.engines.sql import Value, name
from prmdb.errors import PrmdbError, match
from prmdb.model.hierarchy import Case, Hierarchy
from prmdb.schema.attributes import OTHER, Attribute, Condition, Field, Operator, Reading, spell
from prmdb.schema.classes import DAY, Class, Layout
from prmdb.schema.statements import Schema
from prmdb.schema.types import DATES, NUMBERS, family
from prmdb.settings.hierarchy import MAX_SUBCLASSES

BOUNDS: dict[str, Operator] = {"below": "<", "at_most": "<=", "above": ">", "at_least": ">="}


def stated_hierarchies(engine: Engine, layout: Layout, schema: Schema) -> list[Hierarchy]:
    """A hierarchy for each table whose statement has `subclasses`."""
    found = []
    for table, statement in schema.tables.items():
        is_ignored = table.casefold() not in map(str.casefold, layout.tables)
        if statement.subclasses is None or is_ignored:
            continue
        cls = layout[match(table, layout.tables, "table")]
        if isinstance(statement.subclasses, str):
            found.append(_by_column(engine, layout, cls, statement.subclasses))
        else:
            found.append(_by_conditions(cls, statement.subclasses))
    return found


def flag_hierarchy(engine: Engine, layout: Layout, flags: list[Attribute], count: int) -> Hierarchy:
    """The `count` combinations of a class's flags that the most rows have, and `other`."""
    table, fields = flags[0].table, [flag.field for flag in flags]
    cases: dict[str, Case] = {}
    for values in _most_common(engine, layout, table, fields, count):
        title = " & ".join(
            field.token or field.column for field, on in zip(fields, values, strict=True) if on
        )
        tests = (Condition(field, "in", (value,)) for field, value in zip(fields, values, strict=True))
        cases[unused_name(title or "none", cases)] = tuple(tests)
    if not cases:
        raise PrmdbError(f"{table}: no row has all its flags known, so they give no hierarchy.")
    return Hierarchy.of(table, cases, "flags", {})


def unused_name(title: str, taken: dict[str, Any]) -> str:
    """`title`, marked if a subclass has that name already."""
    return unused_name(title + "*", taken) if title in taken or title == OTHER else title


def _most_common(
    engine: Engine, layout: Layout, table: str, fields: list[Field], count: int
) -> list[list[Value]]:
    values = [field.sql(name(table)) for field in fields]
    listed, known = ", ".join(values), " AND ".join(f"{value} IS NOT NULL" for value in values)
    found = engine.fetch(
        f"SELECT {listed} FROM {layout.relation(table)} AS {name(table)} WHERE {known}"
        f" GROUP BY {listed} ORDER BY count(*) DESC, {listed} LIMIT {count}"
    )
    return [list(row) for row in zip(*(column.to_pylist() for column in found.columns), strict=True)]


def _by_column(engine: Engine, layout: Layout, cls: Class, column: str) -> Hierarchy:
    field = _field(cls, column)
    if field.reading == "days":
        raise PrmdbError(
            f"{cls.name}.{field.column}: a date has no labels to make subclasses of. State conditions."
        )
    cases: dict[str, Case] = {}
    for (value,) in _most_common(engine, layout, cls.name, [field], MAX_SUBCLASSES):
        if value != OTHER:
            cases[unused_name(spell(value), cases)] = (Condition(field, "in", (value,)),)
    if not cases:
        raise PrmdbError(
            f"{cls.name}.{field.column} has no value to make a subclass of. Name another column."
        )
    return Hierarchy.of(cls.name, cases, "given", {})


def _by_conditions(cls: Class, entries: dict[str, dict[str, Any]]) -> Hierarchy:
    section = f"tables.{cls.name}.subclasses"
    cases: dict[str, Case] = {}
    is_a: dict[str, tuple[str, ...]] = {}
    for title, entry in entries.items():
        said = {match(key, ["where", "is_a"], "setting", f"{section}.{title}."): entry[key] for key in entry}
        above = said.get("is_a", [])
        is_a[title] = tuple(above) if isinstance(above, list | tuple) else (above,)
        if not all(isinstance(superclass, str) for superclass in is_a[title]):
            raise PrmdbError(f'{section}.{title}: is_a takes names, such as is_a = ["light"].')
        if "where" not in said:
            continue
        if title == OTHER:
            raise PrmdbError(
                f"{section}.{OTHER} holds the rows that no subclass takes. Give it another name."
            )
        if not isinstance(said["where"], dict) or not said["where"]:
            raise PrmdbError(
                f"{section}.{title}: where takes columns and values, such as {{ comedy = true }}."
            )
        cases[title] = tuple(test for pair in said["where"].items() for test in _conditions(cls, *pair))
    if not 0 < len(cases) <= MAX_SUBCLASSES:
        raise PrmdbError(
            f"{section}: {len(cases):,} subclasses have a where; it takes 1 to {MAX_SUBCLASSES}."
        )
    try:
        hierarchy = Hierarchy.of(
            cls.name, cases, "given", {title: names for title, names in is_a.items() if names}
        )
    except CycleError as error:
        raise PrmdbError(
            f"{section}: a cycle, {' is a '.join(error.args[1][::-1])}. Remove one is_a."
        ) from None
    for title in entries:
        if not hierarchy.codes(title):
            raise PrmdbError(f"{section}.{title} has no rows. Give it a where, or name it in another's is_a.")
    return hierarchy


def _field(cls: Class, column: str) -> Field:
    column = match(str(column), cls.columns, "column", f"{cls.name}.")
    kind = family(cls.columns[column])
    if kind == "other":
        raise PrmdbError(
            f"{cls.name}.{column}: subclasses cannot test a {cls.columns[column]}. Cast it in a view."
        )
    return Field(column, "days" if kind in DATES else cast(Reading, kind))


def _conditions(cls: Class, column: str, wanted: Any) -> list[Condition]:
    """A value, a list of values, or a table of bounds and `has`."""
    field = _field(cls, column)
    title = f"{cls.name}.{field.column}"
    if wanted in ([], {}):
        raise PrmdbError(f"{title}: a subclass's condition is empty. Give a value, a list or a bound.")
    if not isinstance(wanted, dict):
        values = wanted if isinstance(wanted, list | tuple) else [wanted]
        return [Condition(field, "in", tuple(_value(title, field, value) for value in values))]
    found = []
    said = {
        match(str(key), [*BOUNDS, "has", "separator"], "test", f"{title}."): wanted[key] for key in wanted
    }
    separator = str(said.pop("separator", "|"))
    for test, value in said.items():
        if test == "has":
            found.append(Condition(Field(field.column, "has", str(value), separator), "in", (True,)))
        else:
            found.append(Condition(field, BOUNDS[test], (_value(title, field, value),)))
    return found


def _value(title: str, field: Field, value: Any) -> Value:
    """A stated value as the field reads it."""
    if field.reading == "days" and isinstance(value, str | date):
        try:
            moment = datetime.fromisoformat(str(value))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY
        except ValueError:
            pass
    elif field.reading in NUMBERS and isinstance(value, int | float) and isfinite(value):
        return int(value) if isinstance(value, bool) else value
    elif field.reading == "boolean" and value in (True, False):
        return bool(value)
    elif field.reading == "text" and isinstance(value, str):
        return value
    kinds = {"days": "a date, such as 2024-01-31", "boolean": "true or false", "text": "text in quotes"}
    raise PrmdbError(
        f"{title}: a subclass compares it with {value!r}. Write {kinds.get(field.reading, 'a number')}."
    )
