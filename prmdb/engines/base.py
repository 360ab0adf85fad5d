"""What the rest of the package asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pyarrow as pa

from prmdb.settings.common import Settings

TEMPORARY_PREFIX = "_prmdb_"
COLUMN_PREFIX = "_prm_"  # of the columns that queries put beside a user's
VIEW_MARK = "Predictions by prmdb: "  # opens the comment of a deployed view, which is no data to learn from


@dataclass(frozen=True)
class TableInfo:
    """A table or view. `columns` maps each name to its type, as DuckDB spells it."""

    name: str
    relation: str
    columns: dict[str, str]


@dataclass(frozen=True)
class Key:
    """A primary key or, with a `target`, a foreign key. No `target_columns` means the target's key."""

    table: str
    columns: tuple[str, ...]
    target: str | None = None
    target_columns: tuple[str, ...] = ()


class Engine(ABC):
    """One call's use of a connection. Queries are written in DuckDB's dialect."""

    distributed = False  # whether the rows are on other machines, so that work should go to them

    def __init__(self) -> None:
        self._temporaries: list[tuple[str, bool]] = []

    @abstractmethod
    def fetch(self, query: str) -> pa.Table:
        """Run a query."""

    @abstractmethod
    def stream(self, query: str, rows: int) -> Iterator[pa.Table]:
        """Run a query, and give its result in pieces. No other query may run until the last is taken."""

    @abstractmethod
    def tables(self) -> dict[str, TableInfo]:
        """The user's tables and views in the current schema, by name."""

    @abstractmethod
    def keys(self) -> list[Key]:
        """The keys that the database declares, and those that `load` recorded."""

    @abstractmethod
    def describe(self, query: str) -> dict[str, str]:
        """The columns and types that a query returns. It is bound, not run, so it may be users' text."""

    @abstractmethod
    def _create(self, table: str, source: Any) -> None: ...

    @abstractmethod
    def _drop(self, table: str, is_query: bool) -> None: ...

    def row(self, query: str) -> list[Any]:
        """The values of a query's only row."""
        return [column[0].as_py() for column in self.fetch(query).columns]

    def count(self, relation: str) -> int:
        return int(self.row(f"SELECT count(*) FROM {relation} AS t")[0])

    def temporary(self, source: Any) -> str:
        """A relation that holds a query's result, or shows an Arrow table, until the scope ends."""
        table = TEMPORARY_PREFIX + uuid4().hex[:12]
        self._temporaries.append((table, isinstance(source, str)))
        self._create(table, source)
        return table

    def idle(self, settings: Settings) -> AbstractContextManager[None]:
        """A block that runs no query, so that the database's share of a stated budget is free for it."""
        return nullcontext()

    def adopted(self, rows: Any) -> Any:
        """A caller's rows, as a query where they are already in this database, and otherwise as they came."""
        return rows

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Drop the temporary relations made inside, however the block ends."""
        before = len(self._temporaries)
        try:
            yield
        finally:
            while len(self._temporaries) > before:
                self._drop(*self._temporaries.pop())
