"""The columns and keys that a dump's CREATE TABLE and ALTER TABLE statements declare."""

import logging
import re
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from prmdb.loading.declared import column_type
from prmdb.loading.statements import UNPARSABLE, Malformed

TablePath = tuple[str, str]
SERIAL = "the next number"

# Clauses that say nothing of columns or keys, and that SQLGlot does not know in every dialect.
_NOISE = re.compile(
    r"(?i)\b(ON CONFLICT (ROLLBACK|ABORT|FAIL|IGNORE|REPLACE)|NOT VALID|NOT DEFERRABLE|ZEROFILL|USING BTREE)\b"
)
_OPTIONS = re.compile(r"(?is)\)\s*(ENGINE\b|WITHOUT\s+ROWID|STRICT\s*$|PARTITION\s+BY|WITH\s*\().*")


@dataclass
class Definition:
    """`defaults` holds SQL, or SERIAL. A reference is its columns, its target and the target's columns."""

    types: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    references: list[tuple[tuple[str, ...], TablePath, tuple[str, ...]]] = field(default_factory=list)


def parse(statement: str, dialect: str) -> exp.Expression:
    """A statement's tree. A script with no sign of its database may be in any of the dialects."""
    statement = _NOISE.sub("", _OPTIONS.sub(")", statement))
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    for reader in dict.fromkeys([dialect, "postgres", "sqlite", "mysql"]):
        try:
            tree = sqlglot.parse_one(statement, reader)
        except UNPARSABLE:
            continue
        if isinstance(tree, exp.Create | exp.Alter | exp.Insert):
            return tree
    raise Malformed(f"cannot understand: {' '.join(statement.split())[:80]}")


def table_path(node: exp.Expression) -> TablePath:
    table = node.find(exp.Table)
    if table is None:
        raise Malformed("a table has no name.")
    return table.db, table.name


def declare(definition: Definition, tree: exp.Expression, dialect: str, enums: dict[str, str]) -> None:
    """Add what a statement declares. `enums` maps the names of the dump's own types to DuckDB's."""
    if isinstance(tree, exp.Create):
        for column in tree.this.expressions:
            if isinstance(column, exp.ColumnDef | exp.Identifier | exp.Column | exp.Literal):
                _declare_column(definition, column, dialect, enums)
    for key in tree.find_all(exp.PrimaryKey):
        definition.key = _names(key)
    for reference in tree.find_all(exp.Reference, bfs=False):
        holder = reference.find_ancestor(exp.ForeignKey, exp.ColumnDef)
        if holder is None:
            raise Malformed("REFERENCES follows no column. Write FOREIGN KEY (column) before it.")
        columns = _names(holder) if isinstance(holder, exp.ForeignKey) else (holder.name,)
        definition.references.append((columns, table_path(reference), _names(reference.this)))


def _declare_column(
    definition: Definition, column: exp.Expression, dialect: str, enums: dict[str, str]
) -> None:
    kind = column.args.get("kind")
    spelled = kind.sql(dialect) if kind else ""
    definition.types[column.name] = enums.get(type_name(spelled)) or column_type(kind, dialect)
    is_key = bool(column.find(exp.PrimaryKeyColumnConstraint))
    if is_key:
        definition.key = (column.name,)
    if default := column.find(exp.DefaultColumnConstraint):
        definition.defaults[column.name] = default.this.sql(dialect)
    if (
        column.find(exp.AutoIncrementColumnConstraint, exp.GeneratedAsIdentityColumnConstraint)
        or "SERIAL" in spelled
        or "nextval(" in definition.defaults.get(column.name, "").lower()
        or (is_key and spelled.startswith("INT"))  # SQLite numbers these; elsewhere they are never left out.
    ):
        definition.defaults[column.name] = SERIAL


def type_name(spelled: str) -> str:
    return spelled.split(".")[-1].strip('"').lower()


def _names(node: exp.Expression) -> tuple[str, ...]:
    return tuple((part.find(exp.Identifier) or part).name for part in node.expressions)
