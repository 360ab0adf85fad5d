"""A Model's methods that score rows."""

import dataclasses
from collections.abc import Iterator
from itertools import chain
from typing import Any, Self

import pyarrow as pa

from prmdb.api.bound import Bound
from prmdb.engines.connections import is_spark
from prmdb.engines.sql import Value
from prmdb.features.query import Roots
from prmdb.model.fitted import Fitted, Scores
from prmdb.tasks.evaluate import score_rows
from prmdb.tasks.explain import explain
from prmdb.tasks.feature_table import features_sql
from prmdb.tasks.instant import Instant, bare_pairs
from prmdb.tasks.predict import chosen_rows, predict
from prmdb.tasks.what_if import Change
from prmdb.values import replace


class Predicting(Bound):
    def predict(
        self,
        rows: Any = None,
        *,
        target: str | None = None,
        where: str | None = None,
        interval: float | None = None,
        collective: bool | None = None,
        stream: bool = False,
    ) -> Any:
        """Probabilities for the rows whose target is NULL, for the stored rows that meet `where`, or for new `rows`.

        `rows` is an Arrow table, a DataFrame, a DuckDB relation, a file, a table's name or a query. With `stream`,
        the result is a RecordBatchReader, which keeps within the memory budget however many rows there are.
        On Spark, `rows` may be a Spark DataFrame, and the result is one, in no particular order.
        """
        attribute = self.fitted.attribute(target)
        if is_spark(self.connection):
            from prmdb.tasks.on_spark import predict_frame, reader

            with self._open() as (engine, fitted):
                frame = predict_frame(engine, _together(fitted, collective), attribute, rows, where, interval)
            return reader(frame) if stream else frame
        plain = where is None and interval is None and not stream
        if plain and (found := self._predict_instantly(rows)) is not None:
            return found

        def parts() -> Iterator[pa.Table]:
            with self._open() as (engine, fitted):
                fitted = _together(fitted, collective)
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
                chosen_rows(engine, fitted, attribute, engine.adopted(rows), where),
                self.settings,
                label,
                top,
            )

    def features(self, rows: Any = None, *, target: str | None = None, where: str | None = None) -> pa.Table:
        """The features that the model chose, for every stored row, those that meet `where`, or new `rows`."""
        with self._open() as (engine, fitted):
            attribute = fitted.attribute(target)
            where = where or ("TRUE" if rows is None else None)
            chosen = chosen_rows(engine, fitted, attribute, engine.adopted(rows), where)
            return engine.fetch(features_sql(fitted, attribute, chosen.roots, "r._prm_row"))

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
            return score_rows(engine, fitted, fitted.attribute(target), engine.adopted(rows), self.settings)

    def what_if(self, column: str, value: Any, *, where: str | None = None) -> Self:
        """This model, over the database as it would be if `column` held `value` in the rows that meet `where`.

        None hides the cells. Calls chain, and nothing is written.
        """
        changed = dataclasses.replace(self, changes=(*self.changes, Change(column, value, where)))
        with changed._open():
            return changed

    def _predict_instantly(self, rows: Any) -> pa.Table | None:
        if (pairs := bare_pairs(self.fitted, rows)) is None:
            return None
        if self._instant is None or self._instant[0] is not self.fitted:
            with self._open() as (engine, fitted):
                self._instant = self.fitted, Instant(engine, fitted)
        return self._instant[1].predict(pairs)


def _together(fitted: Fitted, collective: bool | None) -> Fitted:
    return (
        fitted
        if collective is None
        else replace(fitted, settings=fitted.settings | {"collective": collective})
    )


def _gathered(parts: Iterator[pa.Table], stream: bool) -> pa.Table:
    """One table, or a reader that computes each part as it is read. Mistakes surface here either way."""
    if not stream:
        return pa.concat_tables(parts)
    first = next(parts)
    batches = (batch for part in chain([first], parts) for batch in part.to_batches())
    return pa.RecordBatchReader.from_batches(first.schema, batches)
