"""Models in Spark's catalog, which has no transactions. Each save is one new table in the schema `prmdb`.

A table is listed only once it is whole, and the model that it replaces is dropped only then.
"""

import hashlib
import re
import time
from typing import TYPE_CHECKING

import pyarrow as pa

from prmdb.engines.sql import name

if TYPE_CHECKING:
    from prmdb.engines.spark import SparkEngine

SCHEMA = "prmdb"
_COLUMNS = {
    "models": '* EXCLUDE (part, position, id, "key", weights)',
    "weights": 'name AS model, part, position, id, "key", weights',
}


class Shelf:
    """A table's first row, which has no `part`, describes the model. The others are its weights."""

    def __init__(self, engine: "SparkEngine") -> None:
        self._engine, self._session = engine, engine.session

    def fetch(self, query: str) -> pa.Table:
        return self._engine.fetch(query)

    def has_own(self, table: str) -> bool:
        return bool(self._tables())

    def own(self, table: str) -> str:
        """The latest save of every model, in the columns that `models` or `weights` has in DuckDB."""
        latest = {saved.rpartition("_")[0]: saved for saved in self._tables()}.values()
        test = "IS NULL" if table == "models" else "IS NOT NULL"
        parts = [f"SELECT {_COLUMNS[table]} FROM {name(SCHEMA, saved)} WHERE part {test}" for saved in latest]
        return f"({' UNION ALL '.join(parts)})"

    def put(self, model: str, header: pa.Table, weights: pa.Table) -> None:
        weights = weights.append_column("name", pa.repeat(model, len(weights)))
        rows = pa.concat_tables([header, weights], promote_options="default")
        before = self._tables(_stem(model))
        self._session.sql(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        self._session.createDataFrame(rows).write.saveAsTable(f"{SCHEMA}.{_stem(model)}_{time.time_ns()}")
        self._drop(before)

    def remove(self, model: str) -> None:
        self._drop(self._tables(_stem(model)))

    def _tables(self, stem: str = r"model_\w+") -> list[str]:
        """Each model's tables, the oldest first."""
        if not self._session.catalog.databaseExists(SCHEMA):
            return []
        listed = self._session.sql(f"SHOW TABLES IN {SCHEMA}").collect()
        return sorted(row[1] for row in listed if not row[2] and re.fullmatch(rf"{stem}_\d{{19}}", row[1]))

    def _drop(self, tables: list[str]) -> None:
        for table in tables:
            self._session.sql(f"DROP TABLE {SCHEMA}.{table}")


def _stem(model: str) -> str:
    """Spark allows few characters in a table's name, and a model's may hold any."""
    return "model_" + hashlib.sha256(model.lower().encode()).hexdigest()[:16]
