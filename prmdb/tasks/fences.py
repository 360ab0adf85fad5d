"""Make PostgreSQL compute each step's columns once.

It pastes a step's expressions into every later use, so a softmax repeats each score hundreds of times, and its
JIT compiler then runs for minutes. A lateral subquery with OFFSET 0 is never pasted. Unlike MATERIALIZED, it still
lets a condition on the key reach the table's index.
"""

import re

import sqlglot
from sqlglot import exp

_REUSED = re.compile(r"_\d+_(features|inputs|scores|best|odds|total|probabilities|decisions)")


def fenced(query: str) -> str:
    """The same query, in DuckDB's dialect, with its computed columns behind fences."""
    tree = sqlglot.parse_one(query, "duckdb")
    for step in tree.ctes if isinstance(tree, exp.Query) else ():
        select = step.this
        if (
            not _REUSED.fullmatch(step.alias)
            or not isinstance(select, exp.Select)
            or select.args.get("group")
        ):
            continue
        computed = [column for column in select.expressions if _is_computed(column)]
        for column in computed:
            column.replace(exp.column(column.args["alias"].copy(), "once"))
        if computed:
            once = exp.Select(expressions=computed).offset(0, copy=False).subquery(copy=False)
            lateral = exp.Lateral(this=once, alias=exp.TableAlias(this=exp.to_identifier("once")))
            select.append("joins", exp.Join(this=lateral, kind="CROSS"))
    return tree.sql("duckdb", copy=False)


def _is_computed(column: exp.Expr) -> bool:
    is_named = isinstance(column, exp.Alias) and not isinstance(column.this, exp.Column)
    return is_named and not column.find(exp.Window)
