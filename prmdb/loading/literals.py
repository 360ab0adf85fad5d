"""The values in a dump's INSERT statements, as text. Nothing in them can reach a file or a table."""

import re
from functools import cache

import duckdb
import sqlglot
from sqlglot import exp

from prmdb.loading.declared import blob_text
from prmdb.loading.statements import UNPARSABLE, Malformed, unescape

_NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?")
_STRING = re.compile(r"""(?is)(N|_\w+\s*|(?:DATE|TIME\w*)\s+)?(['"])(.*)\2""")
_HEX = re.compile(r"(?i)(?:_binary\s*)?(?:x'([0-9a-f]*)'|0x([0-9a-f]+))")
_MYSQL_ESCAPE = re.compile(r"""(?s)\\.|''|\"\"""")


def value_text(value: str, dialect: str, *, is_blob: bool = False) -> str | None:
    """One value's SQL as the text that it stands for, or None for NULL."""
    if _NUMBER.fullmatch(value):
        return value
    if value in ("NULL", "null"):
        return None
    if (string := _STRING.fullmatch(value)) and (text := _unquote(string[3], string[2], dialect)) is not None:
        if dialect == "mysql" and is_blob:
            return blob_text(text.encode(errors="surrogateescape"))
        if dialect == "mysql" and string[1] and text in ("\0", "\1"):  # How BIT(1) is dumped.
            return str(ord(text))
        if not (dialect == "duckdb" and is_blob):
            return text
    if digits := _HEX.fullmatch(value):
        return "\\x" + (digits[1] or digits[2] or "")
    if dialect == "sqlite" and value.startswith("unistr('"):
        text = value[8:-2].replace("''", "'")
        return re.sub(
            r"\\u([0-9a-fA-F]{4})|\\\\", lambda found: chr(int(found[1], 16)) if found[1] else "\\", text
        )
    return _evaluate(value, dialect, is_blob)


def _unquote(body: str, quote: str, dialect: str) -> str | None:
    """A string's text, or None if the quotes held several strings, as in 'a' || 'b'."""
    if dialect != "mysql" or "\\" not in body:
        return None if quote in body.replace(2 * quote, "") else body.replace(2 * quote, quote)
    if quote in _MYSQL_ESCAPE.sub("", body):
        return None
    return _MYSQL_ESCAPE.sub(lambda found: quote if found[0] == 2 * quote else unescape(found[0]), body)


@cache
def _sandbox() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"enable_external_access": False, "memory_limit": "256MB", "threads": 1})


def _evaluate(value: str, dialect: str, is_blob: bool) -> str | None:
    """Work out an expression, such as a cast or a call of replace(), in an empty database."""
    try:
        expression = sqlglot.parse_one(f"({value}\n)", dialect)  # Bare, replace(...) would be a statement.
        if not expression.find(exp.Query, exp.Column):
            form = "'\\x' || hex(CAST({} AS BLOB))" if is_blob else "CAST({} AS VARCHAR)"
            with _sandbox().cursor() as cursor:
                rows = cursor.sql("SELECT " + form.format(expression.sql("duckdb"))).fetchall()
            if len(rows) == 1:
                return None if rows[0][0] is None else str(rows[0][0])
    except (*UNPARSABLE, duckdb.Error):
        pass
    raise Malformed(f"{value[:60]} is not a constant. To run a DuckDB script that you trust, use --execute.")
