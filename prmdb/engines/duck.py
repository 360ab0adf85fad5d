"""DuckDB. A caller's connection goes back as it came: same settings, same transaction, nothing left."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa

from prmdb.engines.base import TEMPORARY_PREFIX, VIEW_MARK, Engine, Key, TableInfo
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError, suggest
from prmdb.kernels.pool import interruptibly
from prmdb.settings.common import Settings

Connection = duckdb.DuckDBPyConnection

_locks: "WeakKeyDictionary[Connection, threading.RLock]" = WeakKeyDictionary()
_IDLE_BYTES = 64 * 10**6
_IN_CURRENT_SCHEMA = "database_name = current_database() AND schema_name = current_schema()"


def script(filename: str) -> str:
    """The text of one of the package's SQL scripts."""
    return files("prmdb.sql").joinpath(filename).read_text(encoding="utf-8")


def connect(path: str | Path, *, read_only: bool = False, create: bool = False) -> Connection:
    """Open a database file. New files are written in a format that DuckDB 1.4 also reads."""
    path = Path(path)
    if not create and not path.exists():
        neighbours = [str(other) for other in path.parent.glob("*.*db")]
        hint = suggest(str(path), neighbours) if neighbours else "Make one with: prmdb load DB FILE..."
        raise PrmdbError(f"{path}: no such database. {hint}")
    config: dict[str, Any] = {
        "storage_compatibility_version": "v1.4.0",
        "autoinstall_known_extensions": False,
    }
    with translated_errors():
        connection = duckdb.connect(str(path.absolute()), read_only=read_only, config=config)
        connection.execute("SET enable_progress_bar = false")
    return connection


@contextmanager
def translated_errors() -> Iterator[None]:
    """Turn DuckDB's errors into this package's, and its interruptions back into Ctrl-C."""
    try:
        yield
    except (duckdb.Error, RuntimeError) as error:
        message = str(error).split("\n\nLINE ")[0].strip()
        if isinstance(error, duckdb.InterruptException) or message == "Query interrupted":
            raise KeyboardInterrupt from None
        if not isinstance(error, duckdb.Error):
            raise
        if "Could not set lock" in message:
            message = f"The database is locked; close the program that holds it. {message}"
        if isinstance(error, duckdb.OutOfMemoryException):
            message = (
                f"memory: the database needs more. Raise it, or use fewer threads. {message.splitlines()[0]}"
            )
        raise PrmdbError(message) from error


@contextmanager
def open_engine(connection: Connection, settings: Settings | None = None) -> Iterator["DuckEngine"]:
    """Borrow a connection for one call. Calls that share a connection take turns."""
    if not isinstance(connection, Connection):
        kind = type(connection).__name__
        if kind == "SparkSession":
            raise PrmdbError("This is not offered on Spark. Give a DuckDB connection.")
        raise PrmdbError(f"Expected a DuckDB connection, not a {kind}. Open one with duckdb.connect(path).")
    engine = DuckEngine(connection)
    with _locks.setdefault(connection, threading.RLock()), translated_errors(), ExitStack() as stack:
        if settings and settings.threads:
            stack.enter_context(engine.setting("threads", str(settings.threads)))
        if settings and settings.memory:
            stack.enter_context(engine.setting("memory_limit", f"{settings.budget // 2}B"))
        stack.enter_context(engine.scope())
        yield engine


class DuckEngine(Engine):
    """Also the engine that writes: `load`, storage and `deploy` use it directly."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.connection = connection

    def fetch(self, query: str) -> pa.Table:
        return interruptibly(lambda: self.connection.sql(query).to_arrow_table(), self.connection.interrupt)

    def stream(self, query: str, rows: int) -> Iterator[pa.Table]:
        with pa.RecordBatchReader.from_stream(self.connection.sql(query).arrow(rows)) as reader:
            yield from (pa.Table.from_batches([batch]) for batch in reader)

    def execute(self, statement: str) -> None:
        interruptibly(lambda: self.connection.execute(statement).fetchall(), self.connection.interrupt)

    def describe(self, query: str) -> dict[str, str]:
        with translated_errors():
            statements = self.connection.extract_statements(query)
            if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                raise PrmdbError(f"Expected one SELECT query, not: {query}")
            relation = self.connection.sql(query)
            return dict(zip(relation.columns, map(str, relation.types), strict=True))

    def tables(self) -> dict[str, TableInfo]:
        listed = "SELECT database_name, schema_name, {0}_name, internal, comment FROM duckdb_{0}s()"
        query = f"""
            SELECT database_name, schema_name, table_name
            FROM ({listed.format("table")} UNION ALL {listed.format("view")})
            WHERE NOT internal AND (database_name = 'temp' OR {_IN_CURRENT_SCHEMA})
                AND NOT starts_with(table_name, '{TEMPORARY_PREFIX}')
                AND NOT starts_with(coalesce(comment, ''), '{VIEW_MARK}')
            ORDER BY table_name, database_name = 'temp'"""
        found = {}
        for *path, table in self.connection.sql(query).fetchall():
            relation = name(*path, table)
            with suppress(PrmdbError):  # A view over a dropped table holds no data to model.
                found[table] = TableInfo(table, relation, self.describe(f"FROM {relation}"))
        return found

    def keys(self) -> list[Key]:
        query = f"""
            SELECT table_name, constraint_column_names, referenced_table, referenced_column_names
            FROM duckdb_constraints()
            WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND {_IN_CURRENT_SCHEMA}"""
        if self.has_own("keys"):
            query += f" UNION ALL SELECT * FROM {self.own('keys')}"
        rows = self.connection.sql(query + " ORDER BY ALL").fetchall()
        return [
            Key(table, tuple(columns), target, tuple(ends or ())) for table, columns, target, ends in rows
        ]

    def idle(self, settings: Settings) -> AbstractContextManager[None]:
        """A lower limit makes DuckDB give up the blocks that it has cached."""
        if not settings.memory or settings.budget // 2 <= _IDLE_BYTES:
            return super().idle(settings)
        return self.setting("memory_limit", f"{max(_IDLE_BYTES, settings.budget // 8)}B")

    def own(self, table: str | None = None) -> str:
        """The schema `prmdb`, or a table in it. The database is named too: it may be called prmdb itself."""
        return name(self.row("SELECT current_database()")[0], "prmdb", *filter(None, [table]))

    def has_own(self, table: str) -> bool:
        where = (
            f"database_name = current_database() AND schema_name = 'prmdb' AND table_name = {literal(table)}"
        )
        return bool(self.row(f"SELECT count(*) FROM duckdb_tables() WHERE {where}")[0])

    def create_catalog(self) -> None:
        """Make the package's own tables, where they do not exist yet."""
        self.execute(script("catalog.sql").replace("{prmdb}", self.own()))

    @property
    def is_read_only(self) -> bool:
        return bool(
            self.row("SELECT readonly FROM duckdb_databases() WHERE database_name = current_database()")[0]
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Inside a caller's open transaction, the work joins it and the caller commits."""
        if self.is_read_only:
            raise PrmdbError(
                "The database is read-only. Open it for writing, or keep models in a store file."
            )
        if self.row("SELECT txid_current()") == self.row("SELECT txid_current()"):
            yield
            return
        self.execute("BEGIN")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(duckdb.Error):  # A failed commit has rolled back already.
                self.execute("ROLLBACK")
            raise

    @contextmanager
    def setting(self, setting: str, value: str) -> Iterator[None]:
        """Change a DuckDB setting for the length of a block."""
        current = f"SELECT CAST(current_setting('{setting}') AS VARCHAR)"
        if (before := self.row(current)) == [value]:
            yield
            return
        self.execute(f"SET {setting} = {literal(value)}")
        try:
            yield
        finally:
            with suppress(duckdb.TransactionException):
                # Sizes read back rounded, so only a reset restores a default exactly.
                self.execute(f"RESET {setting}")
                if self.row(current) != before:
                    self.execute(f"SET {setting} = {literal(before[0])}")

    def _create(self, table: str, source: Any) -> None:
        if isinstance(source, str):
            self.execute(f"CREATE TEMPORARY TABLE {table} AS {source}")
        else:
            self.connection.register(table, source)

    def _drop(self, table: str, is_query: bool) -> None:
        with suppress(duckdb.Error):  # In an aborted transaction, the rollback drops it.
            if is_query:
                self.execute(f"DROP TABLE IF EXISTS temp.{table}")
            else:
                self.connection.unregister(table)
