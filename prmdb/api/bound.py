"""What every method of a Model starts from."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from prmdb.engines.base import Engine
from prmdb.engines.connections import Database, is_spark, open_engine
from prmdb.errors import PrmdbError
from prmdb.model.fitted import Fitted
from prmdb.schema.checks import bind
from prmdb.settings.common import Settings
from prmdb.tasks.instant import Instant
from prmdb.tasks.what_if import Change, with_changes
from prmdb.values import replace


@dataclasses.dataclass(repr=False, eq=False)
class Bound:
    """A fitted model, and the database that it reads."""

    connection: Database
    fitted: Fitted
    settings: Settings
    name: str | None = None
    changes: tuple[Change, ...] = ()
    _instant: tuple[Fitted, Instant] | None = dataclasses.field(default=None, init=False)

    @contextmanager
    def _open(self) -> Iterator[tuple[Engine, Fitted]]:
        """The engine, and the model bound to the tables as they are now."""
        with open_engine(self.connection, self.settings) as engine:
            bound = replace(self.fitted, layout=bind(engine, self.fitted.layout, self.fitted.reads()))
            yield engine, with_changes(engine, bound, self.changes)

    def _refuse_spark(self, work: str) -> None:
        if is_spark(self.connection):
            raise PrmdbError(
                f"{work} is not offered on Spark. Save the model to a store file, and load it on a DuckDB"
                " connection that has the same tables."
            )
