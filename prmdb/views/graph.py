"""A model's dependencies as a drawing, with a box for the attributes of each table, and for each hierarchy."""

import html
from dataclasses import dataclass
from itertools import groupby

from prmdb.errors import printable
from prmdb.features.feature import Feature, Filter
from prmdb.model.fitted import Fitted
from prmdb.model.hierarchy import Hierarchy


@dataclass(frozen=True, order=True)
class Node:
    table: str
    label: str


@dataclass(frozen=True)
class Arrow:
    parent: Node
    child: Node
    label: str
    strength: float


def arrows(fitted: Fitted) -> list[Arrow]:
    """An arrow for each parent of each CPD. One that crosses tables is labelled with its aggregate."""
    strengths = {(edge.parent, edge.child): edge.strength for edge in fitted.edges}
    found: dict[tuple[Node, Node], Arrow] = {}
    for cpd in fitted.cpds:
        child = Node(cpd.attribute.table, _label(cpd.attribute.field.name, cpd.subclass))
        for term in cpd.terms:
            # A term with vectors reads attributes only for the rows that it has none for.
            keys = [feature for feature in term.features if feature.aggregate == "key"]
            for feature in keys or term.features:
                strength = strengths.get((feature.name, cpd.name), strengths.get((term.name, cpd.name), 0.0))
                arrow = Arrow(_node(feature), child, "" if feature.forward else feature.aggregate, strength)
                if strength >= found.get((arrow.parent, child), arrow).strength:
                    found[arrow.parent, child] = arrow
    return list(found.values())


def dot_text(text: str) -> str:
    return '"' + html.escape(printable(text), quote=False).replace("\\", "\\\\").replace('"', '\\"') + '"'


def mermaid_text(text: str) -> str:
    return '"' + "".join(c if c.isalnum() or c in " _.:='" else f"#{ord(c)};" for c in printable(text)) + '"'


def dot(fitted: Fitted, *, hierarchies: bool = True) -> str:
    """Graphviz source. Stronger dependencies are drawn thicker."""
    drawn, numbers = _numbered(fitted)
    strongest = max((arrow.strength for arrow in drawn), default=0) or 1
    lines = ["digraph model {", "  rankdir=LR; node [shape=box, style=rounded];"]
    for position, (table, nodes) in enumerate(groupby(numbers, lambda node: node.table)):
        members = " ".join(f"n{numbers[node]} [label={dot_text(node.label)}];" for node in nodes)
        lines.append(f"  subgraph cluster_{position} {{ label={dot_text(table)}; {members} }}")
    for arrow in drawn:
        width = 0.7 + 3 * (max(arrow.strength, 0) / strongest) ** 0.5
        style = f"label={dot_text(arrow.label)}, penwidth={width:.1f}"
        lines.append(f"  n{numbers[arrow.parent]} -> n{numbers[arrow.child]} [{style}];")
    for position, hierarchy in enumerate(fitted.hierarchies if hierarchies else ()):
        labels, links = _class_diagram(hierarchy, f"h{position}_")
        lines.append(
            f"  subgraph cluster_h{position} {{ label={dot_text(f'subclasses of {hierarchy.table}')};"
        )
        lines += [f"    {node} [label={dot_text(label)}, style=solid];" for node, label in labels.items()]
        lines += [*(f"    {above} -> {below} [dir=back, arrowtail=empty];" for above, below in links), "  }"]
    return "\n".join([*lines, "}"])


def mermaid(fitted: Fitted) -> str:
    drawn, numbers = _numbered(fitted)
    lines = ["flowchart LR"]
    for position, (table, nodes) in enumerate(groupby(numbers, lambda node: node.table)):
        lines += [f"  subgraph t{position}[{mermaid_text(table)}]"]
        lines += [*(f"    n{numbers[node]}({mermaid_text(node.label)})" for node in nodes), "  end"]
    for arrow in drawn:
        label = f"|{arrow.label}|" if arrow.label else ""
        lines.append(f"  n{numbers[arrow.parent]} -->{label} n{numbers[arrow.child]}")
    for position, hierarchy in enumerate(fitted.hierarchies):
        labels, links = _class_diagram(hierarchy, f"h{position}_")
        lines.append(f"  subgraph h{position}[{mermaid_text(f'subclasses of {hierarchy.table}')}]")
        lines += [f"    {node}[{mermaid_text(label)}]" for node, label in labels.items()]
        lines += [*(f"    {below} -.->|is a| {above}" for above, below in links), "  end"]
    return "\n".join(lines)


def _class_diagram(hierarchy: Hierarchy, prefix: str) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """The label of each node, by its id, and the ids of each superclass and direct subclass."""
    ids = {name: f"{prefix}{number}" for number, name in enumerate([None, *hierarchy.subclasses])}
    labels = {node: hierarchy.table if name is None else name for name, node in ids.items()}
    return labels, [(node, ids[below]) for name, node in ids.items() for below in hierarchy.below(name)]


def _numbered(fitted: Fitted) -> tuple[list[Arrow], dict[Node, int]]:
    drawn = arrows(fitted)
    nodes = {node for arrow in drawn for node in (arrow.parent, arrow.child)}
    if fitted.target and not fitted.joint:
        nodes.add(Node(fitted.target.table, fitted.target.field.name))
    return drawn, {node: number for number, node in enumerate(sorted(nodes))}


def _node(feature: Feature) -> Node:
    subject = (
        feature.attribute.field.name if feature.attribute else "(itself)" if feature.forward else "(rows)"
    )
    return Node(feature.end, _label(subject, feature.filter))


def _label(subject: str, subclass: Filter | None) -> str:
    return f"{subject} [{subclass.name}]" if subclass else subject
