"""Base rates that change over time."""

import numpy as np

from prmdb.arrays import Floats, Ints, log_losses, softmax

_BLOCKS = 48
_HALF_LIVES = (1, 2, 4, 8, 16)  # in blocks
_SURE = 2.0  # standard errors


def latest_shift(scores: Floats, codes: Ints, times: Floats) -> Floats | None:
    """What to add to every row's scores so that the labels' rates match the latest rows', if rates drift.

    They drift if, going through the rows in blocks, a shift from the blocks just before predicts the next better.
    """
    edges = np.unique(np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS))
    blocks, p = np.searchsorted(edges, times, side="right"), softmax(scores)
    count = len(edges) + 1
    seen, expected = (
        np.array([np.bincount(blocks, own, count) for own in table.T]).T
        for table in (np.eye(p.shape[1])[codes], p)
    )
    before, best, found = log_losses(p, codes), 0.0, None
    for half_life in _HALF_LIVES:
        ages = np.arange(count + 1)[:, None] - np.arange(count)
        memory = np.where(ages > 0, 0.5 ** (ages / half_life), 0)
        shifts = np.log((memory @ seen + 5) / (memory @ expected + 5))
        gains = np.bincount(blocks, before - log_losses(softmax(scores + shifts[blocks]), codes), count)
        if gains.sum() > max(best, _SURE * np.sqrt(count) * gains.std()):
            best, found = gains.sum(), memory[-1][blocks]
    if found is None:
        return None
    shift, wanted = np.zeros(p.shape[1]), np.bincount(codes, found, p.shape[1]) + 5
    for _ in range(8):
        shift += np.log(wanted / (found @ softmax(scores + shift) + 5))
    return shift
