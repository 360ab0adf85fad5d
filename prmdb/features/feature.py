"""A feature: a slot chain, an attribute at its end, an optional filter and an aggregate."""

from collections.abc import Iterator
from typing import Literal

from prmdb.engines.sql import Value
from prmdb.schema.attributes import Attribute, spell
from prmdb.schema.classes import DAY, Chain, Layout
from prmdb.values import Frozen

Aggregate = Literal[
    "label", "value", "age", "key",  # of the one row that the chain reaches
    "count", "mode", "median", "mean", "sum", "min", "max", "share", "since", "bag",
]  # fmt: skip

CODED: tuple[Aggregate, ...] = ("label", "mode", "median")
EMPTY = "none"


class Filter(Frozen):
    """The rows whose coded `feature`, on a forward chain, is one of `codes`. A subclass is such a set."""

    feature: "Feature"
    codes: tuple[int, ...]
    title: str = ""  # the name of the set as a whole, if it has one

    @property
    def name(self) -> str:
        subject = self.feature.name.removeprefix(self.feature.table + ".")
        values = [self.title] if self.title else [self.feature.level_names[code] for code in self.codes]
        quoted = ", ".join(f"'{value}'" for value in values)
        return f"{subject} = {quoted}" if len(values) == 1 else f"{subject} in ({quoted})"

    def sql(self, code: str) -> str:
        return f"{code} IN ({', '.join(map(str, self.codes))})"


class Decay(Frozen):
    """Weigh a row by half for each `half_life` of its age. `origin` keeps the powers in range. In seconds."""

    half_life: float
    origin: float


class Feature(Frozen):
    """A value for each row of `table`. Where several paths lead to one row, it counts once for each.

    A `share` is of the code `label`. A share or a mean starts from `strength` imagined rows whose value is
    `prior`. A `protected` feature never sees the root row's own cell: see `prmdb.features.reduction`.
    In a bag `by` an ordered attribute, a row counts for or against its item as it is above or below the middle.
    """

    table: str
    chain: Chain = ()
    attribute: Attribute | None = None
    aggregate: Aggregate = "label"
    label: int = 0
    filter: Filter | None = None
    prior: float = 0.0
    strength: float = 0.0
    decay: Decay | None = None
    protected: bool = False
    by: Attribute | None = None

    def __post_init__(self) -> None:
        if [slot.source for slot in self.chain] != [self.table, *(slot.target for slot in self.chain)][:-1]:
            raise ValueError("a chain's slots must follow one another")
        if self.attribute.table != self.end if self.attribute else self.aggregate not in _OF_ROWS:
            raise ValueError("a feature needs an attribute of the class at its chain's end")
        if self.aggregate == "share" and not (
            0 <= self.prior <= 1 and self.attribute and 0 <= self.label < self.attribute.domain.size
        ):
            raise ValueError("a share needs one of its attribute's labels, and a prior from 0 to 1")

    @property
    def end(self) -> str:
        return self.chain[-1].target if self.chain else self.table

    @property
    def forward(self) -> bool:
        """Whether the chain has no inverse slot."""
        return not any(slot.inverse for slot in self.chain)

    @property
    def is_number(self) -> bool:
        """Whether each row has one number or code."""
        return self.aggregate not in ("key", "bag")

    @property
    def levels(self) -> int:
        """The number of codes of a coded feature. Beyond an inverse slot, the last means no rows at all."""
        if self.aggregate not in CODED or self.attribute is None:
            return 0
        return self.attribute.domain.size + (not self.forward)

    @property
    def level_names(self) -> list[str]:
        return [*self.attribute.domain.names, EMPTY][: self.levels] if self.attribute else []

    @property
    def name(self) -> str:
        """Such as `median(vote.person.vote[movie.class = 'comedy'].score)`."""
        is_share = self.aggregate == "share" and self.attribute
        return self._named(self.aggregate, f" = '{is_share.domain.names[self.label]}'" if is_share else "")

    @property
    def group_name(self) -> str:
        """The name that the shares of all an attribute's labels have in common. Other features keep their own."""
        return self._named("shares", "") if self.aggregate == "share" else self.name

    def _named(self, function: str, label: str) -> str:
        path = ".".join([self.table, *(slot.name for slot in self.chain)])
        path += f"[{self.filter.name}]" if self.filter else ""
        path += f".{self.attribute.field.name}{label}" if self.attribute else ""
        path += f" by {self.by.field.name}" if self.by else ""
        if self.decay:
            return f"recent_{function}({path}, {self.decay.half_life / DAY:.3g} days)"
        return path if function in ("label", "value", "key") else f"{function}({path})"

    def spell(self, value: Value | None) -> str:
        """One of this feature's values, as text."""
        if value is None or value != value:
            return "unknown"
        if self.levels:
            return self.level_names[int(value)]
        return spell(float(f"{value:.6g}")) if isinstance(value, float) else spell(value)

    def reads(self, layout: Layout) -> Iterator[tuple[str, str]]:
        """Each (table, column) that computing this feature may touch."""
        tables = [self.table, *(slot.target for slot in self.chain)]
        times = [(table, time) for table in tables if (time := layout[table].time)]
        for slot in [*self.chain, *(slot for _, time in times for slot in time.chain)]:
            yield from ((side.source, column) for side in (slot, slot.reverse) for column in side.columns)
        yield from ((time.chain[-1].target if time.chain else table, time.column) for table, time in times)
        for attribute in filter(None, [self.attribute, self.by]):
            yield from ((self.end, column) for column in attribute.columns)
        if self.filter:
            yield from self.filter.feature.reads(layout)


_OF_ROWS = ("key", "count", "since")


def own(attribute: Attribute) -> Feature:
    """An attribute's code, as a feature of its own row."""
    return Feature(attribute.table, attribute=attribute)
