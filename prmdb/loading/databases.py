"""SQLite and DuckDB files: every table, with its keys. The file is opened read-only."""

import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path

from prmdb.engines.base import Key
from prmdb.engines.duck import DuckEngine, connect
from prmdb.engines.sql import name, names
from prmdb.errors import PrmdbError
from prmdb.loading.batch import Batch
from prmdb.loading.declared import Staged, blob_text, named_type


def load_sqlite(batch: Batch, path: Path) -> None:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source:
            source.execute("BEGIN")  # One snapshot for all tables.
            listed = """SELECT name FROM sqlite_master
                WHERE type = 'table' AND substr(name, 1, 7) <> 'sqlite_' AND sql NOT LIKE 'CREATE VIRTUAL%'"""
            for (table,) in source.execute(listed).fetchall():
                batch.check(table, path)
                _copy_table(batch, source, table, path)
    except sqlite3.Error as error:
        raise PrmdbError(f"{path}: SQLite cannot read it: {error}.") from error


def _copy_table(batch: Batch, source: sqlite3.Connection, table: str, path: Path) -> None:
    columns = source.execute("SELECT name, type, pk FROM pragma_table_xinfo(?)", [table]).fetchall()
    staged = Staged(batch, {column: named_type(declared, "sqlite") for column, declared, _ in columns})
    for row in source.execute(f"SELECT {names(staged.types)} FROM {name(table)}"):
        staged.add([None if v is None else blob_text(v) if isinstance(v, bytes) else str(v) for v in row])
    staged.create(table, path)
    if key := tuple(column for column, _, place in sorted(columns, key=lambda column: column[2]) if place):
        batch.keys.append(Key(table, key))
    listed = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    for (_, target), pairs in groupby(source.execute(listed, [table]), key=lambda row: row[:2]):
        starts, ends = zip(*(pair[2:] for pair in pairs), strict=True)
        batch.keys.append(Key(table, starts, target, tuple(filter(None, ends))))


def load_duckdb(batch: Batch, path: Path) -> None:
    with connect(path, read_only=True) as connection:
        source = DuckEngine(connection)
        for table in source.tables().values():
            rows = batch.engine.temporary(connection.sql(f"FROM {table.relation}").arrow())
            # Arrow has no ENUM or UUID, so the types are stated again.
            typed = ", ".join(f"CAST({name(c)} AS {kind}) AS {name(c)}" for c, kind in table.columns.items())
            batch.create(table.name, f"SELECT {typed} FROM {rows}", path)
        batch.keys += source.keys()
