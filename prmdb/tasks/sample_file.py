"""Write a synthetic database whole, or not at all."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from prmdb.engines.base import Engine, Key
from prmdb.engines.duck import Connection, connect, open_engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.loading.batch import Batch
from prmdb.schema.classes import Layout
from prmdb.settings.reading import Reading

Destination = Connection | str | Path


def check_destination(source: Engine, out: Destination, *, replace: bool) -> None:
    """Refuse a file that is in use here, or that exists and may not be replaced."""
    if isinstance(out, Connection):
        return
    if not isinstance(out, str | Path):
        raise PrmdbError(f"Expected a path or a DuckDB connection to write to, not {out!r}.")
    path, attached = Path(out), source.fetch("SELECT path FROM duckdb_databases()")[0].drop_null().to_pylist()
    if not path.parent.is_dir():
        raise PrmdbError(f"{path}: the folder {path.parent} does not exist.")
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in attached):
        raise PrmdbError(f"{path} is a database that the model reads. Name a new file.")
    if path.exists() and not (replace and path.is_file()):
        raise PrmdbError(f"{path} exists already. Name a new file, or add --replace.")


def write_database(out: Destination, layout: Layout, tables: dict[str, pa.Table]) -> None:
    """Make the tables with their own column types, and record their keys. A connection's tables are kept."""
    if not isinstance(out, Connection):
        with TemporaryDirectory(dir=Path(out).parent, prefix=".prmdb") as folder:
            with connect(draft := Path(folder, "sample.duckdb"), create=True) as connection:
                write_database(connection, layout, tables)
            Path(f"{out}.wal").unlink(missing_ok=True)  # It would be replayed into the new file.
            draft.replace(out)
        return
    with open_engine(out) as engine, engine.transaction():
        batch = Batch(engine, Reading(), replace=False)
        for table, rows in tables.items():
            types = layout[table].columns
            listed = ", ".join(
                f"CAST({name(column)} AS {types[column]}) AS {name(column)}" for column in types
            )
            batch.create(table, f"SELECT {listed} FROM {engine.temporary(rows)}", "sample")
        batch.keys += [Key(table, layout[table].key) for table in tables if layout[table].key]
        batch.keys += [
            Key(reference.table, reference.columns, reference.target, reference.target_columns)
            for reference in layout.references
            if reference.target in tables
        ]
        batch.finish()
