"""`predict` as a Spark DataFrame. The executors run the query that serves the model."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from prmdb.engines.base import Engine
from prmdb.engines.spark import SparkEngine, pieces, translated_errors
from prmdb.engines.sql import Pipeline, literal, name
from prmdb.errors import PrmdbError
from prmdb.model.fitted import Fitted
from prmdb.model.scoring import key_column
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.store.tables import weight_rows
from prmdb.tasks.columns import check_interval, probability_columns, typed_sql
from prmdb.tasks.predict import chosen_rows
from prmdb.tasks.serve import children_of, note_differences, prediction_query


def predict_frame(
    engine: Engine,
    fitted: Fitted,
    attribute: Attribute,
    rows: Any,
    where: str | None,
    interval: float | None,
) -> DataFrame:
    """The table of predictions, in no particular order."""
    assert isinstance(engine, SparkEngine)
    check_interval(attribute, interval)
    if fitted.settings.get("collective"):
        raise PrmdbError("Collective prediction is not offered on Spark. Predict with --no-collective.")
    if rows is not None and children_of(fitted, attribute):
        raise PrmdbError(
            f"rows: on Spark, a joint model predicts {attribute.name} in stored rows only."
            f" Add the rows to {attribute.table} with it NULL, or fit a model of that one column."
        )
    engine.lazy, pipeline = True, Pipeline()

    @cache
    def stored(weights: Weights) -> str:
        return f"(SELECT {key_column(weights)}, weights FROM {engine.temporary(weight_rows([weights]))})"

    chosen = chosen_rows(engine, fitted, attribute, engine.adopted(rows), where)
    query = prediction_query(fitted, attribute, pipeline, stored, chosen)
    note_differences(fitted, attribute)
    frame = engine.frame(query)
    if interval is None:
        return frame
    shares = probability_columns(attribute)
    bounds = _bounds(fitted.layout, attribute, interval)
    listed = [*map(name, frame.columns[: -len(shares)]), *bounds, *map(name, shares)]
    return engine.frame(f"SELECT {', '.join(listed)} FROM {engine.temporary(frame)}")


def _bounds(layout: Layout, attribute: Attribute, interval: float) -> Iterator[str]:
    """`low` and `high`, as `prmdb.tasks.columns.prediction_columns` has them."""
    domain, shares = attribute.domain, [name(share) for share in probability_columns(attribute)]
    values = typed_sql(layout, attribute, list(domain.edges or domain.labels))
    ends = {"low": ((1 - interval) / 2, values), "high": ((1 + interval) / 2, values[bool(domain.cuts) :])}
    for title, (level, bounds) in ends.items():
        cases = " ".join(
            f"WHEN {' + '.join(shares[: code + 1])} >= {literal(level)} THEN {bounds[code]}"
            for code in range(len(shares) - 1)
        )
        yield f"CASE {cases} ELSE {bounds[len(shares) - 1]} END AS {title}"


def reader(frame: DataFrame) -> pa.RecordBatchReader:
    """A frame's rows, brought to the driver one partition at a time."""
    schema = frame.limit(0).toArrow().schema

    def batches() -> Iterator[pa.RecordBatch]:
        with translated_errors():
            for piece in pieces(frame).toLocalIterator():
                yield from piece.cast(schema).to_batches()

    return pa.RecordBatchReader.from_batches(schema, batches())
