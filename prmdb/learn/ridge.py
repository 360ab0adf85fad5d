"""Ridge regression of labels on numbers: the fit behind linear, key and bag terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from prmdb.arrays import Floats, Ints
from prmdb.kernels.ridge import HISTORY, Inputs, minimise
from prmdb.schema.attributes import Domain

_INTERCEPT_PENALTY = 0.02  # keeps a label that no row has from an infinite score
_FEW_LABELS = 8
_WORK_PER_CALL = 10**9  # so that the kernel returns often enough for Ctrl-C


def label_basis(domain: Domain, most: int = 3) -> Floats:
    """Orthonormal directions [r, labels] in which a weight may move the labels' scores.

    Unordered labels move freely. Ordered ones share strength: at most `most` directions shift and spread them.
    """
    size = domain.size
    if (
        not domain.ordered and size > _FEW_LABELS
    ):  # One direction more than is needed, but nothing to multiply by.
        return np.eye(size)
    if not domain.ordered or size <= most + 1:
        columns = (
            np.eye(size)[:, 1:] if not domain.ordered else np.vander(np.arange(size), increasing=True)[:, 1:]
        )
    else:
        columns = np.vander(np.linspace(-1, 1, size), most + 1, increasing=True)[:, 1:]
    return np.ascontiguousarray(np.linalg.qr(np.column_stack([np.ones(size), columns]))[0][:, 1:].T)


@dataclass(frozen=True)
class Design:
    """Each row's inputs: `dense` [n, d], then the columns of `bags` [n, s], if there are any."""

    dense: Floats
    bags: sparse.csr_array | None = None

    @cached_property
    def inputs(self) -> Inputs:
        bags = sparse.csr_array((len(self.dense), 0)) if self.bags is None else self.bags
        dense = np.require(self.dense, np.float32, ["C", "W"])
        return (
            dense,
            bags.indptr.astype(np.int64),
            bags.indices.astype(np.int32),
            bags.data.astype(np.float32),
        )

    def squares(self, weights: Floats) -> Floats:
        """Each column's weighted sum of squares."""
        own = np.einsum("n,nd,nd->d", weights.astype(np.float32), self.inputs[0], self.inputs[0])
        return own if self.bags is None else np.concatenate([own, weights @ self.bags.power(2)])


@dataclass(frozen=True)
class Ridge:
    """`coefficients` [columns, r] move the scores along `basis` [r, labels]."""

    coefficients: Floats
    intercept: Floats
    basis: Floats

    @property
    def weights(self) -> Floats:
        """[columns, labels], as a term holds them."""
        return self.coefficients @ self.basis

    def scores(self, design: Design) -> Floats:
        width = design.dense.shape[1]
        products = design.dense @ self.coefficients[:width]
        if design.bags is not None:
            products += design.bags @ self.coefficients[width:]
        return self.intercept + products @ self.basis


def fit_ridge(
    design: Design,
    codes: Ints,
    basis: Floats,
    penalty: Floats | float,
    *,
    weights: Floats | None = None,
    offset: Floats | None = None,
    start: Ridge | None = None,
    iterations: int = 100,
    tolerance: float = 2e-5,
) -> Ridge:
    """Minimise the summed log loss plus half of `penalty` (one, or one a column) times the squared coefficients.

    A row of weight 0 is skipped. `offset` [n, labels] is added to the scores. `tolerance` is in nats a row.
    """
    rank, labels = basis.shape
    if len(codes) != len(design.dense) or (len(codes) and not 0 <= codes.min() <= codes.max() < labels):
        raise ValueError("every row needs the code of a label")
    weights = np.ones(len(codes)) if weights is None else np.array(weights, np.float64)
    squares, counts = design.squares(weights), np.bincount(codes, weights, labels) + 0.5
    penalties = np.append(
        np.tile(np.broadcast_to(penalty, squares.shape), rank), [_INTERCEPT_PENALTY] * labels
    )
    curvature = penalties + np.append(np.tile(squares / labels, rank), counts) + 1e-9
    theta = np.zeros(len(penalties))
    if start is not None:
        theta = np.append(start.coefficients.T, start.intercept)
    elif offset is None:
        theta[-labels:] = np.log(counts) - np.log(counts).mean()
    offset = np.empty((0, labels)) if offset is None else np.require(offset, np.float64, ["C", "W"])
    problem = (
        design.inputs,
        offset,
        np.array(basis, np.float64, order="C"),
        codes.astype(np.int32),
        weights,
        penalties,
    )
    work = rank * (design.dense.size + len(design.inputs[2])) + 20 * len(codes) * labels
    at_once = max(5, _WORK_PER_CALL // max(work, 1))
    steps = np.zeros((HISTORY, len(theta))), np.zeros((HISTORY, len(theta))), np.zeros(HISTORY), np.ones(1)
    for done in range(0, iterations, at_once):
        span = done, min(done + at_once, iterations)
        if minimise(problem, theta, curvature, steps, span, tolerance * weights.sum()):
            break
    return Ridge(theta[:-labels].reshape(rank, -1).T, theta[-labels:], basis)
