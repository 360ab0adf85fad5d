"""Structural expectation maximisation, with the expectations taken over joint draws of the unknown cells."""

import dataclasses
from collections.abc import Callable

import numpy as np

from prmdb.arrays import Floats, Ints, log_losses
from prmdb.engines.base import Engine
from prmdb.features.batch import fetch_batch
from prmdb.features.counts import Counts
from prmdb.features.feature import own
from prmdb.features.rows import select_rows
from prmdb.inference.cells import Cells
from prmdb.inference.decoding import columns_of, donors
from prmdb.inference.grounding import ground
from prmdb.inference.query import predict_cells
from prmdb.inference.solve import draw
from prmdb.learn.joint.held_out import hiding, is_gain
from prmdb.learn.joint.search import Choice
from prmdb.learn.joint.tables import estimate
from prmdb.model.fitted import Fitted
from prmdb.model.table import Axis
from prmdb.progress import progress
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline
from prmdb.settings.joint import PRMSettings
from prmdb.values import replace

ROUNDS = {"fast": 0, "balanced": 3, "best": 8}
# Nats a cell that rows with an unknown parent must stand to add before EM is worth its time.
LEAST_PROMISE = {"fast": np.inf, "balanced": 0.002, "best": 1e-9}
# Rows of the classes with a parent in another class. Sampling visits each of them in every sweep.
MOST_LINKED_ROWS = {"fast": 0, "balanced": 30_000, "best": 300_000}
MOST_DRAWS = 6
DRAWN_CELLS = 200_000  # in one round, beyond which one draw is as good as several
HELD_SHARE = 0.08
MOST_HELD = 2000  # cells of one attribute

Search = Callable[[Layout], list[Choice]]


def promise(choices: list[Choice]) -> float:
    """The most that EM could gain, in nats a cell.

    A table of `k` free parameters, estimated from `n` rows, loses about `k / 2n`. Known cells alone give it the
    rows where every parent is known, and EM at best all rows.
    """
    gains = []
    for choice in choices:
        if choice.counts is None:  # So large that only a sample was searched.
            continue
        digits, weights = choice.counts.digits, choice.counts.weights
        complete = digits.all(axis=0)
        combinations = np.prod([axis.radix - 1.0 for axis in choice.parents])
        parameters = min(combinations, complete.sum()) * (choice.child.domain.size - 1)
        gains.append(
            parameters / 2 * (1 / (weights[complete].sum() + 1) - 1 / (weights[digits[0] > 0].sum() + 1))
        )
    return float(np.sum(gains)) / len(choices)


def maximise(
    engine: Engine,
    fitted: Fitted,
    choices: list[Choice],
    search: Search,
    settings: PRMSettings,
    deadline: Deadline,
) -> list[Choice] | None:
    """Families with expected counts, if they predict held-out cells better than `choices` do."""
    if promise(choices) < LEAST_PROMISE[settings.effort] or deadline.passed:
        return None
    linked = {c.child.table for c in choices if any(axis.feature.chain for axis in c.parents)}
    if (
        sum(engine.count(fitted.layout.relation(table)) for table in linked)
        > MOST_LINKED_ROWS[settings.effort]
    ):
        return None
    with engine.scope():
        cells = Cells(engine, fitted)
        if not any((cells.codes(attribute) < 0).any() for attribute in fitted.attributes):
            return None  # The unknown parents lie behind NULL references, where there is no cell to fill.
        return _Maximiser(cells, search, settings).run(choices, deadline)


class _Maximiser:
    def __init__(self, cells: Cells, search: Search, settings: PRMSettings) -> None:
        self.cells, self.engine, self.search = cells, cells.engine, search
        self.settings = dataclasses.replace(settings, effort="fast")
        self.random = np.random.default_rng(settings.seed)
        self.rounds = ROUNDS[settings.effort]

    def run(self, choices: list[Choice], deadline: Deadline) -> list[Choice] | None:
        held = {attribute: self._some_known(attribute) for attribute in self.cells.fitted.attributes}
        training = hiding(self.cells, held)
        model = self._model(training, [dataclasses.replace(choice, counts=None) for choice in choices])
        plain = self._losses(model, held)
        with progress("Expectation maximisation", self.rounds + 1, "round") as bar:
            for done in range(1, self.rounds + 1):
                model = self._model(training, self._step(model))
                bar.update()
                # The first round gains most, so if it loses, the rest are spared.
                errors = {1: -0.5, self.rounds: 0.5}.get(done)
                if deadline.passed or (errors and not is_gain(plain - self._losses(model, held), errors)):
                    return None
            return self._step(replace(model, layout=self.cells.layout))

    def _some_known(self, attribute: Attribute) -> Ints:
        known = np.flatnonzero(self.cells.codes(attribute) >= 0)
        return np.sort(self.random.choice(known, min(MOST_HELD, int(HELD_SHARE * len(known))), replace=False))

    def _model(self, layout: Layout, choices: list[Choice]) -> Fitted:
        return Fitted("prm", layout, tuple(estimate(self.engine, layout, choices)))

    def _losses(self, model: Fitted, held: dict[Attribute, Ints]) -> Floats:
        with self.engine.scope():
            found, _ = predict_cells(Cells(self.engine, model), held, self.settings)
        return np.concatenate([log_losses(found[a], self.cells.codes(a)[rows]) for a, rows in held.items()])

    def _step(self, model: Fitted) -> list[Choice]:
        """Fill the unknown cells several times, search on one filling, and count families in them all."""
        with self.engine.scope():
            cells = Cells(self.engine, model)
            unknown = {a: cells.codes(a) < 0 for a in model.attributes if (cells.codes(a) < 0).any()}
            grounding, fillings = ground(cells, unknown, self.settings.budget), []
            for _ in range(int(np.clip(DRAWN_CELLS // grounding.ground.variables, 1, MOST_DRAWS))):
                labels = draw(grounding.ground, self.settings, int(self.random.integers(2**32)))
                drawn = {
                    a: np.where(v >= 0, labels[v], cells.codes(a)) for a, v in grounding.variables.items()
                }
                fillings.append(_filled(cells, drawn))
            return _counted(self.engine, fillings, self.search(fillings[0]))


def _filled(cells: Cells, codes: dict[Attribute, Ints]) -> Layout:
    """The layout in which each unknown cell has the value of a known one with its drawn code."""
    sources: dict[tuple[str, str], Ints] = {}
    for table, column in dict.fromkeys((attribute.table, attribute.column) for attribute in codes):
        attributes = columns_of(cells.fitted, table)[column]
        known, gaps = [cells.codes(a) for a in attributes], np.flatnonzero(cells.codes(attributes[0]) < 0)
        sources[table, column] = np.arange(len(known[0]))
        sources[table, column][gaps] = donors(
            known, [codes[a][gaps] for a in attributes], np.zeros(len(gaps))
        )
    return cells.rewritten(sources)


def _counted(engine: Engine, layouts: list[Layout], choices: list[Choice]) -> list[Choice]:
    """The choices with their mean counts over the layouts."""
    families = {choice.child: (Axis(own(choice.child)), *choice.parents) for choice in choices}
    digits: dict[Attribute, list[Ints]] = {child: [] for child in families}
    for layout in layouts:
        for table in dict.fromkeys(child.table for child in families):
            here = {child: axes for child, axes in families.items() if child.table == table}
            rows = dataclasses.replace(select_rows(engine, layout, table), now=False)
            batch = fetch_batch(
                engine, layout, rows, (axis.feature for axes in here.values() for axis in axes)
            )
            for child, axes in here.items():
                digits[child].append(
                    np.array([axis.digits(batch.numbers[axis.feature]) for axis in axes], np.int16)
                )
    stacked = {child: np.concatenate(parts, axis=1) for child, parts in digits.items()}
    counts = {
        child: Counts(rows, np.full(rows.shape[1], 1 / len(layouts))) for child, rows in stacked.items()
    }
    return [dataclasses.replace(choice, counts=counts[choice.child]) for choice in choices]
