"""Ridge fits whose penalty is chosen on the held-out rows of every split at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.learn.ridge import Design, Ridge, fit_ridge
from prmdb.model.cpd import AnyTerm
from prmdb.settings.common import Deadline

Fit = Callable[[int, float, Ridge | None], Ridge]  # of a split, with a penalty, from a start

_STEP = 3.0
_MOST_STEPS = 12
_WORTH_A_STEP = 2e-4  # of the loss


@dataclass(frozen=True, eq=False)
class Chosen:
    """The best penalty's fit in each split that has held-out rows."""

    strength: float
    fits: dict[int, Ridge]
    held_out: Floats
    loss: float


@dataclass(frozen=True, eq=False)
class Path:
    """`designs` and `penalties`, which are relative and one for each column, have an entry for each split."""

    sample: Sample
    designs: list[Design]
    penalties: list[Floats]
    deadline: Deadline

    def fit(self, number: int, penalty: Floats, start: Ridge | None) -> Ridge:
        sample = self.sample
        weights = sample.weights * sample.splits[number].train
        return fit_ridge(
            self.designs[number],
            sample.codes,
            sample.basis,
            penalty,
            weights=weights,
            start=start,
            tolerance=1e-4,
        )

    def plain(self, number: int, strength: float, start: Ridge | None) -> Ridge:
        return self.fit(number, strength * self.penalties[number], start)

    def sparse(self, number: int, strength: float, start: Ridge | None) -> Ridge:
        """Penalise each column by how little it did in the last fit. Repeated, that nears the lasso."""
        start = start or self.plain(number, 10 * strength, None)
        for _ in range(3):
            sizes = np.linalg.norm(start.coefficients, axis=1)
            start = self.fit(
                number,
                strength * np.sqrt(self.penalties[number]) / (sizes + 0.05 * sizes.max(initial=0) / 3 + 1e-3),
                start,
            )
        return start

    def search(self, fit: Fit, first: float, step: float = _STEP) -> Chosen:
        """Weaken the penalty from `first` while that gains."""
        best = self.tried(fit, first, {})
        for _ in range(_MOST_STEPS):
            if self.deadline.passed:
                break
            tried = self.tried(fit, best.strength / step, best.fits)
            if tried.loss > best.loss * (1 - _WORTH_A_STEP):
                return min(best, tried, key=lambda chosen: chosen.loss)
            best = tried
        return best

    def part(
        self,
        fit: Fit,
        chosen: Chosen,
        terms: Callable[[int, Ridge], list[AnyTerm]],
        memorises: bool = False,
        least: float = 0.0,
    ) -> Part:
        """A kept split that holds nothing out is fitted only if the part's terms are asked for."""
        start = list(chosen.fits.values())[-1]

        def kept(number: int) -> list[AnyTerm]:
            return terms(number, chosen.fits.get(number) or fit(number, chosen.strength, start))

        return Part(
            chosen.held_out,
            lambda: [*self.sample.each(kept, lambda split: split.kept).values()],
            memorises,
            least,
        )

    def tried(self, fit: Fit, strength: float, starts: dict[int, Ridge]) -> Chosen:
        splits = self.sample.splits
        fits = self.sample.each(
            lambda number: fit(number, strength, starts.get(number)), lambda split: len(split.tested)
        )
        held_out = np.concatenate(
            [found.scores(self.designs[n])[splits[n].tested] for n, found in fits.items()]
        )
        return Chosen(strength, fits, held_out, self.sample.loss(held_out))
