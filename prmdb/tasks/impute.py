"""Copies of the tables with every NULL attribute filled."""

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError
from prmdb.inference.cells import Cells
from prmdb.inference.decoding import best_codes, columns_of, donors
from prmdb.inference.query import predict_cells
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings
from prmdb.tasks.columns import distinct_names, typed_sql
from prmdb.tasks.joint import joint_cells, report


def impute(
    engine: Engine, fitted: Fitted, settings: Settings, into: str | None, *, replace: bool
) -> dict[str, pa.Table] | dict[str, int]:
    """Each table's rows filled, then `<column>_probability` for each column that had gaps.

    With `into`, they go to that schema without passing through Python, and their numbers of rows come back.
    """
    cells, tables = joint_cells(engine, fitted, "impute"), fitted.layout.tables
    assert isinstance(engine, DuckEngine)
    if into is not None:
        _check_destination(engine, into, tables, replace)
    gaps = {table: _gaps(cells, table) for table in tables}
    columns = {table: columns_of(fitted, table) for table in tables}
    wanted = {
        a: rows for table in tables for column, rows in gaps[table].items() for a in columns[table][column]
    }
    posteriors, diagnostics = predict_cells(cells, wanted, settings)
    report(diagnostics)
    queries = {table: _filled(cells, table, gaps[table], posteriors) for table in tables}
    if into is not None:
        _write_copies(engine, into, queries)
        return {table: engine.count(fitted.layout.relation(table)) for table in tables}
    return {
        table: engine.fetch(query).replace_schema_metadata(diagnostics.metadata())
        for table, query in queries.items()
    }


def _check_destination(engine: DuckEngine, schema: str, tables: list[str], replace: bool) -> None:
    """Refuse a schema whose tables the copies would destroy."""
    if not schema or schema.casefold() in (engine.row("SELECT current_schema()")[0].casefold(), "prmdb"):
        raise PrmdbError(f"into: {schema!r} cannot take the copies. Name a new schema, such as filled.")
    where = f"table_catalog = current_database() AND lower(table_schema) = lower({literal(schema)})"
    held = (
        engine.fetch(f"SELECT table_name FROM information_schema.tables WHERE {where}").column(0).to_pylist()
    )
    taken = sorted(table for table in held if table.casefold() in map(str.casefold, tables))
    if taken and not replace:
        raise PrmdbError(f"{schema}.{taken[0]} exists already. Name another schema, or add --replace.")


def _write_copies(engine: DuckEngine, schema: str, queries: dict[str, str]) -> None:
    """Create every table, or none."""
    (database,) = engine.row("SELECT current_database()")
    with engine.transaction():
        engine.execute(f"CREATE SCHEMA IF NOT EXISTS {name(database, schema)}")
        for table, query in queries.items():
            engine.execute(f"CREATE OR REPLACE TABLE {name(database, schema, table)} AS {query}")


def _gaps(cells: Cells, table: str) -> dict[str, Ints]:
    """The rows in which each modelled column is NULL, or a number that is not finite."""
    firsts = {column: attributes[0] for column, attributes in columns_of(cells.fitted, table).items()}
    gaps: dict[str, Ints] = {
        column: np.flatnonzero(cells.codes(first) < 0) for column, first in firsts.items()
    }
    values = {column: firsts[column].field.sql(name(table)) for column, rows in gaps.items() if len(rows)}
    if not values:
        return {}
    counts = ", ".join(f"count(*) - count({value})" for value in values.values())
    nulls = cells.engine.row(f"SELECT {counts} FROM {cells.rows(table).relation} AS {name(table)}")
    # A label that the model has not seen is unknown too, but it is a value and must stay.
    return {
        column: gaps[column] if count == len(gaps[column]) else cells.where(table, f"{value} IS NULL")
        for (column, value), count in zip(values.items(), nulls, strict=True)
        if count
    }


def _filled(cells: Cells, table: str, gaps: dict[str, Ints], posteriors: dict[Attribute, Floats]) -> str:
    if not gaps:
        return f"SELECT * FROM {cells.fitted.layout.relation(table)} AS r"
    source, types = cells.rows(table), cells.layout[table].columns
    values, fills, joins = {column: f"r.{name(column)}" for column in types}, {}, []
    for number, (column, rows) in enumerate(gaps.items()):
        attributes = columns_of(cells.fitted, table)[column]
        codes = [best_codes(attribute, posteriors[attribute]) for attribute in attributes]
        sure = [posteriors[a][np.arange(len(rows)), best] for a, best in zip(attributes, codes, strict=True)]
        choice: Ints
        if attributes[0].field.whole:
            labels = typed_sql(cells.layout, attributes[0], list(attributes[0].domain.labels))
            cases = " ".join(f"WHEN {code} THEN {label}" for code, label in enumerate(labels))
            choice, value = codes[0].astype(np.int16), f"CASE f.choice{number} {cases} END"
        else:
            choice = donors(
                [cells.codes(attribute) for attribute in attributes], codes, np.full(len(rows), 0.5)
            )
            joins.append(f"LEFT JOIN {source.relation} AS d{number} ON d{number}._row = f.choice{number}")
            value = f"d{number}.{name(column)}"
        fills[f"choice{number}"] = _spread(choice, rows, source.count)
        fills[f"sure{number}"] = _spread(np.prod(sure, axis=0), rows, source.count)
        values[column] = f"CASE WHEN f.choice{number} IS NULL THEN r.{name(column)} ELSE {value} END"
        (title,) = distinct_names([f"{column}_probability"], tuple(values))
        values[title] = f"f.sure{number}"
    relation = cells.engine.temporary(pa.table({"_row": np.arange(source.count), **fills}))
    listed = ", ".join(f"{value} AS {name(column)}" for column, value in values.items())
    rows_and_fills = f"{source.relation} AS r JOIN {relation} AS f USING (_row)"
    return f"SELECT {listed} FROM {rows_and_fills} {' '.join(joins)} ORDER BY r._row"


def _spread(values: Floats | Ints, rows: Ints, count: int) -> pa.Array:
    whole, empty = np.zeros(count, values.dtype), np.ones(count, bool)
    whole[rows], empty[rows] = values, False
    return pa.array(whole, mask=empty)
