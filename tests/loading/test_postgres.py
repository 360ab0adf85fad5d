"""A live PostgreSQL, and what its own pg_dump writes."""

import subprocess
import traceback
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

import prmdb
from tests.postgres import SERVER, needs_postgres, new_database

pytestmark = needs_postgres

SETUP = [
    "CREATE TYPE mood AS ENUM ('sad', 'ok')",
    "CREATE TABLE parent (a int, b text, PRIMARY KEY (b, a))",
    """CREATE TABLE "Child" (id serial PRIMARY KEY, x int, y text, price numeric(20, 2), free numeric, mood mood,
        seen timestamptz, raw bytea, tags text[], ok boolean, FOREIGN KEY (y, x) REFERENCES parent (b, a))""",
    "CREATE TABLE log (n int) PARTITION BY RANGE (n)",
    "CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (5000)",
    "INSERT INTO log SELECT generate_series(1, 300)",
    r"INSERT INTO parent VALUES (1, E'it''s\t\\N\n')",
    r"""INSERT INTO "Child" SELECT 1, a, b, 123456789012345678.91, 0.25, 'ok', '2024-01-02 03:00+02', '\x00ff',
        '{a,b}', true FROM parent""",
]
ROW = (1, 1, "it's\t\\N\n", Decimal("123456789012345678.91"), 0.25, "ok", datetime(2024, 1, 2, 1, tzinfo=UTC))


@pytest.fixture(scope="module")
def url():
    with new_database() as (url, cursor):
        for statement in SETUP:
            cursor.execute(statement)
        yield url


@pytest.mark.parametrize("dump", [None, [], ["--column-inserts"], ["--rows-per-insert=100", "--clean"]])
def test_rows_types_and_keys(con, keys, write, url, dump):
    source = url if dump is None else write("d.sql", subprocess.check_output(["pg_dump", *dump, url]))
    assert prmdb.load(con, source) == {"Child": 1, "log": 300, "parent": 1}
    assert con.table("Child").fetchall() == [(*ROW, b"\0\xff", "{a,b}", True)]
    assert keys() == {"parent(b, a)", "Child(id)", "Child(y, x) > parent(b, a)"}


@pytest.mark.parametrize("password", ["s3cret", "s3cret%40x", "s3cret%zz"])
def test_a_password_reaches_no_message(con, caplog, password):
    address = urlsplit(SERVER)
    wrong = address._replace(
        netloc=f"{address.username}:{password}@{address.hostname}:{address.port}"
    ).geturl()
    with pytest.raises(prmdb.PrmdbError) as raised:
        prmdb.load(con, wrong)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_a_password_reaches_no_database(url, tmp_path):
    with prmdb.engines.duck.connect(tmp_path / "x.duckdb", create=True) as con:
        prmdb.load(con, url)
    assert urlsplit(url).password.encode() not in (tmp_path / "x.duckdb").read_bytes()
