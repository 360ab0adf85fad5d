"""Predictions for a few pairs of known members, straight from the weights, with no query at all."""

from typing import Any

import numpy as np
import pyarrow as pa

from prmdb.arrays import softmax
from prmdb.engines.base import Engine
from prmdb.engines.sql import names
from prmdb.features.batch import Batch
from prmdb.model.dyadic import Dyadic
from prmdb.model.fitted import Fitted
from prmdb.model.latent import MemberTerm, PeriodTerm
from prmdb.model.table import TableTerm
from prmdb.tasks.columns import beside, key_columns, label_probabilities, point_columns, typed

MOST_ROWS = 256


def bare_pairs(fitted: Fitted, rows: Any) -> pa.Table | None:
    """`rows` as a table, if they are few and hold just the two references of a model that reads nothing further."""
    terms = fitted.cpds[0].terms
    slots = [term.members.slot for term in terms if isinstance(term, MemberTerm)]
    if (
        len(slots) != 2
        or fitted.kind != "lfl"
        or any(len(s.columns) > 1 or s.reference.as_text for s in slots)
    ):
        return None
    if any(isinstance(term, PeriodTerm) and term.time.chain for term in terms):
        return None
    if isinstance(rows, dict):
        rows = [rows]
    try:
        if isinstance(rows, list) and len(rows) <= MOST_ROWS and all(isinstance(row, dict) for row in rows):
            rows = pa.Table.from_pylist(rows) if all(row.keys() == rows[0].keys() for row in rows) else None
        elif hasattr(rows, "iloc") and len(rows) <= MOST_ROWS:  # a pandas DataFrame
            rows = pa.table(rows)
    except (TypeError, ValueError, OverflowError, pa.ArrowException):
        return None
    if not isinstance(rows, pa.Table) or not 0 < rows.num_rows <= MOST_ROWS:
        return None
    given = [column for column in rows.column_names if column != fitted.attribute().column]
    return rows if sorted(given) == sorted(slot.columns[0] for slot in slots) else None


class Instant:
    """What a model needs at hand to answer `bare_pairs`. Whatever else a dyad's row would say is unknown."""

    def __init__(self, engine: Engine, fitted: Fitted) -> None:
        self._target = target = fitted.attribute()
        layout, model = fitted.layout, Dyadic.of_model(fitted, "predict")
        self._factors = model.factors()
        self._columns = [members.slot.columns[0] for members in model.sides]
        self._places = [
            {key: i for i, key in enumerate(side.weights.keys.to_pylist())} for side in model.sides
        ]
        tables = [term for term in model.others if isinstance(term, TableTerm)]
        unknown = Batch(1, {feature: np.full(1, np.nan) for term in tables for feature in term.features})
        self._rest = sum(term.scores(unknown) for term in tables)
        self._labels = typed(engine, layout, target, list(target.domain.labels))
        self._keys = key_columns(layout[target.table], target)
        self._types = engine.fetch(
            f"SELECT {names(self._keys)} FROM {layout.relation(target.table)} AS t LIMIT 0"
        ).schema

    def predict(self, pairs: pa.Table) -> pa.Table | None:
        """None where a member is unseen, or a key would have to be converted: those need the database."""
        weights = []
        for column, places, table in zip(self._columns, self._places, self._factors.members, strict=True):
            given = pairs[column]
            if not pa.types.is_signed_integer(given.type) and not pa.types.is_string(given.type):
                return None
            found = [places.get(key, -1) for key in given.to_pylist()]
            if min(found) < 0 or (
                column in self._keys and not _alike(given.type, self._types.field(column).type)
            ):
                return None
            weights.append(table[found].astype(np.float64))
        keys = {
            title: pairs[column]
            if column in self._columns
            else pa.nulls(len(pairs), self._types.field(column).type)
            for column, title in self._keys.items()
        }
        chances = softmax(self._factors.scores(*weights) + self._rest)
        return beside(
            pa.table(keys),
            point_columns(self._target, self._labels, chances) | label_probabilities(self._target, chances),
        )


def _alike(given: pa.DataType, stored: pa.DataType) -> bool:
    return bool(given == stored or (pa.types.is_integer(given) and pa.types.is_integer(stored)))
