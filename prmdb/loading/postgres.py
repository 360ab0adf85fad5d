"""A live PostgreSQL database, streamed from one snapshot. No message ever repeats its URL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from prmdb.engines.base import Key
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError, import_extra
from prmdb.loading.batch import Batch
from prmdb.loading.declared import Staged, enum_type, named_type, table_names
from prmdb.progress import log

ORIGIN = "PostgreSQL"
_SETUP = [
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "SET client_encoding = 'UTF8'",
    "SET DateStyle = 'ISO'",
    "SET IntervalStyle = 'postgres'",
    "SET bytea_output = 'hex'",
    "SET extra_float_digits = 3",
]
_TABLES = """
    SELECT c.oid::int8, n.nspname::text, c.relname::text, n.nspname = ANY (current_schemas(false)), c.relkind = 'p'
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$|prmdb$)'
    ORDER BY 2, 3"""
_COLUMNS = """
    SELECT a.attname::text,
        CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) ELSE format_type(t.oid, a.atttypmod) END,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = {} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
# The driver's own catalog pairs the columns of a composite key wrongly.
_KEY_COLUMNS = """ARRAY(SELECT attname::text FROM unnest({0}) WITH ORDINALITY AS k(number, place)
    JOIN pg_attribute ON attrelid = {1} AND attnum = number ORDER BY place)"""
_KEYS = f"""
    SELECT conrelid::int8, {_KEY_COLUMNS.format("conkey", "conrelid")},
        confrelid::int8, {_KEY_COLUMNS.format("confkey", "confrelid")}
    FROM pg_constraint WHERE contype IN ('p', 'f') ORDER BY conname"""


def is_address(source: object) -> bool:
    """Whether a source names a server rather than a file, and so may hold a password."""
    return isinstance(source, str) and bool(re.search(r"^[\w+:]+://|(^|\s)(host|dbname|password) *=", source))


@contextmanager
def open_postgres(url: str) -> Iterator[Any]:
    """A cursor in autocommit mode. The server's errors become this package's, with no password in them."""
    url = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url)
    if not url.startswith("postgresql://"):
        raise PrmdbError(
            "Of servers, only PostgreSQL is read: postgresql://USER@HOST/DATABASE. Else load a dump."
        )
    passwords = re.findall(r"^postgresql://[^:/]*:(.*)@", url) + re.findall(r"password=([^&]*)", url)
    if any(re.search("[@/]|%(?![0-9A-Fa-f]{2})", password) for password in passwords):
        raise PrmdbError(
            "In a PostgreSQL URL, write a password's @ as %40, / as %2F and % as %25, or set PGPASSWORD."
        )
    driver = import_extra("adbc_driver_postgresql.dbapi", "postgres", "PostgreSQL")
    try:
        with driver.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            yield cursor
        return
    except driver.Error as error:
        message = " ".join(str(error).split("[libpq]")[-1].split())
    for password in filter(None, passwords):
        message = message.replace(password, "***").replace(unquote(password), "***")
    raise PrmdbError(f"{ORIGIN}: {message}") from None


def load_postgres(batch: Batch, url: str) -> None:
    """Load the tables of the schemas on the connection's search path."""
    with open_postgres(url) as cursor:
        _copy_database(batch, cursor)


def _copy_database(batch: Batch, cursor: Any) -> None:
    def rows(query: str) -> list[Any]:
        cursor.execute(query)
        return list(cursor.fetchall())

    for statement in _SETUP:
        cursor.execute(statement)
    listed = rows(_TABLES)
    if others := sorted({schema for _, schema, _, on_path, _ in listed if not on_path}):
        example = f"?options=-csearch_path%3D{others[0]}"
        log.warning(
            f"Schemas off the search path were left out: {', '.join(others)}. End the URL with {example}"
        )
    listed = [table for table in listed if table[3]]
    titles = table_names((schema, table) for _, schema, table, *_ in listed)
    loaded = {oid: titles[schema, table] for oid, schema, table, *_ in listed}
    for title in loaded.values():
        batch.check(title, ORIGIN)
    for oid, schema, table, _, is_partitioned in listed:
        columns = rows(_COLUMNS.format(oid))
        if not columns:
            continue
        types = {
            c: enum_type(labels) if labels else named_type(kind, "postgres") for c, kind, labels in columns
        }
        texts = [
            f"{name(c)}{'::numeric' * (kind == 'money')}::text AS c{i}"
            for i, (c, kind, _) in enumerate(columns)
        ]
        cursor.execute(
            f"SELECT {', '.join(texts)} FROM {'' if is_partitioned else 'ONLY'} {name(schema, table)}"
        )
        staged = Staged(batch, types)
        for part in cursor.fetch_record_batch():
            staged.add_all(pa.table(part))
        staged.create(loaded[oid], ORIGIN)
    for oid, starts, target, ends in rows(_KEYS):
        if oid in loaded and (not target or target in loaded):
            batch.keys.append(Key(loaded[oid], tuple(starts), loaded.get(target), tuple(ends)))
