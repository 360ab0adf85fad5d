"""A SparkSession for the command line, over a folder of Parquet tables or a schema of the cluster's catalog."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from prmdb.errors import PrmdbError, import_extra, match

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FOLDER = "spark.prmdb.folder"


@contextmanager
def connect(url: str, db: Path) -> Iterator["SparkSession"]:
    """A session with the master at `url`. In a folder, each `NAME.parquet` and each subfolder is a table."""
    if db.is_file():
        raise PrmdbError(
            f"{db}: with --spark, DB is a folder of Parquet tables, or a schema in the cluster's catalog."
            " DuckDB makes such a folder with: EXPORT DATABASE 'folder' (FORMAT parquet)"
        )
    # A folder needs no warehouse, and Spark would otherwise leave an empty one in the working directory.
    session = start(url, {"spark.sql.warehouse.dir": db.absolute()} if db.is_dir() else {})
    from prmdb.engines.spark import quoted, translated_errors

    try:
        with translated_errors():
            if db.is_dir():
                session.conf.set(_FOLDER, str(db.absolute()))
                for table, path in _parquet_tables(db).items():
                    session.read.parquet(str(path.absolute())).createOrReplaceTempView(quoted(table))
            else:
                schemas = [row[0] for row in session.sql("SHOW SCHEMAS").collect()]
                session.catalog.setCurrentDatabase(quoted(match(str(db), schemas, "folder or schema")))
        yield session
    finally:
        session.stop()


def start(url: str, settings: dict[str, Any] | None = None) -> "SparkSession":
    """A cluster on this machine runs this Python, listens on loopback only, and has no web page."""
    pyspark = import_extra("pyspark", "spark", "Spark")
    builder = pyspark.sql.SparkSession.builder.master(url).appName("prmdb")
    defaults: dict[str, Any] = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": False}
    if url.startswith("local"):
        here = {
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": pyspark.__path__[0],
            "SPARK_SCALA_VERSION": "2.13",
        }
        for variable, value in (
            here | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
        ).items():
            os.environ.setdefault(variable, value)
        defaults |= {"spark.ui.enabled": False, "spark.sql.shuffle.partitions": os.cpu_count()}
    from pyspark.logger import PySparkLogger

    PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True  # It prints each error a second time.
    warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
    try:
        return builder.config(map=defaults | (settings or {})).getOrCreate()
    except Exception as error:  # Java's failures reach Python under several unrelated types.
        cause = str(getattr(error, "java_exception", error)).splitlines()[0]
        raise PrmdbError(
            f"{url}: Spark did not start. It needs Java 17 and a master's URL. {cause}"
        ) from error


def write_table(session: "SparkSession", rows: Any, table: str, *, replace: bool) -> int:
    """Make a table beside the others from a Spark DataFrame or Arrow rows, and return its number of rows."""
    from prmdb.engines.spark import quoted, translated_errors

    folder = session.conf.get(_FOLDER, None)
    with translated_errors():
        if session.catalog.tableExists(quoted(table)) and not replace:
            raise PrmdbError(f"{table}: the table exists. Choose another name, or add --replace.")
        if folder and (Path(table).name != table or table.startswith((".", "_"))):
            raise PrmdbError(
                f"{table}: in a folder, a table's name holds no slash, and starts with no . or _"
            )
        frame = session.createDataFrame(rows) if isinstance(rows, pa.Table) else rows
        # Computed in full first, so that a failure leaves the old table, which the rows may also read.
        frame = frame.localCheckpoint()
        if folder:
            paths = {name.casefold(): path for name, path in _parquet_tables(Path(folder)).items()}
            frame.write.parquet(
                str(paths.get(table.casefold(), Path(folder, f"{table}.parquet"))), "overwrite"
            )
        else:
            frame.write.saveAsTable(quoted(table), mode="overwrite")
        return int(frame.count())


def _parquet_tables(folder: Path) -> dict[str, Path]:
    return {
        path.name.removesuffix(".parquet"): path
        for path in sorted(folder.iterdir())
        if not path.name.startswith((".", "_"))
        and (path.suffix == ".parquet" or any(path.rglob("*.parquet")))
    }
