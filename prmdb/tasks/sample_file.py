"""Write a synthetic database whole, or not at all."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from prmdb.engines.base import Engine, Key
from prmdb.engines.duck import Connection, DuckEngine, connect, open_engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.loading.batch import Batch
from prmdb.schema.classes import Layout
from prmdb.settings.common import Settings
from prmdb.settings.reading import Reading

Destination = Connection | str | Path


def check_destination(source: Engine, out: Destination, *, replace: bool) -> None:
    """Refuse a file that is in use here, or that exists and may not be replaced."""
    if isinstance(out, Connection):
        if isinstance(source, DuckEngine) and out is source.connection:
            raise PrmdbError("That is the connection that the model reads. Give one to another database.")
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


def write_database(
    out: Destination, layout: Layout, pieces: Iterable[tuple[str, pa.Table]], settings: Settings
) -> dict[str, int]:
    """Make the tables with their own column types, record their keys, and count their rows.

    A connection's tables are kept.
    """
    if not isinstance(out, Connection):
        with TemporaryDirectory(dir=Path(out).parent, prefix=".prmdb") as folder:
            with connect(draft := Path(folder, "sample.duckdb"), create=True) as connection:
                counts = write_database(connection, layout, pieces, settings)
            Path(f"{out}.wal").unlink(missing_ok=True)  # It would be replayed into the new file.
            draft.replace(out)
        return counts
    with open_engine(out, settings) as engine, engine.transaction():
        batch, tables = Batch(engine, Reading(), replace=False), layout.tables
        relations = {}
        for table in tables:
            types = layout[table].columns
            listed = ", ".join(f"CAST(NULL AS {types[column]}) AS {name(column)}" for column in types)
            relations[table] = batch.create(table, f"SELECT {listed} LIMIT 0", "sample")
        for table, rows in pieces:
            with engine.scope():
                engine.execute(f"INSERT INTO {relations[table]} FROM {engine.temporary(rows)}")
        batch.keys += [Key(table, layout[table].key) for table in tables if layout[table].key]
        batch.keys += [
            Key(reference.table, reference.columns, reference.target, reference.target_columns)
            for reference in layout.references
            if reference.target in tables
        ]
        return batch.finish()
