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
from prmdb.inference.export import row_nodes
from prmdb.inference.posterior import Diagnostics
from prmdb.inference.query import predict_cells
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings
from prmdb.tasks.columns import distinct_names, typed_sql
from prmdb.tasks.joint import joint_cells

_BYTES_PER_LABEL = 200  # of one row, while its part is filled


def impute(
    engine: Engine, fitted: Fitted, settings: Settings, into: str | None, *, replace: bool
) -> dict[str, pa.Table] | dict[str, int]:
    """Each table's rows filled, then `<column>_probability` for each column that had gaps.

    With `into`, they go to that schema without passing through Python, and their numbers of rows come back.
    """
    cells, tables = joint_cells(engine, fitted, "impute", settings), fitted.layout.tables
    assert isinstance(engine, DuckEngine)
    if into is not None:
        return _write_copies(engine, cells, settings, into, replace)
    queries, diagnostics = _solve(cells, {table: _gapped(cells, table) for table in tables}, settings)
    diagnostics.report()
    return {
        table: engine.fetch(query).replace_schema_metadata(diagnostics.metadata())
        for table, query in queries.items()
    }


def _solve(
    cells: Cells, gapped: dict[str, list[str]], settings: Settings
) -> tuple[dict[str, str], Diagnostics]:
    """A query for each table with these columns filled, valid within the engine's scope."""
    gaps: dict[str, dict[str, Ints]] = {table: {} for table in gapped}
    wanted: dict[Attribute, Ints] = {}
    for table, columns in gapped.items():
        for column in columns:
            attributes = columns_of(cells.fitted, table)[column]
            # A label that the model has not seen is unknown too, but it is a value and must stay.
            gaps[table][column] = cells.where(table, f"{attributes[0].field.sql(name(table))} IS NULL")
            wanted |= dict.fromkeys(attributes, gaps[table][column])
    posteriors, diagnostics = predict_cells(cells, wanted, settings)
    return {table: _filled(cells, table, gaps[table], posteriors) for table in gapped}, diagnostics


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


def _write_copies(
    engine: DuckEngine, cells: Cells, settings: Settings, schema: str, replace: bool
) -> dict[str, int]:
    """Create every table, or none. One whose rows tell nothing about any others is filled a part at a time."""
    fitted, (database,) = cells.fitted, engine.row("SELECT current_database()")
    _check_destination(engine, schema, fitted.layout.tables, replace)
    gapped = {table: _gapped(cells, table) for table in fitted.layout.tables}
    apart = [table for table, columns in gapped.items() if columns and row_nodes(fitted, table) is not None]
    queries, diagnostics = _solve(
        cells, {t: columns for t, columns in gapped.items() if t not in apart}, settings
    )
    with engine.transaction():
        engine.execute(f"CREATE SCHEMA IF NOT EXISTS {name(database, schema)}")
        for table, query in queries.items():
            engine.execute(f"CREATE OR REPLACE TABLE {name(database, schema, table)} AS {query}")
        for table in apart:
            labels, copy = sum(a.domain.size for a in cells.attributes(table)), name(database, schema, table)
            for part in cells.rows(table).chunks(max(1000, settings.budget // (_BYTES_PER_LABEL * labels))):
                with engine.scope():
                    some = Cells(engine, fitted, fitted.layout.with_relation(table, part.relation))
                    queries, work = _solve(some, {table: gapped[table]}, settings)
                    action = f"INSERT INTO {copy}" if part.start else f"CREATE OR REPLACE TABLE {copy} AS"
                    engine.execute(f"{action} {queries[table]}")
                diagnostics += work
    diagnostics.report()
    return {table: engine.count(fitted.layout.relation(table)) for table in gapped}


def _gapped(cells: Cells, table: str) -> list[str]:
    """The modelled columns that hold a NULL, or a number that is not finite."""
    values = {column: found[0].field.sql("r") for column, found in columns_of(cells.fitted, table).items()}
    if not values:
        return []
    counts = ", ".join(f"count(*) - count({value})" for value in values.values())
    nulls = cells.engine.row(f"SELECT {counts} FROM {cells.layout.relation(table)} AS r")
    return [column for column, count in zip(values, nulls, strict=True) if count]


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
            joins.append(f"LEFT JOIN {source.relation} AS d{number} ON d{number}._prm_row = f.choice{number}")
            value = f"d{number}.{name(column)}"
        fills[f"choice{number}"] = _spread(choice, rows, source.count)
        fills[f"sure{number}"] = _spread(np.prod(sure, axis=0), rows, source.count)
        values[column] = f"CASE WHEN f.choice{number} IS NULL THEN r.{name(column)} ELSE {value} END"
        (title,) = distinct_names([f"{column}_probability"], tuple(values))
        values[title] = f"f.sure{number}"
    relation = cells.engine.temporary(pa.table({"_prm_row": np.arange(source.count), **fills}))
    listed = ", ".join(f"{value} AS {name(column)}" for column, value in values.items())
    rows_and_fills = f"{source.relation} AS r JOIN {relation} AS f USING (_prm_row)"
    return f"SELECT {listed} FROM {rows_and_fills} {' '.join(joins)} ORDER BY r._prm_row"


def _spread(values: Floats | Ints, rows: Ints, count: int) -> pa.Array:
    whole, empty = np.zeros(count, values.dtype), np.ones(count, bool)
    whole[rows], empty[rows] = values, False
    return pa.array(whole, mask=empty)
