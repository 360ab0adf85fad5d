"""Choose, on held-out cells, how far to discount the evidence of many children: see `inference.tempering`."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from prmdb.arrays import Floats, Ints, log_losses
from prmdb.engines.base import Engine
from prmdb.engines.sql import drawn, equal, names
from prmdb.inference.cells import Cells
from prmdb.inference.query import check_untempered
from prmdb.inference.tempering import discount, parents_alone
from prmdb.learn.joint.held_out import hiding, is_gain
from prmdb.model.cpd import CPD
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.common import Settings
from prmdb.values import replace

CORRELATIONS = (0.0, *(2.0 ** np.arange(-10, 3, 0.5)).tolist())
FOLDS = 4
MOST_HELD = 1500  # rows of one table, in one fold
ALL_FOLDS_BELOW = 100_000  # rows in the database; a larger one holds out one fold only
FEWEST_CHILDREN = 3  # of the average cell
MOST_ROWS = 1_500_000  # of a larger database, about this many are read
MOST_SPECIALISED_ROWS = 150_000
FEWEST_OWNERS = 200  # in that share
CLEARLY = 1.5  # standard errors

Refit = Callable[[Layout], Fitted]


def with_correlations(engine: Engine, fitted: Fitted, settings: Settings, refit: Refit) -> Fitted:
    """The model with its `correlations` chosen. `refit` estimates its parameters again from other cells."""
    return _choose(engine, fitted, fitted.cpds, settings, refit, MOST_ROWS)


def for_subclasses(engine: Engine, fitted: Fitted, settings: Settings) -> Fitted:
    """The model with `correlations` chosen anew for what its specialised CPDs depend on.

    Those CPDs are too costly to fit again, and their penalties leave a single cell little say in them.
    """
    specialised = [cpd for cpd in fitted.cpds if cpd.subclass]
    return _choose(engine, fitted, specialised, settings, None, MOST_SPECIALISED_ROWS)


def _choose(
    engine: Engine,
    fitted: Fitted,
    cpds: Sequence[CPD],
    settings: Settings,
    refit: Refit | None,
    most_rows: int,
) -> Fitted:
    if not any(feature.chain for cpd in cpds for feature in cpd.features):
        return fitted
    sizes = {table: engine.count(fitted.layout.relation(table)) for table in fitted.layout.classes}
    many = _with_many_children(cpds, sizes)
    if not (attributes := [attribute for attribute in fitted.attributes if attribute in many]):
        return fitted
    random, losses = np.random.default_rng(settings.seed), defaultdict(list)
    folds = FOLDS if refit and sum(sizes.values()) < ALL_FOLDS_BELOW else 1
    with engine.scope():
        cells = Cells(engine, fitted, _thinned(engine, fitted.layout, sizes, most_rows))
        tables = dict.fromkeys(attribute.table for attribute in attributes)
        orders = {table: random.permutation(cells.rows(table).count) for table in tables}
        for fold in range(folds):
            rows = {
                table: np.sort(order[fold::FOLDS][:MOST_HELD] if refit else order[: FOLDS * MOST_HELD])
                for table, order in orders.items()
            }
            held: dict[Attribute, Ints] = {
                a: rows[a.table][cells.codes(a)[rows[a.table]] >= 0] for a in attributes
            }
            if refit:
                cells.fitted = replace(fitted, cpds=refit(hiding(cells, held)).cpds)
            found = check_untempered(cells, held, settings, integrate=False)
            for attribute, (posterior, children) in found.items():
                losses[attribute].append(_losses(cells, attribute, held[attribute], posterior, children))
    correlations = dict(fitted.correlations)
    for attribute, parts in losses.items():
        table = np.concatenate(parts, axis=1)
        best = int(table.sum(axis=1).argmin())
        if is_gain(table[0] - table[best], CLEARLY):
            correlations[attribute.name] = CORRELATIONS[best]
    return replace(fitted, correlations=correlations)


def _thinned(engine: Engine, layout: Layout, sizes: dict[str, int], most_rows: int) -> Layout:
    """The layout with a share of each large table. A row that is kept has all the rows that it owns.

    A row's owner is the row that it references in the largest table, as a vote's is its person.
    """
    share, thinned = most_rows / sum(sizes.values()), dict[str, str]()

    def thin(table: str, below: tuple[str, ...]) -> str:
        if table not in thinned:
            slots = [s for s in layout.slots(table) if not s.inverse and s.target not in (*below, table)]
            owner = max(slots, key=lambda slot: sizes[slot.target], default=None)
            if owner and sizes[owner.target] * share >= FEWEST_OWNERS:
                owners = thin(owner.target, (*below, table))
                kept = f"EXISTS (SELECT 1 FROM {owners} AS o WHERE {equal(owner.far('o'), owner.near('r'))})"
            else:
                kept = drawn(names(layout[table].key or layout[table].columns, "r"), share)
            thinned[table] = engine.temporary(f"SELECT * FROM {layout.relation(table)} AS r WHERE {kept}")
        return thinned[table]

    for table in sizes:
        if share < 1 and sizes[table] > most_rows / len(sizes):
            thin(table, ())
    return replace(layout, relations=layout.relations | thinned)


def _with_many_children(cpds: Sequence[CPD], sizes: dict[str, int]) -> set[Attribute | None]:
    """The attributes that many rows reach, through a reference that they share."""
    return {
        feature.attribute
        for cpd in cpds
        for term in cpd.terms
        for feature in term.features
        if any(not s.inverse and sizes[s.source] >= FEWEST_CHILDREN * sizes[s.target] for s in feature.chain)
    }


def _losses(cells: Cells, attribute: Attribute, rows: Ints, posterior: Floats, children: Ints) -> Floats:
    """Each held-out cell's log loss under each correlation: [correlations, rows]."""
    prior = parents_alone(cells, attribute, cells.rows(attribute.table), rows)
    truth = cells.codes(attribute)[rows]
    return np.array([log_losses(discount(prior, posterior, children, r), truth) for r in CORRELATIONS])
