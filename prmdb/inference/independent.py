"""Tables whose rows tell nothing about each other, which one junction tree answers many rows at a time."""

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.inference.cells import Cells
from prmdb.inference.evidence import Propagator
from prmdb.inference.export import row_nodes
from prmdb.inference.posterior import Diagnostics
from prmdb.kernels.pool import spans
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings

BLOCK_LABELS = 1 << 21  # Rows are answered in blocks of about this many probabilities.


def predict_independent(
    cells: Cells, wanted: dict[Attribute, Ints], settings: Settings
) -> tuple[dict[Attribute, Floats], Diagnostics]:
    """The posteriors of those `wanted` cells that are in such tables."""
    found: dict[Attribute, Floats] = {}
    diagnostics = Diagnostics()
    for table in dict.fromkeys(attribute.table for attribute in wanted):
        if (nodes := row_nodes(cells.fitted, table)) is None:
            continue
        attributes, propagator = cells.attributes(table), Propagator(nodes)
        evidence = np.stack([cells.codes(a) for a in attributes])
        asked = np.zeros(cells.rows(table).count, bool)
        numbers = {attribute: number for number, attribute in enumerate(attributes) if attribute in wanted}
        for attribute, number in numbers.items():
            evidence[number, wanted[attribute]], asked[wanted[attribute]] = -1, True
            found[attribute] = np.empty((len(wanted[attribute]), attribute.domain.size))
        rows, places = np.flatnonzero(asked), {a: (asked.cumsum() - 1)[wanted[a]] for a in numbers}
        for span in spans(len(rows), max(1, BLOCK_LABELS // int(propagator.starts[-1]))):
            marginals, _, report = propagator.solve(evidence.take(rows[span], axis=1), settings)
            parts = np.split(marginals, propagator.starts[1:-1] * len(rows[span]))
            for attribute, number in numbers.items():
                inside = (places[attribute] >= span.start) & (places[attribute] < span.stop)
                part = parts[number].reshape(-1, attribute.domain.size)
                found[attribute][inside] = part[places[attribute][inside] - span.start]
            diagnostics += report
    return found, diagnostics
