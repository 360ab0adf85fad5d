"""Improve a recipe one field at a time, judged on held-out dyads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.learn.lfl.dyads import Dyads
from prmdb.learn.lfl.recipe import Recipe, given, room
from prmdb.learn.lfl.train import Learned
from prmdb.settings.common import Deadline
from prmdb.settings.lfl import LFLSettings

LIMITS = {"epochs": (2, 200), "rank": (2, 256), "components": (1, 16)}
NOISE = 2e-4  # A smaller relative gain is not taken for one.
DEARER_GAIN = 1.5e-3  # What a recipe that costs much more must gain, unless the effort is the best.
LARGE_GAIN = 0.01  # A trial that gains this much is free: the recipe is still far from suiting the data.


@dataclass(frozen=True)
class Allowance:
    """What an effort may spend. It is counted in work, not time, so that a seed repeats."""

    work: float  # in the units of `Recipe.cost`
    trials: int  # that are run whatever they cost
    held: int  # dyads, at most


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe trained without the held-out dyads."""

    recipe: Recipe
    learned: Learned
    loss: float
    epochs: int  # after which it was best
    parts: Floats | None = None  # [parts, labels, rows]: the held-out dyads' scores, as `Learned.parts`
    calibration: Floats | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    learned: Learned
    recipe: Recipe
    loss: float  # on held-out dyads
    known: list[Mask]  # for each side, the members that have weights of their own
    parts: Floats | None = None  # of the best trial
    labels: Ints | None = None  # of the held-out dyads


class Search(ABC):
    # What to vary, in the order in which it usually matters. A number is a factor; a flag is turned over.
    MOVES: ClassVar[dict[str, float | None]]
    ALLOWANCES: ClassVar[dict[str, Allowance]]

    def __init__(self, dyads: Dyads, settings: LFLSettings, deadline: Deadline, bar: Any) -> None:
        self.dyads, self.settings, self.deadline, self.bar = dyads, settings, deadline, bar
        self.allowance = self.ALLOWANCES[settings.effort]
        self.held = max(1, min(self.allowance.held, len(dyads) * 15 // 100))
        self._tried: set[Recipe] = set()
        self._work, self._trials = 0.0, 0

    @abstractmethod
    def train(self, recipe: Recipe) -> Trial: ...

    def matters(self, field: str, recipe: Recipe) -> bool:
        """Whether changing a field of this recipe can change the model."""
        return True

    def trial(self, recipe: Recipe) -> Trial:
        self._tried.add(recipe)
        self._work, self._trials = self._work + recipe.cost(self.dyads), self._trials + 1
        return self.train(recipe)

    def challenge(self, best: Trial, recipe: Recipe) -> Trial:
        """The better of a trial and a new recipe, if the allowance has room for trying it."""
        cost = recipe.cost(self.dyads)
        ahead = self._work + max(cost, best.recipe.cost(self.dyads))
        if self._trials >= self.allowance.trials and ahead > self.allowance.work:
            return best
        if recipe in self._tried or self.deadline.passed or recipe.memory(self.dyads) > room(self.settings):
            return best
        trial = self.trial(recipe)
        if trial.loss < best.loss * (1 - LARGE_GAIN):
            self._work, self._trials = self._work - cost, self._trials - 1
        dearer = cost > 1.5 * best.recipe.cost(self.dyads) and self.settings.effort != "best"
        return trial if trial.loss < best.loss * (1 - (DEARER_GAIN if dearer else NOISE)) else best

    def improve(self, best: Trial) -> Trial:
        fixed = given(self.settings)
        for _ in range(3):
            before = best
            for field, factor in self.MOVES.items():
                if field not in fixed and self.matters(field, best.recipe):
                    best = self._follow(best, field, factor)
            if best.loss > before.loss * (1 - LARGE_GAIN / 4):
                break
        return best

    def _follow(self, start: Trial, field: str, factor: float | None) -> Trial:
        """Move one field in whichever direction gains, for as long as it does."""
        if factor is None:
            return self.challenge(start, _with(start.recipe, field, not getattr(start.recipe, field)))
        for step in (factor, 1 / factor):
            best = start
            while (next_best := self._scaled(best, field, step)) is not best:
                if field not in LIMITS and next_best.loss < best.loss * (1 - LARGE_GAIN):
                    step **= 1.5
                best = next_best
            if best is not start:
                return best
        return start

    def _scaled(self, best: Trial, field: str, factor: float) -> Trial:
        return self.challenge(best, _with(best.recipe, field, getattr(best.recipe, field) * factor))


def _with(recipe: Recipe, field: str, value: Any) -> Recipe:
    if field in LIMITS:
        value = int(np.clip(round(value), *LIMITS[field]))
    return replace(recipe, **{field: value})
