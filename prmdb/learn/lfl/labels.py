"""Learn the labels of dyads: choose a recipe on held-out dyads, then train it on all of them."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from prmdb.arrays import Floats
from prmdb.errors import PrmdbError
from prmdb.kernels.blas import serial_blas
from prmdb.kernels.pool import run_parallel, spans
from prmdb.learn.lfl.calibrate import calibrate, calibrated, loss
from prmdb.learn.lfl.cold import with_starts
from prmdb.learn.lfl.dyads import LABEL, Dyads
from prmdb.learn.lfl.recipe import Recipe, first_recipes, room
from prmdb.learn.lfl.search import Allowance, Outcome, Search, Trial
from prmdb.learn.lfl.train import Course, Learned, Trainer
from prmdb.model.factors import average
from prmdb.progress import progress
from prmdb.settings.common import Deadline
from prmdb.settings.lfl import LFLSettings

FITS = 3
AVERAGED_BELOW = {"fast": 0, "balanced": 30_000, "best": 10**7}  # dyads


def learn_labels(dyads: Dyads, settings: LFLSettings, deadline: Deadline) -> Outcome:
    """The best model of the dyads' labels that the settings allow."""
    if settings.objective == "mse" and dyads.values is None:
        raise PrmdbError("objective: squared error needs ordered labels. Use the likelihood objective.")
    first, *others = first_recipes(dyads, settings)
    with serial_blas(), np.errstate(all="ignore"), progress("Training LFL", unit="epoch") as bar:
        search = LabelSearch(dyads, settings, deadline, bar)
        best = search.stable_trial(first)
        for recipe in others:
            best = search.challenge(best, recipe)
        return search.finish(search.improve(best))


class LabelSearch(Search):
    MOVES: ClassVar = {
        "regularization": 1 / 1.3,
        "epochs": 2,
        "pooling": None,
        "tied": None,
        "context_penalty": 3,
        "attribute_penalty": 5,
        "bias_penalty": 2,
        "rank": 2,
        "pooling_penalty": 2.5,
        "learning_rate": 0.6,
        "components": 2,
        "side_information": None,
    }
    ALLOWANCES: ClassVar = {
        "fast": Allowance(4e6, 1, 8_000),
        "balanced": Allowance(5e7, 3, 40_000),
        "best": Allowance(6e8, 8, 80_000),
    }

    def __init__(self, dyads: Dyads, settings: LFLSettings, deadline: Deadline, bar: Any) -> None:
        super().__init__(dyads, settings, deadline, bar)
        self.course = Course(dyads, settings, self.held)

    def matters(self, field: str, recipe: Recipe) -> bool:
        attributes = any(table is not None for table in self.dyads.attributes)
        return {
            "regularization": recipe.rank > 0,
            "tied": self.dyads.one_table and recipe.rank > 0,
            "components": recipe.form == "stereotype" and self.dyads.labels > 2 and recipe.rank > 0,
            "context_penalty": recipe.side_information and bool(self.dyads.contexts),
            "attribute_penalty": recipe.side_information and attributes,
            "pooling_penalty": recipe.pooling,
            "side_information": attributes or bool(self.dyads.contexts),
        }.get(field, True)

    def _parts(self, learned: Learned) -> Floats:
        held = self.course.grid.held

        def score(rows: slice) -> Floats:
            with np.errstate(all="ignore"):
                return np.array([part.T for part in learned.parts(held[:, rows])], order="C")

        return np.concatenate(run_parallel(score, spans(held.shape[1], 4096), self.settings.workers), axis=2)

    def _loss(self, scores: Floats) -> float:
        values = self.dyads.values if self.settings.objective == "mse" else None
        return loss(scores, self.course.grid.held[LABEL], values)

    def stable_trial(self, recipe: Recipe) -> Trial:
        """A learning rate at which training diverges is lowered until it does not."""
        shares = np.log(self.dyads.counts[LABEL] + 0.5).astype(np.float32)
        base = self._loss(np.tile(shares[:, None], self.course.grid.held.shape[1]))
        for _ in range(12):
            if (trial := self.trial(recipe)).loss < _diverged(base):
                break
            recipe = replace(recipe, learning_rate=min(recipe.learning_rate / 3, 3))
        if not np.isfinite(trial.loss):
            raise PrmdbError("LFL diverges at every learning rate. Raise its regularization.")
        return trial

    def train(self, recipe: Recipe) -> Trial:
        """Train until the epochs end or, unless they were given, until the held-out loss has turned up."""
        trainer = Trainer(self.course, recipe, 0)
        every = recipe.epochs if self.settings.epochs else max(2, recipe.epochs // 4)
        best = None
        for epoch in range(1, recipe.epochs + 1):
            trainer.epoch(self.deadline, hold_out=True)
            self.bar.update()
            last = epoch == recipe.epochs or self.deadline.passed
            if epoch % every and not last:
                continue
            learned = trainer.learned()
            parts = self._parts(learned)
            now = self._loss(parts.sum(axis=0))
            if best is None or now < best.loss:
                best = Trial(recipe, learned, now, epoch, parts)
            if last or not now < best.loss * 1.02:
                break
        assert best is not None and best.parts is not None
        if self.settings.objective == "mse":
            return best
        calibration, lowest = calibrate(best.parts, self.course.grid.held[LABEL])
        return replace(
            best, loss=lowest, parts=best.parts * calibration[:, None, None], calibration=calibration
        )

    def finish(self, best: Trial) -> Outcome:
        """Train the best recipe on every dyad, unless so few were held out that it would not gain."""
        recipe, dyads, settings = best.recipe, self.dyads, self.settings
        several = settings.rank is None and len(dyads) < AVERAGED_BELOW[settings.effort]
        count = settings.fits or (FITS if several and recipe.memory(dyads) < room(settings) / 2 else 1)
        learned = best.learned
        if (count > 1 or self.held > len(dyads) / 100) and (fits := self._refit(best, count)):
            tables = zip(*(fit.contexts for fit in fits), strict=True)
            contexts = tuple(np.mean(table, axis=0) for table in tables)
            learned = Learned(average([fit.factors for fit in fits]), contexts)
        if best.calibration is not None:
            learned = calibrated(learned, best.calibration)
        held = self.course.grid.held
        known = recipe.informed(dyads)
        factors = with_starts(learned.factors, dyads, known, settings.base_class, held)
        return Outcome(replace(learned, factors=factors), recipe, best.loss, known, best.parts, held[LABEL])

    def _refit(self, best: Trial, count: int) -> list[Learned]:
        """Those of `count` fits to all the dyads that end in time and do not diverge."""
        fits: list[Learned] = []
        for number in range(0 if self.deadline.passed else count):
            trainer = Trainer(self.course, best.recipe, number)
            if fits:
                trainer.adopt_scales(fits[0].factors)
            for _ in range(best.epochs):
                trainer.epoch(self.deadline)
                self.bar.update()
                if self.deadline.passed:
                    return fits
            fit = trainer.learned()
            if self._loss(self._parts(fit).sum(axis=0)) < _diverged(best.loss):
                fits.append(fit)
        return fits


def _diverged(sound_loss: float) -> float:
    return 1.5 * sound_loss + 0.1
