"""The package's queries in other databases' dialects. SQLGlot translates, except where it would differ in silence."""

import re
from typing import Literal

import sqlglot
from sqlglot import exp

from prmdb.engines.sql import SCANNED_AGAIN

Dialect = Literal["duckdb", "postgres", "spark"]

_TEMPLATES = {
    "postgres": {
        "item": "(:a)[CAST(:b AS INTEGER)]",
        "slice": "(:a)[CAST(:b AS INTEGER) : CAST(:c AS INTEGER)]",
        "dot": "(SELECT sum(CAST(x AS DOUBLE PRECISION) * y) FROM unnest(:a, :b) AS pair(x, y))",
    },
    "spark": {
        "item": "try_element_at(:a, CAST(:b AS INT))",
        "slice": "slice(:a, :b, :c - :b + 1)",
        "dot": "aggregate(zip_with(:a, :b, (x, y) -> CAST(x AS DOUBLE) * y), CAST(0 AS DOUBLE), (s, z) -> s + z)",
        "epoch": "(unix_micros(CAST(:a AS TIMESTAMP)) / 1e6)",
        "isodow": "(weekday(:a) + 1)",
        "hash": "shiftrightunsigned(xxhash64(:a), 1)",
        "isfinite": "(abs(CAST(:a AS DOUBLE)) < CAST('inf' AS DOUBLE))",
    },
}
_PLAIN_TYPES = {
    "ENUM": "TEXT",
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INT",
    "UINT": "BIGINT",
    "UBIGINT": "DECIMAL(38, 0)",
    "INT128": "DECIMAL(38, 0)",
    "UINT128": "DECIMAL(38, 0)",
}


def translate(query: str, dialect: Dialect, *, pretty: bool = False) -> str:
    """A query in DuckDB's dialect, written for another. Lists count from 1 in it, as in DuckDB."""
    tree = sqlglot.parse_one(query, "duckdb")
    if dialect != "duckdb":
        for node in reversed(list(tree.dfs())):  # Children first, so that a template receives finished parts.
            if (rewritten := _rewrite(node, dialect)) is not None:
                node.replace(rewritten)
    return tree.sql(dialect, pretty=pretty, max_text_width=110, copy=False)


def _rewrite(node: exp.Expr, dialect: Dialect) -> exp.Expr | None:
    def fill(template: str, *parts: exp.Expr) -> exp.Expr | None:
        if (text := _TEMPLATES[dialect].get(template)) is None:
            return None
        spelled = {f":{letter}": part.sql(dialect) for letter, part in zip("abc", parts, strict=False)}
        return exp.Var(this=re.sub(":[abc]", lambda hole: spelled[hole[0]], text))

    if isinstance(node, exp.From) and node.this.alias == SCANNED_AGAIN and node.parent:
        node.parent.set("offset", None)  # Only DuckDB needs it, and it would hide PostgreSQL's indexes.
    if isinstance(node, exp.Bracket):
        index = node.expressions[0]
        if isinstance(index, exp.Slice):
            return fill("slice", node.this, index.this, index.expression)
        return fill("item", node.this, index)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "list_inner_product":
        return fill("dot", *node.expressions)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "hash":
        return fill("hash", exp.Var(this=", ".join(part.sql(dialect) for part in node.expressions)))
    if isinstance(node, exp.Anonymous) and node.name.lower() == "isfinite":
        return fill("isfinite", *node.expressions)
    if dialect == "spark":
        _complete_for_spark(node)
    if isinstance(node, exp.Extract):
        return fill(node.name.lower(), node.expression)
    if isinstance(node, exp.DataType):
        plain = _PLAIN_TYPES.get(node.this.name) or (
            "TEXT" if (dialect, node.this.name) == ("spark", "UUID") else None
        )
        return exp.DataType.build(plain) if plain else None
    return None


def _complete_for_spark(node: exp.Expr) -> None:
    """Spark numbers rows only in a stated order, and has `* EXCEPT` but no `* REPLACE`."""
    if isinstance(node, exp.Window) and isinstance(node.this, exp.RowNumber) and not node.args.get("order"):
        node.set("order", exp.Order(expressions=[exp.Var(this="monotonically_increasing_id()")]))
    if isinstance(node, exp.Select):
        for column in list(node.expressions):
            star = column.this if isinstance(column, exp.Column) else column
            if isinstance(star, exp.Star) and (cells := star.args.pop("replace", None)):
                star.set("except_", [cell.args["alias"].copy() for cell in cells])
                node.select(*cells, copy=False)
