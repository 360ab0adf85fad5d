"""Penalised multinomial regression by L-BFGS, over dense and sparse inputs together.

Shapes: `dense` [n, d]; sparse rows in CSR form; `offset` [n, K] or [0, K]; `basis` [r, K]; `codes` and `weights`
[n]; `theta` is r blocks of one weight for each dense and then each sparse column, followed by K intercepts.
"""

import numpy as np

from prmdb.arrays import Array
from prmdb.kernels.jit import kernel

HISTORY = 8
Inputs = tuple[Array, Array, Array, Array]  # dense, indptr, indices, values
Steps = tuple[Array, Array, Array, Array]  # moves and changes [HISTORY, size], 1 / their products, a scale
Problem = tuple[Inputs, Array, Array, Array, Array, Array]  # and offset, basis, codes, weights, penalty


@kernel(reorder=True)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(reorder=True)
def _add(into: Array, scale: float, values: Array) -> None:
    for i in range(len(values)):
        into[i] += scale * values[i]


@kernel(reorder=True)
def objective(problem: Problem, theta: Array, gradient: Array) -> float:
    """The weighted log loss plus half of `penalty · theta²`. Fills `gradient`. A square `basis` is the identity."""
    (dense, indptr, indices, values), offset, basis, codes, weights, penalty = problem
    rank, labels = basis.shape
    width, columns = dense.shape[1], (len(theta) - labels) // rank
    scores, total = np.empty(labels), 0.0
    for j in range(len(theta)):
        gradient[j] = penalty[j] * theta[j]
        total += 0.5 * gradient[j] * theta[j]
    for i in range(len(codes)):
        if weights[i] == 0:
            continue
        for k in range(labels):
            scores[k] = theta[rank * columns + k] + (offset[i, k] if len(offset) else 0.0)
        for r in range(rank):
            product = _dot(dense[i], theta[r * columns :])
            for entry in range(indptr[i], indptr[i + 1]):
                product += values[entry] * theta[np.uint64(r * columns + width + indices[entry])]
            if rank == labels:
                scores[r] += product
            else:
                _add(scores, product, basis[r])
        top, own, mass = scores.max(), scores[codes[i]], 0.0
        for k in range(labels):
            scores[k] = np.exp(scores[k] - top)
            mass += scores[k]
        total += weights[i] * (top + np.log(mass) - own)
        for k in range(labels):
            scores[k] = weights[i] * (scores[k] / mass - (k == codes[i]))
            gradient[rank * columns + k] += scores[k]
        for r in range(rank):
            error = scores[r] if rank == labels else _dot(scores, basis[r])
            _add(gradient[r * columns :], error, dense[i])
            for entry in range(indptr[i], indptr[i + 1]):
                gradient[np.uint64(r * columns + width + indices[entry])] += error * values[entry]
    return total


@kernel(reorder=True)
def minimise(
    problem: Problem,
    theta: Array,
    curvature: Array,
    past_steps: Steps,
    span: tuple[int, int],
    tolerance: float,
) -> bool:
    """Improve `theta` in place over a `span` of iterations, and say whether a step gained less than `tolerance`.

    `curvature` is a guess at the Hessian's diagonal. `past_steps` carries the history from one call to the next.
    """
    size = len(theta)
    moves, changes, inverse, scale = past_steps
    gradient, previous, step, shares = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(HISTORY)
    loss = objective(problem, theta, gradient)
    for iteration in range(span[0], span[1]):
        for j in range(size):
            step[j] = previous[j] = gradient[j]
        oldest = max(0, iteration - HISTORY)
        for past in range(iteration - 1, oldest - 1, -1):
            h = past % HISTORY
            shares[h] = inverse[h] * _dot(moves[h], step)
            _add(step, -shares[h], changes[h])
        for j in range(size):
            step[j] *= scale[0] / curvature[j]
        for past in range(oldest, iteration):
            h = past % HISTORY
            _add(step, shares[h] - inverse[h] * _dot(changes[h], step), moves[h])
        slope, length, before = _dot(step, gradient), 1.0, loss
        if slope < tolerance and iteration > 1:
            return True
        _add(theta, -1.0, step)
        while True:
            loss = objective(problem, theta, gradient)
            if loss <= before - 1e-4 * length * slope or length < 1e-9:
                break
            _add(theta, 0.7 * length, step)
            length *= 0.3
        h, spread = iteration % HISTORY, 0.0
        for j in range(size):
            moves[h, j], changes[h, j] = -length * step[j], gradient[j] - previous[j]
            spread += changes[h, j] ** 2 / curvature[j]
        bend = _dot(moves[h], changes[h])
        if not bend > 1e-300:
            return True
        inverse[h], scale[0] = 1 / bend, bend / spread
    return False
