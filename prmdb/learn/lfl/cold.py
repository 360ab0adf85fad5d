"""The weights of a member that training has not seen, as a function of its attributes."""

from dataclasses import replace

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.learn.lfl.calibrate import distribution
from prmdb.learn.lfl.dyads import LABEL, Dyads
from prmdb.model.factors import SIDES, Factors

SAMPLE = 8000
PENALTIES = 10 ** np.arange(-1, 6, 0.5)


def with_starts(factors: Factors, dyads: Dyads, seen: list[Mask], base_class: bool, sample: Ints) -> Factors:
    """Fit each side's starts on a sample of dyads, and put the members that are not `seen` there."""
    sample = sample[:, :: 1 + sample.shape[1] // SAMPLE]
    observed = np.bincount(sample[LABEL], minlength=dyads.labels) + 0.5
    starts, members = [], []
    for side in SIDES:
        design = with_ones(dyads.attributes[side], dyads.members[side])
        known, counts = factors.members[side], dyads.counts[side]
        start = regress(design, np.split(known, [factors.size], axis=1), counts / (counts + 20))
        # The average member is not the average of members: a mixture of their labels is wider.
        pair = [design[sample[s]] @ start if s == side else factors.members[s][sample[s]] for s in SIDES]
        scores = np.ascontiguousarray(factors.scores(*pair).T)
        shift = np.zeros(dyads.labels, np.float32)
        for _ in range(3):
            shift += np.log(observed / (distribution(scores + shift[:, None]).sum(axis=1) + 0.5))
        start[0, factors.size :] += shift - shift[0] * base_class
        known[~seen[side]] = design[~seen[side]] @ start
        starts.append(start)
        members.append(known)
    return replace(factors, members=tuple(members), starts=tuple(starts))


def with_ones(attributes: Floats | None, members: int) -> Floats:
    ones = np.ones((members, 1), np.float32)
    return ones if attributes is None else np.hstack([ones, attributes])


def regress(design: Floats, groups: list[Floats], weights: Floats) -> Floats:
    """Ridge coefficients on a design whose first column is 1, for groups of targets side by side.

    Each group gets the penalty that generalised cross-validation prefers, so idle attributes cost little.
    """
    weights = (weights / weights.sum() * np.count_nonzero(weights)).astype(np.float32)
    total = weights.sum()
    mean = weights @ design[:, 1:] / total
    centred = design[:, 1:] - mean
    weighted = centred.T * weights
    strengths, axes = np.linalg.eigh((weighted @ centred).astype(np.float64))
    strengths = strengths.clip(0)
    coefficients = []
    for targets in groups:
        level = weights @ targets / total
        slopes = axes.T @ (weighted @ targets)
        shrunk = strengths + PENALTIES[:, None]
        spread = weights @ np.einsum("nk,nk->n", targets, targets) - total * level @ level
        residual = spread - ((2 / shrunk - strengths / shrunk**2) * (slopes**2).sum(axis=1)).sum(axis=1)
        freedom = (total - 1 - (strengths / shrunk).sum(axis=1)).clip(1e-3)
        best = axes @ (slopes / shrunk[np.argmin(residual / freedom**2), :, None])
        coefficients.append(np.vstack([level - mean @ best, best]))
    return np.hstack(coefficients).astype(np.float32)
