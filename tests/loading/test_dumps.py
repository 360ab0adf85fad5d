"""SQL dumps: their tables, rows and keys are taken, and nothing in them is run."""

import sqlite3
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pytest

import prmdb
from tests.loading.dumps import MYSQL, POSTGRES, SQLITE


def test_mysql(con, write, keys, caplog):
    assert prmdb.load(con, write("d.sql", MYSQL)) == {"a": 3, "b": 1}
    assert con.table("a").fetchall() == [
        (1, "O'Neil; (x),(y)\n", "low", datetime(2024, 1, 2, 3, 4, 5)),
        (2, None, "high", None),
        (3, "Zoë", "low", None),
    ]
    assert con.table("b").fetchall() == [(2, Decimal("1.50"), b"\0\xff")]
    assert keys() == {"a(id)", "b(a_id) > a(id)"}
    assert "0000-00-00" in caplog.text


def test_postgres(con, write, keys, caplog):
    assert prmdb.load(con, write("d.sql", POSTGRES)) == {"a": 2, "B b": 1}
    assert con.table("a").fetchall() == [(1, "tab\there; \\", True, "sad"), (2, None, False, "ok")]
    assert con.table('"B b"').fetchall() == [(1, date(2024, 1, 2), "it's\n")]
    assert keys() == {"a(id)", "B b(a_id) > a(id)"}
    assert "1 CREATE FUNCTION" in caplog.text


def test_sqlite(con, write, keys):
    assert prmdb.load(con, write("d.sql", SQLITE)) == {"a b": 2}
    assert con.table('"a b"').fetchall() == [(1, "x\ny", None), (2, "back\\", 1)]
    assert keys() == {"a b(id)", "a b(boss) > a b(id)"}


@pytest.mark.parametrize("seed", range(4))
def test_what_sqlite_dumps_comes_back(con, write, seed):
    random = np.random.default_rng(seed)
    pieces = [*"'\"`;,()[]\\\n$é", "--", "/*", "NULL", "),(", "''"]
    rows = [
        (i, "".join(random.choice(pieces, 5)), random.normal() * 10.0**i, random.bytes(3)) for i in range(20)
    ]
    source = sqlite3.connect(":memory:")
    source.execute('CREATE TABLE "t;" (i INTEGER, "s""" TEXT, r REAL, b BLOB)')
    source.executemany('INSERT INTO "t;" VALUES (?, ?, ?, ?)', rows)
    prmdb.load(con, write("d.sql", "\n".join(source.iterdump())))
    assert con.table('"t;"').fetchall() == [(i, s, pytest.approx(r, rel=1e-14), b) for i, s, r, b in rows]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_duckdb_export(con, keys, tmp_path, form):
    source = duckdb.connect()
    source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, s TEXT, l INT[]); INSERT INTO t VALUES (1, '', [1]), (2, NULL, [])"
    )
    source.execute(f"EXPORT DATABASE '{tmp_path}/out' (FORMAT {form})")
    assert prmdb.load(con, tmp_path / "out") == {"t": 2}
    assert (con.table("t").fetchall(), keys()) == (source.table("t").fetchall(), {"t(id)"})


def test_only_execute_runs_a_script(con, write, tmp_path, caplog):
    con.execute("CREATE TABLE mine AS SELECT 1 AS x")
    text = f"CREATE TABLE t (x INT); INSERT INTO t VALUES (1); UPDATE t SET x = 2; COPY t TO '{tmp_path}/out.csv';"
    prmdb.load(con, write("s.sql", "DROP TABLE mine;" + text))
    assert con.table("t").fetchall() == con.table("mine").fetchall() == [(1,)]
    assert "1 UPDATE" in caplog.text and not (tmp_path / "out.csv").exists()
    assert prmdb.load(con, write("s.sql", text), execute=True, replace=True) == {"t": 1}
    assert con.table("t").fetchall() == [(2,)]
    with pytest.raises(prmdb.PrmdbError, match="--replace"):
        prmdb.load(con, write("s.sql", "DROP TABLE mine"), execute=True)
    assert con.table("mine").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("INSERT INTO t VALUES ('cut", "line 2: a quote"),
        ("INSERT INTO t VALUES ('a'), ('b'", "line 2: cannot read"),
        ("INSERT INTO t VALUES (1, 2);", "line 2: a row has 2 values"),
        ("INSERT INTO u VALUES (1);", "no CREATE TABLE for u"),
        ("COPY t FROM stdin;\n1\n", "no end mark"),
        ("INSERT INTO t VALUES ((SELECT content FROM read_text('d.sql')));", "not a constant"),
    ],
)
def test_a_broken_dump_is_refused_with_its_line(con, write, text, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        prmdb.load(con, write("d.sql", "CREATE TABLE t (x TEXT);\n" + text))
    assert con.sql("SHOW TABLES").fetchall() == []


def test_a_computed_insert_with_many_quoted_columns_is_skipped(con, write, caplog):
    columns = ", ".join(f'"c{i}"' for i in range(60))
    prmdb.load(con, write("d.sql", f"CREATE TABLE t (x INT); INSERT INTO t ({columns}) SELECT 1;"))
    assert "skipped 1 INSERT" in caplog.text
