"""Stochastic gradient descent for every form of LFL.

A dyad's score for label y is `intercept[y] + biases + Σ_l scales[l, y] * product[l]`. A product is the dot
product of one component of the two members' vectors or, with a matrix per label, `uᵀ matrices[l] v`.
Ranks and labels are padded with zeros to whole lanes: below, R is a padded rank and Y the padded labels.
"""

from typing import NamedTuple

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel
from prmdb.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    add,
    aligned,
    at,
    dot,
    exp,
    load,
    one_hot,
    splat,
    store,
    total,
)

BATCH = 16  # Dyads scored before any is applied, so that the processor overlaps their long chains of work.


class Members(NamedTuple):
    """One side of the dyads."""

    vectors: Floats  # [members, components * R]
    biases: Floats  # [members, Y]
    centres: Floats  # [members or 1, components * R + Y]: where the penalty pulls the vector and the bias
    rates: Floats  # [members, 4]: the vector's step and penalty, then the bias's


class Shared(NamedTuple):
    """Weights that any dyad may touch. Blocks that run at once each have a copy, in their own slot."""

    scales: Floats  # [slots, L + 1, Y]; the last row is the intercept
    matrices: Floats  # [slots, L or 0, rank, R]
    weights: Floats  # [codes, Y], for the dyad's own side information; the codes include the slot
    rates: Floats  # [codes, 2]: step and penalty


class Rules(NamedTuple):
    """What is minimised, and how fast."""

    labels: Floats  # [3, Y]: 1 where a label's score may move; its value; the direction biases favour
    rates: Floats  # [3]: the steps of the scales, the intercept and the matrices
    squared_error: bool


@kernel()
def descend(
    dyads: Ints,
    blocks: Ints,
    left: Members,
    right: Members,
    shared: Shared,
    rules: Rules,
    pace: float,
    short: tuple[int, ...],
) -> None:
    """Take a step for each dyad of some blocks, with every rate multiplied by `pace`.

    dyads: [dyads, 3 + codes], as left member, right member, label, then codes of side information.
    blocks: [blocks, 3], as slot, start and stop.
    short: empty or, for one component and one lane of labels, a tuple with an item for each lane of R.
    Its length is part of its type, so the loops over lanes then unroll, which halves the time.
    """
    left_vectors, left_biases, left_centres, left_rates = left
    right_vectors, right_biases, right_centres, right_rates = right
    all_scales, all_matrices, weights, weight_rates = shared
    labels, rates, squared_error = rules
    size, width, count = left_vectors.shape[1], left_biases.shape[1], all_scales.shape[1] - 1
    bilinear, rank = all_matrices.shape[1] > 0, all_matrices.shape[2]
    if len(short):
        size, width, count, bilinear = len(short) * WIDTH, WIDTH, 1, False
    span = size if bilinear else size // max(count, 1)
    left_centred, right_centred = len(left_centres) > 1, len(right_centres) > 1
    free, values, favoured = at(labels, 0), at(labels, 1), at(labels, 2)
    speed = np.float32(pace)

    errors = aligned(BATCH, width)
    products, slopes = np.empty((BATCH, count + 1), np.float32), np.empty((BATCH, count + 1), np.float32)
    pulls = aligned(2, size)

    for block in range(len(blocks)):
        scales, matrices = at(all_scales, blocks[block, 0]), at(all_matrices, blocks[block, 0])
        for start in range(blocks[block, 1], blocks[block, 2], BATCH):
            batch = min(BATCH, blocks[block, 2] - start)

            for i in range(batch):
                dyad, product = at(dyads, start + i), at(products, i)
                u, v = at(left_vectors, dyad[0]), at(right_vectors, dyad[1])
                if bilinear:
                    _bilinear_products(u, v, matrices, count, rank, size, product)
                    continue
                for part in range(count):
                    lanes = splat(0)
                    for k in range(part * span, (part + 1) * span, WIDTH):
                        lanes += load(u, k) * load(v, k)
                    product[part] = total(lanes)

            for i in range(batch):
                dyad, product, error = at(dyads, start + i), at(products, i), at(errors, i)
                a, b = at(left_biases, dyad[0]), at(right_biases, dyad[1])
                for y in range(0, width, WIDTH):
                    score = load(scales, count * width + y) + load(a, y) + load(b, y)
                    for part in range(count):
                        score += product[part] * load(scales, part * width + y)
                    for column in range(3, dyads.shape[1]):
                        score += load(at(weights, dyad[column]), y)
                    store(error, y, exp(score))

            for i in range(batch):
                error, slope = at(errors, i), at(slopes, i)
                _differentiate(error, width, at(dyads, start + i)[2], free, values, squared_error)
                for part in range(count):
                    slope[part] = dot(error, scales, part * width, width)
                slope[count] = dot(error, favoured, 0, width)

            for i in range(batch):
                dyad, product = at(dyads, start + i), at(products, i)
                error, slope = at(errors, i), at(slopes, i)
                u, v = at(left_vectors, dyad[0]), at(right_vectors, dyad[1])
                u_rates, v_rates = at(left_rates, dyad[0]), at(right_rates, dyad[1])
                u_centre = at(left_centres, dyad[0] * left_centred)
                v_centre = at(right_centres, dyad[1] * right_centred)
                u_step, v_step = speed * u_rates[0], speed * v_rates[0]
                u_penalty, v_penalty = u_rates[1], v_rates[1]
                if bilinear:
                    u_pull, v_pull = at(pulls, 0), at(pulls, 1)
                    step = speed * rates[2]
                    _bilinear_step(u, v, matrices, count, rank, size, slope, step, u_pull, v_pull)
                    for k in range(0, size, WIDTH):
                        _move(u, k, load(u_pull, k), load(u_centre, k), u_step, u_penalty)
                        _move(v, k, load(v_pull, k), load(v_centre, k), v_step, v_penalty)
                else:
                    for part in range(count):
                        for k in range(part * span, (part + 1) * span, WIDTH):
                            for_u, for_v = slope[part] * load(v, k), slope[part] * load(u, k)
                            _move(u, k, for_u, load(u_centre, k), u_step, u_penalty)
                            _move(v, k, for_v, load(v_centre, k), v_step, v_penalty)

                a, b = at(left_biases, dyad[0]), at(right_biases, dyad[1])
                for y in range(0, width, WIDTH):
                    plain = load(error, y)
                    gradient = plain + slope[count] * load(favoured, y)
                    _move(a, y, gradient, load(u_centre, size + y), speed * u_rates[2], u_rates[3])
                    _move(b, y, gradient, load(v_centre, size + y), speed * v_rates[2], v_rates[3])
                    for column in range(3, dyads.shape[1]):
                        rate = at(weight_rates, dyad[column])
                        _move(at(weights, dyad[column]), y, gradient, splat(0), speed * rate[0], rate[1])
                    for part in range(count if rates[0] else 0):
                        add(scales, part * width + y, -speed * rates[0] * product[part] * plain)
                    add(scales, count * width + y, -speed * rates[1] * plain)


@kernel(inner=True)
def _move(target: Pointer, k: int, gradient: Lanes, centre: Lanes, step: float, penalty: float) -> None:
    now = load(target, k)
    store(target, k, now - step * (gradient + penalty * (now - centre)))


@kernel(inner=True)
def _differentiate(
    error: Pointer, width: int, label: int, free: Pointer, values: Pointer, squared_error: bool
) -> None:
    """Turn a dyad's exponentiated scores into the gradient of its loss by each score."""
    mass = splat(0)
    for y in range(0, width, WIDTH):
        mass += load(error, y)
    share = np.float32(1) / total(mass)
    if squared_error:
        mean = share * dot(error, values, 0, width)
        miss = np.float32(2) * (mean - values[label]) * share
        for y in range(0, width, WIDTH):
            store(error, y, miss * load(error, y) * (load(values, y) - mean) * load(free, y))
    else:
        for y in range(0, width, WIDTH):
            store(error, y, (share * load(error, y) - one_hot(label - y)) * load(free, y))


@kernel(inner=True)
def _bilinear_products(
    u: Pointer, v: Pointer, matrices: Pointer, count: int, rank: int, size: int, product: Pointer
) -> None:
    for label in range(count):
        lanes = splat(0)
        for k in range(0, size, WIDTH):
            mixed = splat(0)
            for i in range(rank):
                mixed += u[i] * load(matrices, (label * rank + i) * size + k)
            lanes += mixed * load(v, k)
        product[label] = total(lanes)


@kernel(inner=True)
def _bilinear_step(
    u: Pointer,
    v: Pointer,
    matrices: Pointer,
    count: int,
    rank: int,
    size: int,
    slope: Pointer,
    step: float,
    u_pull: Pointer,
    v_pull: Pointer,
) -> None:
    """Move the matrices, and leave the gradients of the two vectors in `u_pull` and `v_pull`."""
    for k in range(0, size, WIDTH):
        store(u_pull, k, splat(0))
    for k in range(0, size, WIDTH):
        partner, pull = load(v, k), splat(0)
        for i in range(rank):
            mixed, change = splat(0), step * u[i] * partner
            for label in range(count):
                place = (label * rank + i) * size + k
                now, weight = load(matrices, place), slope[label]
                mixed += weight * now
                store(matrices, place, now - weight * change)
            u_pull[i] += total(mixed * partner)
            pull += u[i] * mixed
        store(v_pull, k, pull)
