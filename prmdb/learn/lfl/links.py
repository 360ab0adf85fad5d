"""Learn which pairs exist, where dyads have no label."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from prmdb.arrays import Floats, softmax
from prmdb.errors import BudgetError, PrmdbError
from prmdb.kernels.blas import serial_blas
from prmdb.learn.lfl.alternation import PRESENT, alternate, both_ways, link_factors, link_matrix, link_outcome
from prmdb.learn.lfl.dyads import Dyads
from prmdb.learn.lfl.recipe import Recipe, given, within_budget
from prmdb.learn.lfl.search import Allowance, Outcome, Search, Trial
from prmdb.learn.lfl.train import Learned
from prmdb.model.factors import SIDES, Factors
from prmdb.model.ranking import best_partners, pair_matrix
from prmdb.progress import progress
from prmdb.settings.common import Deadline, memory_for
from prmdb.settings.lfl import LFLSettings

TOP = 10
JUDGED_PAIRS = 8_000_000  # scored to judge a trial
BYTES_PER_LINK = 48


def learn_links(dyads: Dyads, settings: LFLSettings, deadline: Deadline) -> Outcome:
    """A model with the labels present and absent. Its loss is 1 - NDCG@10."""
    if settings.rank == 0 or settings.form not in ("auto", "stereotype") or (settings.components or 1) > 1:
        raise PrmdbError(
            "Links without labels have one form, of rank 1 or more. Leave form and components out."
        )
    if settings.memory and (needed := 2 * BYTES_PER_LINK * len(dyads)) > settings.budget:
        raise BudgetError(f"memory: {len(dyads):,} links need a budget of {memory_for(needed)}. Raise it.")
    rank, epochs = {"fast": (32, 3), "balanced": (64, 4), "best": (128, 8)}[settings.effort]
    first = replace(Recipe("stereotype", rank, epochs), **given(settings))
    first = within_budget([replace(first, pooling=False)], dyads, settings)[0]
    with serial_blas(), progress("Training LFL", unit="epoch") as bar:
        search = LinkSearch(dyads, settings, deadline, bar)
        return search.finish(search.improve(search.trial(first)))


class LinkSearch(Search):
    MOVES: ClassVar = {"regularization": 1.4, "link_weight": 2.5, "rank": 2, "popularity": 1.5}
    ALLOWANCES: ClassVar = {
        "fast": Allowance(3e6, 1, 20_000),
        "balanced": Allowance(1e7, 3, 100_000),
        "best": Allowance(3e8, 8, 200_000),
    }

    def __init__(self, dyads: Dyads, settings: LFLSettings, deadline: Deadline, bar: Any) -> None:
        super().__init__(dyads, settings, deadline, bar)
        self._random = np.random.default_rng(settings.seed)
        self.links = link_matrix(dyads, settings)
        # Whole rows of a few members are ranked, so the held-out links are drawn from those members alone.
        active = np.flatnonzero(np.diff(self.links.indptr))
        judged = np.sort(self._random.permutation(active)[: max(200, JUDGED_PAIRS // dyads.members[1])])
        rows, columns = self.links[judged].nonzero()
        self._share = min(0.1, self.held / len(rows))
        drawn = self._random.permutation(len(rows))[: max(1, int(self._share * len(rows)))]
        self.hidden = pair_matrix(judged[rows[drawn]], columns[drawn], dyads.members)
        self._judged = judged
        self.shown = self.links > (self.hidden + self.hidden.T if settings.vectors == "tied" else self.hidden)
        self._shown_sides = both_ways(self.shown)

    def train(self, recipe: Recipe) -> Trial:
        noise = np.random.default_rng(self.settings.seed).random(
            (self.dyads.members[1], recipe.rank), np.float32
        )
        start = [np.zeros((self.dyads.members[0], recipe.rank), np.float32), (noise - 0.5) / 3]
        factors = link_factors(alternate(start, self._shown_sides, recipe, self.settings, self.deadline))
        self.bar.update(recipe.epochs)
        wanted = np.diff(self.hidden.indptr)
        members, everyone = np.flatnonzero(wanted), np.arange(self.dyads.members[1])
        chosen, _ = best_partners(
            factors, 0, members, everyone, self.shown, PRESENT, TOP, self.settings.workers
        )
        hits = self.hidden[np.repeat(members, chosen.shape[1]), chosen.ravel()].reshape(chosen.shape)
        worth = 1 / np.log2(np.arange(TOP) + 2)
        gains = (
            (hits & (chosen >= 0))
            @ worth[: chosen.shape[1]]
            / worth.cumsum()[wanted[members].clip(0, TOP) - 1]
        )
        return Trial(recipe, Learned(factors, ()), 1 - float(gains.mean()), recipe.epochs)

    def finish(self, best: Trial) -> Outcome:
        factors = best.learned.factors
        level, slope = self._log_odds(factors)
        vectors = [table[:, : factors.size] for table in factors.members]
        if not self.deadline.passed:
            finishing = replace(best.recipe, epochs=max(1, best.recipe.epochs * 3 // 4))
            vectors = alternate(vectors, both_ways(self.links), finishing, self.settings, self.deadline)
        return link_outcome(
            vectors, self.dyads, best.recipe, best.loss, level * PRESENT, slope * PRESENT[None]
        )

    def _log_odds(self, factors: Factors) -> Floats:
        """The level and slope that turn a product into the log odds of a link that training did not see."""
        left = self._random.choice(self._judged, 30_000)
        right = self._random.integers(self.dyads.members[1], size=len(left))
        absent = ~self.links[left, right]
        present = self.hidden.nonzero()
        pairs = np.hstack([present, [left[absent], right[absent]]])
        linked = np.arange(pairs.shape[1]) < len(present[0])
        weights = np.where(linked, 1 / self._share, len(self._judged) * self.dyads.members[1] / len(left))
        products = factors.interaction(*(factors.members[side][pairs[side]] for side in SIDES))[:, 0]
        design = np.column_stack([np.ones(len(products)), products])
        line = np.array([np.log((weights @ linked) / (weights @ ~linked + 1)), 0])
        for _ in range(25):
            chance = softmax(np.outer(design @ line, PRESENT))[:, 0]
            curvature = (design.T * weights * chance * (1 - chance)) @ design + np.eye(2)
            step = np.linalg.solve(curvature, (weights * (linked - chance)) @ design - [0, line[1]])
            line += step / max(1, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-3:
                break
        return np.array([line[0], max(line[1], 0.01)])  # However weak the evidence, the ranking must stand.
