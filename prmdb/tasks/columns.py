"""The columns of a table of predictions."""

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.engines.sql import Value, literal, name
from prmdb.errors import PrmdbError
from prmdb.features.rows import Rows
from prmdb.model.metrics import decide, quantile
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Class, Layout
from prmdb.schema.types import family
from prmdb.settings.common import check_range

RESERVED = ("prediction", "probability", "expected", "low", "high")


def distinct_names(wanted: list[str], taken: tuple[str, ...] = ()) -> list[str]:
    """The names, with a suffix on each that a database would confuse with an earlier one."""
    used, found = {title.casefold() for title in taken}, []
    for title in wanted:
        unique, number = title, 1
        while unique.casefold() in used:
            number += 1
            unique = f"{title}_{number}"
        used.add(unique.casefold())
        found.append(unique)
    return found


def probability_columns(attribute: Attribute) -> list[str]:
    """The `p_<label>` column of each code."""
    return distinct_names([f"p_{label.replace(chr(0), '') or 'empty'}" for label in attribute.domain.names])


def label_columns(attribute: Attribute) -> dict[Value, str]:
    """Each label's column. A bin goes by its range, and the pooled labels by `other`."""
    domain = attribute.domain
    labels = domain.names if domain.cuts else [*domain.labels, *domain.names[len(domain.labels) :]]
    return dict(zip(labels, probability_columns(attribute), strict=True))


def key_columns(cls: Class, attribute: Attribute) -> dict[str, str]:
    """The columns that tell a row, with their names in the result: its key, or all of them if it has none."""
    columns = list(cls.key or cls.columns)
    return dict(
        zip(columns, distinct_names(columns, (*RESERVED, *probability_columns(attribute))), strict=True)
    )


def fetch_keys(engine: Engine, layout: Layout, attribute: Attribute, rows: Rows) -> pa.Table:
    listed = ", ".join(
        f"{name(a)} AS {name(b)}" for a, b in key_columns(layout[rows.table], attribute).items()
    )
    return engine.fetch(f"SELECT {listed} FROM {rows.relation} AS t ORDER BY _prm_row")


def typed_sql(layout: Layout, attribute: Attribute, values: list[Value | None]) -> list[str]:
    """SQL for values of an attribute, in its column's type. A bin's mean is rounded where that is whole."""
    if not attribute.field.whole or not attribute.columns:
        return [literal(value) for value in values]
    sql_type = layout[attribute.table].columns[attribute.column]
    if family(sql_type) == "integer":
        values = [round(value) if isinstance(value, float) else value for value in values]
    return [f"CAST({literal(value)} AS {sql_type})" for value in values]


def typed(engine: Engine, layout: Layout, attribute: Attribute, values: list[Value | None]) -> pa.Array:
    listed = ", ".join(typed_sql(layout, attribute, values))
    return engine.fetch(f"SELECT unnest([{listed}])")[0].combine_chunks()


def check_interval(attribute: Attribute, interval: float | None) -> None:
    check_range("interval", interval, 0, 1, whole=False)
    if interval is not None and not attribute.domain.ordered:
        raise PrmdbError(
            f"interval: {attribute.name} is not ordered. State its role as ordinal in the schema."
        )


def prediction_columns(
    engine: Engine, layout: Layout, attribute: Attribute, probabilities: Floats, interval: float | None = None
) -> dict[str, pa.Array]:
    """Everything that follows the key columns. The pooled labels are never the prediction."""
    domain = attribute.domain
    labels = typed(engine, layout, attribute, list(domain.labels))
    columns = point_columns(attribute, labels, probabilities)
    if interval is not None:
        bounds = typed(engine, layout, attribute, list(domain.edges)) if domain.cuts else labels
        columns["low"] = bounds.take(quantile(probabilities, (1 - interval) / 2))
        columns["high"] = bounds.take(quantile(probabilities, (1 + interval) / 2) + bool(domain.cuts))
    return columns | label_probabilities(attribute, probabilities)


def point_columns(attribute: Attribute, labels: pa.Array, probabilities: Floats) -> dict[str, pa.Array]:
    """`prediction`, `probability` and `expected`. `labels` are in the column's own type."""
    domain = attribute.domain
    codes = decide(domain, probabilities[:, : len(labels)])
    columns = {"prediction": labels.take(codes), "probability": probabilities[np.arange(len(codes)), codes]}
    return columns | ({"expected": probabilities @ domain.numbers} if domain.numbers else {})


def label_probabilities(attribute: Attribute, probabilities: Floats) -> dict[str, pa.Array]:
    return dict(zip(probability_columns(attribute), probabilities.T, strict=True))


def beside(keys: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    return pa.table([*keys.columns, *columns.values()], names=[*keys.column_names, *columns])
