"""Cells set or hidden for the length of a query."""

from dataclasses import dataclass
from typing import Any

from prmdb.engines.base import Engine
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError
from prmdb.features.rows import condition
from prmdb.model.fitted import Fitted
from prmdb.schema.classes import Layout
from prmdb.schema.types import family
from prmdb.values import replace


@dataclass(frozen=True)
class Change:
    """`column`, written `table.column`, holds `value` in the rows that meet `where`. None is unknown."""

    column: str
    value: Any
    where: str | None = None


def with_changes(engine: Engine, fitted: Fitted, changes: tuple[Change, ...]) -> Fitted:
    """The model over the database as it would be. Each change sees those before it."""
    layout = fitted.layout
    for change in changes:
        table, column = layout.find_column(change.column)
        if (table, column) not in fitted.reads():
            raise PrmdbError(
                f"{table}.{column}: the model does not read this column, so changing it has no effect."
            )
        if layout[table].key == (column,):
            raise PrmdbError(
                f"{table}.{column} is the table's key, which cannot change. Score a new row with --rows."
            )
        chosen = condition(engine, layout, table, change.where)
        if not engine.count(
            f"(SELECT 1 FROM {layout.relation(table)} AS {name(table)} WHERE {chosen} LIMIT 1)"
        ):
            raise PrmdbError(f"{table}.{column}: no row meets {change.where!r}, so nothing would change.")
        value = (
            "NULL" if change.value is None else _value(engine, fitted, layout, table, column, change.value)
        )
        layout = layout.with_cells(
            table, {column: f"CASE WHEN {chosen} THEN {value} ELSE {name(column)} END"}
        )
    return replace(fitted, layout=layout)


def _value(engine: Engine, fitted: Fitted, layout: Layout, table: str, column: str, given: Any) -> str:
    """SQL for a value in its column's type. It must lose nothing there, and be one that the model knows."""
    text = literal(str(given).lower() if isinstance(given, bool) else str(given))
    sql_type = layout[table].columns[column]
    value = f"TRY_CAST({text} AS {sql_type})"
    exact = (
        f"{value} = TRY_CAST({text} AS DOUBLE)" if family(sql_type) == "integer" else f"{value} IS NOT NULL"
    )
    if not engine.row(f"SELECT {exact}")[0]:
        raise PrmdbError(f"{given!r} does not fit {table}.{column}, which is {sql_type}.")
    read = [*fitted.attributes, *(feature.attribute for cpd in fitted.cpds for feature in cpd.features)]
    for attribute in {a for a in read if a and (a.table, a.column) == (table, column) and not a.cases}:
        if engine.row(f"SELECT {attribute.code_sql('t')} FROM (SELECT {value} AS {name(column)}) AS t") == [
            None
        ]:
            states = ", ".join(attribute.domain.names)
            raise PrmdbError(f"{attribute.name} has no state {given!r}. Its states are: {states}.")
    return value
