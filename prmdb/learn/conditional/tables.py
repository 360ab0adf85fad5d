"""Table terms of one feature or a pair, grown by boosting and stopped on the held-out rows."""

import math
from dataclasses import replace

import numpy as np

from prmdb.arrays import Array, Floats
from prmdb.features.feature import Feature
from prmdb.kernels.boosting import boost
from prmdb.learn.conditional.efforts import Effort
from prmdb.learn.conditional.inputs import Input
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.model.cpd import AnyTerm
from prmdb.model.table import TableTerm, constant
from prmdb.model.weights import Weights
from prmdb.progress import progress
from prmdb.settings.common import Deadline

MOST_LABELS = 64
_BLOCK = 16  # rounds between looks at every feature
_ACTIVE = 24  # features that those rounds choose from
_OFFERED = 0.6  # the share of them that one round sees
_HIGHEST_RATE = 0.5
_STALLED = 2e-4  # of the loss, gained in two blocks
_SHRINKAGE = 2.0
_COST_PER_SLOT = 0.4


class Booster:
    """One split's run. It may learn from only the first rows of the sample."""

    def __init__(
        self,
        sample: Sample,
        number: int,
        inputs: list[Input],
        rate: float,
        seed: int,
    ) -> None:
        split, domain, size = sample.splits[number], sample.target.domain, len(inputs[0].digits[0])
        self.inputs, self.rate, self.random = inputs, rate, np.random.default_rng([seed, number])
        self.codes, self.weights = sample.codes[:size].copy(), (sample.weights * split.train)[:size]
        self.tested = split.tested[split.tested < size]
        self.basis = sample.basis if sample.ordered or domain.size == 2 else np.eye(domain.size)
        radices = np.array([source.axis.radix for source in inputs])
        costs = _COST_PER_SLOT * np.array([source.cost for source in inputs]) + 0.3 * np.log(radices)
        ordered = np.array([not source.feature.levels for source in inputs])
        self.columns = (np.array([source.digits[number] for source in inputs]), radices, ordered, costs)
        self.prior = sample.prior(sample.weights * split.train)
        self.scores = np.tile(self.prior, (size, 1))
        self.paired, self.gains = np.zeros((len(inputs), len(inputs)), bool), np.zeros(len(inputs))
        self.rounds: list[tuple[Array, Array, Array]] = []

    def grow(self) -> None:
        """One round that may use any feature, then a block of rounds among those that gained most in it."""
        self._run(np.arange(len(self.inputs))[None, :])
        active = np.argsort(-self.gains, kind="stable")[:_ACTIVE]
        offered = self.random.permuted(np.tile(active, (_BLOCK - 1, 1)), axis=1)
        self._run(np.sort(offered[:, : max(4, math.ceil(_OFFERED * len(active)))], axis=1))

    @property
    def losses(self) -> Floats:
        """The held-out rows' summed loss after each number of rounds."""
        return np.concatenate([losses for _, _, losses in self.rounds])

    def tables(self, count: int) -> dict[tuple[int, ...], Floats]:
        """What the first rounds add: [digits, labels] for each feature, and [digits, digits, labels] for each pair."""
        radices, found = self.columns[1], dict[tuple[int, ...], Floats]()
        splits, steps = (np.concatenate([own[part] for own in self.rounds])[:count] for part in (0, 1))
        sides = splits[:, :, 1, None] >> np.arange(radices.max()) & 1

        def table(*features: int) -> Floats:
            if features not in found:
                found[features] = np.zeros((*radices[list(features)], steps.shape[-1]))
            return found[features]

        for (a, *others), side, step in zip(splits[:, :, 0].tolist(), sides, steps, strict=True):
            first = side[0, : radices[a]]
            table(a)[:] += step[0][first]
            for place, b in enumerate(others, 1):
                change = step[place][side[place, : radices[b]]] - step[0, place - 1]
                within = first == place - 1
                if a == b:
                    table(a)[within] += change[within]
                else:
                    (table(a, b) if a < b else table(b, a).swapaxes(0, 1))[within] += change
        return found

    def held_out(self, count: int) -> Floats:
        digits = self.columns[0][:, self.tested]
        return np.tile(self.prior, (len(self.tested), 1)) + sum(
            table[tuple(digits[list(on)])] for on, table in self.tables(count).items()
        )

    def terms(self, count: int) -> list[AnyTerm]:
        terms: list[AnyTerm] = [constant(self.prior)]
        for features, table in self.tables(count).items():
            axes = tuple(self.inputs[feature].axis for feature in features)
            terms.append(TableTerm(axes, Weights(table.reshape(-1, table.shape[-1]))))
        return terms

    def _run(self, offered: Array) -> None:
        pair_cost = 2 + math.log(len(self.inputs)) + len(self.basis) / 2
        state = (self.scores, offered, self.paired, self.gains, self.tested)
        self.rounds.append(
            boost(
                self.columns, self.codes, self.weights, self.basis, *state, self.rate, _SHRINKAGE, pair_cost
            )
        )


def table_part(
    sample: Sample,
    inputs: list[Input],
    effort: Effort,
    seed: int,
    deadline: Deadline,
    rival: float,
) -> Part:
    """Boost every split in step, until that stalls or plainly cannot catch a `rival` held-out loss."""
    # More rows bear longer steps.
    rate = effort.rate * float(np.clip(sample.rows.count / effort.small, 1, 30)) ** 0.3
    boosters = [Booster(sample, n, inputs, min(rate, _HIGHEST_RATE), seed) for n in range(len(sample.splits))]
    with progress("Tables", unit="round") as bar:
        while True:
            sample.each(lambda number: boosters[number].grow())
            bar.update(_BLOCK)
            losses = np.sum([booster.losses for booster in boosters], axis=0)
            best, done = int(np.argmin(losses)), len(losses)
            gained = losses[: done - 2 * _BLOCK].min() - losses[best] if done > 2 * _BLOCK else np.inf
            behind = losses[best] - rival * len(sample.tested)
            if gained < max(_STALLED * losses[best], behind / 10) or done >= effort.rounds or deadline.passed:
                break
    held_out = np.concatenate([booster.held_out(best) for booster in boosters if len(booster.tested)])
    return Part(
        held_out,
        lambda: [b.terms(best) for b, split in zip(boosters, sample.splits, strict=True) if split.kept],
    )


def screen(sample: Sample, inputs: list[Input], rows: int, most: int, seed: int) -> set[Feature]:
    """The features that a short run on the first rows uses, then those that gain most at any stage of it."""
    if len(inputs) <= most:
        return {source.feature for source in inputs}
    booster = Booster(
        sample, 0, [replace(source, digits=[source.digits[0][:rows]]) for source in inputs], 0.4, seed
    )
    ranks = []
    for _ in range(5):
        booster.grow()
        ranks.append(np.argsort(np.argsort(-booster.gains, kind="stable")))
    worth = np.where(booster.paired.diagonal(), -1, np.min(ranks, axis=0))
    return {inputs[position].feature for position in np.argsort(worth, kind="stable")[:most]}
