"""The skeleton of a database: classes, the references between them, and when their rows came to exist."""

from typing import Literal

from prmdb.engines.sql import name
from prmdb.errors import PrmdbError, match
from prmdb.values import Frozen, replace

Role = Literal["nominal", "ordinal", "numeric", "id", "text", "ignore"]
TimeUnit = Literal["timestamp", "date", "seconds", "year"]

DAY = 86_400
YEAR = 31_556_952


class Reference(Frozen):
    """Columns of `table` that hold a key of `target`. It is `unique` if no two rows hold the same key."""

    table: str
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]
    forward_name: str
    inverse_name: str
    unique: bool = False
    as_text: bool = False  # The two sides' types differ, so they are compared as text.

    def __post_init__(self) -> None:
        if not 0 < len(self.columns) == len(self.target_columns):
            raise ValueError("a reference needs a column for each of its target's")


class Slot(Frozen):
    """One step along a reference: forward to the row it names, or inverse to the rows that name this one."""

    reference: Reference
    inverse: bool = False

    @property
    def name(self) -> str:
        return self.reference.inverse_name if self.inverse else self.reference.forward_name

    @property
    def source(self) -> str:
        return self.reference.target if self.inverse else self.reference.table

    @property
    def target(self) -> str:
        return self.reference.table if self.inverse else self.reference.target

    @property
    def columns(self) -> tuple[str, ...]:
        """The joining columns on the source's side."""
        return self.reference.target_columns if self.inverse else self.reference.columns

    @property
    def many(self) -> bool:
        return self.inverse and not self.reference.unique

    @property
    def reverse(self) -> "Slot":
        return Slot(self.reference, not self.inverse)

    def near(self, alias: str) -> list[str]:
        """The source's side of the join, as SQL."""
        columns = [f"{alias}.{name(column)}" for column in self.columns]
        return [f"CAST({column} AS VARCHAR)" for column in columns] if self.reference.as_text else columns

    def far(self, alias: str) -> list[str]:
        """The target's side of the join, as SQL."""
        return self.reverse.near(alias)


Chain = tuple[Slot, ...]


class Time(Frozen):
    """When a row came to exist: `column` of the row that the forward slots of `chain` lead to."""

    column: str
    unit: TimeUnit
    chain: Chain = ()

    @property
    def grain(self) -> int:
        """The seconds that one value spans."""
        return {"date": DAY, "year": YEAR}.get(self.unit, 0)

    def seconds(self, value: str) -> str:
        """SQL for a value of the column, as seconds since 1970."""
        if self.unit in ("timestamp", "date"):
            return epoch(value)
        number = f"CAST({value} AS DOUBLE)"
        return f"({number} - 1970) * {YEAR}" if self.unit == "year" else number


def epoch(date: str) -> str:
    """SQL for a date or timestamp as seconds since 1970."""
    return f"CAST(EXTRACT(EPOCH FROM {date}) AS DOUBLE)"


class Class(Frozen):
    """A table or view. A `virtual` class has no table: its rows are the ids that other tables mention.

    `roles` holds only what the user stated; `prmdb.schema.profile` settles the other columns.
    """

    name: str
    columns: dict[str, str]
    key: tuple[str, ...] = ()
    time: Time | None = None
    outcomes: tuple[str, ...] = ()
    roles: dict[str, Role] = {}
    virtual: bool = False


class Layout(Frozen):
    """Every class and reference. `relations` says where each class's rows are now, and is never stored.

    `origins` says how each key, reference and time became known, under `table.column`.
    """

    classes: dict[str, Class]
    references: tuple[Reference, ...] = ()
    relations: dict[str, str] = {}
    origins: dict[str, str] = {}

    def __getitem__(self, table: str) -> Class:
        return self.classes[table]

    @property
    def tables(self) -> list[str]:
        """The classes that have a table."""
        return [table for table, cls in self.classes.items() if not cls.virtual]

    def slots(self, table: str) -> list[Slot]:
        """Every step that leaves a class, the forward ones first."""
        forward = [Slot(reference) for reference in self.references if reference.table == table]
        return forward + [Slot(reference, True) for reference in self.references if reference.target == table]

    def relation(self, table: str) -> str:
        """SQL for a class's rows, to put after FROM with an alias."""
        if not self[table].virtual:
            return self.relations[table]
        key = name(self[table].key[0])
        mentions = [
            f"SELECT DISTINCT {slot.far('t')[0]} AS {key} FROM {self.relation(slot.target)} AS t"
            f" WHERE {slot.far('t')[0]} IS NOT NULL"
            for slot in self.slots(table)
        ]
        return f"({' UNION '.join(mentions)})"

    def with_relation(self, table: str, relation: str) -> "Layout":
        """The same layout, reading a class's rows from elsewhere."""
        return replace(self, relations={**self.relations, table: relation})

    def with_cells(self, table: str, cells: dict[str, str]) -> "Layout":
        """The same layout, with some columns replaced by SQL over the row's own columns."""
        replaced = ", ".join(f"{value} AS {name(column)}" for column, value in cells.items())
        rows = f"{self.relation(table)} AS {name(table)}"
        return self.with_relation(table, f"(SELECT * REPLACE ({replaced}) FROM {rows})")

    def hiding(self, table: str, column: str, condition: str) -> "Layout":
        """The same layout, with a column unknown in the rows where a SQL condition holds."""
        return self.with_cells(table, {column: f"CASE WHEN {condition} THEN NULL ELSE {name(column)} END"})

    def find(self, path: str) -> tuple[str, str | None]:
        """The table and column that `T.C` or `T` spells, in any letter case. Names may hold dots."""
        return find_column(path, {table: self[table].columns for table in self.tables})

    def find_column(self, path: str) -> tuple[str, str]:
        table, column = self.find(path)
        if column is None:
            raise PrmdbError(f"{path}: name a column too, such as {table}.{[*self[table].columns][-1]}.")
        return table, column


def find_column(path: str, tables: dict[str, dict[str, str]]) -> tuple[str, str | None]:
    """The table and column that `T.C` or `T` spells among `tables`."""
    if not isinstance(path, str):
        raise PrmdbError(f"Expected a name such as table.column, not {path!r}.")
    folded = path.casefold()
    for table in sorted(tables, key=len, reverse=True):
        if folded == table.casefold():
            return table, None
        if folded.startswith(table.casefold() + "."):
            return table, match(path[len(table) + 1 :], tables[table], "column", f"{table}.")
    if owners := [f"{t}.{c}" for t, columns in tables.items() for c in columns if c.casefold() == folded]:
        raise PrmdbError(f"{path}: name the table too. Did you mean {' or '.join(owners[:3])}?")
    return match(path.partition(".")[0], tables, "table"), None
