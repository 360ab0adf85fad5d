"""The dependencies among an hPRM's CPDs. Each subclass of an attribute is a node of its own."""

from collections.abc import Iterable, Iterator

from prmdb.engines.base import Engine
from prmdb.features.feature import Feature
from prmdb.learn.joint.legality import Colour, colour, is_legal, reached
from prmdb.learn.joint.search import Choice
from prmdb.learn.joint.tables import estimate
from prmdb.model.cpd import CPD
from prmdb.model.fitted import Edge
from prmdb.model.table import Axis, TableTerm
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout


def plain_parents(cpd: CPD) -> tuple[Axis, ...]:
    """The axes of a CPD that is one smoothed table."""
    return max((term.axes for term in cpd.terms if isinstance(term, TableTerm)), key=len)


def dependencies(layout: Layout, cpds: list[CPD]) -> Iterator[tuple[int, int, Colour, Feature]]:
    """Each edge, as the positions of the parent's and the child's CPDs, its colour, and the child's feature."""
    by_column: dict[tuple[str, str], list[int]] = {}
    for position, cpd in enumerate(cpds):
        by_column.setdefault((cpd.attribute.table, cpd.attribute.column), []).append(position)

    def sources(feature: Feature) -> Iterator[int]:
        if (attribute := feature.attribute) is None:
            return
        for position in (
            p for column in attribute.columns for p in by_column.get((attribute.table, column), ())
        ):
            subclass, chosen = cpds[position].subclass, feature.filter
            is_apart = (
                subclass
                and chosen
                and subclass.feature == chosen.feature
                and not {*subclass.codes} & {*chosen.codes}
            )
            if (attribute.cases or cpds[position].attribute == attribute) and not is_apart:
                yield position

    for child, cpd in enumerate(cpds):
        for feature in (
            feature for feature in cpd.features if not feature.label
        ):  # Other labels' shares are alike.
            shade = colour(layout, feature)
            yield from ((parent, child, shade, feature) for parent in sources(feature))
            if feature.filter:
                shade = "red" if feature.filter.feature.chain else shade
                yield from ((parent, child, shade, feature) for parent in sources(feature.filter.feature))


def is_legal_model(layout: Layout, cpds: Iterable[CPD]) -> bool:
    """Whether the ground network is acyclic for every database."""
    return is_legal(edge[:3] for edge in dependencies(layout, list(cpds)))


class Structure:
    """A joint model's CPDs and edges while its attributes are specialised, one at a time."""

    def __init__(self, layout: Layout, cpds: Iterable[CPD], edges: Iterable[Edge]) -> None:
        self.layout, self.cpds, self.edges = layout, list(cpds), list(edges)

    def plain(self, attribute: Attribute) -> CPD | None:
        """The attribute's CPD, unless it is specialised already."""
        return next((cpd for cpd in self.cpds if cpd.attribute == attribute and not cpd.subclass), None)

    def descendants(self, attribute: Attribute) -> set[Attribute]:
        """The attributes that may not become its parents. An aggregate in a plain CPD can give way, so is no bar."""
        children: dict[Attribute, set[Attribute]] = {}
        for parent, child, _, feature in dependencies(self.layout, self.cpds):
            if feature.forward or self.cpds[child].subclass:
                children.setdefault(self.cpds[parent].attribute, set()).add(self.cpds[child].attribute)
        return reached(children, attribute)

    def replacing(
        self, engine: Engine, old: CPD, cpds: list[CPD], edges: list[Edge]
    ) -> tuple["Structure", float] | None:
        """The structure with new CPDs for one attribute, and the nats lost with the aggregates that gave way."""
        inheriting = [cpd.name for cpd in cpds if cpd.terms is old.terms]
        kept = [edge for edge in self.edges if edge.child != old.name]
        inherited = [
            Edge(e.parent, name, e.strength) for e in self.edges if e.child == old.name for name in inheriting
        ]
        new = [one for cpd in self.cpds for one in (cpds if cpd is old else [cpd])]
        strengths = {(edge.parent, edge.child): edge.strength for edge in kept}
        links = list(dependencies(self.layout, new))
        dropped: dict[tuple[int, Feature], float] = {}
        while not is_legal(link[:3] for link in links):
            children: dict[int, set[int]] = {}
            for parent, child, _, _ in links:
                children.setdefault(parent, set()).add(child)
            yielding = {
                (child, feature): strengths.get((feature.name, new[child].name), 0.0)
                for parent, child, shade, feature in links
                if not (feature.forward or new[child].subclass or parent == child)
                and parent in reached(children, child)
            }
            if not yielding:
                return None
            weakest = min(yielding, key=yielding.__getitem__)
            dropped[weakest] = yielding[weakest]
            links = [link for link in links if (link[1], link[3]) != weakest]
        gone = {(feature.name, new[child].name) for child, feature in dropped}
        lost = sum(
            s * engine.count(self.layout.relation(feature.table)) for (_, feature), s in dropped.items()
        )
        changed = list(dict.fromkeys(child for child, _ in dropped))
        parents = [tuple(a for a in plain_parents(new[c]) if (c, a.feature) not in dropped) for c in changed]
        choices = [
            Choice(new[child].attribute, axes, ()) for child, axes in zip(changed, parents, strict=True)
        ]
        for child, cpd in zip(changed, estimate(engine, self.layout, choices), strict=True):
            new[child] = cpd
        kept = [edge for edge in kept if (edge.parent, edge.child) not in gone]
        return Structure(self.layout, new, kept + inherited + edges), lost
