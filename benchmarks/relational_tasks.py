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
NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "FLOAT", "DOUBLE", "DECIMAL")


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
        said = {"target": "person.gender", "ignore": []}
        folds = "(SELECT person_id, person_id % 5 AS fold FROM person)"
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


def write_star(task: Task, folder: Path) -> None:
    """The task as peers need it: `main.parquet`, and a `child` file of related rows for each way to reach some.

    Each row has its parents' attributes joined in, and a child its other references as labels.
    A dated child holds the 365 days before its main row. The target
    is in no table but the main one, whose rows are in order of time or else shuffled.
    """
    con, schema = task.con, task.schema
    time = schema[task.table].get("time")

    def references(table):
        return schema[table].get("references", {}).items()

    def flat(table, hidden):
        """Attributes as a select list, and the FROM clause in which `table` is `t`."""
        sources = {"t": table} | {f"p_{column}": parent for column, parent in references(table)}
        joins = [
            f"LEFT JOIN {p} p_{c} ON t.{c} = p_{c}.{schema[p]['primary_key']}" for c, p in references(table)
        ]
        columns = [
            f'{alias}."{column}"::{"DOUBLE" if kind.startswith(NUMBERS) else "VARCHAR"} AS {alias}_{column}'
            for alias, source in sources.items()
            for column, kind, *_ in con.sql(f"DESCRIBE {source}").fetchall()
            if column not in (schema[source].get("primary_key"), *dict(references(source)))
            and f"{source}.{column}" not in [*hidden, *task.ignore, f"{task.table}.{task.column}"]
            and not kind.startswith(("DATE", "TIMESTAMP"))
        ]
        return ", ".join([*columns, "1.0::DOUBLE AS one"]), " ".join([f"{table} t", *joins])

    columns, source = flat(task.table, [f"{task.table}.{c}" for c in schema[task.table].get("outcomes", [])])
    rows = f"{source} JOIN held.folds f ON f.key = t.{task.key} ORDER BY {f't.{time}' if time else 'hash(f.key)'}"
    queries = [f"SELECT f.key, f.fold, f.label::VARCHAR AS label, {columns} FROM {rows}"]
    for near, hub in [(task.key, task.table), *references(task.table)]:
        for table in schema:
            for far in [column for column, parent in references(table) if parent == hub]:
                columns, source = flat(table, [])
                columns += "".join(f", t.{c}::VARCHAR AS {c}" for c, _ in references(table) if c != far)
                on = f"m.{near} = t.{far} AND m.{task.key} IN (SELECT key FROM held.folds)"
                if own := time and schema[table].get("time"):
                    on += f" AND t.{own} < m.{time} AND t.{own} >= m.{time} - INTERVAL 365 DAY"
                queries.append(
                    f"SELECT m.{task.key} AS key, {columns} FROM {source} JOIN {task.table} m ON {on}"
                )
    for number, query in enumerate(queries):
        con.sql(query).write_parquet(str(folder / f"{f'child{number}' if number else 'main'}.parquet"))
