"""What happens to a whole process: another holds the file, the user presses Ctrl-C, or the input is past a limit."""

import signal
import subprocess
import sys

import duckdb
import numpy as np
import pytest

import prmdb
from tests.tables import database

PRMDB = [sys.executable, "-m", "prmdb"]
ENDLESS = (
    "CREATE VIEW t AS SELECT hash(i) % 2 = 0 AS y, hash(i, 1) % 5 AS x FROM range(10000000000000) AS r(i)"
)


def test_a_locked_database_is_said_to_be_locked(tmp_path):
    with duckdb.connect(tmp_path / "db.duckdb") as con:
        con.execute("CREATE TABLE t AS SELECT 1 AS x")
        done = subprocess.run([*PRMDB, "fit", tmp_path / "db.duckdb"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: The database is locked")


def test_ctrl_c_stops_a_query_that_would_never_end():
    script = f"""if True:
        import duckdb, os, signal, threading, prmdb
        con, fit = duckdb.connect().execute({ENDLESS!r}), prmdb.fit
        threading.Timer(1, os.kill, [os.getpid(), {signal.SIGINT.value}]).start()
        try:
            fit(con, "t.y")
        except KeyboardInterrupt:
            print(con.sql("SELECT count(*) FROM duckdb_tables()").fetchall())"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "[(0,)]\n", done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "t.many"}, "the limit is 1,000"),
        ({"target": "t.y", "max_chain": 7}, "from 0 to 6"),
        ({"target": "t.y", "memory": "10MB"}, "at least 500MB"),
        ({"memory": "lots"}, "not a size"),
    ],
)
def test_a_limit_is_named(options, message):
    con = database(t={"many": (np.arange(6000) % 1500).astype(str), "y": np.arange(6000) % 2})
    with pytest.raises(prmdb.PrmdbError, match=message):
        prmdb.fit(con, **options)


def test_a_schema_past_the_limit_is_refused():
    con = duckdb.connect().execute(";".join(f"CREATE TABLE t{n} (x INTEGER)" for n in range(1001)))
    with pytest.raises(prmdb.PrmdbError, match=r"1,001 tables.*limits are 1,000"):
        prmdb.fit(con)


def test_a_column_with_a_reserved_name_is_refused():
    with pytest.raises(prmdb.PrmdbError, match=r"t\._PRM_row"):
        prmdb.fit(database(t={"_PRM_row": [1, 2], "y": [0, 1]}), "t.y")
