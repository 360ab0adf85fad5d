"""A database as inference sees it: numbered rows, and a code for each cell."""

import numpy as np
import pyarrow as pa

from prmdb.arrays import Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import name, names
from prmdb.features.batch import fetch_batch
from prmdb.features.feature import own
from prmdb.features.rows import Rows, select_rows
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout

SUBCLASS = "_prm_subclass"


class Cells:
    """A table is copied when first needed, and from then on `layout` reads the copy, which has `_prm_row`."""

    def __init__(self, engine: Engine, fitted: Fitted, layout: Layout | None = None) -> None:
        self.engine, self.fitted, self.layout = engine, fitted, layout or fitted.layout
        self._rows: dict[str, Rows] = {}
        self._codes: dict[Attribute, Ints] = {}
        self._subclassed: dict[Attribute, str] = {}

    def rows(self, table: str) -> Rows:
        if table not in self._rows:
            self._rows[table] = select_rows(self.engine, self.layout, table)
            self.layout = self.layout.with_relation(table, self._rows[table].relation)
        return self._rows[table]

    def put_first(self, rows: Rows) -> None:
        """Number a table so that these stored rows come first, in their own order."""
        table, columns = rows.table, names(self.layout[rows.table].columns)
        others = f"{self.layout.relation(table)} AS {name(table)} WHERE ({rows.where}) IS NOT TRUE"
        relation = self.engine.temporary(
            f"SELECT {columns}, _prm_row - {rows.start} AS _prm_row FROM {rows.relation} AS t UNION ALL"
            f" SELECT {columns}, row_number() OVER () + {rows.count - 1} FROM {others}"
        )
        self._rows[table] = Rows(table, relation, self.engine.count(relation))
        self.layout = self.layout.with_relation(table, relation)

    def subclassed(self, indicator: Attribute) -> str:
        """The table's copy with each row's subclass, by code, in one more column: SUBCLASS."""
        if indicator not in self._subclassed:
            rows = self.rows(indicator.table).relation
            query = f"SELECT *, {indicator.code_sql('r')} AS {SUBCLASS} FROM {rows} AS r"
            self._subclassed[indicator] = self.engine.temporary(query)
        return self._subclassed[indicator]

    def attributes(self, table: str) -> list[Attribute]:
        return [attribute for attribute in self.fitted.attributes if attribute.table == table]

    def codes(self, attribute: Attribute) -> Ints:
        """Each row's code, or -1 where it is unknown."""
        if attribute not in self._codes:
            self._codes |= self.read(self.rows(attribute.table))
        return self._codes[attribute]

    def read(self, rows: Rows) -> dict[Attribute, Ints]:
        """The codes of every attribute of some rows."""
        attributes = self.attributes(rows.table)
        batch = fetch_batch(self.engine, self.layout, rows, map(own, attributes))
        return {attribute: batch.codes(own(attribute)) for attribute in attributes}

    def some(self, rows: Rows, positions: Ints, numbers: Ints | None = None) -> Rows:
        """The rows at `positions`, numbered afresh in that order, or else by `numbers`."""
        numbers = np.arange(len(positions)) if numbers is None else numbers
        chosen = self.engine.temporary(pa.table({"old": positions + rows.start, "new": numbers}))
        source = f"{rows.relation} AS t JOIN {chosen} AS c ON c.old = t._prm_row"
        query = f"SELECT t.* REPLACE (c.new AS _prm_row) FROM {source}"
        return Rows(rows.table, self.engine.temporary(query), len(positions), now=rows.now)

    def where(self, table: str, condition: str) -> Ints:
        """The positions of the rows that meet a checked SQL condition."""
        query = f"SELECT _prm_row FROM {self.rows(table).relation} AS {name(table)} WHERE {condition} ORDER BY _prm_row"
        return np.asarray(self.engine.fetch(query).column(0))

    def select(self, table: str, positions: Ints, value: str) -> pa.ChunkedArray:
        """SQL over the row `r`, for the rows at `positions`."""
        query = f"SELECT {value} FROM {self.rows(table).relation} AS r"
        if len(positions) * 8 > self.rows(table).count:
            return self.engine.fetch(f"{query} ORDER BY _prm_row").column(0).take(positions)
        wanted = self.engine.temporary(
            pa.table({"_prm_old": positions, "_prm_new": np.arange(len(positions))})
        )
        return self.engine.fetch(
            f"{query} JOIN {wanted} AS w ON w._prm_old = r._prm_row ORDER BY w._prm_new"
        ).column(0)

    def keys(self, table: str, positions: Ints) -> pa.ChunkedArray:
        """The rows' keys as text. Without a key, a row goes by its place in the table: `#1`, `#2`."""
        key = self.layout[table].key
        return self.select(
            table, positions, f"concat_ws(', ', {names(key, 'r')})" if key else "'#' || (r._prm_row + 1)"
        )

    def copied(self, table: str, column: str, sources: Ints) -> pa.ChunkedArray:
        """The column's values in the rows at `sources`, with NULL for -1."""
        query = f"SELECT {name(column)} FROM {self.rows(table).relation} ORDER BY _prm_row"
        return self.engine.fetch(query).column(0).take(pa.array(sources, mask=sources < 0))

    def rewritten(self, sources: dict[tuple[str, str], Ints]) -> Layout:
        """The layout with each (table, column) given `copied` from its sources. Rows keep their order."""
        layout = self.layout
        for table in dict.fromkeys(table for table, _ in sources):
            rows, types = self.rows(table), layout[table].columns
            new = {column: f"c{number}" for number, column in enumerate(types) if (table, column) in sources}
            arrays = {
                alias: self.copied(table, column, sources[table, column]) for column, alias in new.items()
            }
            values = self.engine.temporary(pa.table({"_prm_row": np.arange(rows.count), **arrays}))
            listed = [
                f"CAST(v.{new[column]} AS {sql_type}) AS {name(column)}"
                if column in new
                else f"r.{name(column)}"
                for column, sql_type in types.items()
            ]
            both = f"{rows.relation} AS r JOIN {values} AS v ON v._prm_row = r._prm_row"
            query = f"SELECT {', '.join(listed)} FROM {both} ORDER BY r._prm_row"
            layout = layout.with_relation(table, self.engine.temporary(query))
        return layout
