"""Cut a SQL dump into statements and rows. SQLGlot is too slow for the data, so patterns do it."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from sqlglot.errors import SqlglotError

_ESCAPES = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "Z": "\x1a"}
_PLAIN_STRING = r"'(?:[^']++|'')*+'"
_ESCAPED_STRING = r"'(?:[^'\\]++|\\.|'')*+'"
_COMMENT = r"--[^\n]*+|/\*.*?\*/"
_GAP = rf"(?:\s++|{_COMMENT})*+"
# These hold statements of their own, which must not be taken for the dump's.
_BLOCK = (
    r"DELIMITER\s+(?!;\s)\S+.*?(?:\nDELIMITER\s+;(?=\s)|\Z)"
    r"|CREATE\s+(?:TEMP\w*\s+)?TRIGGER\b[^;$]*?\bBEGIN\b.*?;\s*END\s*;"
    r"|CREATE\s[^;$']*?\bBEGIN\s+ATOMIC\b.*?\bEND\s*;"
)
_SIGNS = {
    "mysql": rb"^-- (MySQL|MariaDB|phpMyAdmin)|^/\*M?!\d{5}|\)\s*ENGINE\s*=|\bAUTO_INCREMENT\b",
    "postgres": rb"^-- PostgreSQL|^SET (client_encoding|statement_timeout|search_path)|FROM stdin|\b(BIG)?SERIAL\b",
    "sqlite": rb"^PRAGMA foreign_keys|\bAUTOINCREMENT\b|TABLE (IF NOT EXISTS )?\[|WITHOUT ROWID",
}

UNPARSABLE = SqlglotError, ValueError, RecursionError  # what SQLGlot raises

Text = bytes | mmap.mmap


@dataclass(frozen=True)
class Statement:
    """`start` is its offset in the file. `data` spans the lines that follow a COPY FROM stdin."""

    text: str
    start: int
    data: tuple[int, int] | None = None


class Malformed(Exception):
    """What is wrong with a dump, and at which offset if not that of the statement being read."""

    def __init__(self, cause: str, start: int | None = None) -> None:
        super().__init__(cause)
        self.start = start


def dialect_of(head: bytes) -> str:
    """The database that wrote a script, from signs outside its rows."""
    head = re.sub(rb"(?m)^(INSERT INTO \S+|\s*\().*", rb"\1", head)
    found = {d: sign.start() for d, p in _SIGNS.items() if (sign := re.search(p, head, re.MULTILINE))}
    is_backquoted = re.search(rb"(?i)(TABLE|EXISTS|INTO) `", head)
    return min(found, key=found.__getitem__, default="mysql" if is_backquoted else "duckdb")


def _quoted(dialect: str) -> str:
    """A pattern for any string or quoted name."""
    if dialect == "mysql":
        return rf"""{_ESCAPED_STRING}|"(?:[^"\\]++|\\.)*+"|`[^`]*+`"""
    if dialect == "sqlite":
        return rf"""{_PLAIN_STRING}|"[^"]*+"|`[^`]*+`|\[[^\]]*+\]"""
    return rf"""(?<=\W[Ee]){_ESCAPED_STRING}|{_PLAIN_STRING}|"[^"]*+\""""


def statements(text: Text, dialect: str) -> Iterator[Statement]:
    comment = _COMMENT + (r"|\#[^\n]*+" if dialect == "mysql" else "")
    gap = re.compile(rf"(?:[\s;]++|{comment}|\\[^\n]*+)*+".encode(), re.DOTALL)
    dollars = r"(?<!\w)(?P<tag>\$\w*\$).*?(?P=tag)|" if dialect in ("duckdb", "postgres") else ""
    piece = rf"""[^;'"`$/#\[-]++|{_quoted(dialect)}|{comment}|{dollars}[^;'"]"""
    pattern = re.compile(rf"(?i:{_BLOCK})|(?>{piece})*(?:;|\Z)".encode(), re.DOTALL)
    position = 0
    while (position := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        found = pattern.match(text, position)
        if not found:
            raise Malformed("a quote is never closed. Was the dump cut short?", position)
        start, position, data = position, found.end(), None
        statement = found[0].decode(errors="surrogateescape").removesuffix(";").rstrip()
        if re.match(r"(?is)COPY\b.*\bFROM\s+stdin\b", statement):
            end = re.compile(rb"\n\\\.\r?(\n|\Z)").search(text, position)
            if not end:
                raise Malformed("the rows of COPY have no end mark. Was the dump cut short?", start)
            data, position = (text.find(b"\n", position) + 1, end.start() + 1), end.end()
        yield Statement(statement, start, data)


def copy_rows(text: Text, start: int, end: int) -> Iterator[list[str | None]]:
    """The rows of PostgreSQL's COPY format."""
    while start < end:
        stop = text.find(b"\n", min(start + 2**20, end - 1)) + 1
        for line in text[start : stop - 1].decode().split("\n"):
            cells = line.removesuffix("\r").split("\t")
            yield [cell if "\\" not in cell else None if cell == "\\N" else unescape(cell) for cell in cells]
        start = stop


@cache
def _cell_pattern(dialect: str) -> re.Pattern[str]:
    """One value of a row, then what ends it: a comma, the next row, or the end of the rows."""
    inner = rf"""[^()\[\]{{}}'"]++|{_quoted(dialect)}"""
    nested = inner
    for _ in range(6):
        nested = rf"{inner}|[(\[{{](?:{nested})*+[)\]}}]"
    value = rf"""(?:[^,()\[\]{{}}'"]++|{_quoted(dialect)}|[(\[{{](?:{nested})*+[)\]}}])++"""
    last = r"(?i:\Z|ON\s+(?:CONFLICT|DUPLICATE)\b.*|RETURNING\b.*)"
    return re.compile(rf"{_GAP}({value})(?:(,)|\){_GAP}(?:,{_GAP}\(|{last}))", re.DOTALL)


def value_rows(statement: str, position: int, dialect: str) -> Iterator[list[str]]:
    """The rows of an INSERT, as the SQL of each value. `position` is just inside the first bracket."""
    next_cell = _cell_pattern(dialect).match
    row: list[str] = []
    while position < len(statement) or row:
        found = next_cell(statement, position)
        if not found:
            raise Malformed(f"cannot read the values at {statement[position : position + 40]!r}.")
        position = found.end()
        row.append(found[1].rstrip())
        if not found[2]:
            yield row
            row = []


def unescape(text: str) -> str:
    """Undo backslash escapes."""
    return re.sub(r"(?s)\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text)
