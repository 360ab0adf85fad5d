"""SQL scripts from DuckDB, SQLite, MySQL and PostgreSQL: their tables, rows and keys. Nothing is run."""

import glob
import mmap
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from sqlglot import exp

from prmdb.engines.base import Key
from prmdb.engines.sql import literal
from prmdb.errors import PrmdbError
from prmdb.loading.batch import Batch
from prmdb.loading.declared import Staged, enum_type, table_names
from prmdb.loading.definitions import SERIAL, Definition, TablePath, declare, parse, table_path, type_name
from prmdb.loading.files import parquet_query
from prmdb.loading.literals import value_text
from prmdb.loading.statements import Malformed, Statement, Text, copy_rows, dialect_of, statements, value_rows
from prmdb.loading.text import open_bytes, utf8_file
from prmdb.progress import log

_NAME = r"""(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|'[^']*'|[^\s("`\[';])+"""
_TARGET = rf"({_NAME}\s*(?:\((?:\"[^\"]*\"|`[^`]*`|[^)])*+\))?)"
_CREATE = re.compile(
    rf"(?is)CREATE\s+(?:OR\s+REPLACE\s+|UNLOGGED\s+)?TABLE\s+(?:IF\s+NOT\s+EXISTS\s+)?{_NAME}\s*\("
)
_ALTER = re.compile(r"(?is)ALTER\s+TABLE\b.*\bADD\b.*\b(PRIMARY|FOREIGN)\s+KEY\b")
_INSERT = re.compile(
    rf"(?is)(?:INSERT|REPLACE)\s+(?:OR\s+\w+\s+|IGNORE\s+)?INTO\s+{_TARGET}\s*(?:OVERRIDING\s+\w+\s+VALUE\s+)?VALUES?\s*\("
)
_COPY = re.compile(rf"(?is)COPY\s+{_TARGET}\s*FROM\s+(?:stdin$|'(.*?)'(.*))")
_PARTITION = re.compile(rf"(?is)ALTER\s+TABLE\s+(?:ONLY\s+)?({_NAME})\s+ATTACH\s+PARTITION\s+({_NAME})")
_ENUM = re.compile(rf"(?is)CREATE\s+TYPE\s+({_NAME})\s+AS\s+ENUM\s*\(")
_CHANGES_ROWS = re.compile(r"(?i)INSERT|UPDATE|DELETE|MERGE|TRUNCATE|COPY|CREATE (OR REPLACE )?TABLE")


@dataclass
class _Table:
    definition: Definition
    staged: Staged
    origin: Path
    last_serial: int = 0


class Dump:
    """The scripts of one load. They are read together, as one may define what another fills."""

    def __init__(self, batch: Batch) -> None:
        self.copied: set[Path] = set()  # the data files that COPY statements have read
        self._batch = batch
        self._tables: dict[TablePath, _Table] = {}
        self._parents: dict[TablePath, TablePath] = {}
        self._enums: dict[str, str] = {}
        self._dialect = "duckdb"

    def read(self, paths: list[Path]) -> None:
        heads = {}
        for path in paths:
            with open_bytes(path) as stream:
                heads[path] = stream.read(2**16)
        for path in sorted(paths, key=lambda path: b"CREATE TABLE" not in heads[path].upper()):
            # MySQL writes binary values raw, amid text in the encoding that it declares.
            encoding = self._batch.reading.encoding or ("utf_8" if b"SET NAMES utf8" in heads[path] else None)
            with utf8_file(path, encoding, "surrogateescape") as file, file.open("rb") as stream:
                if file.stat().st_size:
                    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
                        self._read_script(text, path)
        self._create_tables()

    def _read_script(self, text: Text, path: Path) -> None:
        self._dialect = dialect_of(text[: 2**20])
        skipped: Counter[str] = Counter()
        start = 0
        try:
            for statement in statements(text, self._dialect):
                start = statement.start
                if not self._take(statement, text, path):
                    skipped[_kind(statement.text)] += 1
            for table in self._tables.values():
                table.staged.flush()
        except Malformed as error:
            line = text[: start if error.start is None else error.start].count(b"\n") + 1
            raise PrmdbError(f"{path}, line {line}: {error}") from None
        except UnicodeError as error:
            raise PrmdbError(
                f"{path}: not UTF-8 text throughout. Name its encoding with --encoding."
            ) from error
        if skipped:
            listed = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common())
            matters = any(map(_CHANGES_ROWS.match, skipped))
            advice = " Some of them change rows; --execute runs a DuckDB script whole." if matters else ""
            (log.warning if matters else log.info)(f"{path.name}: skipped {listed}.{advice}")

    def _take(self, statement: Statement, text: Text, path: Path) -> bool:
        """Use a statement if it declares a table or a key, or adds rows. Returns whether it did."""
        sql, dialect = statement.text, self._dialect
        if found := _INSERT.match(sql):
            return self._insert(found[1], value_rows(sql, found.end(), dialect))
        if found := _COPY.match(sql):
            if statement.data:
                table, columns = self._target(found[1])
                self._add(table, columns, copy_rows(text, *statement.data))
                return True
            return self._copy_file(found[1], path.parent / re.split(r"[/\\]", found[2])[-1], found[3])
        if _CREATE.match(sql):
            return self._define(parse(sql, dialect), path)
        if found := _PARTITION.match(sql):
            parent, part = (_columns_of(title, dialect)[0] for title in found.groups())
            self._parents[part] = self._parents.get(parent, parent)
            self._tables.pop(part, None)
        elif _ALTER.match(sql):
            tree = parse(sql, dialect)
            if (altered := self._find(table_path(tree))) is None:
                return False
            declare(self._tables[altered].definition, tree, dialect, self._enums)
        elif found := _ENUM.match(sql):
            labels = [
                value_text(label, dialect) or ""
                for row in value_rows(sql, found.end(), dialect)
                for label in row
            ]
            self._enums[type_name(found[1])] = enum_type(labels)
        else:
            return False
        return True

    def _define(self, tree: exp.Expression, origin: Path) -> bool:
        path, definition = table_path(tree), Definition()
        if tree.args.get("expression") or path[1].startswith("sqlite_"):
            return False
        if path in self._tables:
            if tree.args.get("exists"):
                return False
            if self._tables[path].origin != origin:
                raise Malformed(f"{self._tables[path].origin} also makes the table {path[1]}. Load only one.")
        declare(definition, tree, self._dialect, self._enums)
        if definition.types:
            self._tables[path] = _Table(definition, Staged(self._batch, definition.types), origin)
        return bool(definition.types)

    def _find(self, path: TablePath) -> TablePath | None:
        """The table that a name means, whatever its letter case and whether or not a schema is given."""
        path = self._parents.get(path, path)
        if path in self._tables:
            return path
        named = [other for other in self._tables if other[1].lower() == path[1].lower()]
        return next(
            (other for other in named if other[0].lower() == path[0].lower()), named[0] if named else None
        )

    def _target(self, target: str) -> tuple[_Table, list[str]]:
        """The table and columns that INSERT or COPY fills."""
        path, given = _columns_of(target, self._dialect)
        found = self._find(path)
        if found is None:
            raise Malformed(
                f"no CREATE TABLE for {path[1]}. Load the script that has it too, or use --execute."
            )
        table = self._tables[found]
        known = {column.lower(): column for column in table.staged.types}
        if unknown := [column for column in given if column.lower() not in known]:
            raise Malformed(
                f"CREATE TABLE gave {path[1]} no column {unknown[0]}. To run a script whole, use --execute."
            )
        return table, [known[column.lower()] for column in given or known]

    def _insert(self, target: str, rows: Iterable[list[str]]) -> bool:
        if "sqlite_" in target[:8]:
            return False
        table, columns = self._target(target)
        dialect = self._dialect
        blobs = {index for index, column in enumerate(columns) if table.staged.types[column] == "BLOB"}

        def text(index: int, value: str) -> str | None:
            if len(value) == 7 and value.upper() == "DEFAULT" and index < len(columns):
                return self._default(table, columns[index])
            return value_text(value, dialect, is_blob=index in blobs)

        self._add(table, columns, ([text(*cell) for cell in enumerate(row)] for row in rows))
        return True

    def _default(self, table: _Table, column: str) -> str | None:
        default = table.definition.defaults.get(column, SERIAL)
        return None if default is SERIAL else value_text(default, self._dialect)

    def _add(self, table: _Table, columns: list[str], rows: Iterable[list[str | None]]) -> None:
        """Stage rows that give some of the columns. The rest take their defaults."""
        every = list(table.staged.types)
        omitted = {column: self._default(table, column) for column in every if column not in columns}
        serial = next((i for i, c in enumerate(every) if table.definition.defaults.get(c) is SERIAL), None)
        for row in rows:
            if len(row) != len(columns):
                raise Malformed(f"a row has {len(row)} values for {len(columns)} columns.")
            if columns != every:
                given = dict(zip(columns, row, strict=True)) | omitted
                row = [given[column] for column in every]
            if serial is not None:
                row[serial] = number = row[serial] or str(table.last_serial + 1)
                table.last_serial = max(table.last_serial, int(number) if number.isdecimal() else 0)
            table.staged.add(row)

    def _copy_file(self, target: str, file: Path, options: str) -> bool:
        """The rows of a file that DuckDB's EXPORT DATABASE wrote. Only the script's own folder is read."""
        if not file.is_file() or file.is_symlink() or not re.search(r"(?i)FORMAT\s+'(csv|parquet)'", options):
            return False
        table, columns = self._target(target)
        if columns != list(table.staged.types):
            return False
        if "parquet" in options.lower():
            rows = parquet_query([file])
        else:
            delimiter = re.search(r"(?i)delimiter\s+'(.)'", options)
            header = not re.search(r"(?i)header\s+(0|false)", options)
            texts = {f"c{index}": "VARCHAR" for index in range(len(columns))}
            rows = f"""FROM read_csv({literal(glob.escape(str(file)))}, auto_detect = false, header = {header},
                delim = {literal(delimiter[1] if delimiter else ",")}, quote = '"', escape = '"',
                allow_quoted_nulls = false, columns = {texts})"""
        table.staged.add_all(rows)
        self.copied.add(file)
        return True

    def _create_tables(self) -> None:
        titles = table_names(self._tables)
        for path, table in self._tables.items():
            table.staged.create(titles[path], table.origin)
            if table.definition.key:
                self._batch.keys.append(Key(titles[path], table.definition.key))
            for columns, target, ends in table.definition.references:
                found = self._find((target[0] or path[0], target[1]))
                self._batch.keys.append(
                    Key(titles[path], columns, titles[found] if found else target[1], ends)
                )


@lru_cache(maxsize=256)
def _columns_of(target: str, dialect: str) -> tuple[TablePath, tuple[str, ...]]:
    """The parts of `schema.table (a, b)`."""
    tree = parse(f"INSERT INTO {target} VALUES (1)", dialect)
    return table_path(tree), tuple(column.name for column in tree.this.expressions)


def _kind(statement: str) -> str:
    """A statement's opening keywords, such as CREATE INDEX."""
    words = re.findall(r"[A-Z]+", statement[:80].upper().replace("OR REPLACE", "").replace("UNIQUE", ""))
    return " ".join(words[: 2 if words and words[0] in ("ALTER", "CREATE", "DROP") else 1]) or "other"
