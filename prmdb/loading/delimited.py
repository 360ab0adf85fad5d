"""Delimited text. DuckDB reads the rows strictly and as text; nothing is left to its guesses."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import literal
from prmdb.errors import PrmdbError
from prmdb.loading.cells import Cells, Column, typed_columns
from prmdb.loading.layout import LONGEST_ROW, Layout, find_layout, split
from prmdb.loading.spellings import NOTHING, TEXT
from prmdb.progress import log
from prmdb.settings.reading import Reading


@contextmanager
def delimited_query(
    engine: DuckEngine, path: Path, origin: Path, reading: Reading, text: Collection[str] = ()
) -> Iterator[str]:
    """A query for the typed rows of a UTF-8 file. Columns named in `text` are not read as numbers or dates."""
    layout = find_layout(path, origin, reading)
    exact, textual = {title.lower() for title in reading.text}, {title.lower() for title in text}

    def locate(column: Column, cell: str) -> str:
        return f"{origin}{_line_of(path, layout, int(column.source[1:]), cell)}"

    def query(file: Path, form: Layout) -> str:
        columns = [
            Column(f"c{index}", title, [TEXT] * (title.lower() in exact | textual), title.lower() in exact)
            for index, title in enumerate(layout.names)
        ]
        cells = Cells(_scan(file, form, reading), columns, origin.name, locate, layout.delimiter)
        # A cursor has its own transaction, so a row that DuckDB rejects does not abort the caller's.
        with engine.connection.cursor() as cursor:
            values = typed_columns(DuckEngine(cursor), cells, reading)
        while len(values) > 1 and _is_unused(columns[len(values) - 1], len(values)):
            values.pop()
        if cells.empty_rows:
            log.info(f"{origin.name}: skipped {cells.empty_rows:,} empty row{'s' * (cells.empty_rows > 1)}.")
        return f"SELECT {', '.join(values)} FROM {cells.relation} WHERE NOT {cells.is_empty}"

    direct = None
    if not layout.spaced and not layout.total:
        with suppress(duckdb.InvalidInputException):
            direct = query(path, layout)
    with TemporaryDirectory(prefix="prmdb") as folder:
        copy = Path(folder, "tidy")
        if not direct:
            _tidy(path, origin, layout, copy)
        yield direct or query(copy, replace(layout, delimiter=",", skip=0))


def _is_unused(column: Column, position: int) -> bool:
    """Whether a column is only what a delimiter at the end of each line leaves."""
    return column.title == f"column{position}" and column.possible[0] is NOTHING


def _scan(path: Path, layout: Layout, reading: Reading) -> str:
    sources = [f"c{index}" for index in range(len(layout.names))]
    quote = literal("" if layout.delimiter == "::" else '"')
    nulls = ", ".join(map(literal, ["", *reading.null]))
    return f"""read_csv({literal(str(path))}, auto_detect = false, header = false, skip = {layout.skip},
            delim = {literal(layout.delimiter)}, quote = {quote}, escape = {quote}, comment = '',
            nullstr = [{nulls}], compression = 'none', hive_partitioning = false, strict_mode = true,
            max_line_size = {LONGEST_ROW}, buffer_size = {2 * LONGEST_ROW},
            columns = {dict.fromkeys(sources, "VARCHAR")})"""


def _tidy(path: Path, origin: Path, layout: Layout, copy: Path) -> None:
    """Write the rows again as regular CSV, for a file with mixed line ends, stray lines or unusual quoting."""
    styles = ["doubled", "escaped", *(["none"] if layout.delimiter not in ",;" else [])]
    lines = []
    for style in styles:
        try:
            return _copy_rows(path, origin, layout, copy, style)
        except csv.Error as error:
            lines.append(error.args[0])
        except UnicodeError as error:
            raise PrmdbError(
                f"{origin}: mixes UTF-8 with other text. Name one encoding with --encoding."
            ) from error
    raise PrmdbError(
        f"{origin}, line {layout.skip + lines[0]}: a quote is not closed where its field ends. "
        'Close it, or write a quote inside a field as "".'
    )


def _copy_rows(path: Path, origin: Path, layout: Layout, copy: Path, quotes: str) -> None:
    width, short = len(layout.names), []
    with (
        path.open(encoding="utf-8-sig", newline="") as source,
        copy.open("w", encoding="utf-8", newline="") as target,
    ):
        lines: Iterator[str] = islice(source, layout.skip, None)
        if quotes == "escaped":
            lines = (re.sub(r'\\(["\\])', lambda found: found[1].replace('"', '""'), line) for line in lines)
        # DuckDB takes the first line break that it meets for the file's, even one inside quotes.
        target.write("\n")
        writer = csv.writer(target, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for line, row in split(lines, layout.delimiter, quoted=quotes != "none", strict=True):
            if row == layout.total:
                log.warning(f"{origin}, line {layout.skip + line}: left out a row of totals.")
            elif any(cell.strip() for cell in row[width:]):
                raise PrmdbError(
                    f"{origin}, line {layout.skip + line}: {len(row)} fields where the table has {width}. "
                    "Correct the line, or give the layout with --delimiter and --header."
                )
            else:
                writer.writerow((row + [""] * width)[:width])
                if len(row) < width:
                    short.append(layout.skip + line)
    if short:
        log.warning(
            f"{origin}, line {short[0]}: fewer fields than the table's {width}, in {len(short):,} rows in all. "
            "Their last columns are NULL."
        )


def _line_of(path: Path, layout: Layout, position: int, cell: str) -> str:
    """The first line that holds a value in a column, as the end of a message."""
    with path.open(encoding="utf-8-sig", errors="replace") as file, suppress(csv.Error):
        for number, line in islice(enumerate(file, 1), layout.skip, None):
            for _, row in split([line], layout.delimiter) if cell.strip() in line else ():
                if row[position : position + 1] == [cell.lstrip(" ")]:
                    return f", line {number}"
    return ""
