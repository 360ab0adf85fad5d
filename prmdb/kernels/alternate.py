"""Least squares over every pair, linked or not, in time that grows with the links alone."""

from typing import Any

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel
from prmdb.kernels.lanes import WIDTH, Pointer, add, aligned, at, dot, load, splat, store, total

STEPS = 2


@kernel()
def improve(
    starts: Ints,
    links: Ints,
    vectors: Floats,
    partners: Floats,
    spread: Floats,
    penalties: Floats,
    weight: float,
) -> None:
    """Take a few conjugate gradient steps for each member's vector x, with the partners' vectors y fixed.

    The loss is `Σ_all (x·y)² + Σ_linked (weight (x·y)² - 2 (1 + weight) x·y) + penalty |x|²`: squared error
    from 1 for a link and 0 otherwise, with links counted `1 + weight` times. The axes must be those in
    which the partners' Gram matrix is diagonal; `spread` [R] is that diagonal.
    starts: [members + 1], into `links`; vectors: [members, R]; partners: [partners, R]; R is whole lanes.
    """
    size, extra = vectors.shape[1], np.float32(weight)
    scratch = aligned(4, size)
    residual, direction, image, scaled = at(scratch, 0), at(scratch, 1), at(scratch, 2), at(scratch, 3)
    diagonal = at(spread, 0)
    for member in range(len(vectors)):
        x, first, last, penalty = at(vectors, member), starts[member], starts[member + 1], penalties[member]
        density = 1 + extra * (last - first) / len(partners)
        for k in range(0, size, WIDTH):
            store(residual, k, (-penalty - load(diagonal, k)) * load(x, k))
            store(direction, k, splat(0))
        _gather(links, first, last, partners, x, 1 + extra, -extra, residual)
        before = np.float32(1)
        for _ in range(STEPS):
            for k in range(0, size, WIDTH):
                store(scaled, k, load(residual, k) / (density * load(diagonal, k) + penalty))
            now = dot(residual, scaled, 0, size)
            if not now > 1e-20:
                break
            for k in range(0, size, WIDTH):
                store(direction, k, load(scaled, k) + now / before * load(direction, k))
                store(image, k, (load(diagonal, k) + penalty) * load(direction, k))
            _gather(links, first, last, partners, direction, np.float32(0), extra, image)
            step, before = now / dot(direction, image, 0, size), now
            for k in range(0, size, WIDTH):
                add(x, k, step * load(direction, k))
                add(residual, k, -step * load(image, k))


@kernel(inner=True)
def _gather(
    links: Ints, first: int, last: int, partners: Floats, x: Pointer, level: Any, slope: Any, out: Pointer
) -> None:
    """Add `(level + slope * x·y) y` to `out` for each linked y. Four at a time keep the processor busy."""
    size, whole = partners.shape[1], last - (last - first) % 4
    for i in range(first, whole, 4):
        a, b = at(partners, links[i]), at(partners, links[i + 1])
        c, d = at(partners, links[i + 2]), at(partners, links[i + 3])
        for_a = for_b = for_c = for_d = splat(0)
        for k in range(0, size, WIDTH):
            lanes = load(x, k)
            for_a, for_b = for_a + lanes * load(a, k), for_b + lanes * load(b, k)
            for_c, for_d = for_c + lanes * load(c, k), for_d + lanes * load(d, k)
        for_a, for_b = splat(level + slope * total(for_a)), splat(level + slope * total(for_b))
        for_c, for_d = splat(level + slope * total(for_c)), splat(level + slope * total(for_d))
        for k in range(0, size, WIDTH):
            add(out, k, for_a * load(a, k) + for_b * load(b, k) + for_c * load(c, k) + for_d * load(d, k))
    for i in range(whole, last):
        a = at(partners, links[i])
        factor = level + slope * dot(x, a, 0, size)
        for k in range(0, size, WIDTH):
            add(out, k, factor * load(a, k))
