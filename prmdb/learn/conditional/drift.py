"""Base rates that change over time."""

from itertools import product

import numpy as np

from prmdb.arrays import Floats, Ints, log_losses, softmax

_MOST_BLOCKS = 48
_ROWS_PER_BLOCK = 40
_HALF_LIVES = (1, 2, 4, 8, 16)  # in blocks
_SLOPE_PENALTIES = (1e9, 4.0)  # a level alone, then a line
_SURE = 2.0  # standard errors


def fading(times: Floats) -> Floats:
    """Weights that halve with each fifth of the rows, going back in time. Their mean is 1."""
    weights: Floats = 0.5 ** (5 * (1 - np.searchsorted(np.sort(times), times) / len(times)))
    weights /= weights.mean()
    return weights


def latest_shift(scores: Floats, codes: Ints, times: Floats) -> Floats | None:
    """What to add to every row's scores so that the labels' rates are those of the moment, if rates drift.

    They drift if, going through the rows in blocks, a shift foreseen from the blocks before predicts the next better.
    """
    count = min(_MOST_BLOCKS, len(times) // _ROWS_PER_BLOCK)
    edges = np.unique(np.quantile(times, np.arange(1, count) / count))
    blocks = np.unique(np.searchsorted(edges, times, side="right"), return_inverse=True)[1]
    shifts, before = _block_shifts(scores, codes, blocks), log_losses(softmax(scores), codes)
    best, found = 0.0, None
    for half_life, penalty in product(_HALF_LIVES, _SLOPE_PENALTIES):
        foreseen = _forecaster(len(shifts), half_life, penalty) @ shifts
        gains = np.bincount(blocks, before - log_losses(softmax(scores + foreseen[blocks]), codes))
        if gains.sum() > max(best, _SURE * np.sqrt(len(gains)) * gains.std()):
            best, found = gains.sum(), foreseen[-1]
    return found


def _block_shifts(scores: Floats, codes: Ints, blocks: Ints) -> Floats:
    """The shift [blocks, labels] that makes each block's predicted counts its seen ones."""

    def totals(shares: Floats) -> Floats:
        return np.column_stack([np.bincount(blocks, column) + 1.0 for column in shares.T])

    seen = totals(np.eye(scores.shape[1])[codes])
    shifts: Floats = np.zeros(seen.shape)
    for _ in range(5):
        shifts += np.log(seen / totals(softmax(scores + shifts[blocks])))
    shifts -= shifts.mean(axis=1, keepdims=True)
    return shifts


def _forecaster(count: int, half_life: float, penalty: float) -> Floats:
    """Row b weighs the blocks before b, as a line fitted mostly to the latest of them would at b. It has count + 1."""
    ages = np.arange(count + 1)[:, None] - np.arange(count)
    weights = np.where(ages > 0, 0.5 ** ((ages - 1) / half_life), 0)
    s0, s1, s2 = ((weights * ages**power).sum(axis=1, keepdims=True) for power in range(3))
    return weights * (s2 + penalty - s1 * ages) / ((s0 + 0.05) * (s2 + penalty) - s1**2)  # type: ignore[no-any-return]
