"""The attributes that a learner may use, and the columns that it leaves out."""

from prmdb.engines.base import Engine
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.schema.profile import Column, profile

_NOT_WORTH_SAYING = ("the key", "a reference", "an id")


class Profiles:
    """Each class's columns, profiled when first asked for. The target's column gives the target alone."""

    def __init__(self, engine: Engine, layout: Layout, target: Attribute | None) -> None:
        self.engine, self.layout, self.target = engine, layout, target
        self._columns: dict[str, list[Column]] = {}

    def columns(self, table: str) -> list[Column]:
        if table not in self._columns:
            found = profile(self.engine, self.layout, table)
            if (target := self.target) and target.table == table:
                found = [Column(c.name, c.role, (target,)) if c.name == target.column else c for c in found]
            self._columns[table] = found
        return self._columns[table]

    def attributes(self, table: str) -> list[Attribute]:
        return [attribute for column in self.columns(table) for attribute in column.attributes]

    def left_out(self) -> dict[str, str]:
        """The reason for each column of the classes seen so far that is not a feature of its own row."""
        found = {}
        for table, columns in self._columns.items():
            for column in columns:
                if column.attributes == (self.target,):
                    continue
                if column.name in self.layout[table].outcomes:
                    found[f"{table}.{column.name}"] = "known only afterwards, so read from earlier rows alone"
                elif column.reason and column.reason not in _NOT_WORTH_SAYING:
                    found[f"{table}.{column.name}"] = column.reason
        return found
