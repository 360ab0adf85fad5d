"""Undo the shrinkage or overconfidence of a fit, with one factor for each part of its score."""

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.learn.lfl.train import Learned

PRIOR = 20.0  # Holds each factor near 1 where few rows speak of it.


def distribution(scores: Floats) -> Floats:
    """A softmax down the columns of [labels, rows], where it is far faster than along short rows."""
    weights: Floats = np.exp(scores - scores.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights


def loss(scores: Floats, labels: Ints, values: Floats | None = None) -> float:
    """The log loss of scores [labels, rows] or, given the labels' values, the mean's squared error."""
    if not np.isfinite(scores).all():
        return float("inf")
    probabilities = distribution(scores)
    if values is not None:
        return float(np.mean((values @ probabilities - values[labels]) ** 2))
    return float(-np.log(probabilities[labels, np.arange(len(labels))] + 1e-15).mean(dtype=np.float64))


def calibrate(parts: Floats, labels: Ints) -> tuple[Floats, float]:
    """The best factor for each of parts [parts, labels, rows], by Newton's method, and the loss with them."""
    factors = np.ones(len(parts), np.float32)
    best = loss(parts.sum(axis=0), labels)
    observed = parts[:, labels, np.arange(len(labels))].sum(axis=1, dtype=np.float64)
    for _ in range(6 if np.isfinite(best) else 0):
        weighted = parts * distribution(np.tensordot(factors, parts, 1))
        means = weighted.sum(axis=1).astype(np.float64)
        curvature = np.tensordot(weighted, parts, ([1, 2], [1, 2])) - means @ means.T
        slope = means.sum(axis=1) - observed + PRIOR * (factors - 1)
        step = np.linalg.solve(curvature + PRIOR * np.eye(len(parts)), slope)
        trial = (factors - step / max(1, np.abs(step).max())).clip(0).astype(np.float32)
        gain = best - loss(np.tensordot(trial, parts, 1), labels)
        if gain > 0:
            factors, best = trial, best - gain
        if gain < 2e-3:
            break
    return factors, best


def calibrated(learned: Learned, factors: Floats) -> Learned:
    contexts = tuple(table * factor for table, factor in zip(learned.contexts, factors[4:], strict=True))
    return Learned(learned.factors.rescaled(*factors[:4]), contexts)
