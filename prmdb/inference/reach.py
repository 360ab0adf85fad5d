"""What slot chains reach from a set of rows. Rows that lead into a chain alike share one group."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Array, Floats, Ints
from prmdb.engines.sql import Pipeline, equal
from prmdb.features.feature import Feature
from prmdb.features.query import FeatureQuery, _Members
from prmdb.features.reduction import Reduction, guarded_hops
from prmdb.features.rows import Rows
from prmdb.inference.cells import SUBCLASS, Cells
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.classes import Chain
from prmdb.values import replace


@dataclass(frozen=True, eq=False)
class Members:
    """Group `groups[i]` reaches the row numbered `rows[i]` by `paths[i]` paths. Sorted by row, then group."""

    groups: Ints
    rows: Ints
    paths: Ints


class _Query(FeatureQuery):
    """With `ends`, a chain's last slot reaches those rows in place of its table's."""

    def __init__(self, cells: Cells, roots: Rows, ends: Rows | None) -> None:
        super().__init__(cells.layout, roots.roots, Pipeline())
        self._cells, self._ends = cells, ends

    def brief(self, feature: Feature) -> Feature:
        """The feature with its subclasses read from a column. Their conditions can be long, and slow to plan."""
        chosen = feature.filter
        if not (
            chosen and chosen.feature.chain and (indicator := chosen.feature.attribute) and indicator.cases
        ):
            return feature
        self.layout = self.layout.with_relation(indicator.table, self._cells.subclassed(indicator))
        stored = Attribute(
            indicator.table, Field(SUBCLASS, "integer"), Domain(tuple(range(indicator.domain.size)))
        )
        return replace(feature, filter=replace(chosen, feature=replace(chosen.feature, attribute=stored)))

    def _new_reduction(self, chain: Chain) -> Reduction:
        relations = super()._new_reduction(chain).relations
        last = self._ends.relation if self._ends else relations[-1]
        return Reduction(self.layout, self.roots.table, chain, [*relations[:-1], last])

    def tallies(self, feature: Feature) -> list[str]:
        """SQL for the number of members, and then for the number with each label."""
        feature = self.brief(feature)
        members = _Members(self, feature, *self._reduction(feature))
        tests = [None, *(f"{members.code} = {code}" for code in range(feature.levels - 1))]
        return [members.total("sum", "1", test) for test in tests]

    def kinds(self, feature: Feature, subclass: Feature) -> tuple[str, dict[str, str]]:
        """As `members`, where an item is a row's subclass times `feature.levels`, plus 1 more than its label."""
        assert feature.attribute and subclass.attribute
        reduction = self._new_reduction(feature.chain)
        reduction.total("sum", "1")
        kind = subclass.attribute.code_sql(reduction.last.alias(subclass.chain))
        label = feature.attribute.code_sql("r")
        reduction.carry("_item", f"({kind}) * {feature.levels} + coalesce({label}, -1) + 1")
        return self._pairs(reduction, feature.chain)


class Reach:
    """Chains from `roots`. Each answer is fetched once."""

    def __init__(self, cells: Cells, roots: Rows) -> None:
        self.cells, self.roots = cells, roots
        self._groups: dict[Chain, tuple[Ints, Rows]] = {}
        self._targets: dict[Chain, Ints] = {}
        self._kinds: dict[tuple[Feature, Feature], list[Ints]] = {}

    def _query(self, roots: Rows, ends: Rows | None = None) -> _Query:
        return _Query(self.cells, roots, ends)

    def _fetch(self, query: FeatureQuery, columns: list[str], rest: str = "") -> list[Ints]:
        """Whole numbers, with -1 for NULL."""
        listed = ", ".join(f"coalesce(CAST({column} AS BIGINT), -1)" for column in columns)
        table = self.cells.engine.fetch(
            query.pipeline.finish(f"SELECT {listed} FROM {query.source()} {rest}")
        )
        return [np.asarray(column) for column in table.columns]

    def _by_root(self, query: FeatureQuery, roots: Rows, columns: list[str]) -> Ints:
        positions, *values = self._fetch(query, [f"r._prm_row - {roots.start}", *columns])
        placed = np.empty((roots.count, len(columns)), np.int64)
        placed[positions] = np.column_stack(values)
        return placed

    def targets(self, chain: Chain) -> Ints:
        """The number of the row that a forward chain leads each root to, or -1."""
        if not chain:
            return np.arange(self.roots.count)
        if chain not in self._targets:
            self.cells.rows(chain[-1].target)
            query = self._query(self.roots)
            self._targets[chain] = self._by_root(query, self.roots, [f"{query.rows.alias(chain)}._prm_row"])[
                :, 0
            ]
        return self._targets[chain]

    def groups(self, chain: Chain) -> tuple[Ints, Rows]:
        """Each root's group, or -1 where the way into the chain is unknown, and one root for each group."""
        if chain not in self._groups:
            query = self._query(self.roots)
            forward = not any(slot.inverse for slot in chain)
            keys = query.rows.link(chain) if forward else query.rows.entry(chain)
            known = (
                " AND ".join(f"{key} IS NOT NULL" for key in keys)
                if forward or not chain[0].inverse
                else "TRUE"
            )
            keys += (
                [query.now(query.rows)] if guarded_hops(self.cells.layout, self.roots.table, chain) else []
            )
            least = f"min(r._prm_row) OVER (PARTITION BY {', '.join(keys)})"
            first = f"CASE WHEN {known} THEN {least} - {self.roots.start} END"
            leader = self._by_root(query, self.roots, [first])[:, 0]
            leads = leader == np.arange(len(leader))
            number = np.append(leads.cumsum() - 1, -1)
            self._groups[chain] = number[leader], self.cells.some(self.roots, np.flatnonzero(leads))
        return self._groups[chain]

    def tallies(self, feature: Feature) -> tuple[Floats, Ints]:
        """Each group's known members by label, [groups, labels], and its number of members, known or not."""
        _, leaders = self.groups(feature.chain)
        if feature.filter and not guarded_hops(self.cells.layout, feature.table, feature.chain):
            groups, items, sizes = self._by_subclass(
                replace(feature, filter=None), feature.filter.feature, leaders
            )
            sizes = sizes * np.isin(items // feature.levels, feature.filter.codes)
            cells = groups * feature.levels + items % feature.levels
            counts: Array = np.bincount(cells, sizes, leaders.count * feature.levels).reshape(
                -1, feature.levels
            )
            return counts[:, 1:].astype(np.float64), counts.sum(axis=1).astype(np.int64)
        query = self._query(leaders)
        counts = self._by_root(query, leaders, query.tallies(feature))
        return counts[:, 1:].astype(np.float64), counts[:, 0]

    def _by_subclass(self, feature: Feature, subclass: Feature, leaders: Rows) -> list[Ints]:
        """Groups, the `kinds` in them and their counts. One query serves every set of subclasses."""
        if (feature, subclass) not in self._kinds:
            query = self._query(leaders)
            self._kinds[feature, subclass] = self._items(query, *query.kinds(feature, subclass))
        return self._kinds[feature, subclass]

    def _items(self, query: FeatureQuery, step: str, keys: dict[str, str]) -> list[Ints]:
        on = equal([f"b.{column}" for column in keys], keys.values())
        return self._fetch(query, ["r._prm_row", "b._item", "b.t0"], f"JOIN {step} AS b ON {on}")

    def members(self, feature: Feature, ends: Rows) -> Members:
        """The rows of `ends` that each group reaches, were those the only rows at the chain's end."""
        if not ends.count:
            return Members(*np.zeros((3, 0), np.int64))
        _, leaders = self.groups(feature.chain)
        query = self._query(leaders, ends)
        if feature.forward:
            on = equal(feature.chain[-1].far("b"), query.rows.link(feature.chain))
            found = self._fetch(
                query, ["r._prm_row", "b._prm_row", "1"], f"JOIN {ends.relation} AS b ON {on}"
            )
        else:
            found = self._items(query, *query.members(query.brief(feature), "r._prm_row"))
        order = np.argsort(found[1] * leaders.count + found[0])
        return Members(*(column[order] for column in found))
