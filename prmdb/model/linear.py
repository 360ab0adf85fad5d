"""Linear terms: a weight per label for each number in a feature, dense or sparse."""

from itertools import pairwise
from typing import Any

import numpy as np

from prmdb.arrays import Floats
from prmdb.engines.sql import literal
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature
from prmdb.features.wording import describe
from prmdb.model.scoring import ScoreQuery
from prmdb.model.term import Term
from prmdb.model.weights import Weights
from prmdb.schema.classes import Layout
from prmdb.values import Frozen


class Scale(Frozen):
    """A number's input to a linear term: straight lines through the points, and flat beyond them.

    With no points, the number is its own input. An unknown number's input is 0.
    """

    feature: Feature
    xs: tuple[float, ...] = ()
    ys: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.xs) != len(self.ys) or any(low >= high for low, high in pairwise(self.xs)):
            raise ValueError("a scale's points must ascend")
        if not self.feature.is_number:
            raise ValueError("a scale needs a number")

    def inputs(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), 0.0, np.interp(values, self.xs, self.ys) if self.xs else values)

    def sql(self, value: str) -> str:
        if not self.xs:
            return f"coalesce({value}, 0)"
        cases = [
            f"WHEN {value} IS NULL THEN 0 WHEN {value} <= {literal(self.xs[0])} THEN {literal(self.ys[0])}"
        ]
        for (x0, y0), (x1, y1) in pairwise(zip(self.xs, self.ys, strict=True)):
            line = f"{literal(y0)} + ({value} - {literal(x0)}) * {literal((y1 - y0) / (x1 - x0))}"
            cases.append(f"WHEN {value} < {literal(x1)} THEN {line}")
        return f"CASE {' '.join(cases)} ELSE {literal(self.ys[-1])} END"


class LinearTerm(Term, tag="linear"):
    """Row i of `weights` multiplies input i. Several inputs are the shares of one attribute's labels."""

    scales: tuple[Scale, ...]
    weights: Weights

    def __post_init__(self) -> None:
        if not self.scales or len(self.scales) != len(self.weights):
            raise ValueError("a linear term needs a row of weights for each input")

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(scale.feature for scale in self.scales)

    @property
    def width(self) -> int:
        return self.weights.width

    @property
    def name(self) -> str:
        first = self.features[0]
        if len(self.scales) == 1 or first.aggregate != "share":
            return ", ".join(feature.name for feature in self.features)
        return first.group_name

    def reason(self, layout: Layout) -> str:
        first = self.features[0]
        return (
            describe(layout, first, every_label=True)
            if self.name == first.group_name
            else super().reason(layout)
        )

    def values(self, batch: Batch) -> list[Any]:
        """Of several shares, each row's largest."""
        first = self.features[0]
        if len(self.scales) == 1 or first.aggregate != "share" or first.attribute is None:
            return super().values(batch)
        shares = np.column_stack([batch.numbers[feature] for feature in self.features])
        names = first.attribute.domain.names
        largest = zip(shares.argmax(axis=1).tolist(), shares.max(axis=1).tolist(), strict=True)
        return [
            f"{share:.0%} {names[self.features[i].label]}" if share == share else "unknown"
            for i, share in largest
        ]

    def scores(self, batch: Batch) -> Floats:
        inputs = np.column_stack([scale.inputs(batch.numbers[scale.feature]) for scale in self.scales])
        return inputs @ self.weights.values

    def sql(self, query: ScoreQuery) -> list[str]:
        inputs = [query.let(scale.sql(query.value(scale.feature))) for scale in self.scales]
        return [
            " + ".join(f"{value} * {literal(weight)}" for value, weight in zip(inputs, column, strict=True))
            for column in self.weights.values.T.tolist()
        ]


class KeyTerm(Term, tag="key"):
    """A weight per label for each row that a forward chain may reach: that row's own tendency."""

    feature: Feature
    weights: Weights

    def __post_init__(self) -> None:
        if self.feature.aggregate != self.__struct_config__.tag:
            raise ValueError("a key term needs a key, and a bag term a bag")

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.feature,)

    @property
    def width(self) -> int:
        return self.weights.width

    def scores(self, batch: Batch) -> Floats:
        return self.weights.lookup(batch.keys[self.feature])

    def sql(self, query: ScoreQuery) -> list[str]:
        return query.lookup(self.weights, query.value(self.feature))


class BagTerm(KeyTerm, tag="bag"):
    """A weight per label for each item that a many-valued chain may reach, over a vector of length 1."""

    def scores(self, batch: Batch) -> Floats:
        bag = batch.bags[self.feature]
        entries = self.weights.lookup(bag.items).T * bag.weights
        return np.column_stack([np.bincount(bag.rows, column, batch.size) for column in entries])

    def sql(self, query: ScoreQuery) -> list[str]:
        return query.bag(self.feature, self.weights)

    def values(self, batch: Batch) -> list[Any]:
        """Each row's number of items, and the three that weigh most."""
        bag = batch.bags[self.feature]
        order = np.lexsort((-np.ptp(self.weights.lookup(bag.items), axis=1), bag.rows))
        items = bag.items.take(order)
        bounds = np.searchsorted(bag.rows[order], np.arange(batch.size + 1))
        return [
            ", ".join(map(str, items[start : min(stop, start + 3)].to_pylist()))
            + (f" and {stop - start - 3:,} more" if stop - start > 3 else "" if stop > start else "none")
            for start, stop in pairwise(bounds.tolist())
        ]
