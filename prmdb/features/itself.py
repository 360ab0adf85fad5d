"""A stored row is one of its own siblings. A new row is in no table, so its own part is added to their totals."""

from prmdb.engines.sql import Pipeline, equal, name, names
from prmdb.features.joins import Joins, first_inverse
from prmdb.features.reduction import Reduction, select_list
from prmdb.schema.classes import Chain


def way_back(chain: Chain) -> int | None:
    """If a chain goes forward, back the same way to the root's siblings, then only forward: the slots until then."""
    out = first_inverse(chain)
    returns = out > 0 and chain[out : 2 * out] == tuple(slot.reverse for slot in reversed(chain[:out]))
    return 2 * out if returns and not any(slot.inverse for slot in chain[2 * out :]) else None


def own_totals(pipeline: Pipeline, reduction: Reduction, roots: str) -> str:
    """A step with each root's totals over the one path that runs through it again. A stored key has none."""
    layout, chain = reduction.layout, reduction.chain
    cls, rows = layout[reduction.table], Joins(layout, reduction.table, roots)
    columns = names(layout[chain[-1].target].columns, rows.alias(chain[way_back(chain) :]))
    tests = [f"{value} IS NOT NULL" for value in rows.entry(chain)]
    if cls.key:
        same = equal(*([f"{alias}.{name(column)}" for column in cls.key] for alias in "sr"))
        tests.append(f"NOT EXISTS (SELECT 1 FROM {layout.relation(cls.name)} AS s WHERE {same})")
    ends = f"(SELECT {columns}, r._prm_row AS _prm_root FROM {rows.sql} WHERE {' AND '.join(tests)})"
    return reduction.by_root(pipeline, ends)


def with_own_item(pipeline: Pipeline, reduction: Reduction, roots: str, step: str) -> str:
    """A bag's `step`, by `_prm_root` and with each root's own item."""
    rows, totals = Joins(reduction.layout, reduction.table, roots), reduction.totals.values()
    reached = equal([f"e.{key}" for key in reduction.keys], rows.entry(reduction.chain))
    source = f"{rows.sql} JOIN {step} AS e ON {reached}"
    others = f"SELECT r._prm_row AS _prm_root, e._item, {names(totals, 'e')} FROM {source}"
    own = f"SELECT _prm_root, _item, {names(totals)} FROM {own_totals(pipeline, reduction, roots)}"
    listed = f"_prm_root, _item, {select_list(reduction.regrouped())}"
    return pipeline.add(
        "with_itself", f"SELECT {listed} FROM ({others} UNION ALL {own}) AS t GROUP BY _prm_root, _item"
    )
