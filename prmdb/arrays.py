"""Array types, and the few array operations that every layer needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def softmax(scores: Floats) -> Floats:
    """Probabilities from log-linear scores, along the last axis."""
    weights: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def log_losses(probabilities: Floats, labels: Ints) -> Floats:
    """Each row's negative log probability of its own label. Shapes: [rows, labels], [rows]."""
    losses: Floats = -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15))
    return losses
