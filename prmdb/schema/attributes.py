"""Attributes: values read off one row, and the small whole-number codes that models use for them."""

from itertools import pairwise
from typing import Literal

from prmdb.engines.sql import Value, literal, name
from prmdb.schema.classes import DAY, YEAR, epoch
from prmdb.values import Frozen

Reading = Literal["boolean", "integer", "real", "text", "has", "days", "year", "month", "weekday", "hour"]
Operator = Literal["in", "<", "<=", ">", ">="]

OTHER = "other"
_LARGEST = "1e308"


class Field(Frozen):
    """How to read a column: as it is, as part of a date, or as whether its delimited list `has` a token."""

    column: str
    reading: Reading
    token: str = ""
    separator: str = ""

    @property
    def name(self) -> str:
        return (
            self.column
            if self.whole or self.reading in ("year", "days")
            else f"{self.column}:{self.token or self.reading}"
        )

    @property
    def whole(self) -> bool:
        """Whether this is the column's own value."""
        return self.reading in ("boolean", "integer", "real", "text")

    def sql(self, alias: str) -> str:
        cell = f"{alias}.{name(self.column)}"
        match self.reading:
            case "boolean" | "integer":
                return cell
            case "real":  # NaN and the infinities fail the comparison, and so are unknown.
                return f"CASE WHEN abs(CAST({cell} AS DOUBLE)) < {_LARGEST} THEN CAST({cell} AS DOUBLE) END"
            case "text":
                return f"CAST({cell} AS VARCHAR)"
            case "has":
                edge, wanted = literal(self.separator), literal(self.separator + self.token + self.separator)
                return f"(strpos({edge} || CAST({cell} AS VARCHAR) || {edge}, {wanted}) > 0)"
            case "days":
                return f"({epoch(cell)} / {DAY})"
            case "year":
                return f"(1970 + {epoch(cell)} / {YEAR})"
        return f"EXTRACT({'ISODOW' if self.reading == 'weekday' else self.reading.upper()} FROM {cell})"


class Condition(Frozen):
    """A test of one field. Only `in` takes several values."""

    field: Field
    operator: Operator
    values: tuple[Value, ...]

    def sql(self, alias: str) -> str:
        return f"{self.field.sql(alias)} {self.operator.upper()} ({', '.join(map(literal, self.values))})"


class Domain(Frozen):
    """An attribute's labels, coded from 0.

    With `cuts`, code i is the bin from `cuts[i - 1]` up to but not including `cuts[i]`, and its label is the
    bin's mean. With `pooled`, one more code after the labels stands for every other value.
    """

    labels: tuple[Value, ...]
    ordered: bool = False
    cuts: tuple[float, ...] = ()
    pooled: bool = False
    extent: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not self.labels or (self.cuts and (len(self.cuts) + 1 != len(self.labels) or not self.extent)):
            raise ValueError("a domain needs labels, and one more bin than cuts")

    @property
    def size(self) -> int:
        return len(self.labels) + self.pooled

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """What each code is worth, where the labels are ordered numbers."""
        if not self.ordered or self.pooled or any(isinstance(label, str | bool) for label in self.labels):
            return None
        return tuple(map(float, self.labels))

    @property
    def edges(self) -> tuple[float, ...]:
        """The bins' bounds, from the least value seen to the greatest."""
        return (self.extent[0], *self.cuts, self.extent[1]) if self.cuts and self.extent else ()

    @property
    def names(self) -> list[str]:
        """Each code as text. A bin is named by its range."""
        if self.cuts:
            return [f"{low}..{high}" for low, high in pairwise(_short(self.edges))]
        return [spell(label) for label in self.labels] + [OTHER] * self.pooled

    def code_sql(self, value: str) -> str:
        """SQL for a value's code. A label never seen is the pooled one if there is one, else unknown."""
        numbers = self.numbers
        if self.cuts:
            return bin_sql(value, self.cuts)
        if numbers and len(numbers) > 1 and max(map(abs, numbers)) < 2**52:  # The nearest label will do.
            return bin_sql(value, tuple((low + high) / 2 for low, high in pairwise(numbers)))
        cases = " ".join(f"WHEN {literal(label)} THEN {code}" for code, label in enumerate(self.labels))
        if self.pooled:
            cases += f" ELSE CASE WHEN {value} IS NOT NULL THEN {len(self.labels)} END"
        return f"CASE {value} {cases} END"


def _short(numbers: tuple[float, ...]) -> list[str]:
    """Numbers as text, with five digits or as many more as keep them apart. Whole parts are never rounded."""
    for digits in range(5, 18):
        texts = [f"{number:.{max(digits, min(len(f'{abs(number):.0f}'), 15))}g}" for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts


def bin_sql(value: str, cuts: tuple[float, ...]) -> str:
    """SQL for how many of the ascending `cuts` a value reaches. NULL stays NULL."""
    below = "".join(f" WHEN {value} < {literal(cut)} THEN {code}" for code, cut in enumerate(cuts))
    return f"CASE{below} WHEN {value} IS NOT NULL THEN {len(cuts)} END"


def spell(label: Value) -> str:
    """A label as text: `true`, `4` and `4.5`."""
    if isinstance(label, bool):
        return str(label).lower()
    return f"{label:.12g}" if isinstance(label, float) else str(label)


class Attribute(Frozen):
    """A coded property of a class's rows.

    With `cases` it is a row's subclass: its code is that of the first case whose conditions all hold, or the
    pooled code if none does. `field` then only names it.
    """

    table: str
    field: Field
    domain: Domain
    cases: tuple[tuple[Condition, ...], ...] = ()

    @property
    def column(self) -> str:
        return self.field.column

    @property
    def name(self) -> str:
        return f"{self.table}.{self.field.name}"

    @property
    def columns(self) -> set[str]:
        """The columns that it reads."""
        return {test.field.column for case in self.cases for test in case} if self.cases else {self.column}

    def code_sql(self, alias: str) -> str:
        if not self.cases:
            return self.domain.code_sql(self.field.sql(alias))
        tests = [" AND ".join(test.sql(alias) for test in case) or "TRUE" for case in self.cases]
        return (
            f"CASE {' '.join(f'WHEN {test} THEN {i}' for i, test in enumerate(tests))} ELSE {len(tests)} END"
        )

    def number_sql(self, alias: str) -> str:
        """SQL for the value as a number. Labels that are not numbers count by their codes."""
        is_number = self.domain.numbers or self.field.reading == "days"
        return f"CAST({self.field.sql(alias) if is_number else self.code_sql(alias)} AS DOUBLE)"
