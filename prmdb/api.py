"""What users import: `fit`, `evaluate`, `load_model`, and the Model that they return."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from prmdb.engines.base import Engine
from prmdb.engines.duck import Connection, DuckEngine, open_engine
from prmdb.engines.sql import Value
from prmdb.errors import PrmdbError
from prmdb.features.query import Roots
from prmdb.learn.choose import learn, pose
from prmdb.model.fitted import Edge, Fitted, Scores, Summary
from prmdb.schema.attributes import Attribute
from prmdb.schema.checks import bind
from prmdb.schema.statements import Schema
from prmdb.settings.common import Effort, Settings
from prmdb.settings.conditional import ConditionalSettings
from prmdb.settings.hierarchy import HPRMSettings
from prmdb.settings.joint import PRMSettings
from prmdb.settings.kinds import settings_for
from prmdb.settings.lfl import LFLSettings
from prmdb.settings.protocol import Protocol
from prmdb.store import tables as stored
from prmdb.store.places import Store, open_store
from prmdb.tasks.columns import label_columns
from prmdb.tasks.evaluate import cross_validate, score_rows
from prmdb.tasks.explain import explain
from prmdb.tasks.feature_table import features_sql
from prmdb.tasks.instant import Instant, bare_pairs
from prmdb.tasks.predict import chosen_rows, predict
from prmdb.tasks.what_if import Change, with_changes
from prmdb.values import replace

if TYPE_CHECKING:
    from prmdb.inference.export import Neighbourhood
    from prmdb.inference.network import Network

SchemaLike = Schema | str | Path | None


def fit(
    con: Connection,
    target: str | None = None,
    *,
    kind: str = "auto",
    schema: SchemaLike = None,
    **options: Any,
) -> "Model":
    """Learn a model of `target`, written `table.column`, or with no target a joint model of every attribute.

    `options` are the settings of the kind of model, such as `effort`, `ignore`, `where`, `seed`, `threads`,
    `memory` and `time_limit`. Nothing is written to the database until `Model.save`.
    """
    return _fit(con, target, schema, settings_for(kind, target is not None, options))


def evaluate(
    con: Connection,
    target: str | None = None,
    *,
    kind: str = "auto",
    schema: SchemaLike = None,
    **options: Any,
) -> Scores:
    """Cross-validate what `fit` would learn. It takes `folds`, `group_by`, `split_at` and `shuffle` besides."""
    own = {field.name: options.pop(field.name, None) for field in dataclasses.fields(Protocol)}
    protocol = Protocol(**{name: value for name, value in own.items() if value is not None})
    settings = settings_for(kind, True, options)
    with open_engine(con, settings) as engine:
        return cross_validate(engine, pose(engine, target, Schema.of(schema), settings), protocol)


def load_model(
    con: Connection,
    name: str | None = None,
    *,
    store: Store = None,
    threads: int | None = None,
    memory: str | int | None = None,
    effort: Effort | None = None,
) -> "Model":
    """A stored model, over the tables as they are now. It needs no name while there is only one.

    `effort` says how long a joint model may sample. It is the fit's own unless given.
    """
    with open_store(con, store) as engine:
        name = stored.resolve(engine, name)
        fitted = stored.load(engine, name)
    effort, seed = effort or fitted.settings.get("effort", "balanced"), fitted.settings.get("seed", 0)
    return Model(con, fitted, Settings(threads=threads, memory=memory, effort=effort, seed=seed), name)


def _fit(con: Connection, target: str | None, schema: SchemaLike, settings: Settings) -> "Model":
    with open_engine(con, settings) as engine:
        return Model(con, learn(engine, pose(engine, target, Schema.of(schema), settings)), settings)


class _Learner(Settings):
    def fit(self, con: Connection, target: str | None = None, *, schema: SchemaLike = None) -> "Model":
        """Learn a model with these settings."""
        return _fit(con, target, schema, self)


class Conditional(ConditionalSettings, _Learner):
    """Every setting of the most accurate model of one column."""


class PRM(PRMSettings, _Learner):
    """Every setting of a probabilistic relational model."""


class HPRM(HPRMSettings, _Learner):
    """Every setting of a hierarchical probabilistic relational model."""


class LFL(LFLSettings, _Learner):
    """Every setting of a latent feature log-linear model."""


@dataclasses.dataclass(repr=False, eq=False)
class Model:
    """A fitted model and the connection that it reads. Each call sees the tables as they are at that moment."""

    connection: Connection
    fitted: Fitted
    settings: Settings
    name: str | None = None
    changes: tuple[Change, ...] = ()
    _instant: tuple[Fitted, Instant] | None = dataclasses.field(default=None, init=False)

    @property
    def kind(self) -> str:
        return self.fitted.kind

    @property
    def target(self) -> str | None:
        return self.fitted.target.name if self.fitted.target else None

    @property
    def labels(self) -> dict[Value, str]:
        """The column that holds each label's probability."""
        return label_columns(self.fitted.attribute())

    @property
    def edges(self) -> list[Edge]:
        """The dependencies, strongest first."""
        return sorted(self.fitted.edges, key=lambda edge: -edge.strength)

    @property
    def summary(self) -> Summary:
        return self.fitted.summary

    def __repr__(self) -> str:
        return f"<prmdb.Model: {self.kind} of {self.target or 'every attribute'}, {len(self.edges)} dependencies>"

    def save(self, name: str | None = None, *, store: Store = None) -> None:
        """Store the model, replacing one of the same name. `store` is another database to keep it in.

        Views that serve the replaced model switch to this one, in the same transaction.
        """
        if name is None:
            name = self.name or (self.target or "joint").replace(".", "_")
        from prmdb.tasks.deploy import refresh, views_of

        with open_engine(self.connection) as here, open_store(self.connection, store, write=True) as engine:
            views = views_of(here, self.fitted, str(name))
            with engine.transaction():
                stored.save(engine, name, self.fitted)
                refresh(here, self.fitted, name, views)
        self.name = name

    def predict(
        self,
        rows: Any = None,
        *,
        target: str | None = None,
        where: str | None = None,
        interval: float | None = None,
        collective: bool | None = None,
        stream: bool = False,
    ) -> pa.Table:
        """Probabilities for the rows whose target is NULL, for the stored rows that meet `where`, or for new `rows`.

        `rows` is an Arrow table, a DataFrame, a DuckDB relation, a file, a table's name or a query. With `stream`,
        the result is a RecordBatchReader, which keeps within the memory budget however many rows there are.
        """
        attribute = self.fitted.attribute(target)
        plain = where is None and interval is None and not stream
        if plain and (found := self._predict_instantly(rows)) is not None:
            return found

        def parts() -> Iterator[pa.Table]:
            with self._open() as (engine, fitted):
                if collective is not None:
                    fitted = replace(fitted, settings=fitted.settings | {"collective": collective})
                chosen = chosen_rows(engine, fitted, attribute, rows, where)
                yield from predict(engine, fitted, attribute, chosen, self.settings, interval)

        return _gathered(parts(), stream)

    def explain(
        self,
        where: str | None = None,
        *,
        rows: Any = None,
        target: str | None = None,
        label: Value | None = None,
        top: int | None = None,
    ) -> pa.Table:
        """What moved each chosen row's prediction, or the odds of `label`: a line for each term.

        A row's `contribution`s sum to its log-odds. Past the `top` strongest terms, the rest make one line.
        """
        with self._open() as (engine, fitted):
            attribute = fitted.attribute(target)
            return explain(
                engine,
                fitted,
                attribute,
                chosen_rows(engine, fitted, attribute, rows, where),
                self.settings,
                label,
                top,
            )

    def features(self, rows: Any = None, *, target: str | None = None, where: str | None = None) -> pa.Table:
        """The features that the model chose, for every stored row, those that meet `where`, or new `rows`."""
        with self._open() as (engine, fitted):
            attribute = fitted.attribute(target)
            chosen = chosen_rows(engine, fitted, attribute, rows, where or ("TRUE" if rows is None else None))
            return engine.fetch(features_sql(fitted, attribute, chosen.roots, "r._row"))

    def features_sql(self, *, target: str | None = None) -> str:
        """A query for the features of every stored row."""
        with self._open() as (_, fitted):
            attribute = fitted.attribute(target)
            return features_sql(
                fitted, attribute, Roots(attribute.table, fitted.layout.relation(attribute.table))
            )

    def evaluate(self, rows: Any, *, target: str | None = None) -> Scores:
        """Score the model on newly labelled rows, beside the trivial baseline."""
        with self._open() as (engine, fitted):
            return score_rows(engine, fitted, fitted.attribute(target), rows, self.settings)

    def recommend(
        self,
        ids: Any = None,
        *,
        top: int = 10,
        table: str | None = None,
        label: Value | None = None,
        where: str | None = None,
    ) -> pa.Table:
        """The best unseen partners of each row of `table`, or of one id or a list: both keys, `rank`, `score`.

        The score is the expected label, or the probability of `label`. `where` is a condition on partners.
        """
        from prmdb.tasks.recommend import recommend

        with self._open() as (engine, fitted):
            return recommend(
                engine, fitted, self.settings, ids=ids, top=top, table=table, label=label, where=where
            )

    def similar(
        self, ids: Any, *, table: str | None = None, top: int = 10, where: str | None = None
    ) -> pa.Table:
        """The rows of `table` that are nearest in latent space to one id, or to each of a list."""
        from prmdb.tasks.recommend import similar

        with self._open() as (engine, fitted):
            return similar(engine, fitted, ids=ids, table=table, top=top, where=where)

    def fold_in(self, ids: Any = None, *, table: str | None = None) -> None:
        """Fit the rows of `table` with these ids from their dyads, or else every row that the model lacks."""
        from prmdb.learn.lfl.fold_in import fold_in

        with self._open() as (engine, fitted):
            self.fitted = fold_in(engine, fitted, ids, table)

    def update(self, epochs: int = 4) -> None:
        """Train an LFL model for some more epochs, on its table as it is now."""
        from prmdb.learn.lfl.resume import resume

        with self._open() as (engine, fitted):
            self.fitted = resume(engine, fitted, epochs, self.settings)

    def what_if(self, column: str, value: Any, *, where: str | None = None) -> "Model":
        """This model, over the database as it would be if `column` held `value` in the rows that meet `where`.

        None hides the cells. Calls chain, and nothing is written.
        """
        changed = dataclasses.replace(self, changes=(*self.changes, Change(column, value, where)))
        with changed._open():
            return changed

    def impute(self, into: str | None = None, *, replace: bool = False) -> dict[str, pa.Table]:
        """Each table with its NULL attributes filled, and `<column>_probability` for each filling.

        With `into`, the copies are also written to that schema, all or none.
        """
        from prmdb.tasks.impute import impute

        with self._open() as (engine, fitted):
            return impute(engine, fitted, self.settings, into, replace=replace)

    def anomalies(self, top: int | None = 20) -> pa.Table:
        """The known cells that are least likely given all else, worst first. With no `top`, all of them."""
        from prmdb.tasks.anomalies import find_anomalies

        with self._open() as (engine, fitted):
            return find_anomalies(engine, fitted, top, self.settings)

    def sample(
        self,
        out: Connection | str | Path | None = None,
        *,
        scale: float = 1.0,
        seed: int = 0,
        replace: bool = False,
    ) -> dict[str, pa.Table]:
        """Synthetic tables with valid references, `scale` times as large. They give no privacy guarantee.

        With `out`, a new database file or a connection, they are also written there, all or none.
        """
        from prmdb.tasks.sample import sample

        with self._open() as (engine, fitted):
            return sample(engine, fitted, dataclasses.replace(self.settings, seed=seed), scale, out, replace)

    def network(self, where: str | None = None, *, table: str | None = None) -> "Network":
        """A single-table model, or the ground network around the rows that meet `where`, to query or write."""
        from prmdb.tasks.ground import as_network

        with self._open() as (engine, fitted):
            return as_network(engine, fitted, table, where, self.settings)

    def neighbourhood(self, where: str, *, table: str | None = None) -> "Neighbourhood":
        """The cells of the rows that meet `where`, with their parents and children in the ground network."""
        from prmdb.tasks.ground import around

        with self._open() as (engine, fitted):
            return around(engine, fitted, table, where, self.settings)

    def _predict_instantly(self, rows: Any) -> pa.Table | None:
        if (pairs := bare_pairs(self.fitted, rows)) is None:
            return None
        if self._instant is None or self._instant[0] is not self.fitted:
            with self._open() as (engine, fitted):
                self._instant = self.fitted, Instant(engine, fitted)
        return self._instant[1].predict(pairs)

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

        with self._open() as (engine, fitted):
            return report(engine, fitted, self.settings, name=self.name, target=target, output=output)

    def _repr_html_(self) -> str:
        from prmdb.views.report import in_notebook

        return in_notebook(self.report)

    @contextmanager
    def _serving(self, target: str | None) -> Iterator[tuple[DuckEngine, Fitted, Attribute]]:
        from prmdb.tasks.serve import note_differences

        with dataclasses.replace(self, changes=())._open() as (engine, fitted):
            if self.changes or not isinstance(engine, DuckEngine):
                raise PrmdbError(
                    "SQL is written from a model on a DuckDB connection, with no what-if changes."
                )
            yield engine, fitted, fitted.attribute(target)
            note_differences(fitted, fitted.attribute(target))

    @contextmanager
    def _open(self) -> Iterator[tuple[Engine, Fitted]]:
        """The engine, and the model bound to the tables as they are now."""
        with open_engine(self.connection, self.settings) as engine:
            bound = replace(self.fitted, layout=bind(engine, self.fitted.layout, self.fitted.reads()))
            yield engine, with_changes(engine, bound, self.changes)


def _gathered(parts: Iterator[pa.Table], stream: bool) -> pa.Table:
    """One table, or a reader that computes each part as it is read. Mistakes surface here either way."""
    if not stream:
        return pa.concat_tables(parts)
    first = next(parts)
    batches = (batch for part in chain([first], parts) for batch in part.to_batches())
    return pa.RecordBatchReader.from_batches(first.schema, batches)
