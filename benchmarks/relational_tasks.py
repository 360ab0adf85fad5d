"""Multi-table prediction tasks with fixed folds, and the log loss of features written for each.

A task's folder holds a Parquet file for each table, `schema.toml`, `task.toml` and `folds/folds.parquet`. The sets
are Hepatitis, Mutagenesis and UW-CSE (from the FactorBase examples), Cora (LINQS), the PKDD'99 financial data,
Mondial, Formula 1 (Ergast) and MovieLens 1M (GroupLens).
"""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

import prmdb

# The better of logistic regression and LightGBM on features written for the task, on the same folds.
CUSTOM_LOG_LOSS = {
    "hepatitis": 0.214,
    "mutagenesis": 0.300,
    "uw-cse": 0.557,
    "cora": 0.367,
    "financial": 0.271,
    "mondial": 0.335,
    "f1": 0.484,
    "gender": 0.376,
}


@dataclass
class Task:
    """`con` holds the tables, and a table `held.folds` with each scored row's `key`, `fold` and `label`."""

    name: str
    con: duckdb.DuckDBPyConnection
    table: str
    column: str
    key: str
    schema: dict
    ignore: list[str]

    def folds(self) -> Iterator[pa.Table]:
        """Hide each fold's targets in turn, and give its `key` and `label`, in order of key."""
        rows = f"FROM held.folds f WHERE f.key = {self.key} AND fold = {{}}"
        update = f"UPDATE {self.table} SET {self.column} = {{}} {rows}"
        for (fold,) in self.con.sql(
            "SELECT DISTINCT fold FROM held.folds WHERE fold >= 0 ORDER BY 1"
        ).fetchall():
            self.con.execute(update.format("NULL", fold))
            yield self.con.sql(
                f"SELECT key, label FROM held.folds WHERE fold = {fold} ORDER BY key"
            ).to_arrow_table()
            self.con.execute(update.format("label", fold))


def read_task(data: Path, name: str) -> Task:
    con = duckdb.connect()
    if name == "gender":
        prmdb.load(con, data / "ml-1m", dataset="movielens")
        schema = {
            "person": {"primary_key": "person_id"},
            "movie": {"primary_key": "movie_id"},
            "vote": {"references": {"person_id": "person", "movie_id": "movie"}},
        }
        said, folds = (
            {"target": "person.gender", "ignore": []},
            "(SELECT person_id, person_id % 5 AS fold FROM person)",
        )
    else:
        folder = data / "relational" / name
        prmdb.load(con, *sorted(folder.glob("*.parquet")))
        schema = tomllib.loads((folder / "schema.toml").read_text())["tables"]
        said, folds = tomllib.loads((folder / "task.toml").read_text()), f"'{folder}/folds/folds.parquet'"
    for outcome in said.get("outcomes", []):
        table, column = outcome.split(".")
        schema[table].setdefault("outcomes", []).append(column)
    table, column = said["target"].split(".")
    key = schema[table]["primary_key"]
    con.execute(
        f"CREATE SCHEMA held; CREATE TABLE held.folds AS SELECT {key} AS key, fold, {column} AS label"
        f" FROM {folds} JOIN {table} USING ({key})"
    )
    return Task(name, con, table, column, key, schema, said["ignore"])
