"""Whether a structure's ground network is acyclic for every database."""

from collections.abc import Hashable, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Literal, TypeVar

from prmdb.features.chains import is_earlier
from prmdb.features.feature import Feature
from prmdb.schema.classes import Layout

Colour = Literal["yellow", "green", "red"]
Dependency = tuple[Hashable, Hashable, Colour]  # parent, child
Node = TypeVar("Node", bound=Hashable)


def colour(layout: Layout, feature: Feature) -> Colour:
    """Yellow within one row, green from strictly earlier rows, and red otherwise."""
    if not feature.chain:
        return "yellow"
    return "green" if is_earlier(layout, feature.table, feature.chain) else "red"


def is_legal(dependencies: Iterable[Dependency]) -> bool:
    """Whether every cycle has a green edge and no red one."""
    dependencies = list(dependencies)
    children: dict[Hashable, set[Hashable]] = {}
    timeless: TopologicalSorter[Hashable] = TopologicalSorter()
    for parent, child, shade in dependencies:
        children.setdefault(parent, set()).add(child)
        if shade != "green":
            timeless.add(child, parent)
    try:
        timeless.prepare()
    except CycleError:
        return False
    if all(shade != "green" or parent == child for parent, child, shade in dependencies):
        return True
    return not any(
        shade == "red" and parent in reached(children, child) for parent, child, shade in dependencies
    )


def reached(children: dict[Node, set[Node]], start: Node) -> set[Node]:
    """A node and its descendants."""
    found, waiting = {start}, [start]
    while waiting:
        new = children.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
