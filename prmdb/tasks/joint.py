"""The way from a joint model's tasks into inference."""

import numpy as np

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError
from prmdb.features.rows import Rows
from prmdb.inference.cells import Cells
from prmdb.inference.posterior import Diagnostics
from prmdb.inference.query import predict_cells, predict_rows
from prmdb.model.fitted import Fitted
from prmdb.progress import log
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings


def joint_cells(engine: Engine, fitted: Fitted, task: str) -> Cells:
    if not fitted.joint:
        raise PrmdbError(
            f"{task} needs a joint model, and this one predicts one column. Fit one with no target."
        )
    return Cells(engine, fitted)


def joint_probabilities(
    engine: Engine, fitted: Fitted, attribute: Attribute, rows: Rows, settings: Settings
) -> tuple[Floats, Diagnostics]:
    """Posteriors [rows, labels]. Stored rows are hidden all at once; new ones are taken one at a time."""
    if not rows.count:
        return np.zeros((0, attribute.domain.size)), Diagnostics()
    with engine.scope():
        cells = Cells(engine, fitted)
        if rows.where is None:
            return predict_rows(cells, attribute, rows, settings)
        cells.put_first(rows)
        found, diagnostics = predict_cells(cells, {attribute: np.arange(rows.count)}, settings)
        return found[attribute], diagnostics


def report(diagnostics: Diagnostics) -> None:
    if not diagnostics.converged:
        log.warning(f"{diagnostics} A higher --effort samples for longer.")
    elif diagnostics.exact_cells or diagnostics.sampled_cells:
        log.info(str(diagnostics))
