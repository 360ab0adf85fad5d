"""Where models are kept: in the database itself, or in another one beside a database that must not change."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

from prmdb.engines.connections import Database, is_spark
from prmdb.engines.duck import DuckEngine, connect, open_engine
from prmdb.store.shelf import Shelf

Store: TypeAlias = "Database | str | Path | None"
Place = DuckEngine | Shelf


@contextmanager
def open_store(database: Database, store: Store, *, write: bool = False) -> Iterator[Place]:
    with ExitStack() as stack:
        if isinstance(store, str | Path):
            store = stack.enter_context(connect(store, read_only=not write, create=write))
        if is_spark(place := store or database):
            from prmdb.engines import spark

            yield Shelf(stack.enter_context(spark.open_engine(place)))
        else:
            yield stack.enter_context(open_engine(place))
