"""Choose a type for each column of text, so that every one of its cells keeps its value.

A sample narrows each column's possible spellings. A pass over all rows then looks for a cell that the
plainest of them does not fit, and such cells narrow them again. Most files need one pass.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.loading.spellings import (
    CELL,
    COMPACT_DATES,
    IS_MISSING,
    LOOKS_NUMERIC,
    RIVALS,
    TEXT,
    UNITS,
    Spelling,
    on,
    spellings,
)
from prmdb.progress import log
from prmdb.settings.reading import Reading

SAMPLE_CELLS = 20_000
_MOST_STRAYS = 3


@dataclass
class Column:
    """What is known of one column. `source` is its name in the relation of text."""

    source: str
    title: str
    possible: list[Spelling] = field(default_factory=list)
    exact: bool = False
    stray: tuple[str, str] | None = None  # a cell that alone keeps the column as text, and what it is not
    disputed: str | None = None  # a cell that the rival spelling reads as another value
    padded: bool = False

    @property
    def rival(self) -> Spelling | None:
        opposite = RIVALS.get(self.possible[0].convention or "")
        return next((other for other in self.possible if opposite and other.convention == opposite), None)


@dataclass
class Cells:
    """A file's rows as text. `locate` says where in the file a column holds a value, for messages."""

    relation: str
    columns: list[Column]
    origin: str
    locate: Callable[[Column, str], str]
    delimiter: str
    empty_rows: int = 0

    @property
    def is_empty(self) -> str:
        """SQL for whether a row holds nothing."""
        return f"(coalesce({', '.join(column.source for column in self.columns)}) IS NULL)"


def typed_columns(engine: Engine, cells: Cells, reading: Reading) -> list[str]:
    """Each column's select expression. Every row of the file has been read by the time this returns."""
    rows = max(50, SAMPLE_CELLS // len(cells.columns))
    sample = engine.fetch(
        f"SELECT {', '.join(column.source for column in cells.columns)} FROM {cells.relation} LIMIT {rows}"
    ).to_pydict()
    seen = {column.source: [cell for cell in sample[column.source] if cell] for column in cells.columns}
    letters = set("".join(cell for values in seen.values() for cell in values))
    excluded = {RIVALS[choice] for choice in (reading.decimal, reading.dates) if choice}
    candidates = spellings("".join(unit for unit in UNITS if unit in letters), excluded)
    for column in cells.columns:
        is_named_date = re.search(r"(?i)(^|[\W_])(date|day|dob)$", column.title)
        column.possible = column.possible or [
            candidates[0],
            *COMPACT_DATES * bool(is_named_date),
            *candidates[1:],
        ]
    unsettled = cells.columns
    while unsettled:
        _narrow(engine, [column for column in unsettled if len(column.possible) > 1], seen)
        misfits = _check(engine, cells, unsettled)
        unsettled = [column for column in unsettled if misfits[column.source]]
        for column in unsettled:
            seen[column.source] += misfits[column.source]
    return [f"{on(_value(cells, column), column.source)} AS {name(column.title)}" for column in cells.columns]


def _narrow(engine: Engine, columns: list[Column], seen: dict[str, list[str]]) -> None:
    """Keep the spellings that fit every cell seen so far."""
    tried = list(dict.fromkeys(spelling for column in columns for spelling in column.possible))
    pairs = [(column.source, cell) for column in columns for cell in dict.fromkeys(seen[column.source])]
    if not pairs:
        return
    table = engine.temporary(pa.table(list(zip(*pairs, strict=True)), names=["source", CELL]))
    tests = [LOOKS_NUMERIC, *(spelling.fits for spelling in tried)]
    misfits = ", ".join(f"coalesce(list({CELL}) FILTER (NOT ({test})), [])" for test in tests)
    query = f"SELECT source, count(*), {misfits} FROM {table} WHERE NOT {IS_MISSING} GROUP BY source"
    by_source = {column.source: column for column in columns}
    for source, count, unlike_numbers, *failed in _rows(engine.fetch(query)):
        column, failures = by_source[source], dict(zip(tried, failed, strict=True))
        column.possible = [spelling for spelling in column.possible if not failures[spelling]]
        if column.possible == [TEXT]:
            nearest = min((spelling for spelling in tried if spelling.noun), key=lambda s: len(failures[s]))
            strays = failures[nearest]
            has_few = len(strays) <= _MOST_STRAYS and len(strays) <= count - len(strays)
            has_units = not unlike_numbers and count > 1
            is_code = any(re.match(r"0\d+$", cell) for cell in strays)
            if (has_few or has_units) and not is_code:
                column.stray = (min(strays), nearest.noun)


def _rows(table: pa.Table) -> Iterable[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def _check(engine: Engine, cells: Cells, columns: list[Column]) -> dict[str, list[str]]:
    """Read every row, and return by column some cells that its plainest spelling or the rival misfits."""
    probes = [f"count(*) FILTER ({cells.is_empty})"]
    for column in columns:
        first, rival = column.possible[0], column.rival
        if first is TEXT:
            conditions = ["FALSE", "FALSE", f"{CELL} <> trim({CELL})"]
        else:
            conditions = [_misfit(first), _misfit(rival) if rival else "FALSE"]
            conditions.append(f"({first.value}) <> ({rival.value})" if rival else "FALSE")
        probes += [on(f"min(CASE WHEN {test} THEN {CELL} END)", column.source) for test in conditions]
    found = iter(engine.row(f"SELECT {', '.join(probes)} FROM {cells.relation}"))
    cells.empty_rows = next(found)
    misfits = {}
    for column in columns:
        *failing, notable = next(found), next(found), next(found)
        misfits[column.source] = [cell for cell in failing if cell is not None]
        is_text = column.possible[0] is TEXT
        column.padded, column.disputed = (notable is not None, None) if is_text else (False, notable)
    return misfits


def _misfit(spelling: Spelling) -> str:
    return f"CASE WHEN {spelling.fits} THEN FALSE ELSE NOT {IS_MISSING} END"


def _value(cells: Cells, column: Column) -> str:
    """SQL for a settled column's values. Whatever changes more than a spelling is said."""
    spelling = _settle(cells, column) if column.disputed else column.possible[0]
    if column.stray:
        cell, noun = column.stray
        log.warning(
            f"{cells.locate(column, cell)}: {cell[:40]!r} is not {noun}, so {column.title} stays text. "
            "Correct the cell, or name it with --null."
        )
    if spelling.note:
        log.info(f"{cells.origin}, {column.title}: {spelling.note}.")
    if column.padded and not column.exact:
        log.info(f"{cells.origin}, {column.title}: spaces around values were removed. --text keeps them.")
        return f"nullif(nullif(trim({CELL}), ''), '\\N')"
    return spelling.value


def _settle(cells: Cells, column: Column) -> Spelling:
    """Choose between two spellings that both fit, by what the file's other columns show."""
    first, rival, cell = column.possible[0], column.rival, column.disputed
    assert rival and cell
    shown = {other.possible[0].convention for other in cells.columns if not other.rival}
    favoured = [spelling for spelling in (first, rival) if spelling.convention in shown]
    if len(favoured) == 1:
        return favoured[0]
    # Where the decimal mark is a comma, spreadsheets separate fields with semicolons.
    if first.convention == "point" and (cells.delimiter == "," or (cells.delimiter != ";" and "." in cell)):
        if "," in cell:
            log.info(
                f"{column.title}: the comma in {cell} was read as grouping. --decimal comma changes that."
            )
        return first
    if first.convention in ("dmy", "mdy"):
        doubt = "could have the day or the month first. Say which with --dates dmy or --dates mdy"
    else:
        doubt = (
            "could hold decimals or thousands. Name the decimal mark with --decimal point or --decimal comma"
        )
    raise PrmdbError(f"{cells.locate(column, cell)}: {cell} in {column.title} {doubt}.")
