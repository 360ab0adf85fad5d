"""The way from a joint model's tasks into inference."""

import numpy as np

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.errors import BudgetError, PrmdbError
from prmdb.features.rows import Rows
from prmdb.inference.cells import Cells
from prmdb.inference.posterior import Diagnostics
from prmdb.inference.query import predict_cells, predict_rows
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings, memory_for

_LEAST_BYTES_PER_ROW = 60  # of a table in a ground network


def joint_cells(engine: Engine, fitted: Fitted, task: str, settings: Settings) -> Cells:
    if not fitted.joint:
        raise PrmdbError(
            f"{task} needs a joint model, and this one predicts one column. Fit one with no target."
        )
    if settings.memory:
        features = [feature for cpd in fitted.cpds for feature in cpd.features if feature.chain]
        linked = {table for feature in features for table in (feature.table, feature.end)}
        rows = sum(engine.count(fitted.layout.relation(table)) for table in linked)
        if (needed := rows * _LEAST_BYTES_PER_ROW) > settings.budget:
            raise BudgetError(
                f"memory: {task} holds a ground network of {rows:,} rows, which needs at least {memory_for(needed)}."
                " Raise it. A model of one column has no such need."
            )
    return Cells(engine, fitted)


def stands_alone(engine: Engine, fitted: Fitted, attribute: Attribute) -> bool:
    """Whether an attribute's CPD is already its posterior: it has no children, and its parents' cells are known."""
    if any(feature.attribute == attribute for cpd in fitted.cpds for feature in cpd.features):
        return False
    parents = {feature.attribute for feature in fitted.features_of(attribute)}
    return not any(
        engine.fetch(
            f"SELECT 1 FROM {fitted.layout.relation(a.table)} AS t WHERE {a.code_sql('t')} IS NULL LIMIT 1"
        )
        for a in fitted.attributes
        if a in parents
    )


def joint_probabilities(
    engine: Engine, fitted: Fitted, attribute: Attribute, rows: Rows, settings: Settings
) -> tuple[Floats, Diagnostics]:
    """Posteriors [rows, labels]. Stored rows are hidden all at once; new ones are taken one at a time."""
    if not rows.count:
        return np.zeros((0, attribute.domain.size)), Diagnostics()
    with engine.scope():
        cells = joint_cells(engine, fitted, "predict", settings)
        if rows.new:
            return predict_rows(cells, attribute, rows, settings)
        cells.put_first(rows)
        found, diagnostics = predict_cells(cells, {attribute: np.arange(rows.count)}, settings)
        return found[attribute], diagnostics
