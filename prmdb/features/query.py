"""Compile features to SQL. Training, prediction and serving all run what this module writes."""

from dataclasses import dataclass
from functools import cached_property

from prmdb.engines.sql import Pipeline, equal, literal, name
from prmdb.features.aggregates import AGGREGATES, Members
from prmdb.features.feature import Feature
from prmdb.features.itself import own_totals, way_back, with_own_item
from prmdb.features.joins import Joins, first_inverse, fold_sql, key_sql
from prmdb.features.reduction import Reduction, narrowed, select_list
from prmdb.schema.classes import DAY, Chain, Layout, epoch

# A row with no time is taken to be as late as can be said: the end of today.
_NOW = f"({epoch('CURRENT_DATE')} + {DAY})"


@dataclass(frozen=True)
class Roots:
    """The rows of `table` that features are computed for. `relation` has the table's columns.

    With `now`, a row that lacks its time sees all history; otherwise what depends on time is unknown.
    With `few`, each hop reads only the rows that these reach.
    A `new` row is in no table, unless its key says so, but a chain that leads back to it still meets it.
    """

    table: str
    relation: str
    now: bool = True
    few: bool = False
    new: bool = False


class FeatureQuery:
    """Ask for every feature's `value`, then take `source`: a FROM clause where the root row is `r`."""

    def __init__(self, layout: Layout, roots: Roots, pipeline: Pipeline) -> None:
        self.layout, self.roots, self.pipeline = layout, roots, pipeline
        self.rows = Joins(layout, roots.table, roots.relation)
        self._reductions: dict[tuple[Chain, str | None], tuple[Reduction, str]] = {}

    def value(self, feature: Feature) -> str:
        """SQL for one feature. It is NULL where unknown."""
        if feature.forward:
            return self._single(feature)
        members = _Members(self, feature, *self._reduction(feature))
        value = AGGREGATES[feature.aggregate](feature, self.adjusted(feature, members))
        needed = self.rows.entry(feature.chain) if first_inverse(feature.chain) else []
        needed += [self.now(self.rows)] if members.reduction.guarded and not self.roots.now else []
        known = " AND ".join(f"{part} IS NOT NULL" for part in needed)
        return f"CASE WHEN {known} THEN {value} END" if needed else value

    def adjusted(self, feature: Feature, members: Members) -> Members:
        """The members to aggregate. A subclass may suppose that some of them held other values."""
        return members

    def source(self) -> str:
        joins = [self._join(*found, key[1]) for key, found in self._reductions.items()]
        return " ".join([self.rows.sql, *joins])

    def bag(self, feature: Feature) -> tuple[str, dict[str, str]]:
        """A step with a bag's `_item` and its count `t0`, and the root's value for each other column of it.

        `bag_entry` gives the item's number from that step.
        """
        assert feature.attribute is not None
        item = key_sql(
            [feature.attribute.field.sql("r")], [self.layout[feature.end].columns[feature.attribute.column]]
        )
        return self.members(feature, item)

    def members(self, feature: Feature, member: str) -> tuple[str, dict[str, str]]:
        """As `bag`, where an item is the value of `member`, SQL over a last row `r` that passes the filter."""
        reduction = self._new_reduction(feature.chain)
        reduction.total("sum", "1")
        if by := feature.by:
            middle, third = literal((by.domain.size - 1) / 2), literal(by.domain.size / 3)
            reduction.total("sum", f"coalesce(({reduction.cell(by.code_sql('r'))} - {middle}) / {third}, 0)")
        if feature.filter:
            member = f"CASE WHEN {feature.filter.sql(_code(feature.filter.feature, reduction.last))} THEN {member} END"
        reduction.carry("_item", member)
        return self._pairs(reduction, feature.chain)

    def now(self, rows: Joins) -> str:
        return f"coalesce({rows.time()}, {_NOW})" if self.roots.now else rows.time()

    def _single(self, feature: Feature) -> str:
        if feature.attribute is None:
            slot = feature.chain[-1]
            types = [self.layout[slot.target].columns[column] for column in slot.reverse.columns]
            return key_sql(self.rows.link(feature.chain), ["VARCHAR"] if slot.reference.as_text else types)
        alias = self.rows.alias(feature.chain)
        value = feature.attribute.code_sql(alias) if feature.levels else feature.attribute.number_sql(alias)
        if feature.aggregate == "age":  # A date after the row's own time is not known yet.
            age = f"{self.now(self.rows)} / {DAY} - {value}"
            value = f"CASE WHEN {age} >= 0 THEN {age} END"
        if feature.protected:  # A row may reference itself.
            key = feature.chain[-1].reverse.columns
            itself = equal(
                [f"r.{name(column)}" for column in key], [f"{alias}.{name(column)}" for column in key]
            )
            value = f"CASE WHEN {itself} THEN NULL ELSE {value} END"
        return value

    def meets_itself(self, reduction: Reduction) -> bool:
        return self.roots.new and not reduction.guarded and way_back(reduction.chain) is not None

    def _new_reduction(self, chain: Chain) -> Reduction:
        relations = [self.layout.relation(slot.target) for slot in chain]
        if self.roots.few:
            relations = narrowed(self.layout, chain, self.roots.relation)
        return Reduction(self.layout, self.roots.table, chain, relations)

    def _reduction(self, feature: Feature) -> tuple[Reduction, str, bool]:
        """The reduction that a feature shares with others, its alias, and whether it is kept apart by fold."""
        by_fold = feature.protected and self.layout[feature.table].time is None
        key = (feature.chain, feature.attribute.column if feature.attribute and by_fold else None)
        if key not in self._reductions:
            self._reductions[key] = self._new_reduction(feature.chain), f"g{len(self._reductions)}"
        return *self._reductions[key], by_fold

    def _join(self, reduction: Reduction, alias: str, protected: str | None) -> str:
        """Join a reduction's totals to the root as `alias`, and those of the root's own fold or row as `alias_own`."""
        cls = self.layout[self.roots.table]
        on = dict(zip(reduction.keys, self.rows.entry(reduction.chain), strict=True))
        if protected:
            reduction.carry("_fold", fold_sql(cls, "r", protected))
        step = reduction.add_to(self.pipeline)
        if reduction.guarded:
            return _left_join(self._running(reduction, step), alias, on | {"_time": self.now(self.rows)})
        if not protected and self.meets_itself(reduction):
            own = own_totals(self.pipeline, reduction, self.roots.relation)
            return " ".join(
                [_left_join(step, alias, on), _left_join(own, f"{alias}_own", {"_prm_root": "r._prm_row"})]
            )
        if not protected:
            return _left_join(step, alias, on)
        keys = ", ".join(reduction.keys)
        whole = f"SELECT {keys}, {select_list(reduction.regrouped())} FROM {step} GROUP BY {keys}"
        fold = f"CASE WHEN r.{name(protected)} IS NOT NULL THEN {fold_sql(cls, 'r', protected)} END"
        own_fold = _left_join(step, f"{alias}_own", on | {"_fold": fold})
        return f"{_left_join(self.pipeline.add('all_folds', whole), alias, on)} {own_fold}"

    def _moments(self, reduction: Reduction) -> str:
        """A step with each distinct (key, time) at which some root looks back along a chain."""
        rows = Joins(self.layout, self.roots.table, self.roots.relation)
        columns = dict(zip(reduction.keys, rows.entry(reduction.chain), strict=True))
        columns["_time"] = self.now(rows)
        return self.pipeline.add("moments", f"SELECT DISTINCT {select_list(columns)} FROM {rows.sql}")

    def _running(self, reduction: Reduction, step: str) -> str:
        """Totals over strictly earlier times, at each root's moment. A ROWS frame needs one row for each time."""
        keys = ", ".join(reduction.keys)
        moments = self._moments(reduction)
        columns = [*reduction.keys, "_time"]
        both = equal([f"e.{column}" for column in columns], [f"m.{column}" for column in columns])
        merged = {column: f"coalesce(e.{column}, m.{column})" for column in columns}
        merged |= {column: f"e.{column}" for column in reduction.totals.values()}
        timeline = f"SELECT {select_list(merged)} FROM {step} AS e FULL JOIN {moments} AS m ON {both}"
        running = {column: f"{total} OVER earlier" for column, total in reduction.regrouped().items()}
        frame = f"PARTITION BY {keys} ORDER BY _time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
        query = (
            f"SELECT {keys}, _time, {select_list(running)} FROM ({timeline}) AS t WINDOW earlier AS ({frame})"
        )
        return self.pipeline.add(f"earlier_{reduction.chain[-1].target}", query)

    def _pairs(self, reduction: Reduction, chain: Chain) -> tuple[str, dict[str, str]]:
        step = reduction.add_to(self.pipeline)
        on = dict(zip(reduction.keys, self.rows.entry(chain), strict=True))
        if self.meets_itself(reduction):
            return with_own_item(self.pipeline, reduction, self.roots.relation, step), {
                "_prm_root": "r._prm_row"
            }
        if not reduction.guarded:
            return step, on
        keys = [f"m.{column}" for column in reduction.keys]
        earlier = f"{equal([f'e.{column}' for column in reduction.keys], keys)} AND e._time < m._time"
        groups = ", ".join([*keys, "m._time", "e._item"])
        pairs = f"{self._moments(reduction)} AS m JOIN {step} AS e ON {earlier}"
        totals = select_list(reduction.regrouped())
        step = self.pipeline.add("earlier_items", f"SELECT {groups}, {totals} FROM {pairs} GROUP BY {groups}")
        return step, on | {"_time": self.now(self.rows)}


def bag_entry(feature: Feature, alias: str) -> str:
    """An item's number in its row's vector, before that is divided by the root of the row's total count."""
    root = f"sqrt(CAST({alias}.t0 AS DOUBLE))"
    return f"{alias}.t1 / {root}" if feature.by else root


def _left_join(step: str, alias: str, on: dict[str, str]) -> str:
    return f"LEFT JOIN {step} AS {alias} ON {equal([f'{alias}.{column}' for column in on], on.values())}"


def _code(feature: Feature, rows: Joins) -> str:
    assert feature.attribute is not None
    return feature.attribute.code_sql(rows.alias(feature.chain))


@dataclass(frozen=True)
class _Members:
    """One feature's view of a reduction, in the form that aggregates are written against."""

    query: FeatureQuery
    feature: Feature
    reduction: Reduction
    alias: str
    by_fold: bool

    @cached_property
    def code(self) -> str:
        assert self.feature.attribute is not None
        return self.reduction.cell(self.feature.attribute.code_sql("r"))

    @cached_property
    def number(self) -> str:
        assert self.feature.attribute is not None
        return self.reduction.cell(self.feature.attribute.number_sql("r"))

    @cached_property
    def time(self) -> str:
        return self.reduction.cell(self.reduction.last.time())

    @property
    def now(self) -> str:
        return self.query.now(self.query.rows)

    def total(self, operation: str, value: str, where: str | None = None) -> str:
        tests = [where] if where else []
        if chosen := self.feature.filter:
            tests.append(chosen.sql(self.reduction.cell(_code(chosen.feature, self.reduction.last))))
        column = self.reduction.total(
            operation, f"CASE WHEN {' AND '.join(tests)} THEN {value} END" if tests else value
        )
        whole, own = f"{self.alias}.{column}", f"{self.alias}_own.{column}"
        is_met = not self.by_fold and self.query.meets_itself(self.reduction)
        if operation != "sum":
            assert not self.by_fold, "only sums can leave a fold out"
            return f"{'least' if operation == 'min' else 'greatest'}({whole}, {own})" if is_met else whole
        if self.by_fold or is_met:
            return f"(coalesce({whole}, 0) {'+' if is_met else '-'} coalesce({own}, 0))"
        return f"coalesce({whole}, 0)"
