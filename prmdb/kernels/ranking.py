"""Keep each member's best partners while tiles of scores stream past."""

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel
from prmdb.kernels.lanes import WIDTH, Pointer, aligned, at, exp, largest, load, splat, store


@kernel()
def keep_best(
    products: Floats,
    own: Floats,
    others: Floats,
    scales: Floats,
    values: Floats,
    candidates: Ints,
    barred: Ints,
    best: Floats,
    chosen: Ints,
) -> None:
    """Offer a tile of T partners to each member's heap. T is whole lanes.

    A pair's merit is the mean of `values` under its softmax or, with one label, its score as it is.
    products: [members, L, T]; own: [members, labels], with the intercept; others: [labels, T], their biases;
    scales: [L, labels]; candidates: the codes of the tile's partners, which may end before T;
    barred: [pairs, 2], as member and place in the tile, sorted by member;
    best, chosen: [members, N], the heaps, worst first, which begin as -inf and -1.
    """
    count, size, labels = products.shape[1], products.shape[2], len(values)
    scratch = aligned(1, size)
    merits, next_barred = at(scratch, 0), 0
    for member in range(len(products)):
        product = at(products, member)
        for k in range(0, size, WIDTH):
            weighted = mass = score = splat(0)
            for label in range(labels):
                score = own[member, label] + load(at(others, label), k)
                for part in range(count):
                    score += scales[part, label] * load(product, part * size + k)
                if labels > 1:
                    score = exp(score)
                    weighted, mass = weighted + values[label] * score, mass + score
            store(merits, k, weighted / mass if labels > 1 else score)
        for place in range(len(candidates), size):
            merits[place] = -np.inf
        while next_barred < len(barred) and barred[next_barred, 0] == member:
            merits[barred[next_barred, 1]] = -np.inf
            next_barred += 1

        heap, codes = at(best, member), at(chosen, member)
        for k in range(0, size, WIDTH):
            if largest(load(merits, k)) > heap[0]:
                for place in range(k, k + WIDTH):
                    if merits[place] > heap[0]:
                        _replace_worst(heap, codes, best.shape[1], merits[place], candidates[place])


@kernel(inner=True)
def _replace_worst(heap: Pointer, codes: Pointer, size: int, merit: float, code: int) -> None:
    """Among equal merits the later code is the worse, so ties go to the earlier."""
    hole = np.int64(0)
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and (heap[child + 1], codes[child]) < (heap[child], codes[child + 1]):
            child += 1
        if heap[child] >= merit:
            break
        heap[hole], codes[hole], hole = heap[child], codes[child], child
    heap[hole], codes[hole] = merit, code
