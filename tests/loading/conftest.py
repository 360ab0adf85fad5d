import logging

import duckdb
import pytest

import prmdb


@pytest.fixture
def con():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture
def write(tmp_path):
    """Write a file of text or bytes, and return its path."""

    def write(title, content):
        (path := tmp_path / title).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(con, write):
    """Load one file, and return its only table's columns."""

    def read(content, title="t.csv", **options):
        (table,) = prmdb.load(con, write(title, content), replace=True, **options)
        return con.table(f'"{table}"').to_arrow_table().to_pydict()

    return read


@pytest.fixture
def keys(con):
    """The recorded keys, as `table(a, b)` and `table(a) > target(c)`."""

    def keys():
        return {
            f"{table}({', '.join(columns)})" + (f" > {target}({', '.join(ends)})" if target else "")
            for table, columns, target, ends in con.sql("FROM prmdb.keys").fetchall()
        }

    return keys


@pytest.fixture(autouse=True)
def messages(caplog):
    caplog.set_level(logging.INFO, "prmdb")
