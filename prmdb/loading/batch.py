"""The tables and keys that one load makes."""

from collections.abc import Iterable
from contextlib import suppress
from uuid import uuid4

import duckdb

from prmdb.engines.base import TEMPORARY_PREFIX, Key
from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError
from prmdb.settings.reading import Reading


class Batch:
    """Sources add to it, all inside one transaction.

    New tables are drafts until `publish`: a caller's own transaction cannot be rolled back to the load's start.
    """

    def __init__(self, engine: DuckEngine, reading: Reading, *, replace: bool) -> None:
        self.engine = engine
        self.reading = reading
        self.replace = replace
        self.keys: list[Key] = []
        self._home = engine.row("SELECT current_database(), current_schema()")
        self._made: dict[str, tuple[str, object]] = {}
        self._drafts: dict[str, str] = {}
        self._existing = self.catalog()

    def catalog(self) -> dict[str, tuple[str, str, int]]:
        """The name, kind and identity of each table and view in the current schema, by lower-case name."""
        listed = """SELECT {0}_name, '{0}', {0}_oid FROM duckdb_{0}s()
            WHERE NOT internal AND database_name = current_database() AND schema_name = current_schema()"""
        rows = self.engine.connection.sql(f"{listed.format('table')} UNION ALL {listed.format('view')}")
        return {row[0].lower(): row for row in rows.fetchall()}

    def relation(self, table: str) -> str:
        return name(*self._home, table)

    def check(self, table: str, origin: object = None) -> None:
        """Refuse a table that this load may not make. A script, with no `origin`, may remake a new one."""
        if origin and table.lower() in self._made:
            first = self._made[table.lower()][1]
            raise PrmdbError(f"{first} and {origin} both make the table {table}. Load only one.")
        if table.lower() in self._existing and not self.replace:
            raise PrmdbError(f"{table}: the table exists already, so nothing was loaded. Use --replace.")

    def create(self, table: str, query: str, origin: object) -> str:
        """Draft a table from a query, and return the draft's relation. `origin` names the source in messages."""
        self.check(table, origin)
        draft = self._drafts[table] = self.relation(TEMPORARY_PREFIX + uuid4().hex[:12])
        self.engine.execute(f"CREATE TABLE {draft} AS {query}")
        self.adopt(table, origin)
        return draft

    def publish(self) -> None:
        """Give the drafts their names, in place of the tables that had them."""
        for table in list(self._drafts):
            self.drop(table)
            self.engine.execute(f"ALTER TABLE {self._drafts.pop(table)} RENAME TO {name(table)}")

    def discard(self) -> None:
        with suppress(duckdb.Error):  # In an aborted transaction, the rollback drops them.
            for draft in self._drafts.values():
                self.engine.execute(f"DROP TABLE IF EXISTS {draft}")

    def drop(self, table: str) -> None:
        """Drop the table or view that had this name before the load, if one did."""
        if table.lower() in self._existing:
            self.engine.execute(f"DROP {self._existing[table.lower()][1]} IF EXISTS {self.relation(table)}")

    def adopt(self, table: str, origin: object) -> None:
        """Count a table that exists now as one that this load made."""
        self._made[table.lower()] = (table, origin)

    def finish(self) -> dict[str, int]:
        """Record the keys in place of any that replaced tables had, and return each table's row count."""
        engine = self.engine
        self.publish()
        if self.keys:
            engine.create_catalog()
        if engine.has_own("keys"):
            engine.execute(
                f"DELETE FROM {engine.own('keys')} WHERE list_contains({_list(self._made)}, lower(table_name))"
            )
        if rows := [self._row(key) for key in dict.fromkeys(self.keys)]:
            engine.execute(f"INSERT INTO {engine.own('keys')} VALUES {', '.join(rows)}")
        present = self.catalog()
        return {
            table: engine.count(self.relation(table))
            for table, _ in self._made.values()
            if table.lower() in present
        }

    def _row(self, key: Key) -> str:
        target = key.target and self._made.get(key.target.lower(), [key.target])[0]
        ends = _list(key.target_columns) if key.target else "NULL"
        return f"({literal(key.table)}, {_list(key.columns)}, {literal(target)}, {ends})"


def _list(values: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, values))}]"
