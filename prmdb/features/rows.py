"""A numbered set of a class's rows, held by the database."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.features.query import Roots
from prmdb.schema.classes import Layout

FEW = 200


@dataclass(frozen=True)
class Rows:
    """`relation` has the table's columns, and `_prm_row`, which numbers its `count` rows from `start`.

    `where` is the condition that chose them from the table's stored rows. New rows have none.
    """

    table: str
    relation: str
    count: int
    start: int = 0
    now: bool = True  # see Roots
    where: str | None = None
    new: bool = False  # see Roots

    @property
    def roots(self) -> Roots:
        return Roots(self.table, self.relation, self.now, few=self.count <= FEW, new=self.new)

    def part(self, start: int, stop: int) -> "Rows":
        """The rows from position `start` up to `stop`."""
        first, last = self.start + start, self.start + min(stop, self.count)
        relation = f"(SELECT * FROM {self.relation} AS t WHERE _prm_row >= {first} AND _prm_row < {last})"
        return (
            self
            if last - first == self.count
            else replace(self, relation=relation, count=last - first, start=first)
        )

    def chunks(self, size: int) -> Iterator["Rows"]:
        """Consecutive parts of at most `size` rows. There is always one, even if it is empty."""
        return (self.part(start, start + size) for start in range(0, max(self.count, 1), size))


def select_rows(
    engine: Engine, layout: Layout, table: str, where: str | None = None, order: str = ""
) -> Rows:
    """Number the rows that meet a condition, in `order` or as they are stored. They last for the engine's scope."""
    columns = ", ".join(name(column) for column in layout[table].columns if column != "_prm_row")
    number = f"row_number() OVER ({f'ORDER BY {order}' if order else ''}) - 1 AS _prm_row"
    source = f"{layout.relation(table)} AS {name(table)} WHERE {where or 'TRUE'}"
    relation = engine.temporary(f"SELECT {columns}, {number} FROM {source}")
    return Rows(table, relation, engine.count(relation), where=where or "TRUE")


def condition(engine: Engine, layout: Layout, table: str, where: str | None) -> str:
    """A user's SQL condition on a table's rows, checked and in brackets. The table goes by its own name in it."""
    if where is None:
        return "TRUE"
    try:
        for text in (f"{where}\n", f"({where}\n)"):  # Only a balanced condition parses both ways.
            engine.describe(f"SELECT 1 FROM {layout.relation(table)} AS {name(table)} WHERE {text}")
    except PrmdbError as error:
        raise PrmdbError(f"where: {where!r} is not a condition on {table}. {error}") from error
    return f"({where}\n)"
