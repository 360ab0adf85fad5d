"""The terms of LFL: each member's own tendency, their latent interaction, and a member's moods in time."""

from typing import Any

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.engines.sql import literal
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature
from prmdb.features.wording import describe
from prmdb.model.members import Members
from prmdb.model.scoring import ScoreQuery
from prmdb.model.term import Term
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.classes import DAY, Layout
from prmdb.values import replace

_CELLS = 2**17  # weights gathered at once, few enough to stay in the processor's cache


def link_attribute(table: str) -> Attribute:
    """The target of links without labels. It reads no column: every row of the table is a pair that exists."""
    return Attribute(table, Field("exists", "boolean"), Domain((True, False)), cases=((),))


class MemberTerm(Term, tag="member"):
    """A member's bias for each label."""

    members: Members

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.members.features

    @property
    def width(self) -> int:
        return self.members.weights.width

    @property
    def name(self) -> str:
        return self.members.key.name

    def reason(self, layout: Layout) -> str:
        return describe(layout, self.members.key)

    def scores(self, batch: Batch) -> Floats:
        return self.members.rows(batch)

    def sql(self, query: ScoreQuery) -> list[str]:
        weights = query.let(self.members.sql(query))
        return [f"CAST({weights}[{i + 1}] AS DOUBLE)" for i in range(self.width)]

    def values(self, batch: Batch) -> list[Any]:
        return _spelled(self.members, batch)

    def scaled(self, weight: float) -> "MemberTerm":
        return MemberTerm(self.members.mapped(weight * np.eye(self.width)))


class LatentTerm(Term, tag="latent"):
    """`Σ_l scales[l] * (left[l] · right[l])`, where a member's weights are L components of one length.

    With a matrix per label, `left` holds each vector times each matrix, and `right` has a single component.
    `unmixed` and `matrices` [L, rank²] then keep what `left` was made of, so that training can go on.
    """

    left: Members
    right: Members
    scales: Weights
    unmixed: Members | None = None
    matrices: Weights | None = None

    def __post_init__(self) -> None:
        size = self.left.weights.width
        if (
            not len(self.scales)
            or size % len(self.scales)
            or self.right.weights.width not in (size, self.rank)
        ):
            raise ValueError("both sides of a latent term need vectors of one length")

    @property
    def rank(self) -> int:
        return self.left.weights.width // len(self.scales)

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.left.features + self.right.features

    @property
    def width(self) -> int:
        return self.scales.width

    @property
    def name(self) -> str:
        return f"{self.left.key.name} × {self.right.key.name}"

    def reason(self, layout: Layout) -> str:
        left, right = (describe(layout, side.key).removesuffix(" itself") for side in (self.left, self.right))
        return f"how {left} and {right} suit each other"

    def scores(self, batch: Batch) -> Floats:
        products = np.empty((batch.size, len(self.scales)))
        sides = [members.gatherer(batch) for members in (self.left, self.right)]
        step = max(16, _CELLS // self.left.weights.width)
        for start in range(0, batch.size, step):
            rows = slice(start, start + step)
            left, right = (gather(rows).astype(np.float64) for gather in sides)
            products[rows] = np.vecdot(
                left.reshape(len(left), -1, self.rank), right.reshape(len(left), -1, self.rank)
            )
        return products @ self.scales.values

    def sql(self, query: ScoreQuery) -> list[str]:
        sides = [(members.sql(query), members.weights.width) for members in (self.left, self.right)]
        products = []
        for start in range(0, self.left.weights.width, self.rank):
            vectors = [
                side if size == self.rank else f"({side})[{start + 1}:{start + self.rank}]"
                for side, size in sides
            ]
            products.append(query.let(f"list_inner_product({', '.join(vectors)})"))
        return [
            _sum(
                [f"{z} * {literal(scale)}" for z, scale in zip(products, column, strict=True) if scale]
                or ["0"]
            )
            for column in self.scales.values.T.tolist()
        ]

    def values(self, batch: Batch) -> list[Any]:
        return list(map(", ".join, zip(_spelled(self.left, batch), _spelled(self.right, batch), strict=True)))

    def scaled(self, weight: float) -> "LatentTerm":
        return replace(self, scales=Weights(self.scales.values * weight))


class PeriodTerm(Term, tag="period"):
    """A member's bias for each label within one period of time. It is 0 in a period that training did not see.

    There are `count` periods of `seconds` each, from number `first` on. `places` numbers the members,
    and the key of `weights` is `place * count + period`.
    """

    key: Feature
    time: Feature
    unit: float
    seconds: int
    first: int
    count: int
    places: Weights
    weights: Weights

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.key, self.time

    @property
    def width(self) -> int:
        return self.weights.width

    @property
    def name(self) -> str:
        length = {1: "second", DAY: "day"}.get(self.seconds)
        length = length or (
            f"{self.seconds // DAY} days" if self.seconds > DAY else f"{self.seconds // 60} minutes"
        )
        return f"{self.key.name} in the same {length}"

    def reason(self, layout: Layout) -> str:
        return self.name.replace(self.key.name, describe(layout, self.key).removesuffix(" itself"), 1)

    def scores(self, batch: Batch) -> Floats:
        places = self.places.find(batch.keys[self.key]).astype(np.int64)
        periods = period_numbers(batch.numbers[self.time], self.unit, self.seconds) - self.first
        inside = (places >= 0) & (periods >= 0) & (periods < self.count)
        return self.weights.lookup(np.where(inside, places * self.count + periods, -1))

    def sql(self, query: ScoreQuery) -> list[str]:
        place = f"CAST({query.row(self.places, query.value(self.key))}[1] AS BIGINT)"
        number = period_sql(query.value(self.time), self.unit, self.seconds)
        period = query.let(f"{number} - {literal(float(self.first))}")
        inside = f"CASE WHEN {period} >= 0 AND {period} < {self.count} THEN CAST({period} AS BIGINT) END"
        return query.lookup(self.weights, f"{place} * {self.count} + {inside}")

    def values(self, batch: Batch) -> list[Any]:
        return [self.key.spell(key) for key in batch.keys[self.key].to_pylist()]

    def scaled(self, weight: float) -> "PeriodTerm":
        return replace(self, weights=Weights(self.weights.values * weight, self.weights.keys))


_ROUNDING = 1e-3  # A whole second that came by way of days must not fall just short of itself.
NO_PERIOD = -(2**62)


def period_numbers(times: Floats, unit: float, seconds: int) -> Ints:
    """The period since 1970 of each time, which counts in `unit` seconds, or NO_PERIOD where it is unknown."""
    periods = np.floor((times * unit + _ROUNDING) / seconds)
    return np.where(np.abs(periods) < 2**52, periods, NO_PERIOD).astype(np.int64)


def period_sql(time: str, unit: float, seconds: int) -> str:
    """`period_numbers` as SQL, with NULL where the time is unknown."""
    return f"floor(({time} * {literal(unit)} + {literal(_ROUNDING)}) / {seconds})"


def _spelled(members: Members, batch: Batch) -> list[str]:
    keys = batch.keys[members.key]
    return [
        members.key.spell(key) + ("" if place >= 0 or key is None else " (unseen)")
        for key, place in zip(keys.to_pylist(), members.weights.find(keys), strict=True)
    ]


def _sum(parts: list[str]) -> str:
    """Bracketed in halves, since a long flat sum is too deep for a database's parser."""
    if len(parts) <= 32:
        return " + ".join(parts)
    return f"({_sum(parts[: len(parts) // 2])}) + ({_sum(parts[len(parts) // 2 :])})"
