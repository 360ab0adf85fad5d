"""Spark. A caller's session goes back as it came: same settings, and no view left."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import RLock
from typing import Any

import pyarrow as pa
import sqlglot
from py4j.protocol import Py4JJavaError
from pyspark import RDD, StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from prmdb.engines.base import TEMPORARY_PREFIX, Engine, Key, TableInfo
from prmdb.engines.dialects import translate
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError

# What queries assume, whatever the session prefers.
_SETTINGS = {
    "spark.sql.variable.substitute": "false",  # A label such as ${x} is text.
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
}
_TYPES = {
    "boolean": "BOOLEAN", "byte": "TINYINT", "short": "SMALLINT", "integer": "INTEGER", "long": "BIGINT",
    "float": "FLOAT", "double": "DOUBLE", "string": "VARCHAR", "date": "DATE", "timestamp_ntz": "TIMESTAMP",
    "timestamp": "TIMESTAMP WITH TIME ZONE", "binary": "BLOB", "void": "VARCHAR",
}  # fmt: skip
_lock = RLock()


@contextmanager
def open_engine(session: SparkSession) -> Iterator["SparkEngine"]:
    """Borrow a session for one call. Calls take turns, since they share its settings."""
    if not isinstance(session, SparkSession):
        raise PrmdbError("Spark Connect is not supported. Open the session with a master, not a remote.")
    engine = SparkEngine(session)
    with _lock, translated_errors(), ExitStack() as stack:
        for setting, value in _SETTINGS.items():
            stack.callback(session.conf.set, setting, session.conf.get(setting))
            session.conf.set(setting, value)
        stack.enter_context(engine.scope())
        yield engine


@contextmanager
def translated_errors() -> Iterator[None]:
    """Turn Spark's errors into this package's, without their plans and stack traces."""
    try:
        yield
    except (PySparkException, Py4JJavaError, sqlglot.errors.SqlglotError) as error:
        text = str(error.java_exception if isinstance(error, Py4JJavaError) else error)
        if "No module named" in text:
            text = (
                "An executor lacks a Python package. Install prmdb[spark] in the Python that executors run."
            )
        elif "Traceback" in text:
            raise
        cause = re.split(r"\n| ?SQLSTATE|\.? Line \d", text.strip())[0]
        raise PrmdbError(f"Spark: {cause}") from error


class SparkEngine(Engine):
    """A temporary relation is computed at once and kept on the executors or, while `lazy`, is just a plan."""

    distributed = True

    def __init__(self, session: SparkSession) -> None:
        super().__init__()
        self.session = session
        self.lazy = False
        self._kept: dict[str, RDD[Any]] = {}

    def frame(self, query: str) -> DataFrame:
        """A query's result, not yet computed. It outlives the temporary relations that it reads."""
        return self.session.sql(translate(query, "spark"))

    def fetch(self, query: str) -> pa.Table:
        frame = self.frame(query)
        return _numbered(frame).toArrow().rename_columns(frame.columns)

    def stream(self, query: str, rows: int) -> Iterator[pa.Table]:
        yield from pieces(self.frame(query)).toLocalIterator()

    def describe(self, query: str) -> dict[str, str]:
        with translated_errors():
            statements = sqlglot.parse(query, "duckdb")
            if len(statements) != 1 or not isinstance(statements[0], exp.Query):
                raise PrmdbError(f"Expected one SELECT query, not: {query}")
            return _columns(self.frame(query))

    def tables(self) -> dict[str, TableInfo]:
        catalog, found = self.session.catalog.currentCatalog(), {}
        listed = self.session.sql("SHOW TABLES").collect()
        for schema, table, is_temporary in sorted(listed, key=lambda row: (row[1], row[2])):
            relation = name(table) if is_temporary else name(catalog, schema, table)
            if not table.startswith(TEMPORARY_PREFIX):
                with suppress(PrmdbError):  # A view over a dropped table holds no data to model.
                    found[table] = TableInfo(table, relation, self.describe(f"FROM {relation}"))
        return found

    def keys(self) -> list[Key]:
        """Spark's catalog declares none, so they are discovered, or stated in the schema."""
        return []

    def adopted(self, rows: Any) -> Any:
        return f"FROM {self.temporary(rows)}" if isinstance(rows, DataFrame) else rows

    def kept(self, parts: RDD[Any]) -> RDD[Any]:
        """An RDD that the executors compute once, and hold until the scope ends."""
        self.temporary(parts)
        return parts

    def _create(self, table: str, source: Any) -> None:
        if isinstance(source, RDD):
            self._kept[table] = source.persist(StorageLevel.MEMORY_AND_DISK)
            return
        if isinstance(source, str):
            source = self.frame(source) if self.lazy else self.frame(source).localCheckpoint()
        elif not isinstance(source, DataFrame):
            source = self.session.createDataFrame(source)
        source.createTempView(table)

    def _drop(self, table: str, is_query: bool) -> None:
        if table in self._kept:
            self._kept.pop(table).unpersist()
        else:
            self.session.catalog.dropTempView(table)


def quoted(identifier: str) -> str:
    """A name as Spark's Python methods take it."""
    return exp.to_identifier(identifier, quoted=True).sql("spark")


def pieces(frame: DataFrame) -> RDD[pa.Table]:
    """A frame's rows as small Arrow tables, on the executors."""

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
                writer.write_batch(batch)
            yield pa.record_batch({"piece": [sink.getvalue().to_pybytes()]})

    titles, packed = frame.columns, _numbered(frame).mapInArrow(pack, "piece binary").rdd
    return packed.map(lambda row: pa.ipc.open_stream(row[0]).read_all().rename_columns(titles))


def _numbered(frame: DataFrame) -> DataFrame:
    """PySpark's way to Arrow takes neither a name that repeats, nor one with a dot, such as `p_4.5`."""
    return frame.toDF(*map(str, range(len(frame.columns))))


def _columns(frame: DataFrame) -> dict[str, str]:
    """Each column's type, as DuckDB spells it."""
    return {
        field.name: _TYPES.get(field.dataType.typeName()) or field.dataType.simpleString().upper()
        for field in frame.schema
    }
