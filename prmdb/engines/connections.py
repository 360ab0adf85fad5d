"""The engine for whatever a caller connects with. Spark is imported only by a caller who has a session."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from prmdb.engines import duck
from prmdb.engines.base import Engine
from prmdb.settings.common import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Database: TypeAlias = "duck.Connection | SparkSession"


def is_spark(database: object) -> TypeGuard["SparkSession"]:
    return any(cls.__name__ == "SparkSession" for cls in type(database).__mro__)


def open_engine(database: Database, settings: Settings | None = None) -> AbstractContextManager[Engine]:
    """Borrow a DuckDB connection or a SparkSession for one call."""
    if is_spark(database):
        from prmdb.engines import spark

        return spark.open_engine(database)
    return duck.open_engine(database, settings)
