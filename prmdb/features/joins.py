"""A FROM clause that grows a join for each forward slot that is asked for."""

from prmdb.engines.sql import equal, name, scanned_again
from prmdb.schema.classes import Chain, Class, Layout
from prmdb.schema.types import family, fits_int64

FOLDS = 16
KEY_SEPARATOR = "chr(31)"


class Joins:
    """The rows of `relation`, a class's or like it, as `r`, with the rows they reference."""

    def __init__(self, layout: Layout, table: str, relation: str) -> None:
        self.layout, self.table = layout, table
        self._aliases: dict[Chain, str] = {(): "r"}
        self._clauses = [f"{relation} AS r"]

    @property
    def sql(self) -> str:
        return " ".join(self._clauses)

    def over(self, relation: str) -> str:
        """The same joins, from other rows of the class."""
        return " ".join([f"{relation} AS r", *self._clauses[1:]])

    def join(self, relation: str, columns: list[str], values: list[str]) -> str:
        """Add a relation that has at most one row where `columns` equal `values`, and return its alias."""
        alias = f"j{len(self._clauses)}"
        condition = equal([f"{alias}.{column}" for column in columns], values)
        self._clauses.append(f"LEFT JOIN {relation} AS {alias} ON {condition}")
        return alias

    def alias(self, chain: Chain) -> str:
        """The row at the end of a forward chain."""
        if chain not in self._aliases:
            slot, near = chain[-1], self.link(chain)
            relation = self.layout.relation(slot.target)
            if slot.target in (other[-1].target if other else self.table for other in self._aliases):
                relation = scanned_again(relation)
            alias = self._aliases[chain] = f"j{len(self._clauses)}"
            self._clauses.append(f"LEFT JOIN {relation} AS {alias} ON {equal(slot.far(alias), near)}")
        return self._aliases[chain]

    def link(self, chain: Chain) -> list[str]:
        """The values that the chain's last slot joins on. The slots before it are forward."""
        if len(chain) > 1 and passes_through(self.layout, chain, len(chain) - 2):
            return chain[-2].near(self.alias(chain[:-2]))
        return chain[-1].near(self.alias(chain[:-1]))

    def entry(self, chain: Chain) -> list[str]:
        """The values that lead into a chain's first inverse slot."""
        return self.link(chain[: first_inverse(chain) + 1])

    def time(self) -> str:
        """When the row came to exist, in seconds."""
        time = self.layout[self.table].time
        return (
            time.seconds(f"{self.alias(time.chain)}.{name(time.column)}") if time else "CAST(NULL AS DOUBLE)"
        )


def first_inverse(chain: Chain) -> int:
    return next(position for position, slot in enumerate(chain) if slot.inverse)


def passes_through(layout: Layout, chain: Chain, position: int) -> bool:
    """Whether a forward slot is followed by an inverse one on the same key, so that no join is needed between."""
    arriving, leaving = chain[position], chain[position + 1]
    same_key = arriving.reverse.columns == leaving.columns
    same_types = arriving.reference.as_text == leaving.reference.as_text
    return not arriving.inverse and leaving.inverse and same_key and same_types


def key_sql(values: list[str], types: list[str]) -> str:
    """One value that stands for a row's key: a BIGINT where the key is one integer, and text otherwise."""
    if len(values) == 1 and fits_int64(types[0]):
        return f"CAST({values[0]} AS BIGINT)"
    return f" || {KEY_SEPARATOR} || ".join(f"CAST({value} AS VARCHAR)" for value in values)


def fold_sql(cls: Class, alias: str, without: str) -> str:
    """One of FOLDS numbers for each row, the same in every database. It does not depend on `without`."""
    columns = [column for column in cls.key or cls.columns if column != without]
    exact = [column for column in columns if family(cls.columns[column]) in ("integer", "text", "date")]
    if cls.key and exact and all(fits_int64(cls.columns[column]) for column in columns):
        mixed = "0"
        for column in columns:  # Squaring breaks up the regular steps between ids.
            part = f"({mixed} + CAST({alias}.{name(column)} AS BIGINT) % 1000003)"
            mixed = f"{part} * ({part} * 7919 + 104729) % 1000033"
        return f"coalesce(abs({mixed}) % {FOLDS}, 0)"
    cells = [f"CAST({alias}.{name(column)} AS VARCHAR)" for column in exact or columns] or ["''"]
    return f"ascii(md5(concat_ws(',', {', '.join(cells)})))"  # the first of its hexadecimal digits
