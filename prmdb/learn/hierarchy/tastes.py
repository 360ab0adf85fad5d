"""Where peers agree more within a set of rows than across it, as a person's votes do within a genre."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from prmdb.arrays import Floats, Ints
from prmdb.learn.hierarchy.effects import Residuals, by_side, sums
from prmdb.schema.attributes import Condition, Field, spell

MOST_GROUPS = 5000
MOST_LISTED = 600  # the keys in one condition
_ROUNDS = 20
_SHRINKAGE = 10.0  # rows


@dataclass(frozen=True, eq=False)
class Items:
    """The rows that are referenced. Row i references `keys[numbers[i]]`, or none, and `field` reads the key."""

    numbers: Ints
    keys: pa.Array
    field: Field

    def name(self, item: int) -> str:
        return f"{self.field.column} {spell(self.keys[item].as_py())}"

    def test(self, items: Ints) -> Condition:
        return Condition(self.field, "in", tuple(self.keys.take(np.sort(items)).to_pylist()))


def alike(slopes: Floats, groups: Ints, items: Ints, count: int) -> Ints:
    """Some of `count` items that the same groups rate above their own average, the most typical first.

    They are one side of a rank-one factorisation of the residuals, fitted by alternating least squares.
    """
    kept = (groups >= 0) & (items < count)
    slopes, groups, items = slopes[kept], groups[kept], items[kept]
    sizes = np.bincount(groups, minlength=1)
    centred = slopes - (np.bincount(groups, slopes, 1) / (sizes + 1))[groups]
    values, seen = (
        sparse.csr_array((cells, (groups, items)), (len(sizes), count))
        for cells in (centred, np.ones(len(items)))
    )
    votes, traits = seen.sum(axis=0), np.random.default_rng(0).normal(size=count)
    for _ in range(_ROUNDS):
        tastes = values @ traits / (seen @ traits**2 + _SHRINKAGE)
        tastes /= tastes.std() + 1e-12
        traits = values.T @ tastes / (seen.T @ tastes**2 + _SHRINKAGE)
        traits /= traits.std() + 1e-12
    side = min(traits * votes, -traits * votes, key=lambda pulls: np.sum(pulls > 0))
    return np.argsort(-side, kind="stable")[: min(np.sum(side > 0), MOST_LISTED)]


class Tastes:
    """Each group of peers has an effect on either side of a split. Are those two effects one and the same?"""

    def __init__(self, residuals: Residuals, groups: Ints) -> None:
        sizes = np.bincount(groups + 1)[1:]
        chosen = np.flatnonzero(sizes > 1)[:MOST_GROUPS]
        self._rows, self._count = np.flatnonzero(np.isin(groups, chosen)), len(chosen)
        self._groups, self._residuals = np.searchsorted(chosen, groups[self._rows]), residuals[self._rows]
        self._weights = 1 / sizes[chosen][:, None]  # so that a group counts by its rows, not by its pairs
        own = np.hstack([self._residuals.slopes, self._residuals.curvatures]) ** 2
        self._own = own * self._weights[self._groups]

    def gains(self, digits: Ints, sides: Floats) -> Floats:
        """For each test, the nats that two correlated effects gain over one, less their cost."""
        if self._count < 10:
            return np.zeros(len(sides))
        digits, levels = digits[self._rows], sides.shape[1]
        cells = self._residuals.totals(digits * self._count + self._groups, levels, self._count)
        slopes, curvatures = by_side(cells.slopes, sides), np.maximum(by_side(cells.curvatures, sides), 0)
        squares, own_pairs = np.split(by_side(sums(digits, self._own, levels), sides)[:, :, None], 2, axis=-1)

        def total(values: Floats) -> Floats:
            return (self._weights * values).sum(axis=-2, keepdims=True)  # type: ignore[no-any-return]

        # Covariances by the method of moments, from the products of different rows in one group.
        products, pairs = total(slopes**2) - squares, np.maximum(total(curvatures**2) - own_pairs, 0) + 1
        across, pairs_across = total(slopes[0] * slopes[1]), total(curvatures[0] * curvatures[1]) + 1
        within = np.maximum(products, 0) / pairs
        bound = np.sqrt(within[0] * within[1])
        common = np.maximum(products.sum(axis=0) + 2 * across, 0) / (pairs.sum(axis=0) + 2 * pairs_across)
        noise = np.clip((squares - within * own_pairs) / (total(curvatures) + 1e-9), 0.2, 2)
        (u, v), (a, b) = slopes / noise, curvatures / noise

        def evidence(first: Floats, second: Floats, covariance: Floats) -> Floats:
            spare = first * second - covariance**2
            determinant = 1 + first * a + second * b + spare * a * b
            fit = u**2 * (first + b * spare) + 2 * u * v * covariance + v**2 * (second + a * spare)
            return 0.5 * (fit / determinant - np.log(determinant)).sum(axis=(1, 2))  # type: ignore[no-any-return]

        apart = evidence(within[0], within[1], np.clip(across / pairs_across, -bound, bound))
        gains = apart - evidence(common, common, common)
        return np.maximum(gains - slopes.shape[-1] * np.log(self._count), 0)  # type: ignore[no-any-return]
