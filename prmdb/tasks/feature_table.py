"""The features that a model chose, as a table for other tools."""

from prmdb.engines.sql import Pipeline, literal, name
from prmdb.features.feature import Feature
from prmdb.features.query import FeatureQuery, Roots
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.tasks.columns import distinct_names, key_columns


def features_sql(fitted: Fitted, attribute: Attribute, roots: Roots, order: str = "") -> str:
    """A query for the rows' keys, then each feature under its name. A bag has no one value, so no column."""
    pipeline = Pipeline()
    query = FeatureQuery(fitted.layout, roots, pipeline)
    keys = key_columns(fitted.layout[roots.table], attribute)
    features = [feature for feature in fitted.features_of(attribute) if feature.aggregate != "bag"]
    values = [*(f"r.{name(column)}" for column in keys), *(_readable(f, query.value(f)) for f in features)]
    titles = distinct_names([*keys.values(), *(feature.name for feature in features)])
    listed = ", ".join(f"{value} AS {name(title)}" for value, title in zip(values, titles, strict=True))
    source = query.source()
    return pipeline.finish(f"SELECT {listed} FROM {source}" + (f" ORDER BY {order}" if order else ""))


def _readable(feature: Feature, value: str) -> str:
    if not feature.levels:
        return value if feature.aggregate == "key" else f"CAST({value} AS DOUBLE)"
    cases = " ".join(f"WHEN {code} THEN {literal(text)}" for code, text in enumerate(feature.level_names))
    return f"CASE {value} {cases} END"
