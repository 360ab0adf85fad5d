"""Where models are kept: in the database itself, or in another one beside a database that must not change."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prmdb.engines.duck import Connection, DuckEngine, connect, open_engine

Store = Connection | str | Path | None


@contextmanager
def open_store(connection: Connection, store: Store, *, write: bool = False) -> Iterator[DuckEngine]:
    with ExitStack() as stack:
        if isinstance(store, str | Path):
            store = stack.enter_context(connect(store, read_only=not write, create=write))
        yield stack.enter_context(open_engine(store or connection))
