"""A class hierarchy: basic subclasses that partition a class's rows, and superclasses that are sets of them."""

from graphlib import TopologicalSorter
from typing import Literal

from prmdb.schema.attributes import Attribute, Condition, Domain, Field
from prmdb.values import Frozen

Origin = Literal["given", "flags", "score"]
Case = tuple[Condition, ...]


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

    def below(self, superclass: str | None) -> list[str]:
        """The direct subclasses of a superclass or, given None, of the whole class."""
        names = dict.fromkeys([*self.superclasses, *self.basic])
        return [name for name in names if superclass in (self.is_a.get(name) or [None])]

    def codes(self, subclass: str) -> tuple[int, ...]:
        """The basic subclasses that make up a subclass."""
        names = {subclass}
        for name in TopologicalSorter(self.is_a).static_order():
            if names.intersection(self.is_a.get(name, ())):
                names.add(name)
        return tuple(code for code, name in enumerate(self.basic) if name in names)
