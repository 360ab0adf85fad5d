"""A model's shape: its dependency graph, laid out by Graphviz, and its class hierarchies."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pygraphviz
from markupsafe import Markup

from prmdb.engines.base import Engine
from prmdb.model.fitted import Fitted
from prmdb.model.hierarchy import Hierarchy
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.views.graph import dot, dot_text

_MOST_ARROWS = 50
_MOST_PARENTS = 9  # where there is one target
_FONT = {"fontname": "Helvetica", "fontsize": 12}


@dataclass(frozen=True)
class Drawing:
    """`width` is the natural one, in points. `omitted` counts the weak arrows that were left out."""

    svg: Markup
    width: int
    omitted: int


@dataclass(frozen=True)
class Subclass:
    """`rule` says which rows a basic subclass holds."""

    name: str
    rows: int
    rule: str
    below: list["Subclass"]


def dependency_graph(fitted: Fitted, subject: Attribute | None) -> Drawing | None:
    graph = pygraphviz.AGraph(string=dot(fitted, hierarchies=False))
    arrows = sorted(
        graph.edges(keys=True), key=lambda edge: -float(graph.get_edge(*edge).attr["penwidth"] or 1)
    )
    if not arrows:
        return None
    weak = arrows[_MOST_ARROWS if fitted.joint else _MOST_PARENTS :]
    for arrow in weak:
        graph.delete_edge(*arrow)
    graph.delete_nodes_from([node for node in graph.nodes() if not graph.degree(node)])
    graph.graph_attr.update(bgcolor="transparent", nodesep=0.14, ranksep=0.55, pad=0.05)
    graph.node_attr.update(height=0.36, margin="0.16,0.04", **_FONT)
    graph.edge_attr.update(arrowsize=0.55, **_FONT | {"fontsize": 10})
    for table in graph.subgraphs():
        table.graph_attr.update(style="rounded", labeljust="l", margin=10, **_FONT)
        for node in table.nodes():
            labels = table.graph_attr["label"], node.attr["label"].split(" [")[0]
            if subject and labels == (_label(subject.table), _label(subject.field.name)):
                node.attr["class"] = "subject"
    # Graphviz escapes every label. Its tooltips would show only the nodes' numbers.
    svg = re.sub(r"(?s)^.*?(?=<svg)|<!--.*?-->|<title>.*?</title>", "", _svg(graph))
    width = int(re.findall(r'width="(\d+)', svg)[0])
    return Drawing(Markup(svg), width, len(weak))


def _label(text: str) -> str:
    """A label as Graphviz holds it, once it has read the quotes."""
    return dot_text(text)[1:-1].replace('\\"', '"')


def _svg(graph: pygraphviz.AGraph) -> str:
    """Graphviz's bundled Fontconfig complains of newer systems' settings, straight to standard error."""
    errors = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        return str(graph.draw(format="svg", prog="dot"), "utf-8")
    finally:
        os.dup2(errors, 2)
        os.close(errors)


def subclass_tree(engine: Engine, layout: Layout, hierarchy: Hierarchy) -> Subclass:
    """The whole class. A subclass with several superclasses stands under each."""
    indicator = hierarchy.indicator
    counted = f"SELECT {indicator.code_sql('t')} AS code, count(*) AS n"
    found = engine.fetch(f"{counted} FROM {layout.relation(hierarchy.table)} AS t GROUP BY 1")
    sizes = dict(zip(found[0].to_pylist(), found[1].to_pylist(), strict=True))

    def below(superclass: str | None) -> list[Subclass]:
        return [
            Subclass(
                name,
                sum(sizes.get(code, 0) for code in hierarchy.codes(name)),
                hierarchy.rule(name),
                below(name),
            )
            for name in hierarchy.below(superclass)
        ]

    return Subclass(hierarchy.table, sum(sizes.values()), "", below(None))
