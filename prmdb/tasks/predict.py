"""Probabilities for a column, in stored rows or new ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, softmax
from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.features.batch import fetch_batch
from prmdb.features.rows import Rows, condition, select_rows
from prmdb.model.fitted import Fitted
from prmdb.progress import log, progress
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.common import Settings
from prmdb.tasks.collective import with_estimates
from prmdb.tasks.columns import beside, check_interval, fetch_keys, prediction_columns
from prmdb.tasks.new_rows import new_rows

if TYPE_CHECKING:
    from prmdb.inference.posterior import Diagnostics

_BYTES_PER_VALUE = 40  # A number is held by the database, by Arrow and by NumPy, and terms work on copies.


def chosen_rows(engine: Engine, fitted: Fitted, attribute: Attribute, rows: Any, where: str | None) -> Rows:
    """New `rows`, or the stored rows that meet `where`, or else those whose attribute is unknown."""
    if rows is not None:
        if where is not None:
            raise PrmdbError("Give rows or where, not both: rows are new, and where picks stored ones.")
        return new_rows(engine, fitted, attribute, rows, labelled=False)
    if where is None and not attribute.columns:
        raise PrmdbError(
            "Every stored pair exists. Score other pairs with --rows, or list the best with recommend."
        )
    layout, table = fitted.layout, attribute.table
    unknown = f"({attribute.field.sql(name(table))}) IS NULL"
    chosen = select_rows(
        engine, layout, table, unknown if where is None else condition(engine, layout, table, where)
    )
    if not chosen.count and where is None:
        log.warning(
            "No row has an unknown %s. Score new rows with --rows, or stored ones with --where.",
            attribute.name,
        )
    return chosen


def probabilities(
    engine: Engine, fitted: Fitted, attribute: Attribute, rows: Rows, settings: Settings
) -> Iterator[tuple[Rows, Floats]]:
    """Consecutive parts of `rows` that fit the memory budget, each with its probabilities [rows, labels]."""
    return _solved(engine, fitted, attribute, rows, settings)[0]


def _solved(
    engine: Engine, fitted: Fitted, attribute: Attribute, rows: Rows, settings: Settings
) -> tuple[Iterator[tuple[Rows, Floats]], "Diagnostics | None"]:
    """The parts, and how a joint model came by them."""
    if not fitted.joint:
        return _from_parents(engine, fitted, attribute, rows, settings), None
    from prmdb.inference.posterior import Diagnostics
    from prmdb.tasks.joint import joint_probabilities, stands_alone

    if not rows.new and stands_alone(engine, fitted, attribute):
        return _from_parents(engine, fitted, attribute, rows, settings), Diagnostics(exact_cells=rows.count)
    found, diagnostics = joint_probabilities(engine, fitted, attribute, rows, settings)
    return iter([(rows, found)]), diagnostics


def _from_parents(
    engine: Engine, fitted: Fitted, attribute: Attribute, rows: Rows, settings: Settings
) -> Iterator[tuple[Rows, Floats]]:
    features = fitted.features_of(attribute)
    size = max(1000, settings.budget // (_BYTES_PER_VALUE * (len(features) + attribute.domain.size)))

    def parts(layout: Layout, scored: Rows) -> Iterator[Floats]:
        with progress("Predicting", scored.count, "row") as bar:
            for part in scored.chunks(size):
                yield softmax(fitted.scores(attribute, fetch_batch(engine, layout, part, features)))
                bar.update(part.count)

    seen = fitted.layout, rows
    if fitted.settings.get("collective") and any(feature.protected for feature in features):
        seen = with_estimates(
            engine, fitted.layout, attribute, rows, lambda *some: np.concatenate([*parts(*some)])
        )
    yield from zip(rows.chunks(size), parts(*seen), strict=True)


def predict(
    engine: Engine,
    fitted: Fitted,
    attribute: Attribute,
    rows: Rows,
    settings: Settings,
    interval: float | None,
) -> Iterator[pa.Table]:
    """The table of predictions, in parts. There is always at least one."""
    check_interval(attribute, interval)
    parts, diagnostics = _solved(engine, fitted, attribute, rows, settings)
    metadata = diagnostics.metadata() if diagnostics else None
    if diagnostics:
        diagnostics.report()
    for part, found in parts:
        keys = fetch_keys(engine, fitted.layout, attribute, part)
        columns = prediction_columns(engine, fitted.layout, attribute, found, interval)
        yield beside(keys, columns).replace_schema_metadata(metadata)
