"""Write rows to a file, a stream or a table. A failure leaves what was there before."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import duckdb
import pyarrow as pa

from prmdb.engines.duck import Connection, open_engine, translated_errors
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError, printable

_FORMATS = {"parquet": "FORMAT parquet", "csv": "FORMAT csv, HEADER", "json": "FORMAT json, ARRAY true"}


def batches(rows: pa.Table | pa.RecordBatchReader) -> pa.RecordBatchReader:
    return rows.to_reader() if isinstance(rows, pa.Table) else rows


def to_file(rows: pa.Table | pa.RecordBatchReader, path: Path) -> int:
    """Write `.parquet`, `.csv` or `.json`, and return the number of rows."""
    import pyarrow.parquet as pq

    if not path.parent.is_dir():
        raise PrmdbError(f"{path}: the folder {path.parent} does not exist.")
    kind, count = path.suffix[1:].lower(), 0
    with TemporaryDirectory(dir=path.parent, prefix=".prmdb") as folder:
        # A reader's work stays on this thread, so it goes through Parquet and not straight into DuckDB.
        draft = Path(folder, "rows.parquet")
        with pq.ParquetWriter(draft, rows.schema, use_dictionary=False) as writer:
            for batch in batches(rows):
                writer.write_batch(batch)
                count += batch.num_rows
        if kind != "parquet":
            source, draft = draft, draft.with_suffix(f".{kind}")
            with translated_errors(), duckdb.connect() as con:
                con.execute(
                    f"COPY (FROM read_parquet(?)) TO {literal(str(draft))} ({_FORMATS[kind]})", [str(source)]
                )
        draft.replace(path)
    return count


def to_stream(rows: pa.Table | pa.RecordBatchReader, kind: str, stream: TextIO) -> None:
    """Print CSV or JSON."""
    with TemporaryDirectory() as folder:
        to_file(rows, path := Path(folder, f"rows.{kind}"))
        with path.open(encoding="utf-8", newline="") as text:
            if stream.isatty():
                stream.writelines(printable(line, keep="\n\t") for line in text)
            else:
                shutil.copyfileobj(text, stream)


def to_table(
    connection: Connection, rows: pa.Table | pa.RecordBatchReader, table: str, *, replace: bool
) -> int:
    """Make a table in the current schema, and return its number of rows."""
    with open_engine(connection) as engine, TemporaryDirectory() as folder:
        if not replace and table.casefold() in map(str.casefold, engine.tables()):
            raise PrmdbError(f"{table}: the table exists. Choose another name, or add --replace.")
        count = to_file(rows, path := Path(folder, "rows.parquet"))
        with engine.transaction():
            engine.execute(
                f"CREATE OR REPLACE TABLE {name(table)} AS FROM read_parquet({literal(str(path))})"
            )
    return count
