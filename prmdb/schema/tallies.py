"""How often each value of a field occurs, in memory that does not grow with the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.engines.sql import Value
from prmdb.schema.attributes import Field

MAX_VALUES = 4096
_FIELDS_PER_QUERY = 100
_CELLS_PER_QUERY = 4_000_000
_PRIME = 1_000_003


@dataclass(frozen=True)
class Tally:
    """Ascending values and their counts. Past MAX_VALUES it is a weighted sample, and the totals are estimates."""

    values: list[Value]
    counts: Floats
    distinct: int

    @property
    def known(self) -> int:
        return round(float(self.counts.sum()))


def tally(engine: Engine, relation: str, fields: list[Field]) -> list[Tally]:
    """One tally for each field. Unknown values are left out."""
    found, at_once = [], _FIELDS_PER_QUERY
    if len(fields) > 1:  # One query holds all its fields' groups in memory together.
        at_once = int(np.clip(_CELLS_PER_QUERY // max(engine.count(relation), 1), 1, at_once))
    for start in range(0, len(fields), at_once):
        some = fields[start : start + at_once]
        table = engine.fetch(" UNION ALL ".join(_query(relation, *pair) for pair in enumerate(some)))
        owner, text, counts, priority = (column.to_numpy() for column in table.columns)
        for position, field in enumerate(some):
            own = owner == position
            found.append(_weighted(field, text[own], counts[own].astype(float), priority[own]))
    return found


def _query(relation: str, position: int, field: Field) -> str:
    """Priority sampling keeps every frequent value, and does not depend on the order of rows."""
    counts = f"SELECT {field.sql('t')} AS v, count(*) AS n FROM {relation} AS t GROUP BY 1"
    priority = f"n / ((abs(hash(v) % {_PRIME}) + 1) / {_PRIME}e0)"
    return (
        f"(SELECT {position} AS field, CAST(v AS VARCHAR) AS v, n, {priority} AS priority FROM ({counts}) AS c"
        f" WHERE v IS NOT NULL ORDER BY 4 DESC, 2 LIMIT {MAX_VALUES + 1})"
    )


def _weighted(field: Field, text: Any, counts: Floats, priority: Floats) -> Tally:
    weights = counts
    if len(text) > MAX_VALUES:
        kept = priority > priority.min()
        text, counts, weights = text[kept], counts[kept], np.maximum(counts[kept], priority.min())
    parse = {"boolean": "true".__eq__, "text": str, "real": float, "year": float}.get(field.reading, int)
    values = [parse(value) for value in text]  # type: ignore[operator]
    order = sorted(range(len(values)), key=values.__getitem__)
    return Tally([values[i] for i in order], weights[order], round((weights / counts).sum()))
