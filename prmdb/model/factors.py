"""The weights of a latent feature log-linear model, apart from any table."""

from dataclasses import dataclass, replace

import numpy as np

from prmdb.arrays import Floats

SIDES = (0, 1)


@dataclass(frozen=True, eq=False)
class Factors:
    """A dyad's score for label y is `intercept[y] + both biases[y] + Σ_l scales[l, y] * product[l]`.

    A member's weights are a vector in one or more components, then a bias per label. Product l is the
    dot product of the two members' l-th components or, where there are matrices, `uᵀ matrices[l] v`.
    With a vector or a matrix per label, the scales are diagonal.
    """

    members: tuple[Floats, ...]  # for each side, [members, components * rank + labels]
    starts: tuple[Floats, ...]  # for each side, [1 + attributes, the same]: an unseen member's weights
    intercept: Floats  # [labels]
    scales: Floats  # [L, labels]
    matrices: Floats | None = None  # [L, rank, rank]

    @property
    def size(self) -> int:
        """The length of a member's vector, which is where its biases begin."""
        return int(self.members[0].shape[1] - len(self.intercept))

    @property
    def components(self) -> int:
        return len(self.scales) if self.matrices is None else 1

    @property
    def rank(self) -> int:
        return self.size // self.components

    def vectors(self, weights: Floats) -> Floats:
        """Members' vectors, as [members, components, rank]."""
        return weights[:, : self.size].reshape(len(weights), self.components, self.rank)

    def queries(self, side: int, weights: Floats) -> Floats:
        """For members of one side, what a partner's vector is multiplied by: [members, L, rank]."""
        if self.matrices is None:
            return self.vectors(weights)
        queries: Floats = np.tensordot(weights[:, : self.size], self.matrices, (1, 1 + side))
        return queries

    def interaction(self, left: Floats, right: Floats) -> Floats:
        """What the latent features add to each label's score, for paired rows of weights."""
        products = np.einsum("nlk,nlk->nl", self.queries(0, left), self.vectors(right))
        scores: Floats = products @ self.scales
        return scores

    def scores(self, left: Floats, right: Floats) -> Floats:
        """[dyads, labels], for paired rows of weights."""
        return self.intercept + left[:, self.size :] + right[:, self.size :] + self.interaction(left, right)

    def rescaled(self, intercept: float, left: float, right: float, interaction: float) -> "Factors":
        """The model with its intercept, each side's biases and its interaction multiplied by numbers."""
        factors = np.ones((2, self.members[0].shape[1]), np.float32)
        factors[:, self.size :] = [[left], [right]]
        return replace(
            self,
            members=tuple(self.members[side] * factors[side] for side in SIDES),
            starts=tuple(self.starts[side] * factors[side] for side in SIDES),
            intercept=self.intercept * intercept,
            scales=self.scales * interaction,
        )


def average(fits: list[Factors]) -> Factors:
    """One model, of the fits' summed rank, whose scores are the mean of theirs. They must share scales."""
    first, count = fits[0], len(fits)

    def join(tables: list[Floats]) -> Floats:
        vectors = np.concatenate([first.vectors(table) for table in tables], axis=2) / count**0.5
        biases = np.mean([table[:, first.size :] for table in tables], axis=0)
        return np.hstack([vectors.reshape(len(biases), first.size * count), biases])

    matrices = None
    if first.matrices is not None:
        matrices = np.zeros((len(first.scales), first.rank * count, first.rank * count), np.float32)
        for number, fit in enumerate(fits):
            block = slice(number * first.rank, (number + 1) * first.rank)
            matrices[:, block, block] = fit.matrices
    return Factors(
        tuple(join([fit.members[side] for fit in fits]) for side in SIDES),
        tuple(join([fit.starts[side] for fit in fits]) for side in SIDES),
        np.mean([fit.intercept for fit in fits], axis=0),
        first.scales,
        matrices,
    )
