"""One file as a query: delimited text, Parquet, JSON or a workbook's sheet."""

import glob
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from prmdb.engines.base import Engine
from prmdb.engines.duck import DuckEngine, translated_errors
from prmdb.engines.sql import literal
from prmdb.errors import PrmdbError, suggest
from prmdb.loading.delimited import delimited_query
from prmdb.loading.records import json_query
from prmdb.loading.text import uncompressed_name, utf8_file
from prmdb.loading.workbook import sheet_queries
from prmdb.settings.reading import Reading

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".asc"], "delimited"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
    **dict.fromkeys([".sql", ".dump"], "script"),
    ".zip": "archive",
}
_SIGNATURES = {b"SQLite format 3\0": "sqlite", b"PAR1": "parquet"}


def file_format(path: Path) -> str | None:
    """What a file holds, by its first bytes and then by its name. None if neither tells."""
    if not path.is_file():
        neighbours = [str(other) for other in path.parent.glob("*")]
        hint = suggest(str(path), neighbours) if neighbours else ""
        raise PrmdbError(f"{path}: no such file. {hint}".strip())
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PGDMP"):
        raise PrmdbError(f"{path}: a binary PostgreSQL dump. Make it SQL with: pg_restore -f dump.sql {path}")
    if start[8:12] == b"DUCK":
        return "duckdb"
    signed = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    return signed or FORMATS.get(uncompressed_name(path).suffix.lower())


def read_file(engine: Engine, path: str | Path, text: Collection[str] = ()) -> str:
    """A temporary relation with one file's rows, in their order.

    `text` names columns known to hold text, so that a label such as 1.50 is not read as a number.
    """
    if not isinstance(engine, DuckEngine):
        with duckdb.connect() as connection:
            local = DuckEngine(connection)
            return engine.temporary(local.fetch(f"FROM {read_file(local, path, text)}"))
    path = Path(path).expanduser()
    try:
        with reading_errors(path):
            relations = [engine.temporary(query) for _, query in file_queries(engine, path, Reading(), text)]
    except PrmdbError as error:
        if " --" not in str(error):
            raise
        raise PrmdbError(f"{error} Give the option to prmdb load, then name the new table here.") from error
    if len(relations) != 1:
        raise PrmdbError(f"{path}: holds {len(relations)} tables. Load it, then name the table to use.")
    return relations[0]


@contextmanager
def reading_errors(origin: object) -> Iterator[None]:
    """Name the source in errors from the libraries that read it."""
    try:
        with translated_errors():
            yield
    except OSError as error:
        raise PrmdbError(f"{origin}: cannot be read: {error.strerror or error}.") from error
    except PrmdbError as error:
        if not isinstance(error.__cause__, duckdb.Error):
            raise
        raise PrmdbError(f"{origin}: {str(error).split('Possible fixes')[0].strip()}") from error.__cause__


def file_queries(
    engine: DuckEngine, path: Path, reading: Reading, text: Collection[str] = ()
) -> Iterator[tuple[str, str]]:
    """A name and a query for each table in a file. A query is good until the next one is asked for."""
    table = uncompressed_name(path).stem
    match file_format(path) or "delimited":
        case "parquet":
            yield table, parquet_query([path])
        case "workbook":
            yield from sheet_queries(engine, path, reading, text)
        case "json":
            with utf8_file(path, reading.encoding) as file:
                yield table, json_query(engine, file, path, reading, text)
        case "delimited":
            with (
                utf8_file(path, reading.encoding) as file,
                delimited_query(engine, file, path, reading, text) as query,
            ):
                yield table, query
        case other:
            raise PrmdbError(f"{path}: a {other} file is not one table. Load it, then name the table to use.")


def parquet_query(paths: list[Path], *, partitioned: bool = False) -> str:
    files = ", ".join(literal(glob.escape(str(path.absolute()))) for path in paths)
    return f"FROM read_parquet([{files}], union_by_name = true, hive_partitioning = {partitioned})"
