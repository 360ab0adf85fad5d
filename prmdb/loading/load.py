"""`load`: sources of any kind become tables, all or nothing."""

import glob
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prmdb.engines.duck import Connection, open_engine
from prmdb.errors import PrmdbError, match
from prmdb.loading.batch import Batch
from prmdb.loading.databases import load_duckdb, load_sqlite
from prmdb.loading.datasets import load_dataset
from prmdb.loading.dumps import Dump
from prmdb.loading.files import file_format, file_queries, parquet_query, reading_errors
from prmdb.loading.postgres import is_address, load_postgres
from prmdb.loading.scripts import run_script
from prmdb.loading.text import has_wildcard, uncompressed_name
from prmdb.progress import log, progress
from prmdb.settings.common import Settings
from prmdb.settings.reading import Reading

_NOTES = re.compile(r"(?i)(readme|licen[cs]e|copying|notice|changelog)\b")
_PART = re.compile(r"(part[-_.]|data_)\d.*\.parquet|\w+=.*")


def load(
    con: Connection,
    *sources: str | Path,
    dataset: str | None = None,
    replace: bool = False,
    execute: bool = False,
    table: str | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    **reading: Any,
) -> dict[str, int]:
    """Make tables from files, folders, globs, SQL scripts, database files and PostgreSQL URLs.

    Returns each new table's row count. Nothing changes unless every source loads.

    Args:
        dataset: Read each source as the folder of this public data set.
        replace: Let a new table take the place of an existing one.
        execute: Run SQL scripts as they are, instead of taking only their tables and rows.
        table: Put the rows of all the files in one table of this name.
        reading: The fields of `Reading`: encoding, delimiter, header, decimal, dates, null and text.
    """
    for option in reading:
        match(option, [field.name for field in fields(Reading)], "option")
    if not sources or not all(isinstance(source, str | Path) for source in sources):
        raise PrmdbError("Name each source to load as a path or a URL, such as load(con, 'sales.csv').")
    settings = Settings(threads=threads, memory=memory)
    with open_engine(con, settings) as engine, engine.transaction(), ExitStack() as stack:
        batch = Batch(engine, Reading(**reading), replace=replace)
        stack.callback(batch.discard)
        paths: list[Path] = []
        for source in sources:
            if is_address(source):
                load_postgres(batch, str(source))
                continue
            with reading_errors(source):
                path = _unpack(Path(source).expanduser(), stack)
                if dataset:
                    load_dataset(batch, path, dataset)
                else:
                    paths += _expand(path)
        _load_paths(batch, list(dict.fromkeys(paths)), execute, table)
        counts = batch.finish()
        if not counts and not execute:
            raise PrmdbError("The sources hold no tables. A script that computes its tables needs --execute.")
        return counts


def _unpack(path: Path, stack: ExitStack) -> Path:
    """A zip archive stands for the folder that it holds."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="prmdb")), path.stem)
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise PrmdbError(f"{path}: cannot be unpacked: {error}.") from error
    inside = _entries(folder)
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _entries(folder: Path) -> list[Path]:
    """A folder's contents, but for hidden files, Excel's locks, and marks such as _SUCCESS."""
    return sorted(path for path in folder.iterdir() if not re.match(r"\.|~\$|_[A-Z_]+$", path.name))


def _is_one_table(folder: Path) -> bool:
    """Whether a folder holds the parts of one Parquet table, as Spark and DuckDB write them."""
    entries = _entries(folder)
    return all(_PART.fullmatch(path.name) for path in entries) and any(folder.rglob("*.parquet"))


def _expand(path: Path) -> list[Path]:
    """The files, and folders of Parquet parts, that a source names."""
    if not path.exists() and has_wildcard(path):
        if found := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
            return [file for match in found for file in _expand(Path(match))]
        raise PrmdbError(f"{path}: no file matches the pattern.")
    if not path.is_dir() or _is_one_table(path):
        return [path]
    entries = _entries(path)
    kinds = {entry: file_format(entry) if entry.is_file() else None for entry in entries}
    databases = {entry.stem for entry, kind in kinds.items() if kind == "sqlite"}

    def is_data(entry: Path) -> bool:
        if entry.is_dir():
            return _is_one_table(entry)
        is_duplicate = kinds[entry] == "script" and entry.stem in databases
        # A DuckDB file in the folder is most often the one being loaded.
        return (
            kinds[entry] not in (None, "duckdb", "archive")
            and not is_duplicate
            and not _NOTES.match(entry.name)
        )

    chosen = [entry for entry in entries if is_data(entry)]
    if not chosen:
        raise PrmdbError(
            f"{path}: the folder holds no file of a known kind. Name its files, or use --dataset."
        )
    if skipped := [entry.name for entry in entries if entry not in chosen]:
        log.info(f"{path}: skipped {', '.join(skipped)}.")
    return chosen


def _load_paths(batch: Batch, paths: list[Path], execute: bool, table: str | None) -> None:
    kinds = {path: None if path.is_dir() else file_format(path) for path in paths}
    scripts = [path for path in paths if kinds[path] == "script"]
    dump = Dump(batch)
    if scripts and not execute:
        with reading_errors(scripts[0] if len(scripts) == 1 else scripts[0].parent):
            dump.read(scripts)
    parts = []
    with progress("Loading", len(paths), "file") as bar:
        for path in paths:
            with reading_errors(path):
                if kinds[path] == "sqlite":
                    load_sqlite(batch, path)
                elif kinds[path] == "duckdb":
                    load_duckdb(batch, path)
                elif path not in scripts and path not in dump.copied:
                    for title, query in _queries(batch, path, table):
                        if table and len(paths) > 1:
                            parts.append(f"FROM {batch.engine.temporary(query)}")
                        else:
                            batch.create(table or title, query, path)
            bar.update()
    if table and parts:
        batch.create(table, " UNION ALL BY NAME ".join(parts), paths[0])
    for path in scripts if execute else ():
        with reading_errors(path):
            run_script(batch, path)


def _queries(batch: Batch, path: Path, table: str | None) -> Iterator[tuple[str, str]]:
    if path.is_dir():
        yield path.absolute().stem, parquet_query(sorted(path.rglob("*.parquet")), partitioned=True)
        return
    if file_format(path) != "workbook":  # Refuse before a long read, not after it.
        batch.check(table or uncompressed_name(path).stem, path)
    yield from file_queries(batch.engine, path, batch.reading)
