"""Collective prediction: estimate the unknown targets together, each as evidence for its neighbours."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.features.rows import Rows, select_rows
from prmdb.model.metrics import decide
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.tasks.columns import typed

# Each round takes this share of the estimates for fact, the surest first. Doubtful ones would only spread error.
_TRUSTED = (0.25, 0.5, 0.7, 0.85)


def with_estimates(
    engine: Engine, layout: Layout, target: Attribute, rows: Rows, predict: Callable[[Layout, Rows], Floats]
) -> tuple[Layout, Rows]:
    """The layout with likely values in the unknown targets, and `rows` as they are in it.

    A row's own estimate stays out of its features, as its own label would.
    """
    table, cell = name(target.table), name(target.column)
    marks = f"({target.field.sql(table)}) IS NULL AS _prm_unknown, ({rows.where or 'FALSE'}) IS TRUE AS _prm_chosen"
    marked = engine.temporary(
        f"SELECT *, {marks}, row_number() OVER () AS _prm_id FROM {layout.relation(target.table)} AS {table}"
    )
    ids = engine.fetch(f"SELECT _prm_id FROM {marked} WHERE _prm_unknown ORDER BY _prm_id")[0]
    labels = typed(engine, layout, target, list(target.domain.labels))
    filled = layout.with_relation(target.table, marked)
    for share in _TRUSTED if len(ids) else ():
        with engine.scope():
            p = predict(filled, select_rows(engine, filled, target.table, "_prm_unknown", "_prm_id"))
        codes = decide(target.domain, p)
        sure = np.argsort(-p[np.arange(len(p)), codes].round(9), kind="stable")[: int(share * len(p))]
        estimates = engine.temporary(
            pa.table({"_prm_id": ids.take(sure), "_prm_estimate": labels.take(codes[sure])})
        )
        joined = f"{marked} AS t LEFT JOIN {estimates} AS e ON e._prm_id = t._prm_id"
        filled = layout.with_relation(
            target.table,
            engine.temporary(
                f"SELECT t.* REPLACE (coalesce(e._prm_estimate, t.{cell}) AS {cell}) FROM {joined}"
            ),
        )
    return filled, select_rows(engine, filled, target.table, "_prm_chosen", "_prm_id") if rows.where else rows
