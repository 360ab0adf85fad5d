"""The charts as plain values, which charts.html draws. A place is a share of an axis, from 0 to 100."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats

_UNITS = [("G", 1e9), ("M", 1e6), ("k", 1e3)]


def number(value: float) -> str:
    """Three significant digits, or a whole number with its thousands marked."""
    if isinstance(value, int) or 999.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.3g}"


@dataclass(frozen=True)
class Range:
    """An axis, in shares or in plain numbers."""

    low: float
    high: float
    percent: bool = False

    @classmethod
    def around(cls, values: "Iterable[float] | Floats", *, percent: bool = False) -> "Range":
        low, high = min(values := list(values)), max(values)
        margin = 0.0 if high - low > 1e-9 * max(abs(high), 1) else max(abs(high) / 20, 0.01)
        return cls(float(low - margin), float(high + margin), percent)

    def at_least(self, span: float) -> "Range":
        """The axis, widened on both sides if it is shorter than `span`. Shares stay between 0 and 1."""
        margin = max(span - (self.high - self.low), 0) / 2
        least, most = (0, 1) if self.percent else (-math.inf, math.inf)
        return Range(max(self.low - margin, least), min(self.high + margin, most), self.percent)

    def place(self, value: float) -> float:
        return float(100 * (value - self.low) / (self.high - self.low))

    def spell(self, value: float) -> str:
        if not self.percent:
            return number(value)
        return f"{value:.1%}" if value >= 0.01 else f"{100 * value:.2g}%" if value >= 1e-5 else "< 0.001%"

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The place and the text of a few round values."""
        least = (self.high - self.low) / 5
        unit = 10 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        largest = max(-self.low, self.high)
        # Thousands are shortened only from ten thousand on, since smaller numbers may be years.
        sign, size = next((unit for unit in _UNITS if largest >= 10 * unit[1]), ("", 1))
        sign, size = ("%", 0.01) if self.percent else (sign, size)
        return [(self.place(value), f"{value / size:.10g}{sign}") for value in values.tolist()]


@dataclass(frozen=True)
class Line:
    """The effect along one number. The points are quantiles, so they also show where the rows are."""

    kind = "line"
    x: Range
    points: list[tuple[float, float]]

    @property
    def values(self) -> list[float]:
        return [value for _, value in self.points]


@dataclass(frozen=True)
class Bars:
    """The effect of each case. `caption` says which cases, if not all."""

    kind = "bars"
    bars: list[tuple[str, float]]
    caption: str = ""

    @property
    def values(self) -> list[float]:
        return [value for _, value in self.bars]


@dataclass(frozen=True)
class Grid:
    """The effect of each pair of cases. None marks a pair that no row has."""

    kind = "grid"
    columns: list[str]
    rows: list[tuple[str, list[float | None]]]
    caption: str

    @property
    def values(self) -> list[float]:
        return [value for _, row in self.rows for value in row if value is not None]


Chart = Line | Bars | Grid
