"""Normal approximations to the score, which price a candidate from a few sums instead of a fit."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Array, Floats, Ints, Mask
from prmdb.schema.attributes import Domain

_MOST_CONTRASTS = 6
_RARE = 0.03  # The residuals of a rarer label are too far from normal.


def frequencies(codes: Ints, labels: int) -> Floats:
    return (np.bincount(codes, minlength=labels) + 0.5) / (len(codes) + 0.5 * labels)


def contrasts(domain: Domain, codes: Ints, degree: int) -> Floats:
    """Uncorrelated numbers of variance 1 for each label, [labels, contrasts].

    For ordered labels they are polynomials up to `degree`, and for others they mark the common labels.
    """
    shares = frequencies(codes, domain.size)
    if domain.ordered:
        columns = np.vander(np.linspace(-1, 1, domain.size), min(degree + 1, domain.size), increasing=True)
    else:
        count = np.clip((shares > _RARE).sum() - 1, 1, _MOST_CONTRASTS)
        columns = np.column_stack([np.ones(domain.size), np.eye(domain.size)[:, np.argsort(-shares)[:count]]])
    roots = np.sqrt(shares)[:, None]
    return np.linalg.qr(roots * columns)[0][:, 1:] / roots  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Residuals:
    """Along each contrast, the slope and curvature of the log likelihood, [..., contrasts]: of rows, or of sets."""

    slopes: Floats
    curvatures: Floats

    @classmethod
    def of(cls, probabilities: Floats, codes: Ints, contrast: Floats) -> "Residuals":
        means = probabilities @ contrast
        return cls(contrast[codes] - means, np.maximum(probabilities @ contrast**2 - means**2, 1e-6))

    def __getitem__(self, rows: Ints | Mask) -> "Residuals":
        return Residuals(self.slopes[rows], self.curvatures[rows])

    def totals(self, index: Ints, *shape: int) -> "Residuals":
        """Sums over the rows at each flat `index` into `shape`."""
        return Residuals(sums(index, self.slopes, *shape), sums(index, self.curvatures, *shape))

    def evidence(self, variance: Floats | float) -> Floats:
        """The log Bayes factor of each set having an effect of its own, drawn from a normal with this variance."""
        spread = 1 + variance * self.curvatures
        return 0.5 * (variance * self.slopes**2 / spread - np.log(spread)).sum(axis=-1)  # type: ignore[no-any-return]

    def random_effect(self, groups: Ints) -> tuple[float, Floats]:
        """The nats that an effect for each group gains, and the effects' variance along each contrast."""
        size = int(groups.max(initial=0)) + 1
        totals, weights = self.totals(groups, size), 1 / np.maximum(np.bincount(groups, minlength=size), 1)
        products = weights @ totals.slopes**2 - weights[groups] @ self.slopes**2
        pairs = weights @ totals.curvatures**2 - weights[groups] @ self.curvatures**2
        variance = np.where(pairs > 1e-6, np.maximum(products, 0) / np.maximum(pairs, 1e-6), 0)
        return float(totals.evidence(variance).sum()), variance


def sums(index: Ints, values: Floats, *shape: int) -> Floats:
    """The columns of `values`, summed by a flat `index` into `shape`: [*shape, columns]."""
    columns: list[Array] = [np.bincount(index, column, int(np.prod(shape))) for column in values.T]
    return np.stack(columns, axis=-1).reshape(*shape, values.shape[1])


def by_side(values: Floats, sides: Floats) -> Floats:
    """Sums [digits, ...] as sums [2, tests, ...]: over the digits that pass each test, and over the rest."""
    passing = np.tensordot(sides, values, 1)
    return np.stack([passing, values.sum(axis=0) - passing])
