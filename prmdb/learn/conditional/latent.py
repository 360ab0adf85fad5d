"""A latent feature model as one more part, where the target's table links two others."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.errors import BudgetError
from prmdb.features.batch import fetch_batch
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.model.cpd import CPD, AnyTerm
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline, Effort, Settings

_LEAST_ROWS = 1000
_NEAR = 0.9  # of the best gain


class LatentFits:
    """A fast fit goes first. Its held-out `loss`, infinite if there is none, tells the other parts what to beat."""

    def __init__(
        self, engine: Engine, layout: Layout, sample: Sample, settings: Settings, deadline: Deadline
    ) -> None:
        self.engine, self.layout, self.sample = engine, layout, sample
        self.settings, self.deadline = settings, deadline
        self.tested = [split for split in sample.splits if len(split.tested)]
        links = sum(not slot.inverse for slot in layout.slots(sample.target.table))
        self.quick = (
            self._parts("fast") if links > 1 and sample.known >= _LEAST_ROWS and not deadline.passed else []
        )
        self.loss = min((sample.loss(part.held_out) for part in self.quick), default=np.inf)

    def parts(self, rivals: list[Part]) -> list[Part]:
        """The full effort is spent only if the fast fit comes near the best of the other parts."""
        sample, effort = self.sample, self.settings.effort
        baseline = sample.loss(sample.baseline)
        best = max((baseline - sample.loss(other.held_out) for other in self.quick + rivals), default=0)
        is_near = baseline - self.loss > _NEAR * best > 0
        if not is_near or effort == "fast" or self.deadline.passed:
            return self.quick
        if len(self.tested) > 1:  # Tuning afresh in every fold would cost far more than it tells.
            return [self._part(self.quick[0].held_out, effort)]
        return self._parts(effort)

    def _parts(self, effort: Effort) -> list[Part]:
        held_out = []
        for split in self.tested:
            if not (cpd := CPD(self.sample.target, self._terms(split.layout, effort))).terms:
                return []
            batch = fetch_batch(self.engine, split.layout, self.sample.rows, cpd.features)
            held_out.append(cpd.scores(batch)[split.tested])
        return [self._part(np.concatenate(held_out), effort)]

    def _part(self, held_out: Floats, effort: Effort) -> Part:
        return Part(held_out, lambda: [list(self._terms(self.layout, effort))], memorises=True)

    def _terms(self, seen: Layout, effort: Effort) -> tuple[AnyTerm, ...]:
        from prmdb.learn.lfl.fit import latent_terms

        seconds = self.settings.time_limit
        if seconds is not None:
            seconds = max(self.deadline.remaining, seconds / 5) / (len(self.tested) + 1)
        settings = replace(self.settings, effort=effort, time_limit=seconds)
        with self.engine.scope(), suppress(BudgetError):  # The other parts can do without this one.
            return latent_terms(self.engine, seen, self.sample.target, settings) or ()
        return ()
