"""Rows that a user brings, made to look like rows of a model's table."""

import os
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from prmdb.engines.base import Engine
from prmdb.engines.sql import equal, name
from prmdb.errors import PrmdbError, match
from prmdb.features.feature import Feature
from prmdb.features.rows import Rows
from prmdb.model.fitted import Fitted
from prmdb.progress import log
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Class
from prmdb.schema.types import DATES, NUMBERS, family, words

TRUTH = "_prm_truth"


def new_rows(
    engine: Engine, fitted: Fitted, target: Attribute, source: Any, *, labelled: bool = True
) -> Rows:
    """The rows in the order given. A column that they lack is unknown.

    Their target is set aside as TRUTH if they are `labelled`, and is otherwise not read.
    """
    cls = fitted.layout[target.table]
    relation = _relation(engine, source, cls)
    types = engine.describe(f"FROM {relation}")
    given = _matched(cls, types)
    if not labelled:
        given.pop(target.column, None)
    needed = {column for table, column in fitted.reads() if table == cls.name} - {target.column}
    if needed and not needed & given.keys():
        raise PrmdbError(
            f"The rows have none of the columns that the model reads from {cls.name}"
            f" ({', '.join(sorted(needed))}). They have: {', '.join(types)}."
        )
    if lacking := needed - {*given, *cls.outcomes, *(cls.key if len(cls.key) == 1 else ())}:
        log.warning("The rows have no %s, so that is taken as unknown.", ", ".join(sorted(lacking)))
    cells = {column: f"CAST(NULL AS {sql_type})" for column, sql_type in cls.columns.items()}
    for column, theirs in given.items():
        if column in needed or column == target.column or column in (cls.key or cls.columns):
            cells[column] = _converted(engine, relation, cls, column, theirs, types[theirs])
    if target.columns:  # Links without labels have no target column.
        cells[TRUTH] = cells[target.column]
        cells[target.column] = f"CAST(NULL AS {cls.columns[target.column]})"
    listed = ", ".join(f"{value} AS {name(column)}" for column, value in cells.items())
    query = f"SELECT {listed}, row_number() OVER () - 1 AS _prm_row FROM {relation} AS t"
    if cls.key and any(feature.protected for feature in fitted.features_of(target)):
        query = _with_stored_target(query, fitted, target)
    table = engine.temporary(query)
    _warn_of_new_labels(engine, table, fitted.features_of(target))
    return Rows(cls.name, table, engine.count(table), new=True)


def _relation(engine: Engine, source: Any, cls: Class) -> str:
    """A table's name, a file, a query, or anything that Arrow can read."""
    if isinstance(source, str):
        tables = {table.casefold(): info.relation for table, info in engine.tables().items()}
        if source.casefold() in tables:
            return tables[source.casefold()]
        if not os.path.exists(source):  # noqa: PTH110, as Path.exists raises on a long query.
            if len(source.split()) > 1 and words(source)[:1] in (["select"], ["from"], ["with"], ["values"]):
                engine.describe(source)
                return engine.temporary(source)
            if not Path(source).suffix:
                match(source, engine.tables(), "table or file")
    if isinstance(source, str | os.PathLike):
        from prmdb.loading.files import read_file

        text = [column for column, sql_type in cls.columns.items() if family(sql_type) == "text"]
        return read_file(engine, Path(source), text=text)
    return engine.temporary(_arrow(source))


def _arrow(source: Any) -> pa.Table:
    try:
        if isinstance(source, duckdb.DuckDBPyRelation):
            return source.to_arrow_table()
        if isinstance(source, dict) and not any(
            hasattr(v, "__len__") and not isinstance(v, str) for v in source.values()
        ):
            source = [source]
        if isinstance(source, list):
            columns = dict.fromkeys(column for row in source for column in row)
            source = {column: [row.get(column) for row in source] for column in columns}
        table = pa.table(source)
    except (TypeError, ValueError, AttributeError, OverflowError, pa.ArrowException) as error:
        raise PrmdbError(
            f"rows: expected a table, a DataFrame, a file, a table's name or a query. {error}"
        ) from error
    if not table.num_columns:
        raise PrmdbError("rows: there are no columns.")
    return table


def _matched(cls: Class, types: dict[str, str]) -> dict[str, str]:
    """The given column for each of the table's: `User ID` and `userId` both stand for `user_id`."""
    loosely = {"".join(words(column)): column for column in reversed(types)}
    found = {c: c if c in types else loosely.get("".join(words(c)) or c) for c in cls.columns}
    return {
        column: theirs
        for column, theirs in found.items()
        if theirs and (theirs == column or theirs not in found)
    }


def _converted(engine: Engine, relation: str, cls: Class, column: str, theirs: str, their_type: str) -> str:
    """SQL for a given column as the table's kind of value. A conversion that would lose anything is refused."""
    cell, wanted = f"t.{name(theirs)}", cls.columns[column]
    kind, their_kind = family(wanted), family(their_type)
    if wanted == their_type or kind == their_kind == "integer" or {kind, their_kind} <= set(DATES):
        return cell
    if kind == "text" and wanted != "UUID":
        whole = f"CASE WHEN {cell} = floor({cell}) THEN CAST(TRY_CAST({cell} AS HUGEINT) AS VARCHAR) END"
        return f"coalesce({whole if their_kind == 'real' else 'NULL'}, CAST({cell} AS VARCHAR))"
    wanted = {"integer": "BIGINT", "real": "DOUBLE"}.get(kind, wanted) if "HUGE" not in wanted else wanted
    if their_kind == "real":
        cell = f"CASE WHEN isfinite({cell}) THEN {cell} END"
    cast = f"TRY_CAST({cell} AS {wanted})"
    exact = f"{cast} IS NOT NULL"
    if kind == "integer" or (kind == "boolean" and their_kind in NUMBERS):
        exact += f" AND CAST({cast} AS DOUBLE) = TRY_CAST({cell} AS DOUBLE)"
    lost = engine.fetch(
        f"SELECT {cell} FROM {relation} AS t WHERE {cell} IS NOT NULL AND ({exact}) IS NOT TRUE LIMIT 1"
    )
    if lost.num_rows:
        raise PrmdbError(
            f"{theirs}: {lost[0][0].as_py()!r} does not fit {cls.name}.{column}, which is {cls.columns[column]}."
        )
    return cast


def _warn_of_new_labels(engine: Engine, table: str, features: list[Feature]) -> None:
    """A misspelled label would otherwise pass for an unknown cell in silence."""
    own = dict.fromkeys(feature.attribute for feature in features if not feature.chain)
    texts = [a for a in own if a and a.field.reading == "text" and not a.cases and not a.domain.pooled]
    firsts = [
        f"min(CASE WHEN {a.code_sql('t')} IS NULL THEN {a.field.sql('t')} END) AS c{i}"
        for i, a in enumerate(texts)
    ]
    found = engine.row(f"SELECT {', '.join(firsts)} FROM {table} AS t") if texts else []
    for attribute, label in zip(texts, found, strict=True):
        if label is not None:
            log.warning("%s: the fit never saw %r, so it is taken as unknown.", attribute.name, label[:40])


def _with_stored_target(query: str, fitted: Fitted, target: Attribute) -> str:
    """Features keep a row's own target from it only if they know that the table holds one."""
    key, cell = [name(column) for column in fitted.layout[target.table].key], name(target.column)
    same = equal([f"s.{column}" for column in key], [f"n.{column}" for column in key])
    stored = f"(SELECT max(s.{cell}) FROM {fitted.layout.relation(target.table)} AS s WHERE {same})"
    return f"SELECT * REPLACE ({stored} AS {cell}) FROM ({query}) AS n"
