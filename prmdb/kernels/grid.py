"""Deal dyads into the shuffled blocks of a grid."""

import numpy as np

from prmdb.arrays import Ints
from prmdb.kernels.jit import kernel

_MULTIPLIER = 6364136223846793005


@kernel()
def tally(codes: Ints, counts: Ints) -> None:
    """Add each code's occurrences to `counts`."""
    for code in codes:
        counts[code] += 1


@kernel(inner=True)
def _block(left: int, right: int, side: int, tied: bool) -> int:
    """Blocks of one round share no stripe. A round's blocks are numbered together, by slot."""
    return ((left + right) & (side - 1)) * side + (min(left, right) if tied else left)


@kernel()
def count_blocks(columns: Ints, left: Ints, right: Ints, side: int, tied: bool, sizes: Ints) -> None:
    """Add the dyads `columns` [fields, n] to the sizes of the side² blocks.

    `left` and `right` give each member's stripe. `side` is a power of two.
    """
    for i in range(columns.shape[1]):
        sizes[_block(left[columns[0, i]], right[columns[1, i]], side, tied)] += 1


@kernel()
def deal(columns: Ints, left: Ints, right: Ints, side: int, tied: bool, ends: Ints, dyads: Ints) -> None:
    """Append each dyad to its block. `ends` holds each block's next row in `dyads` [rows, fields]."""
    for i in range(columns.shape[1]):
        block = _block(left[columns[0, i]], right[columns[1, i]], side, tied)
        row = ends[block]
        for field in range(len(columns)):
            dyads[row, field] = columns[field, i]
        ends[block] = row + 1


@kernel(inner=True)
def _row_mask(rows: int) -> int:
    mask = 0
    while mask < rows:
        mask = 2 * mask + 1
    return mask


@kernel()
def fingerprints(block: Ints) -> Ints:
    """A hash of each row of a block [rows, fields], with the row's number in its lowest bits."""
    prints, mask = np.empty(len(block), np.int64), _row_mask(len(block))
    for row in range(len(block)):
        mixed = 0
        for field in range(block.shape[1]):
            mixed = ((mixed ^ mixed >> 32) + block[row, field] + 1) * _MULTIPLIER
        prints[row] = mixed & ~mask | row
    return prints


@kernel()
def shuffle(block: Ints, prints: Ints, seed: int) -> None:
    """Put a block's rows in a random order, which depends on the order of their fingerprints alone."""
    before, mask, state = block.copy(), _row_mask(len(block)), seed
    for row in range(len(block)):
        state = state * _MULTIPLIER + 1442695040888963407
        other = (state >> 33 & 2**31 - 1) * (row + 1) >> 31
        prints[row], prints[other] = prints[other], prints[row]
    for row in range(len(block)):
        source = prints[row] & mask
        for field in range(block.shape[1]):
            block[row, field] = before[source, field]
