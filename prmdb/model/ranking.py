"""Each member's best partners under a latent model, in memory that does not grow with members × partners."""

from typing import Any

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.blas import serial_blas
from prmdb.kernels.lanes import padded
from prmdb.kernels.pool import run_parallel, spans
from prmdb.kernels.ranking import keep_best
from prmdb.model.factors import Factors

TILE = 4096  # partners
TILE_CELLS = 2**19  # products computed at once, by each thread


def pair_matrix(members: Ints, partners: Ints, shape: tuple[int, ...]) -> Any:
    """Who has whom, as a sparse matrix of booleans with a row for each member."""
    from scipy.sparse import csr_array

    # One vectorised sort of packed pairs is several times faster than SciPy's own conversion.
    pairs = members.astype(np.int64) << 32 | partners
    pairs.sort()
    if (repeated := pairs[1:] == pairs[:-1]).any():
        pairs = np.delete(pairs, np.flatnonzero(repeated))
    starts = np.searchsorted(pairs, np.arange(shape[0] + 1) << 32).astype(
        np.int32 if len(pairs) < 2**31 else np.int64
    )
    return csr_array((np.ones(len(pairs), np.bool_), pairs.astype(np.int32), starts), shape)


def best_partners(
    factors: Factors,
    side: int,
    members: Ints,
    candidates: Ints,
    barred: Any,
    values: Floats,
    top: int,
    threads: int,
) -> tuple[Ints, Floats]:
    """For `members` of one side, the `top` candidates with the highest mean of `values` over the labels.

    `barred` is a `pair_matrix` of the whole side. Returns partners and their means, both [members, top] and
    best first. A member with too few candidates left has -1 for the rest. Ties go to the lower code.
    """
    top, size = min(top, len(candidates)), factors.size
    # Two labels have one degree of freedom, which ranks pairs with no exponential.
    binary = len(values) == 2
    contrast = (
        np.array([[-1], [1]]) * float(np.sign(values[1] - values[0])) if binary else np.eye(len(values))
    )
    contrast = contrast.astype(np.float32)
    scales = np.ascontiguousarray(factors.scales @ contrast, np.float32)
    worth = values[: len(contrast.T)].astype(np.float32)
    places = np.full(len(factors.members[1 - side]), -1, np.int32)
    places[candidates] = np.arange(len(candidates))

    tiles = []
    for span in spans(len(candidates), TILE):
        weights = np.zeros((padded(span.stop - span.start), factors.members[0].shape[1]), np.float32)
        weights[: span.stop - span.start] = factors.members[1 - side][candidates[span]]
        vectors = np.ascontiguousarray(factors.vectors(weights).transpose(1, 2, 0))
        tiles.append((span, vectors, np.ascontiguousarray((weights[:, size:] @ contrast).T)))
    chosen = np.full((len(members), top), -1, np.int32)
    best = np.full((len(members), top), -np.inf, np.float32)

    def rank(group: slice) -> None:
        weights = factors.members[side][members[group]].astype(np.float32, copy=False)
        queries = np.ascontiguousarray(factors.queries(side, weights).transpose(1, 0, 2), np.float32)
        own = ((weights[:, size:] + factors.intercept) @ contrast).astype(np.float32)
        seen = barred[members[group]]
        pairs = np.column_stack(
            [np.repeat(np.arange(len(weights)), np.diff(seen.indptr)), places[seen.indices]]
        )
        for span, vectors, biases in tiles:
            products = np.empty((len(weights), len(scales), biases.shape[1]), np.float32)
            np.matmul(queries, vectors, out=products.transpose(1, 0, 2))
            inside = pairs.compress((pairs[:, 1] >= span.start) & (pairs[:, 1] < span.stop), axis=0)
            inside[:, 1] -= span.start
            codes = candidates[span].astype(np.int32)
            keep_best(products, own, biases, scales, worth, codes, inside, best[group], chosen[group])
        order = np.lexsort((chosen[group], -best[group]))
        best[group], chosen[group] = (np.take_along_axis(table[group], order, 1) for table in (best, chosen))

    with serial_blas():
        group = max(16, TILE_CELLS // (len(scales) * min(TILE, len(candidates) + 1)))
        run_parallel(rank, spans(len(members) if top else 0, group), threads)
    if binary:
        return chosen, values.min() + np.ptp(values) * np.exp(-np.logaddexp(0, -best.astype(np.float64)))
    return chosen, best.astype(np.float64)
