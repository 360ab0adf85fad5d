"""Each aggregate, as SQL over totals that add up hop by hop."""

import math
from collections.abc import Callable
from typing import Protocol

from prmdb.engines.sql import literal
from prmdb.features.feature import Aggregate, Feature
from prmdb.schema.classes import DAY


class Members(Protocol):
    """The rows that a feature's chain reaches from one root row, and that pass its filter."""

    @property
    def code(self) -> str:
        """A member's code, for use inside a total."""

    @property
    def number(self) -> str:
        """A member's value as a number, for use inside a total."""

    @property
    def time(self) -> str:
        """A member's time, for use inside a total."""

    @property
    def now(self) -> str:
        """The root row's time, for use outside a total."""

    def total(self, operation: str, value: str, where: str | None = None) -> str:
        """The `sum`, `min` or `max` of a value over the members. A sum of nothing is 0, the others NULL."""


def _count(feature: Feature, members: Members, where: str | None = None, value: str = "1") -> str:
    """A sum over the members, each weighed by its age if the feature decays."""
    if feature.decay is None:
        return members.total("sum", value, where)
    rate, origin = literal(math.log(2) / feature.decay.half_life), literal(feature.decay.origin)

    def growth(time: str) -> str:
        return f"exp(greatest(least(({time} - {origin}) * {rate}, 300), -300))"

    total = members.total("sum", f"{value} * {growth(members.time)}", where)
    cancels = feature.aggregate in ("mean", "share") and not feature.strength
    return total if cancels else f"{total} / {growth(members.now)}"


def _smoothed(feature: Feature, total: str, count: str) -> str:
    if not feature.strength:
        return f"CAST({total} AS DOUBLE) / nullif({count}, 0)"
    return (
        f"({total} + {literal(feature.prior * feature.strength)}) / ({count} + {literal(feature.strength)})"
    )


def _mean(feature: Feature, members: Members) -> str:
    known = f"{members.number} IS NOT NULL"
    return _smoothed(
        feature, _count(feature, members, known, members.number), _count(feature, members, known)
    )


def _share(feature: Feature, members: Members) -> str:
    matches = _count(feature, members, f"{members.code} = {feature.label}")
    return _smoothed(feature, matches, _count(feature, members, f"{members.code} IS NOT NULL"))


def _or_empty(feature: Feature, members: Members, code: str) -> str:
    """No members is a fact with a code of its own. Members that are all unknown leave the value unknown."""
    return f"CASE WHEN {members.total('sum', '1')} = 0 THEN {feature.levels - 1} ELSE {code} END"


def _mode(feature: Feature, members: Members) -> str:
    counts = [members.total("sum", "1", f"{members.code} = {code}") for code in range(feature.levels - 1)]
    cases = " ".join(f"WHEN {count} THEN {code}" for code, count in enumerate(counts))
    return _or_empty(feature, members, f"CASE nullif(greatest({', '.join(counts)}), 0) {cases} END")


def _median(feature: Feature, members: Members) -> str:
    up_to = [members.total("sum", "1", f"{members.code} <= {code}") for code in range(feature.levels - 1)]
    cases = [f"WHEN {up_to[-1]} = 0 THEN NULL"]
    cases += [f"WHEN 2 * {count} >= {up_to[-1]} THEN {code}" for code, count in enumerate(up_to)]
    return _or_empty(feature, members, f"CASE {' '.join(cases)} END")


AGGREGATES: dict[Aggregate, Callable[[Feature, Members], str]] = {
    "count": _count,
    "mean": _mean,
    "share": _share,
    "mode": _mode,
    "median": _median,
    "sum": lambda feature, members: _count(feature, members, value=members.number),
    "min": lambda _, members: members.total("min", members.number),
    "max": lambda _, members: members.total("max", members.number),
    "since": lambda _, members: f"({members.now} - {members.total('max', members.time)}) / {DAY}",
    # These two follow one-to-one references backwards, where there is at most one member.
    "label": lambda feature, members: _or_empty(feature, members, members.total("max", members.code)),
    "value": lambda _, members: members.total("max", members.number),
}
