"""The pieces that every query is made of. Users' names and values enter SQL only through these."""

import math
from collections.abc import Iterable

Value = bool | int | float | str

SCANNED_AGAIN = "again"


def name(*parts: str) -> str:
    """A quoted, possibly qualified, identifier."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def names(columns: Iterable[str], alias: str | None = None) -> str:
    """A comma-separated list of quoted columns."""
    return ", ".join(name(alias, column) if alias else name(column) for column in columns)


def literal(value: Value | None) -> str:
    """A constant. Floats are written with an exponent, which keeps them from being read as decimals."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, str):
        pieces = ["'" + piece.replace("'", "''") + "'" for piece in value.split("\0")]
        return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"
    text = repr(float(value))
    if not math.isfinite(value):
        return f"CAST('{text}' AS DOUBLE)"
    return text if "e" in text else text + "e0"


def equal(left: Iterable[str], right: Iterable[str]) -> str:
    """A join condition that pairs two lists of expressions."""
    return " AND ".join(f"{a} = {b}" for a, b in zip(left, right, strict=True))


def scanned_again(relation: str) -> str:
    """A relation that a join reads once more. From DuckDB 1.5, the optimiser can mix up two bare scans' columns."""
    return f"(SELECT * FROM {relation} AS {SCANNED_AGAIN} OFFSET 0)"


def drawn(identity: str, share: float) -> str:
    """A condition that about this share of rows meet. It depends on `identity` alone, so not on their order."""
    return f"hash({identity}) % 1000003 < {literal(share * 1000003.0)}" if share < 1 else "TRUE"


class Pipeline:
    """A query under construction, as named steps that read from top to bottom."""

    def __init__(self) -> None:
        self._steps: dict[str, str] = {}

    def add(self, title: str, query: str) -> str:
        """Add a step, unless the same query is one already, and return its quoted name."""
        if query not in self._steps:
            # The number comes first, so that names stay distinct where a database truncates them.
            self._steps[query] = name(f"_{len(self._steps) + 1}_{title}"[:48])
        return self._steps[query]

    def finish(self, query: str) -> str:
        steps = ",\n".join(f"{title} AS ({step})" for step, title in self._steps.items())
        return f"WITH {steps}\n{query}" if steps else query
