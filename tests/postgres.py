"""A database of its own for each test that needs PostgreSQL. PRMDB_TEST_POSTGRES names the server."""

import os
from contextlib import contextmanager
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

SERVER = os.environ.get("PRMDB_TEST_POSTGRES")
needs_postgres = pytest.mark.skipif(not SERVER, reason="PRMDB_TEST_POSTGRES is not set")


@contextmanager
def cursor_at(url):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        yield cursor


@contextmanager
def new_database():
    """The URL of an empty database, and a cursor on it."""
    database = f"test_{uuid4().hex}"
    url = urlsplit(SERVER)._replace(path=f"/{database}").geturl()
    with cursor_at(SERVER) as server:
        server.execute(f"CREATE DATABASE {database}")
        try:
            with cursor_at(url) as cursor:
                yield url, cursor
        finally:
            server.execute(f"DROP DATABASE {database} WITH (FORCE)")


def copy_tables(con, cursor):
    for (table,) in con.sql("SHOW TABLES").fetchall():
        cursor.adbc_ingest(table, con.table(f'"{table}"').to_arrow_table())
