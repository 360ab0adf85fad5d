"""The evidence that a cell's children give about it, as SQL.

Where a cell's neighbours are known, its posterior is its own CPD times each child's, with each label put in
the cell in turn. A child's aggregates need no recomputing for that: the cell's share of each count just moves.
"""

from dataclasses import dataclass

from prmdb.engines.sql import Pipeline, equal, name, names
from prmdb.features.aggregates import Members
from prmdb.features.feature import Feature, own
from prmdb.features.query import FeatureQuery, Roots
from prmdb.model.cpd import CPD
from prmdb.model.scoring import ScoreQuery, Stored, normalised
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.schema.types import family
from prmdb.values import replace

_CODE = "{code}"


def numbered(layout: Layout, pipeline: Pipeline, table: str) -> str:
    """A step with a table's rows and `_prm_row`. It is the same each time it runs, but for identical rows."""
    cls = layout[table]
    columns = [column for column in cls.columns if column != "_prm_row"]
    order = dict.fromkeys([*cls.key, *(c for c in columns if family(cls.columns[c]) != "other")])
    number = f"row_number() OVER (ORDER BY {names(order)}) AS _prm_row"
    return pipeline.add(
        f"{table}_rows", f"SELECT {names(columns)}, {number} FROM {layout.relation(table)} AS t"
    )


def evidence_query(
    layout: Layout, pipeline: Pipeline, stored: Stored, target: Attribute, children: dict[CPD, list[Feature]]
) -> str:
    """A query for `_prm_target`, `children`, and the children's log likelihood `e0`, `e1`... under each label.

    `children` gives each child CPD's parents that read the target. `layout` has the target's rows `numbered`.
    """
    parts = [
        _likelihoods(layout, pipeline, stored, target, cpd, parents) for cpd, parents in children.items()
    ]
    sums = [f"sum(CASE WHEN _prm_label = {i} THEN likelihood END) AS e{i}" for i in range(target.domain.size)]
    count = "sum(CASE WHEN _prm_label = 0 THEN readings END) AS children"
    source = f"({' UNION ALL '.join(parts)}) AS t"
    return f"SELECT _prm_target, {count}, {', '.join(sums)} FROM {source} GROUP BY _prm_target"


def _route(feature: Feature) -> Feature:
    """What features that read the same rows have in common."""
    return replace(feature, aggregate="mode", label=0, prior=0.0, strength=0.0)


def _likelihoods(
    layout: Layout, pipeline: Pipeline, stored: Stored, target: Attribute, cpd: CPD, parents: list[Feature]
) -> str:
    """A query with a row for each known child, target row that it reads, and label."""
    table = cpd.attribute.table
    rows = layout.relation(table) if table == target.table else numbered(layout, pipeline, table)
    paths = {route: f"_prm_paths{i}" for i, route in enumerate(dict.fromkeys(map(_route, parents)))}
    links = " UNION ALL ".join(_links(layout, pipeline, rows, route, i) for i, route in enumerate(paths))
    totals = [
        f"sum(CASE WHEN route = {i} THEN paths ELSE 0 END) AS {c}" for i, c in enumerate(paths.values())
    ]
    pairs = f"SELECT _prm_child, _prm_target, {', '.join(totals)} FROM ({links}) AS t GROUP BY _prm_child, _prm_target"
    labels = ", ".join(f"({code})" for code in range(target.domain.size))
    supposed = pipeline.add(
        f"supposed_{table}",
        f"""SELECT c.*, p._prm_target, {names(paths.values(), "p")}, {target.code_sql("t")} AS _prm_stored, l._prm_label
        FROM ({pairs}) AS p JOIN {rows} AS c ON c._prm_row = p._prm_child
        JOIN {layout.relation(target.table)} AS t ON t._prm_row = p._prm_target
        CROSS JOIN (VALUES {labels}) AS l(_prm_label) WHERE {cpd.attribute.code_sql("c")} IS NOT NULL""",
    )
    query = ScoreQuery(layout, Roots(table, supposed, now=False), pipeline, stored)
    query.features = _Supposing(query.features, paths)
    readings = " + ".join(f"r.{paths[_route(parent)]}" for parent in parents)
    kept = {"_prm_target": "r._prm_target", "_prm_label": "r._prm_label", "readings": readings}
    columns = {column: query.keep(value) for column, value in kept.items()}
    columns["code"] = query.value(own(cpd.attribute))
    if cpd.subclass:
        columns["inside"] = cpd.subclass.sql(query.value(cpd.subclass.feature))
    step = normalised(query, columns, cpd.sql(query))
    chosen = " ".join(f"WHEN {code} THEN p{code}" for code in range(cpd.attribute.domain.size))
    inside = " WHERE inside" if cpd.subclass else ""
    return f"SELECT _prm_target, _prm_label, readings, ln(CASE code {chosen} END) AS likelihood FROM {step}{inside}"


def _links(layout: Layout, pipeline: Pipeline, rows: str, route: Feature, number: int) -> str:
    """A query for the number of paths from each child row to each target row."""
    query = FeatureQuery(layout, Roots(route.table, rows, now=False), pipeline)
    if route.forward:
        reached, paths, join = f"{query.rows.alias(route.chain)}._prm_row", "1", ""
    else:
        step, on = query.members(route, "r._prm_row")
        reached, paths = "b._item", "b.t0"
        join = f" JOIN {step} AS b ON {equal([f'b.{column}' for column in on], on.values())}"
    columns = f"r._prm_row AS _prm_child, {reached} AS _prm_target, {number} AS route, {paths} AS paths"
    return f"SELECT {columns} FROM {query.rows.sql}{join} WHERE {reached} IS NOT NULL"


class _Supposing(FeatureQuery):
    """Features as they would be if the root's `_prm_target` held `_prm_label`. `paths` has each route's column."""

    def __init__(self, plain: FeatureQuery, paths: dict[Feature, str]) -> None:
        super().__init__(plain.layout, plain.roots, plain.pipeline)
        self._paths = paths

    def _paths_of(self, feature: Feature) -> str | None:
        is_coded = feature.levels or feature.aggregate == "share"
        column = self._paths.get(_route(feature)) if is_coded else None
        return column and f"r.{name(column)}"

    def value(self, feature: Feature) -> str:
        value = super().value(feature)
        if feature.forward and (paths := self._paths_of(feature)):
            return f"CASE WHEN {paths} > 0 THEN r._prm_label ELSE {value} END"
        return value

    def adjusted(self, feature: Feature, members: Members) -> Members:
        return _Moved(members, paths) if (paths := self._paths_of(feature)) else members


@dataclass(frozen=True)
class _Moved:
    """An aggregate's members, with the one at the end of `paths` paths moved from its stored code to another."""

    stored: Members
    paths: str
    code = _CODE

    @property
    def number(self) -> str:
        return self.stored.number

    @property
    def time(self) -> str:
        return self.stored.time

    @property
    def now(self) -> str:
        return self.stored.now

    def total(self, operation: str, value: str, where: str | None = None) -> str:
        if value == _CODE:  # the only member of a one-to-one reference
            stored = self.stored.total(operation, self.stored.code)
            return f"CASE WHEN {self.paths} > 0 THEN r._prm_label ELSE {stored} END"
        if where is None:
            return self.stored.total(operation, value)
        after, before = (
            f"CASE WHEN {where.replace(_CODE, code)} THEN 1 ELSE 0 END"
            for code in ("r._prm_label", "r._prm_stored")
        )
        counted = self.stored.total(operation, value, where.replace(_CODE, self.stored.code))
        return f"({counted} + {self.paths} * ({after} - {before}))"
