"""Tables of another database: rows arrive as text, and take their declared types once all have been seen."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import pyarrow as pa
from sqlglot import exp

from prmdb.engines.sql import literal, name
from prmdb.loading.batch import Batch
from prmdb.loading.spellings import CELL, IS_MISSING, WHOLE, matches, on
from prmdb.loading.statements import UNPARSABLE
from prmdb.progress import log

UNTYPED = ""
_CELLS_PER_FLUSH = 500_000
_SHORT_YEAR = "[0-9]{1,2}[-/].*"  # DuckDB would read 01/02/03 as a day in the year 1
_NO_VALUE = f"({IS_MISSING} OR starts_with({CELL}, '0000-00-00'))"
# What a column becomes when a value does not fit its type, as SQLite and MySQL allow.
_WIDER = {
    UNTYPED: ["BIGINT", "DOUBLE"],
    "BIGINT": ["HUGEINT", "DOUBLE"],
    "BOOLEAN": ["BIGINT"],
    "DATE": ["TIMESTAMP", "TIMESTAMPTZ"],
    "DECIMAL": ["DOUBLE"],
    "TIMESTAMP": ["TIMESTAMPTZ"],
}
_FAMILIES = {
    r"U?(TINY|SMALL|MEDIUM|BIG)?(INT|SERIAL)\d*|YEAR|BIT": "BIGINT",
    r"U?(FLOAT|DOUBLE)|(SMALL)?MONEY": "DOUBLE",
    r"U?DECIMAL": UNTYPED,
    r"(VAR)?BINARY|\w*BLOB": "BLOB",
    r"TIMESTAMPL?TZ": "TIMESTAMPTZ",
    r"TIMESTAMP\w*|\w*DATETIME\w*": "TIMESTAMP",
    r"BOOLEAN|DATE|TIME|UUID|INTERVAL": None,
}


def column_type(declared: exp.DataType | None, dialect: str) -> str:
    """The DuckDB type for a declared one. Sizes are not kept, since not every database enforces them."""
    if declared is None:
        return UNTYPED
    kind = str(getattr(declared.this, "name", ""))
    sizes = [size.name for size in declared.expressions]
    if kind == "ENUM" and sizes:
        return enum_type(sizes)
    if kind.endswith("DECIMAL") and re.fullmatch("[0-9]{1,2}(,[0-9]{1,2})?", ",".join(sizes)):
        digits, decimals, *_ = *map(int, sizes), 0
        if decimals <= digits <= 38:
            return f"DECIMAL({digits}, {decimals})" if decimals else "BIGINT"
    if dialect == "duckdb" and kind in ("ARRAY", "LIST", "MAP", "STRUCT"):
        return declared.sql("duckdb")
    if dialect == "mysql" and kind == "TIMESTAMPTZ":  # Its dumps write these with no zone.
        return "TIMESTAMP"
    if dialect == "postgres" and kind == "BIT":
        return "VARCHAR"
    family = next((family for family in _FAMILIES if re.fullmatch(family, kind)), None)
    return "VARCHAR" if family is None else kind if (found := _FAMILIES[family]) is None else found


@cache
def named_type(declared: str, dialect: str) -> str:
    """`column_type` for a type's name."""
    try:
        return column_type(exp.DataType.build(declared, dialect) if declared else None, dialect)
    except UNPARSABLE:
        return UNTYPED if dialect == "sqlite" else "VARCHAR"


def enum_type(labels: Iterable[str]) -> str:
    return f"ENUM({', '.join(map(literal, labels))})"


def blob_text(value: bytes) -> str:
    """Bytes as PostgreSQL writes them, which is how they are staged."""
    return "\\x" + value.hex()


def table_names(paths: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A name for each (schema, table): the table's own, unless another schema has one too."""
    paths = list(paths)
    uses = Counter(table.lower() for _, table in paths)
    return {
        (schema, table): table if uses[table.lower()] == 1 else f"{schema}_{table}" for schema, table in paths
    }


class Staged:
    """One table's rows as text, in a temporary table. `types` maps each column to its `column_type`."""

    def __init__(self, batch: Batch, types: dict[str, str]) -> None:
        self.types = types
        self._batch = batch
        self._rows: list[Sequence[str | None]] = []
        self._sources = [f"c{index}" for index in range(len(types))]
        empty = ", ".join(f"CAST(NULL AS VARCHAR) AS {source}" for source in self._sources)
        self._relation = batch.engine.temporary(f"SELECT {empty} LIMIT 0")

    def add(self, row: Sequence[str | None]) -> None:
        self._rows.append(row)
        if len(self._rows) * len(row) >= _CELLS_PER_FLUSH:
            self.flush()

    def add_all(self, source: pa.Table | str) -> None:
        """Add the rows of a query or of Arrow data."""
        engine = self._batch.engine
        with engine.scope():
            rows = f"({source})" if isinstance(source, str) else engine.temporary(source)
            engine.execute(f"INSERT INTO {self._relation} FROM {rows}")

    def flush(self) -> None:
        if self._rows:
            columns = [pa.array(column, pa.large_string()) for column in zip(*self._rows, strict=True)]
            self._rows = []
            self.add_all(pa.table(columns, names=self._sources))

    def create(self, table: str, origin: object) -> None:
        """Make the real table. A column that holds a value outside its type takes a wider one."""
        self.flush()
        columns = zip(self.types.items(), self._sources, strict=True)
        values = [
            f"{self._typed(f'{table}.{title}', source, kind)} AS {name(title)}"
            for (title, kind), source in columns
        ]
        self._batch.create(table, f"SELECT {', '.join(values)} FROM {self._relation}", origin)
        self._batch.engine.execute(f"DELETE FROM {self._relation}")

    def _typed(self, title: str, source: str, declared: str) -> str:
        if declared == "BLOB":
            is_hex = on(matches(r"\\x([0-9a-fA-F]{2})*"), source)
            return f"CASE WHEN {is_hex} THEN unhex({source}[3:]) ELSE encode({source}) END"
        outside = None
        for kind in filter(None, [declared, *_WIDER.get(declared.split("(")[0], [])]):
            if kind == "VARCHAR":
                break
            blank = "FALSE" if kind.startswith("ENUM") else _NO_VALUE
            probe = f"min({CELL}) FILTER (NOT {blank}), min({CELL}), count(*)"
            misfits = f"{CELL} IS NOT NULL AND NOT coalesce({_fits(kind)}, FALSE)"
            misfit, marker, count = self._batch.engine.row(
                f"SELECT {probe} FROM (SELECT {source} AS {CELL} FROM {self._relation}) WHERE {misfits}"
            )
            if misfit is None:
                if count:
                    log.info(f"{title}: {count:,} values such as {marker!r} were read as NULL.")
                if outside and declared:
                    log.info(f"{title}: holds {outside[:40]!r}, so it is {kind}, not {declared}.")
                return f"TRY_CAST({source} AS {kind})"
            outside = outside or misfit
        if outside is not None and declared:
            log.warning(f"{title}: holds {outside[:40]!r}, so it is text, not {declared}.")
        return source


def _fits(kind: str) -> str:
    """SQL for whether a cast keeps a cell's value. DuckDB's casts round, and drop times and zones."""
    value = f"TRY_CAST({CELL} AS {kind})"
    match kind.split("(")[0]:
        case "BIGINT" | "HUGEINT":
            return f"{matches(rf'({WHOLE}|-?[1-9][0-9]*)([.]0*)?')} AND {value} IS NOT NULL"
        case "DOUBLE":
            return f"NOT {matches('0[0-9]+')} AND {value} IS NOT NULL"
        case "DECIMAL":
            return f"abs({value} - TRY_CAST({CELL} AS DOUBLE)) <= 1e-15 * abs({value})"
        case "DATE":
            return f"{value} = TRY_CAST({CELL} AS TIMESTAMP) AND NOT {matches(_SHORT_YEAR)}"
        case "TIMESTAMP":
            return f"{value} IS NOT NULL AND NOT {matches(_SHORT_YEAR + '|.*:.*[-+][0-9:]+')}"
        case "TIMESTAMPTZ":
            return f"{value} IS NOT NULL AND NOT {matches(_SHORT_YEAR)}"
    return f"{value} IS NOT NULL"
