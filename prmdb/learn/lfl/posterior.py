"""A member's most probable weights given its dyads, with all else fixed."""

import numpy as np

from prmdb.arrays import Floats, Ints, log_losses, softmax
from prmdb.model.factors import Factors

_POPULATION = 4000
_FEATURES = 96  # The directions in which members differ most; only these are fitted.


class Folder:
    """The prior is Gaussian around a member's start, with the covariance of the side's trained members."""

    def __init__(self, factors: Factors, side: int) -> None:
        self._factors, self._side = factors, side
        trained = factors.members[side]
        sample = trained[:: 1 + len(trained) // _POPULATION].astype(np.float64)
        sample -= sample.mean(axis=0)
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        self._axes: Floats = (axes * np.sqrt(variances.clip(0)))[:, -_FEATURES:]

    def fold(self, start: Floats, partners: Floats, scores: Floats, labels: Ints) -> Floats:
        """A member's weights. Its dyads have `partners`' weights, and `scores` while it is at `start`."""
        slopes = self._slopes(partners)
        place = np.zeros(self._axes.shape[1])
        flat = slopes.reshape(-1, len(place))

        def cost(place: Floats) -> float:
            return float(log_losses(softmax(scores + slopes @ place), labels).sum() + place @ place / 2)

        for _ in range(20):
            chances = softmax(scores + slopes @ place)
            means = np.einsum("ny,nyk->nk", chances, slopes)
            gradient = (means - slopes[np.arange(len(labels)), labels]).sum(axis=0) + place
            curvature = (flat.T * chances.ravel()) @ flat - means.T @ means + np.eye(len(place))
            step, before = np.linalg.solve(curvature, gradient), cost(place)
            if step @ gradient < 1e-3:
                break
            while cost(place - step) > before:
                step /= 2
            place = place - step
        return start + self._axes @ place

    def _slopes(self, partners: Floats) -> Floats:
        """How each dyad's score for each label moves along each axis: [dyads, labels, axes]."""
        factors, size = self._factors, self._factors.size
        axes = self._axes[:size].reshape(factors.components, factors.rank, self._axes.shape[1])
        products = factors.queries(1 - self._side, partners).transpose(1, 0, 2) @ axes
        slopes: Floats = np.tensordot(factors.scales, products, (0, 0)).transpose(1, 0, 2) + self._axes[size:]
        return np.ascontiguousarray(slopes)
