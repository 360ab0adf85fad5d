"""What a member's weights are pulled toward: a linear function of its attributes and of its partners.

A weight for each partner would make that function a pooled sum of partners' vectors, as in SVD++. Confined to
the leading singular directions of who-has-whom it is as accurate, and is refitted in closed form each epoch.
"""

import threading

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.pool import run_parallel, spans
from prmdb.learn.lfl.dyads import Dyads, Grid
from prmdb.learn.lfl.recipe import Recipe, pooled_rank
from prmdb.model.ranking import pair_matrix

POOLED_PAIRS = 20_000_000
ATTRIBUTE_PENALTY = 20.0
POOLING_PENALTY = 2.5


class Descriptions:
    """Each side's features, computed when a recipe first needs them."""

    def __init__(self, dyads: Dyads, grid: Grid, seed: int, budget: int) -> None:
        self._dyads, self._grid, self._seed = dyads, grid, seed
        self._pairs = min(POOLED_PAIRS, budget // 400)
        self._pooled: dict[tuple[int, int], Floats] = {}
        self._locks = (threading.Lock(), threading.Lock())

    def features(self, side: int, recipe: Recipe) -> Floats | None:
        """[members, features], scaled so that a unit ridge penalty is right. None if there are none."""
        attributes = self._dyads.attributes[side]
        blocks = []
        if recipe.pooling:
            scale = (POOLING_PENALTY * recipe.pooling_penalty) ** -0.5
            blocks.append(self._pooled_features(side, pooled_rank(recipe)) * scale)
        if recipe.side_information and attributes is not None:
            blocks.append(attributes * (ATTRIBUTE_PENALTY * recipe.attribute_penalty) ** -0.5)
        return np.hstack([np.full((len(blocks[0]), 1), 3, np.float32), *blocks]) if blocks else None

    def _pooled_features(self, side: int, rank: int) -> Floats:
        with self._locks[side]:
            if (side, rank) not in self._pooled:
                pairs = self._grid.pairs(self._pairs)
                if self._dyads.unlabelled is not None:
                    pairs = np.hstack([pairs, self._dyads.unlabelled[:, : self._pairs]])
                shape = self._dyads.members[side], self._dyads.members[1 - side]
                self._pooled[side, rank] = pool(pairs[side], pairs[1 - side], shape, rank, self._seed)
            return self._pooled[side, rank]


def pool(members: Ints, partners: Ints, shape: tuple[int, int], rank: int, seed: int) -> Floats:
    """Each member's set of partners, projected on the `rank` directions in which such sets differ most."""
    sets = pair_matrix(members, partners, shape).astype(np.float32)
    sizes, popularity = np.diff(sets.indptr), np.bincount(sets.indices)
    sets.data[:] = np.repeat(sizes.clip(1) ** -0.5, sizes) * (popularity.clip(1) ** -0.25)[sets.indices]
    directions = np.random.default_rng(seed).standard_normal((shape[1], rank), np.float32)
    for _ in range(2):
        directions = _orthonormal(sets.T @ (sets @ directions))
    features: Floats = sets @ directions
    return features / float(np.linalg.norm(features) / np.count_nonzero(sizes) ** 0.5)


def _orthonormal(columns: Floats) -> Floats:
    """A basis of the columns' span. Through the Gram matrix, it is several times faster than QR."""
    precise = columns.astype(np.float64)
    lengths, axes = np.linalg.eigh(precise.T @ precise)
    kept = lengths > lengths[-1] * 1e-11
    basis: Floats = (precise @ (axes[:, kept] / np.sqrt(lengths[kept]))).astype(np.float32)
    return basis


class Ridge:
    """Weighted ridge regression on fixed features, for targets that change."""

    def __init__(self, features: Floats, weights: Floats) -> None:
        self.features, self._weights = features, weights[:, None].astype(np.float32)
        self.pieces = spans(len(features), max(1024, len(features) // 64))
        gram = self._projected(features, 1).astype(np.float64)
        self._inverse = np.linalg.inv(gram + np.eye(len(gram))).astype(np.float32)

    def _projected(self, targets: Floats, threads: int) -> Floats:
        def project(rows: slice) -> Floats:
            with np.errstate(all="ignore"):  # A fit that diverges is found by its loss.
                return (self.features[rows] * self._weights[rows]).T @ targets[rows]

        total: Floats = np.sum(run_parallel(project, self.pieces, threads), axis=0)
        return total

    def coefficients(self, targets: Floats, threads: int) -> Floats:
        return self._inverse @ self._projected(targets, threads)
