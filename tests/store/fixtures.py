"""The small database behind the stored models, and how those of a new format are written.

    python -m tests.store.fixtures

A format's folder is written once, and never again: it stands for the models that users have.
"""

from pathlib import Path

import duckdb

import prmdb
from prmdb.engines.duck import open_engine
from prmdb.store.tables import FORMAT

SCRIPT = """
    CREATE MACRO u(i, salt) AS ('0x' || md5(i || '/' || salt)[:6])::INTEGER / 16777216;
    CREATE TABLE shop AS SELECT i AS shop_id, i % 2 = 0 AS large, 'k' || i % 3 AS kind FROM range(12) AS t(i);
    CREATE TABLE visit AS
    SELECT i AS visit_id, 'g' || g AS guest_id, s AS shop_id, round(u(i, 1) * 50) AS spent,
        CASE WHEN i >= 10 THEN (u(i, 2) < 0.2 + 0.6 * (g % 2 = s % 2)::INTEGER)::INTEGER
            + (u(i, 1) > 0.6)::INTEGER END AS stars
    FROM (SELECT i, floor(u(i, 3) * 20)::INTEGER AS g, floor(u(i, 4) * 12)::INTEGER AS s FROM range(1200) AS t(i))
"""
SCHEMA = prmdb.Schema({"shop": {"subclasses": "large"}})
KINDS = {"auto": {}, "prm": {}, "hprm": {"schema": SCHEMA}, "lfl": {"rank": 2}}
TABLES = ("models", "weights")


def folder(version):
    return Path(__file__).with_name(f"format-{version}")


def database(version=None):
    con = duckdb.connect(config={"threads": 1}).execute(SCRIPT)
    if version:
        con.execute("CREATE SCHEMA prmdb")
        for table in TABLES:
            con.execute(f"CREATE TABLE prmdb.{table} AS FROM '{folder(version) / table}.parquet'")
    return con


if __name__ == "__main__":
    folder(FORMAT).mkdir()
    with database() as con, open_engine(con) as engine:
        for kind, options in KINDS.items():
            model = prmdb.fit(con, "visit.stars", kind=kind, effort="fast", **options)
            model.save(kind)
            con.from_arrow(model.predict()).write_csv(f"{folder(FORMAT) / kind}.csv")
        for table in TABLES:
            con.table(f"prmdb.{table}").write_parquet(f"{folder(FORMAT) / table}.parquet", compression="zstd")
