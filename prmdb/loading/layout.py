"""Where the table is in a delimited file: its separator, its header, and the lines that are not rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from prmdb.errors import PrmdbError
from prmdb.progress import log
from prmdb.settings.reading import Reading

DELIMITERS = ["\t", "::", ";", ",", "|"]
LONGEST_ROW = 16 * 2**20
_HEAD_LINES = 200
_VALUE = re.compile(
    r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.]\d+[-/.]\d+([ T][\d:.]+)?|true|false", re.IGNORECASE
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)
# Lines that carry no data: a code fence, the row count that psql prints, and the end mark of DOS.
_DECORATION = re.compile(r"```\w*|\(\d+ rows?( affected)?\)|\x1a|")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """`skip` lines come before the first row. `spaced` files put spaces after each delimiter."""

    delimiter: str
    names: list[str]
    skip: int
    spaced: bool = False
    total: list[str] | None = None


def split(
    lines: Iterable[str], delimiter: str, *, quoted: bool = True, strict: bool = False
) -> Iterator[Row]:
    """Each row that holds anything, with the number of its last line. Raises csv.Error with that number."""
    if delimiter == "::":
        lines, delimiter, quoted = (line.replace("::", "\x1f") for line in lines), "\x1f", False
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict)  # type: ignore[arg-type]
    last = 0
    try:
        for row in reader:
            last = reader.line_num
            if not _DECORATION.fullmatch("".join(row).strip()):
                yield last, row
    except csv.Error as error:
        raise csv.Error(last + 1) from error


def find_layout(path: Path, origin: Path, reading: Reading) -> Layout:
    """The layout of a UTF-8 file, from its first and last lines. `origin` is the file that the user named."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        head = list(islice(iter(lambda: file.readline(LONGEST_ROW), ""), _HEAD_LINES + (reading.header or 0)))
    delimiter = reading.delimiter
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        delimiter, head[0] = delimiter or declared[1], "\n"
    try:
        delimiter = delimiter or _delimiter(head[max(0, (reading.header or 0) - 1) :], origin)
        rows = [row for row in split(head, delimiter) if row[0] >= (reading.header or 0)]
    except csv.Error:
        raise PrmdbError(
            f"{origin}: not a table: a field is longer than {LONGEST_ROW // 2**20} MB."
        ) from None
    if not rows:
        raise PrmdbError(f"{origin}: the file is empty{' from that line on' if reading.header else ''}.")
    start = 0 if reading.header else _start(rows)
    if start:
        above = f"{start} line{'s' * (start > 1)} above the table, such as {rows[0][1][0][:40]!r}"
        log.info(f"{origin.name}: skipped {above}. --header LINE names another header.")
    line, first = rows[start]
    body = [row for _, row in rows[start + 1 :]]
    if reading.header == 0 or (reading.header is None and _is_data(first, body)):
        if reading.header is None:
            log.info(
                f"{origin.name}: line {line} looks like a row. If it names the columns, use --header {line}."
            )
        return Layout(delimiter, _names([""] * len(first)), rows[start - 1][0] if start else line - 1)
    if body and all(len(row) == len(first) + 1 and row[-1] for row in body) and first[-1]:
        first = ["row_name", *first]  # R leaves its column of row names out of the header.
    spaced = delimiter == " " or head[line - 1].count(delimiter + " ") >= max(1, len(first) - 1)
    return Layout(delimiter, _names(first), line, spaced, _total(path, delimiter, body))


def _width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(row) for _, row in rows)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _delimiter(head: list[str], origin: Path) -> str:
    """The delimiter that cuts the most lines into the same number of fields."""
    named = origin.name.lower()
    scores = {}
    for delimiter in DELIMITERS + [" "] * (".csv" not in named and ".tsv" not in named):
        rows = list(split(head, delimiter))
        width, agreeing = _width(rows)
        # A list or a decimal comma can cut every row of one column alike, but does not cut its name.
        is_one_column = bool(rows) and len(rows[0][1]) == 1 and not _has_header(rows, width)
        if width > 1 and 2 * agreeing >= len(rows) and not is_one_column:
            scores[delimiter] = (
                delimiter != " ",
                agreeing / len(rows),
                delimiter == "\t",
                width * (delimiter != ","),
            )
    if scores.keys() >= {",", "|"} and scores[","][1] == scores["|"][1]:
        del scores["|"]
    return max(scores, key=scores.__getitem__, default="," if ".tsv" not in named else "\t")


def _has_header(rows: list[Row], width: int) -> bool:
    first = next(row for _, row in rows if len(row) == width)
    return width > 2 or not any(_VALUE.fullmatch(cell) for cell in first)


def _start(rows: list[Row]) -> int:
    """The first row of the table, below any title, export details or row of group names."""
    width, _ = _width(rows)
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    for index, (_, row) in enumerate(rows[:30]):
        below = rows[index + 1 : index + 31]
        names_below = next((i for i, (_, r) in enumerate(below, index + 1) if filled[i] == max(filled)), None)
        if names_below is None or filled[index] == max(filled):
            return index
        if len(row) >= width - 1 and filled[index] >= max(2, max(filled) - 1):
            return index
        is_data = any(_VALUE.fullmatch(cell.strip()) for cell in rows[names_below][1])
        if len(row) == width and is_data and (filled[index] > 1 or not row[0] or names_below == index + 1):
            return index
    return 0


def _is_data(first: list[str], body: list[list[str]]) -> bool:
    """Whether a first row has numbers wherever the rows below do. A run of years is still a header."""
    valued = [bool(_VALUE.fullmatch(cell.strip())) for cell in first]
    numbers = [cell.strip() for cell, is_value in zip(first, valued, strict=True) if is_value]
    if len(numbers) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers):
        return False
    for cell, is_value, below in zip(first, valued, zip(*body, strict=False), strict=False):
        if len(cell) > 0 and not is_value and cell not in ("NA", "?", "\\N"):
            known = [other.strip() for other in below if other.strip()]
            if known and all(_VALUE.fullmatch(other) for other in known):
                return False
    return bool(numbers)


def _total(path: Path, delimiter: str, body: list[list[str]]) -> list[str] | None:
    """The last row, if it is a row of totals: it says so, and is otherwise unlike the rest."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**14))
        tail = file.read().decode(errors="replace").splitlines()
    for _, row in list(split(tail[-20:], delimiter))[-1:]:
        others = [other for other in body if other != row]
        if others and _TOTAL.fullmatch(row[0].strip()) and not any(other[0] == row[0] for other in others):
            has_gap = any(not cell and all(below) for cell, below in zip(row, zip(*others), strict=False))  # noqa: B905
            if has_gap or all(_VALUE.fullmatch(other[0]) for other in others):
                return row
    return None


def _names(header: list[str]) -> list[str]:
    """Column names, made distinct as DuckDB compares them."""
    taken: dict[str, str] = {}
    for position, cell in enumerate(header, 1):
        base = title = " ".join(cell.replace("\0", "").split()) or f"column{position}"
        copy = 1
        while title.lower() in taken:
            copy += 1
            title = f"{base}_{copy}"
        taken[title.lower()] = title
    return list(taken.values())
