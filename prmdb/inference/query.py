"""Posteriors of a joint model's cells, stored or new."""

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.features.rows import Rows
from prmdb.inference.cells import Cells
from prmdb.inference.grounding import Grounding, ground, unknown_cells
from prmdb.inference.independent import predict_independent
from prmdb.inference.newcomers import Newcomers
from prmdb.inference.posterior import Diagnostics, Posterior
from prmdb.inference.solve import infer, leave_one_out
from prmdb.inference.tempering import known_children, temper
from prmdb.progress import progress
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings

BYTES_PER_FACTOR = 1000  # while a network is built and solved

Wanted = dict[Attribute, Ints]  # the positions of some rows, for each attribute
Untempered = dict[Attribute, tuple[Floats, Ints]]  # posteriors [rows, labels], and each cell's known children


def predict_cells(
    cells: Cells, wanted: Wanted, settings: Settings
) -> tuple[dict[Attribute, Floats], Diagnostics]:
    """The posteriors [rows, labels] of the cells at these positions, were they all unknown."""
    found, diagnostics = predict_independent(cells, wanted, settings)
    if linked := {attribute: rows for attribute, rows in wanted.items() if attribute not in found}:
        grounding = _ground(cells, linked, settings)
        posterior = infer(grounding.ground, settings, grounding.mask(linked))
        untempered = _by_attribute(grounding, linked, posterior, known_children(grounding.ground))
        found |= _tempered(cells, linked, untempered)
        diagnostics += posterior.diagnostics
    return found, diagnostics


def predict_rows(
    cells: Cells, attribute: Attribute, rows: Rows, settings: Settings
) -> tuple[Floats, Diagnostics]:
    """The posterior [rows, labels] of an attribute in new rows, which do not see each other."""
    diagnostics = Diagnostics()

    def stored(wanted: Wanted) -> dict[Attribute, Floats]:
        nonlocal diagnostics
        found, diagnostics = predict_cells(cells, wanted, settings)
        return found

    newcomers = Newcomers(cells, rows, attribute, stored)
    marginals, children = np.zeros((rows.count, attribute.domain.size)), np.zeros(rows.count, np.int64)
    with progress("New rows", rows.count, "row") as bar:
        for span in newcomers.spans(max(1, settings.budget // BYTES_PER_FACTOR)):
            network, targets = newcomers.ground(span), np.arange(span.stop - span.start)
            posterior = infer(network, settings, np.arange(network.variables) < len(targets))
            marginals[span] = posterior.of(targets, attribute.domain.size)
            children[span] = known_children(network)[targets]
            diagnostics += posterior.diagnostics
            bar.update(len(targets))
    return temper(cells, attribute, rows, np.arange(rows.count), marginals, children), diagnostics


def check_cells(cells: Cells, wanted: Wanted, settings: Settings) -> dict[Attribute, Floats]:
    """The distribution [rows, labels] of each of these known cells, given all the other cells."""
    return _tempered(cells, wanted, check_untempered(cells, wanted, settings))


def check_untempered(
    cells: Cells, wanted: Wanted, settings: Settings, *, integrate: bool = True
) -> Untempered:
    """As `check_cells`, by Bayes' rule alone. Unknown cells are skipped unless `integrate`."""
    grounding = _ground(cells, wanted, settings, integrate=integrate)
    labels = np.zeros(grounding.ground.variables, np.int32)
    for attribute, variables in grounding.variables.items():
        labels[variables[variables >= 0]] = cells.codes(attribute)[variables >= 0]
    posterior = leave_one_out(grounding.ground, labels, grounding.mask(wanted), settings)
    return _by_attribute(grounding, wanted, posterior, known_children(grounding.ground, labels >= 0))


def _ground(cells: Cells, wanted: Wanted, settings: Settings, *, integrate: bool = True) -> Grounding:
    chosen = unknown_cells(cells, list(wanted)) if integrate else {}
    for attribute, rows in wanted.items():
        chosen.setdefault(attribute, np.zeros(cells.rows(attribute.table).count, bool))[rows] = True
    grounding = ground(cells, chosen, settings.budget)
    if integrate:
        grounding.warn()
    return grounding


def _by_attribute(grounding: Grounding, wanted: Wanted, posterior: Posterior, children: Ints) -> Untempered:
    variables = {attribute: grounding.variables[attribute][rows] for attribute, rows in wanted.items()}
    return {a: (posterior.of(some, a.domain.size), children[some]) for a, some in variables.items()}


def _tempered(cells: Cells, wanted: Wanted, found: Untempered) -> dict[Attribute, Floats]:
    return {a: temper(cells, a, cells.rows(a.table), rows, *found[a]) for a, rows in wanted.items()}
