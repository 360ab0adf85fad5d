"""A model's class hierarchies at a terminal: each as a tree, with every subclass's rows and parents."""

from rich.text import Text
from rich.tree import Tree

from prmdb.errors import printable
from prmdb.model.fitted import Fitted
from prmdb.model.hierarchy import Hierarchy
from prmdb.views.terminal import console

_ORIGINS = {
    "given": "as stated",
    "flags": "by the most common flag combinations",
    "score": "learned by score",
}


def print_hierarchies(fitted: Fitted, *, parents: bool = True) -> None:
    """Print nothing for a model that has none."""
    for hierarchy in fitted.hierarchies:
        console().print()
        console().print(_tree(hierarchy, _parents(fitted, hierarchy) if parents else {}))


def _tree(hierarchy: Hierarchy, parents: dict[str, list[str]]) -> Tree:
    """A subclass with several superclasses stands in full under the first, and by name under the others."""
    drawn: set[str] = set()

    def grow(branch: Tree, superclass: str | None) -> Tree:
        for subclass in hierarchy.below(superclass):
            is_new = subclass not in drawn
            drawn.add(subclass)
            label = Text.assemble((printable(subclass), "bold"), "  ")
            label.append(printable(hierarchy.rule(subclass)) if is_new else "(see above)", "dim")
            for line in parents.get(subclass, []) if is_new else []:
                label.append(f"\n  {printable(line)}")
            twig = branch.add(label)
            if is_new:
                grow(twig, subclass)
        return branch

    title = f"Subclasses of {hierarchy.table}, {_ORIGINS[hierarchy.origin]}"
    return grow(Tree(Text(printable(title), "bold")), None)


def _parents(fitted: Fitted, hierarchy: Hierarchy) -> dict[str, list[str]]:
    """For each basic subclass, a line for each parent of each attribute that is specialised, strongest first."""
    lines: dict[str, list[str]] = {name: [] for name in hierarchy.basic}
    edges = sorted(fitted.edges, key=lambda edge: -edge.strength)
    for cpd in fitted.cpds:
        if cpd.subclass and cpd.subclass.feature.attribute == hierarchy.indicator:
            named = [edge.parent for edge in edges if edge.child == cpd.name] or ["(no parents)"]
            for code in cpd.subclass.codes:
                lines[hierarchy.basic[code]] += [f"{cpd.attribute.name} <- {parent}" for parent in named]
    return lines
