"""The table term: a weight per label for each seen combination of a few discrete features."""

import math

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature
from prmdb.model.scoring import ScoreQuery
from prmdb.model.term import Term
from prmdb.model.weights import Weights
from prmdb.schema.attributes import bin_sql
from prmdb.values import Frozen


class Axis(Frozen):
    """A feature as a digit: 0 where it is unknown, else 1 more than its code or the number of `cuts` it reaches."""

    feature: Feature
    cuts: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not self.feature.is_number:
            raise ValueError("an axis needs a number or a code")

    @property
    def radix(self) -> int:
        return 1 + (self.feature.levels or len(self.cuts) + 1)

    def digits(self, values: Floats) -> Ints:
        codes = values if self.feature.levels else np.searchsorted(self.cuts, values, side="right")
        return np.where(np.isnan(values), 0, codes + 1).astype(np.int64)

    def sql(self, value: str) -> str:
        code = value if self.feature.levels else bin_sql(value, self.cuts)
        return f"coalesce(CAST({code} AS BIGINT) + 1, 0)"


class TableTerm(Term, tag="table"):
    """A combination's key is its digits read as one number, the first axis most significant.

    A combination without weights scores 0. With no axes, the term is the same for every row.
    """

    axes: tuple[Axis, ...]
    weights: Weights

    def __post_init__(self) -> None:
        if self.weights.by_text or self.cells >= 2**62:
            raise ValueError("a table's keys must be 64-bit numbers")

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(axis.feature for axis in self.axes)

    @property
    def width(self) -> int:
        return self.weights.width

    @property
    def cells(self) -> int:
        return math.prod(axis.radix for axis in self.axes)

    def scores(self, batch: Batch) -> Floats:
        keys: Ints = np.zeros(batch.size, np.int64)
        for axis in self.axes:
            keys = keys * axis.radix + axis.digits(batch.numbers[axis.feature])
        return self.weights.lookup(keys)

    def sql(self, query: ScoreQuery) -> list[str]:
        key = "0"
        for position, axis in enumerate(self.axes):
            digit = axis.sql(query.value(axis.feature))
            key = f"({key}) * {axis.radix} + {digit}" if position else digit
        return query.lookup(self.weights, query.let(key) if self.axes else key, self.cells)


def constant(scores: Floats) -> TableTerm:
    """The term that gives every row the same scores."""
    return TableTerm((), Weights(np.asarray(scores)[None, :]))
