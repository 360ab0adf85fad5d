"""One synthetic database: a sampled skeleton, and attributes drawn from the model's ground network on it."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from prmdb.arrays import Floats, Ints, Mask
from prmdb.engines.sql import literal, name
from prmdb.features.joins import Joins, key_sql
from prmdb.features.rows import select_rows
from prmdb.inference.cells import Cells
from prmdb.inference.decoding import columns_of, donors
from prmdb.inference.grounding import ground
from prmdb.inference.solve import draw
from prmdb.model.fitted import Fitted
from prmdb.model.linear import KeyTerm
from prmdb.model.weights import Weights
from prmdb.progress import progress
from prmdb.schema.attributes import Attribute, Condition
from prmdb.schema.classes import Layout
from prmdb.schema.types import DATES, family
from prmdb.settings.common import Settings
from prmdb.tasks.skeleton import Column, SkeletonSampler, own_time
from prmdb.tasks.stages import ancestors_of, column_of, conditions_of, in_stages, parents_of
from prmdb.values import Frozen, replace

# The share of the rows that each period ends at. Early rows have the least history, so their periods are short.
_PERIODS = (np.arange(1, 11) / 10) ** 2


class Synthesis:
    """A synthetic cell is a fresh id, or the value of a real cell (its *donor*) that has the drawn code."""

    def __init__(
        self, cells: Cells, scale: float, settings: Settings, random: np.random.Generator, taken: Counter[str]
    ) -> None:
        """`taken` counts the ids that each table has used already."""
        self.cells, self.engine, self.layout, self.settings = cells, cells.engine, cells.layout, settings
        self.random, self._taken = random, taken
        self.skeleton = SkeletonSampler(cells, scale, random).sample()
        self._ids: dict[Column, Ints] = {}
        self._values: dict[Column, pa.ChunkedArray] = {}
        self._relations: dict[str, str] = {}
        self._indicators: dict[Attribute, Attribute] = {}

    @property
    def empty(self) -> list[str]:
        """The columns that `queries` left NULL."""
        columns = [(table, column) for table in self.layout.tables for column in self.layout[table].columns]
        return [
            ".".join(column) for column in columns if column not in self._values and not self._is_id(column)
        ]

    def can_repeat(self, table: str) -> bool:
        """Whether another synthesis would give the table other keys. One whose key is a time would not."""
        key = self.layout[table].key
        return not key or any(self._is_id((table, column)) for column in key)

    def queries(self) -> dict[str, str]:
        """A query for each table's synthetic rows, valid within the engine's scope."""
        templates = self.skeleton.templates
        modelled = {
            (t, c)
            for t in self.layout.tables
            for c in columns_of(self.cells.fitted, t)
            if not self._is_id((t, c))
        }
        columns = [(table, column) for table in self.layout.tables for column in self.layout[table].columns]
        fixed = {column for column in columns if self._is_date(column) and not self._is_id(column)}
        fitted = replace(self.cells.fitted, cpds=tuple(map(self._rekeyed, self.cells.fitted.cpds)))
        parents = parents_of(fitted, modelled - fixed)
        fixed |= modelled & {(anchor.table, anchor.column) for anchor in self.skeleton.anchors}
        early = ancestors_of(parents, fixed)
        # A subclass is read from known cells, so what decides it must be known before anything is drawn.
        fixed |= modelled & {
            column for cpd in fitted.cpds if column_of(cpd) in early for column in conditions_of(cpd)
        }
        early = ancestors_of(parents, fixed)
        for table, column in fixed:
            self._set((table, column), templates[table])
        stages = [early, *in_stages({c: found - early for c, found in parents.items() if c not in early})]
        with progress("Sampling", len(stages), "stage") as bar:
            for stage in stages:
                if stage - fixed:
                    self._draw(fitted, stage, stage - fixed)
                bar.update()
        # Cells are missing as often, and in the same company, as real ones.
        for table, column in modelled - fixed:
            missing = self.cells.codes(columns_of(fitted, table)[column][0])[templates[table]] < 0
            self._values[table, column] = self._values[table, column].take(
                pa.array(np.arange(len(missing)), mask=missing)
            )
        self._relations.clear()
        return {table: f"SELECT * FROM {self._relation(table)} AS t" for table in self.layout.tables}

    def _draw(self, fitted: Fitted, stage: set[Column], drawn: set[Column]) -> None:
        """Draw some columns together, given the rest of their stage as evidence.

        Where rows depend on too many earlier ones for one network, they are drawn a period at a time.
        """
        model = replace(fitted, cpds=tuple(cpd for cpd in fitted.cpds if column_of(cpd) in stage))
        sources = {column: np.full(len(self.skeleton.templates[column[0]]), -1) for column in sorted(drawn)}
        is_timed = all(self.layout[table].time for table, _ in drawn)
        if not self._fill(model, sources, None, or_give_up=is_timed):
            times = {table: self._times(table) for table, _ in drawn}
            for end in np.quantile(np.concatenate(list(times.values())), _PERIODS, method="higher"):
                self._fill(model, sources, {table: found <= end for table, found in times.items()})

    def _fill(
        self,
        model: Fitted,
        sources: dict[Column, Ints],
        due: dict[str, Mask] | None,
        *,
        or_give_up: bool = False,
    ) -> bool:
        """Find donors for the cells that have none, or for those of them that are `due`."""
        layout = self._synthetic_layout()
        with self.engine.scope():
            cells = Cells(self.engine, model, layout)
            chosen = {
                a: (cells.codes(a) < 0) & (due[a.table] if due else True)
                for a in model.attributes
                if (a.table, a.column) in sources
            }
            grounding = ground(cells, chosen, self.settings.budget)
            if grounding.shortened and or_give_up:
                return False
            if not due:
                grounding.warn()
            labels = draw(grounding.ground, self.settings, int(self.random.integers(2**32)))
        for (table, column), rows in sources.items():
            attributes = columns_of(model, table)[column]
            new = chosen[attributes[0]]
            codes = [labels[grounding.variables[a][new]] for a in attributes]
            rows[new] = donors(
                [self.cells.codes(a) for a in attributes], codes, self.random.random(new.sum())
            )
            self._set((table, column), rows)
        return True

    def _times(self, table: str) -> Floats:
        """Each synthetic row's time, or 0."""
        layout = self._synthetic_layout()
        numbered = select_rows(self.engine, layout, table)
        joins = Joins(layout, table, numbered.relation)
        return np.asarray(
            self.engine.fetch(f"SELECT coalesce({joins.time()}, 0) FROM {joins.sql} ORDER BY r._prm_row")[0]
        )

    def _set(self, column: Column, rows: Ints) -> None:
        self._values[column] = self.cells.copied(*column, rows)
        self._relations.pop(column[0], None)

    def _is_date(self, column: Column) -> bool:
        """Times and other dates have no CPD: they belong to the skeleton."""
        cls = self.layout[column[0]]
        left_out = cls.roles.get(column[1]) in ("ignore", "id", "text")
        return column[1] == own_time(cls) or (family(cls.columns[column[1]]) in DATES and not left_out)

    def _is_id(self, column: Column) -> bool:
        cls = self.layout[column[0]]
        joins = any(column[1] in slot.columns for slot in self.layout.slots(cls.name))
        return joins or (column[1] in cls.key and column[1] != own_time(cls))

    def _id(self, column: Column) -> tuple[Ints, Column]:
        """A column's fresh ids, from 1 and with 0 for NULL, and the column that first holds them."""
        origin, rows = self.skeleton.origin(column)
        if origin not in self._ids:
            self._ids[origin] = (
                1 + self._taken[origin[0]] + self.random.permutation(len(self.skeleton.templates[origin[0]]))
            )
        return np.append(self._ids[origin], 0)[rows], origin

    def _relation(self, table: str) -> str:
        """The class's synthetic rows as they stand, with NULL in the columns not yet drawn."""
        if table not in self._relations:
            arrays, listed = {"_prm_row": pa.array(np.arange(len(self.skeleton.templates[table])))}, []
            for number, (column, sql_type) in enumerate(self.layout[table].columns.items()):
                value = f"c{number}"
                if self._is_id((table, column)):
                    ids, origin = self._id((table, column))
                    arrays[value] = pa.array(ids, mask=ids == 0)
                    value = _id_sql(value, self.layout[origin[0]].columns[origin[1]])
                elif (table, column) in self._values:
                    arrays[value] = self._values[table, column]
                else:
                    value = "NULL"
                listed.append(f"CAST({value} AS {sql_type}) AS {name(column)}")
            self._relations[table] = (
                f"(SELECT {', '.join(listed)} FROM {self.engine.temporary(pa.table(arrays))})"
            )
        return self._relations[table]

    def _synthetic_layout(self) -> Layout:
        return replace(self.layout, relations={table: self._relation(table) for table in self.layout.tables})

    def _rekeyed(self, value: Any) -> Any:
        """Part of a model, with each synthetic row given its template's own tendency, and its subclass by key."""
        if isinstance(value, KeyTerm):
            slot = value.feature.chain[-1]
            types = [self.layout[slot.target].columns[column] for column in slot.reverse.columns]
            key = key_sql(slot.far("r"), ["VARCHAR"] if slot.reference.as_text else types)
            real, fresh = self._side_by_side(slot.target, key)
            values = value.weights.lookup(real)[np.asarray(fresh.is_valid())]
            return replace(value, weights=Weights(values, fresh.drop_null()))
        if isinstance(value, Attribute):
            return self._indicator(value) if value.cases else value
        if isinstance(value, Frozen):
            return type(value)(*map(self._rekeyed, astuple(value)))
        return tuple(map(self._rekeyed, value)) if isinstance(value, tuple) else value

    def _indicator(self, indicator: Attribute) -> Attribute:
        def rekey(test: Condition) -> Condition:
            if test.operator != "in" or not self._is_id((indicator.table, test.field.column)):
                return test
            real, fresh = self._side_by_side(indicator.table, test.field.sql("r"))
            listed = fresh.filter(np.isin(real.to_pylist(), test.values)).drop_null().unique().to_pylist()
            return replace(test, values=tuple(listed or [None]))

        if indicator not in self._indicators:
            cases = tuple(tuple(map(rekey, case)) for case in indicator.cases)
            self._indicators[indicator] = replace(indicator, cases=cases)
        return self._indicators[indicator]

    def _side_by_side(self, table: str, value: str) -> tuple[pa.Array, pa.Array]:
        """SQL over the row `r`, for each synthetic row's template and for the row itself."""
        real = self.cells.select(table, self.skeleton.templates[table], value)
        fresh = self.engine.fetch(f"SELECT {value} FROM {self._relation(table)} AS r").column(0)
        return real.combine_chunks(), fresh.combine_chunks()


def _id_sql(number: str, sql_type: str) -> str:
    if sql_type == "UUID":
        return f"CAST(md5(CAST({number} AS VARCHAR)) AS UUID)"
    if sql_type.startswith("ENUM"):
        return f"enum_range(CAST(NULL AS {sql_type}))[{number}]"
    if family(sql_type) in DATES:
        return f"DATE '2000-01-01' + CAST({number} AS INTEGER)"
    return f"{literal('id')} || {number}" if family(sql_type) in ("text", "other") else number
