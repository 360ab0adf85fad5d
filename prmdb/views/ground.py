"""A piece of a ground network, with each row's cells in a box."""

import pyarrow as pa

from prmdb.inference.export import GroundCell, Neighbourhood
from prmdb.views.graph import dot_text, mermaid_text


def cell_table(around: Neighbourhood) -> pa.Table:
    parents: list[list[str]] = [[] for _ in around.cells]
    for parent, child in around.edges:
        parents[child].append(around.cells[parent].name)
    values = pa.array([cell.value for cell in around.cells], pa.string())
    return pa.table(
        {
            "cell": [cell.name for cell in around.cells],
            "value": values,
            "parents": list(map(", ".join, parents)),
        }
    )


def dot(around: Neighbourhood) -> str:
    """Graphviz source. Known cells are shaded, and those of the chosen rows have a heavy outline."""
    lines = ["digraph ground {", "  rankdir=LR; node [style=filled];"]
    for position, (row, cells) in enumerate(_by_row(around).items()):
        lines.append(f"  subgraph cluster_{position} {{ label={dot_text(row)};")
        for number, cell in cells.items():
            style = f"fillcolor={'white' if cell.value is None else 'gray88'}, penwidth={1 + cell.chosen}"
            lines.append(f"    n{number} [label={dot_text(_label(cell))}, {style}];")
        lines.append("  }")
    return "\n".join([*lines, *(f"  n{parent} -> n{child};" for parent, child in around.edges), "}"])


def mermaid(around: Neighbourhood) -> str:
    lines = ["flowchart LR"]
    for position, (row, cells) in enumerate(_by_row(around).items()):
        lines.append(f"  subgraph r{position}[{mermaid_text(row)}]")
        lines += [
            *(f"    n{number}([{mermaid_text(_label(cell))}])" for number, cell in cells.items()),
            "  end",
        ]
    return "\n".join([*lines, *(f"  n{parent} --> n{child}" for parent, child in around.edges)])


def _by_row(around: Neighbourhood) -> dict[str, dict[int, GroundCell]]:
    rows: dict[str, dict[int, GroundCell]] = {}
    for number, cell in enumerate(around.cells):
        rows.setdefault(cell.row, {})[number] = cell
    return rows


def _label(cell: GroundCell) -> str:
    return f"{cell.column} = {'?' if cell.value is None else cell.value}"
