"""Tables and text for a person at a terminal. Users' text is never read as markup or as escape codes."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from prmdb.errors import printable
from prmdb.views.export import batches

MOST_ROWS = 50
_PIPE_WIDTH = 200


def console(*, stderr: bool = False) -> Console:
    found = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not found.is_terminal:
        found.width = _PIPE_WIDTH
    return found


def say(text: str = "", style: str = "") -> None:
    console().print(Text(printable(text), style), soft_wrap=True)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}" if abs(value) >= 1 else f"{value:.4f}"
    return "" if value is None else printable(str(value).lower() if isinstance(value, bool) else str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        numeric = any(type(row[position]) in (int, float) for row in rows)
        table.add_column(Text(printable(title)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    console().print(table)


def print_rows(rows: pa.Table | pa.RecordBatchReader, most: int = MOST_ROWS) -> None:
    """The first rows, and how many more there are."""
    shown: list[Sequence[Any]] = []
    count = 0
    for batch in batches(rows):
        shown += zip(
            *(column.to_pylist() for column in batch.slice(0, most - len(shown)).columns), strict=True
        )
        count += batch.num_rows
    print_table(rows.schema.names, shown)
    if count > len(shown):
        say(
            f"... and {count - len(shown):,} more rows. Get them all with --output FILE or --format csv.",
            "dim",
        )
