"""Check that the data keeps the layout's promises."""

from collections.abc import Iterable

from prmdb.engines.base import Engine
from prmdb.engines.sql import equal, name, names
from prmdb.errors import PrmdbError, suggest
from prmdb.schema.classes import Layout, Slot
from prmdb.schema.types import DATES, NUMBERS, family
from prmdb.values import replace


def check_keys(engine: Engine, layout: Layout, tables: Iterable[str] | None = None) -> None:
    """Refuse duplicates in any key that is referenced (from `tables`), before a join multiplies rows."""
    sources = set(layout.tables if tables is None else tables)
    keys = {
        (reference.target, reference.target_columns)
        for reference in layout.references
        if reference.table in sources and not layout[reference.target].virtual
    }
    for table, columns in sorted(keys):
        known = " AND ".join(f"{name(column)} IS NOT NULL" for column in columns)
        repeated = engine.fetch(
            f"SELECT {names(columns)} FROM {layout.relation(table)} AS t WHERE {known}"
            f" GROUP BY {names(columns)} HAVING count(*) > 1 ORDER BY {names(columns)} LIMIT 1"
        )
        if repeated.num_rows:
            value = ", ".join(repr(cell) for cell in repeated.to_pylist()[0].values())
            raise PrmdbError(
                f"{table}.{', '.join(columns)} is referenced as a key, but {value} occurs more than once."
                " Remove the duplicates, or state another key in the schema."
            )


def dangling(engine: Engine, layout: Layout) -> list[str]:
    """A sentence for each reference that names rows which do not exist."""
    notes = []
    for reference in layout.references:
        if layout[reference.target].virtual:
            continue
        slot = Slot(reference)
        known = " AND ".join(f"{column} IS NOT NULL" for column in slot.near("a"))
        found = (
            f"SELECT 1 FROM {layout.relation(slot.target)} AS b WHERE {equal(slot.near('a'), slot.far('b'))}"
        )
        query = (
            f"SELECT count(*) FROM {layout.relation(slot.source)} AS a WHERE {known} AND NOT EXISTS ({found})"
        )
        if count := engine.row(query)[0]:
            columns = ", ".join(reference.columns)
            notes.append(
                f"{slot.source}.{columns}: {count:,} row(s) name no {slot.target}, and read as unknown."
            )
    return notes


def bind(engine: Engine, layout: Layout, needed: Iterable[tuple[str, str]]) -> Layout:
    """A model's layout over the tables as they are now. `needed` lists the (table, column) pairs it reads."""
    live = engine.tables()
    for table, column in sorted(set(needed)):
        if layout[table].virtual:
            continue
        if table not in live:
            raise PrmdbError(f"{table}: the model reads this table, and it is gone. {suggest(table, live)}")
        then, now = layout[table].columns[column], live[table].columns.get(column)
        if now is None:
            raise PrmdbError(f"{table}.{column}: the model reads this column, and it is gone. Fit it again.")
        families = {family(then), family(now)}
        if len(families) > 1 and families not in (set(NUMBERS), set(DATES)):
            raise PrmdbError(
                f"{table}.{column} was {then} when the model was fitted, and is {now}. Fit it again."
            )
    classes = {t: replace(layout[t], columns=live[t].columns) for t in layout.tables if t in live}
    for r in reversed(layout.references):  # Types are written into SQL, so none is taken from the model.
        if (
            layout[r.target].virtual
            and r.table in live
            and (sql_type := live[r.table].columns.get(r.columns[0]))
        ):
            classes[r.target] = replace(layout[r.target], columns=dict.fromkeys(r.target_columns, sql_type))
    classes = {table: classes[table] for table in layout.classes if table in classes}
    references = tuple(r for r in layout.references if r.table in classes and r.target in classes)
    relations = {table: live[table].relation for table in layout.tables if table in live}
    return replace(layout, classes=classes, references=references, relations=relations)
