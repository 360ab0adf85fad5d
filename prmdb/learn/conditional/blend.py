"""Weigh the parts on held-out rows, and add their terms up."""

from itertools import chain

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from prmdb.arrays import Floats, softmax
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.model.cpd import AnyTerm
from prmdb.model.linear import KeyTerm, LinearTerm
from prmdb.model.table import TableTerm, constant
from prmdb.model.weights import Weights
from prmdb.values import replace

_PULL = 4.0  # nats for each unit, squared, that a weight lies from an equal share
_LEAST_WEIGHT = 0.03


def blended(sample: Sample, parts: list[Part], weights: Floats) -> Floats:
    """Held-out scores. What the parts' weights leave over goes to the labels' frequencies."""
    return sample.baseline + sum(
        w * (p.held_out - sample.baseline) for p, w in zip(parts, weights, strict=True)
    )


def weigh(sample: Sample, parts: list[Part]) -> Floats:
    """Each part's weight. A part that may owe its gain to chance gets none, and so does a blend that may."""
    least = np.array([part.least for part in parts])
    useful = np.array([part.least > 0 or _certainty(sample, part.held_out) > 0.5 for part in parts], bool)
    weights = least.copy()
    for _ in range(2):  # The second time, without the parts that got next to nothing.
        if not useful.any():
            return least
        weights[:] = 0
        weights[useful] = _fitted(
            sample, [part for part, used in zip(parts, useful, strict=True) if used], least[useful]
        )
        if (weights[useful] >= _LEAST_WEIGHT).all():
            break
        useful &= weights >= _LEAST_WEIGHT
    return (
        weights
        if _certainty(sample, blended(sample, parts, weights)) > 1 + 0.25 * np.log(len(parts))
        else least
    )


def _certainty(sample: Sample, held_out: Floats) -> float:
    """The gain over the labels' frequencies, in standard errors. It is taken at half strength where that is surer."""
    return max(
        sample.certainty(sample.baseline, sample.baseline + s * (held_out - sample.baseline))
        for s in (1, 0.6)
    )


def _fitted(sample: Sample, parts: list[Part], least: Floats) -> Floats:
    """Newton's method, each step solved within the bounds by coordinate descent."""
    moves = np.array([part.held_out - sample.baseline for part in parts])
    own = moves[:, np.arange(len(sample.tested)), sample.codes[sample.tested]].sum(axis=1)
    equal = np.full(len(parts), 1 / len(parts))
    weights: Floats = np.maximum(equal, least)

    def loss(tried: Floats) -> float:
        return float(
            sample.losses(blended(sample, parts, tried)).sum() + _PULL / 2 * np.sum((tried - equal) ** 2)
        )

    for _ in range(12):
        p = softmax(blended(sample, parts, weights))
        means = np.einsum("cnk,nk->cn", moves, p)
        gradient = means.sum(axis=1) - own + _PULL * (weights - equal)
        hessian = np.einsum("cnk,dnk->cd", moves * p, moves) - np.einsum("cn,dn->cd", means, means)
        hessian += _PULL * np.eye(len(parts))
        step = np.zeros(len(parts))
        for c in list(range(len(parts))) * 40:
            step[c] = max(step[c] - (gradient[c] + hessian[c] @ step) / hessian[c, c], least[c] - weights[c])
        before = loss(weights)
        while np.abs(step).max() > 2e-3 and loss(weights + step) > before:
            step /= 2
        weights = weights + step
        if np.abs(step).max() <= 2e-3:
            break
    return weights


def weighted_terms(sample: Sample, parts: list[Part], weights: Floats) -> tuple[list[AnyTerm], list[AnyTerm]]:
    """The blend as terms: those over dense features, and those with weights for single rows or items."""
    dense: list[AnyTerm] = [constant(sample.prior(sample.weights) * (1 - weights.sum()))]
    by_row: list[AnyTerm] = []
    for part, weight in zip(parts, weights.tolist(), strict=True):
        fits = part.terms() if weight else []
        for term in chain.from_iterable(fits):
            memorises = term.features and (part.memorises or isinstance(term, KeyTerm))
            (by_row if memorises else dense).append(term.scaled(weight / len(fits)))
    return _added(dense), _added(by_row)


def _added(terms: list[AnyTerm]) -> list[AnyTerm]:
    """The same sum, with one term in place of those that differ only in their weights."""
    alike: dict[object, list[TableTerm | LinearTerm | KeyTerm]] = {}
    others: list[AnyTerm] = []
    for term in terms:
        if isinstance(term, TableTerm | LinearTerm | KeyTerm):
            alike.setdefault((type(term), astuple(term)[0]), []).append(term)
        else:
            others.append(term)
    return [
        replace(same[0], weights=_sum([term.weights for term in same])) for same in alike.values()
    ] + others


def _sum(tables: list[Weights]) -> Weights:
    keys = tables[0].keys
    if all(table.keys.equals(keys) for table in tables):
        return Weights(np.sum([table.values for table in tables], axis=0), keys)
    keys = pa.concat_arrays([table.keys for table in tables]).unique()
    return Weights(np.sum([table.lookup(keys) for table in tables], axis=0), keys)
