"""Find the columns that are filled in only once the target is."""

from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.values import replace

LEAST_UNKNOWN = 20


def with_outcomes(engine: Engine, layout: Layout, target: Attribute) -> Layout:
    """Mark as outcomes the columns that are empty wherever the target is, and mostly filled elsewhere."""
    cls, relation = layout[target.table], layout.relation(target.table)
    unknown = f"({target.field.sql('t')}) IS NULL"
    if engine.row(f"SELECT count(*) FROM {relation} AS t WHERE {unknown}")[0] < LEAST_UNKNOWN:
        return layout
    columns = [column for column in cls.columns if column != target.column and column not in cls.outcomes]
    filled = ", ".join(["count(*)", *(f"count(t.{name(column)})" for column in columns)])
    _, *before = engine.row(f"SELECT {filled} FROM {relation} AS t WHERE {unknown}")
    known, *after = engine.row(f"SELECT {filled} FROM {relation} AS t WHERE NOT {unknown}")
    found = [column for column, a, b in zip(columns, before, after, strict=True) if a == 0 and 2 * b > known]
    found = [
        column for column in found if column not in cls.key and not (cls.time and cls.time.column == column)
    ]
    classes = {**layout.classes, cls.name: replace(cls, outcomes=(*cls.outcomes, *found))}
    return replace(layout, classes=classes)
