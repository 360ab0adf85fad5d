"""Hide known cells from a learner, and judge on them whether one model is clearly better than another."""

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.inference.cells import Cells
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout


def hiding(cells: Cells, held: dict[Attribute, Ints]) -> Layout:
    """The layout with these cells unknown. Its rows keep their order."""
    sources: dict[tuple[str, str], Ints] = {}
    for attribute, rows in held.items():
        own = np.arange(cells.rows(attribute.table).count)
        sources.setdefault((attribute.table, attribute.column), own)[rows] = -1
    return cells.rewritten(sources)


def is_gain(gains: Floats, errors: float) -> bool:
    """Whether the mean of the held-out cells' gains is above zero by this many standard errors."""
    return len(gains) > 1 and bool(gains.mean() > errors * gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-9)
