"""A Model's methods that take it out of Python: as SQL, as a view, or as a page."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prmdb.api.bound import Bound
from prmdb.engines.connections import is_spark
from prmdb.engines.duck import DuckEngine
from prmdb.errors import PrmdbError
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute


class Serving(Bound):
    def sql(self, dialect: str = "duckdb", *, target: str | None = None, view: str | None = None) -> str:
        """A query that returns what `predict` does, for every row of the target's table.

        With `view`, a script that makes a view of that name and its table of weights.
        """
        from prmdb.tasks.deploy import query_text, view_statements

        with self._serving(target) as served:
            if view is None:
                return query_text(*served, dialect, self.name)
            return ";\n\n".join(view_statements(*served, dialect, view)) + ";"

    def deploy(
        self, view: str, *, target: str | None = None, to: str | None = None, replace: bool = False
    ) -> None:
        """Make that query a view, here or in the PostgreSQL database at the URL `to`."""
        from prmdb.tasks.deploy import deploy, deploy_to_postgres, view_statements

        with self._serving(target) as served:
            if to is None:
                deploy(*served, view, self.name, replace=replace)
            else:
                deploy_to_postgres(to, view_statements(*served, "postgres", view), view, replace=replace)

    def report(self, output: str | Path | None = None, *, target: str | None = None) -> str:
        """One self-contained HTML page about the model. With `output`, it is also written to that file."""
        from prmdb.views.report import report

        self._refuse_spark("report")
        with self._open() as (engine, fitted):
            return report(engine, fitted, self.settings, name=self.name, target=target, output=output)

    def _repr_html_(self) -> str | None:
        from prmdb.views.report import in_notebook

        return None if is_spark(self.connection) else in_notebook(self.report)

    @contextmanager
    def _serving(self, target: str | None) -> Iterator[tuple[DuckEngine, Fitted, Attribute]]:
        from prmdb.tasks.serve import note_differences

        self._refuse_spark("Serving as SQL")
        with dataclasses.replace(self, changes=())._open() as (engine, fitted):
            assert isinstance(engine, DuckEngine)
            if self.changes:
                raise PrmdbError("SQL is written from a model with no what-if changes.")
            yield engine, fitted, fitted.attribute(target)
            note_differences(fitted, fitted.attribute(target))
