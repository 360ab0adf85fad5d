"""A class hierarchy: basic subclasses that partition a class's rows, and superclasses that are sets of them."""

from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from typing import Literal

from prmdb.schema.attributes import Attribute, Condition, Domain, Field, spell
from prmdb.values import Frozen

Origin = Literal["given", "flags", "score"]
Case = tuple[Condition, ...]

_MOST_SPELLED = 5  # values of one condition


class Hierarchy(Frozen):
    """`indicator` is each row's basic subclass, and `is_a` names each subclass's direct superclasses.

    A basic subclass may be a superclass too. It then holds the rows that its own subclasses leave.
    """

    indicator: Attribute
    origin: Origin
    is_a: dict[str, tuple[str, ...]] = {}

    def __post_init__(self) -> None:
        if len(self.indicator.cases) + 1 != len(self.basic):
            raise ValueError("every basic subclass but the last needs a case")
        TopologicalSorter(self.is_a).prepare()

    @classmethod
    def of(
        cls, table: str, cases: dict[str, Case], origin: Origin, is_a: dict[str, tuple[str, ...]]
    ) -> "Hierarchy":
        """A row belongs to the first of `cases` that it meets, or else to `other`."""
        domain = Domain(tuple(cases), pooled=True)
        return cls(Attribute(table, Field("class", "text"), domain, tuple(cases.values())), origin, is_a)

    @property
    def table(self) -> str:
        return self.indicator.table

    @property
    def basic(self) -> list[str]:
        """The basic subclasses, by code."""
        return self.indicator.domain.names

    @property
    def superclasses(self) -> list[str]:
        """Each comes after its own."""
        named = {name for names in self.is_a.values() for name in names}
        return [name for name in TopologicalSorter(self.is_a).static_order() if name in named]

    @property
    def subclasses(self) -> list[str]:
        """The superclasses, then the other basic subclasses."""
        return list(dict.fromkeys([*self.superclasses, *self.basic]))

    def below(self, superclass: str | None) -> list[str]:
        """The direct subclasses of a superclass or, given None, of the whole class."""
        return [name for name in self.subclasses if superclass in (self.is_a.get(name) or [None])]

    def rule(self, subclass: str) -> str:
        """Which rows a basic subclass takes, of those that earlier ones leave. Any other has no rule."""
        rules = [" and ".join(map(_rule, case)) for case in self.indicator.cases] + ["every other row"]
        return dict(zip(self.basic, rules, strict=True)).get(subclass, "")

    def codes(self, subclass: str) -> tuple[int, ...]:
        """The basic subclasses that make up a subclass."""
        names = {subclass}
        for name in TopologicalSorter(self.is_a).static_order():
            if names.intersection(self.is_a.get(name, ())):
                names.add(name)
        return tuple(code for code, name in enumerate(self.basic) if name in names)


def _rule(test: Condition) -> str:
    if len(test.values) == 1 and isinstance(test.values[0], bool):
        return test.field.name if test.values[0] else f"not {test.field.name}"
    is_date = test.field.reading == "days"
    values = [
        f"{datetime(1970, 1, 1) + timedelta(float(value))}".removesuffix(" 00:00:00")
        if is_date
        else spell(value)
        for value in test.values
    ]
    if len(values) > _MOST_SPELLED:
        values[_MOST_SPELLED - 1 :] = [f"{len(values) - _MOST_SPELLED + 1:,} others"]
    return f"{test.field.name} {'is' if test.operator == 'in' else test.operator} {' or '.join(values)}"
