"""Make a sum of many terms readable: keep the few that reproduce it, and the cuts that they use."""

from functools import reduce

import numpy as np

from prmdb.arrays import Floats, softmax
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature
from prmdb.model.cpd import AnyTerm
from prmdb.model.table import Axis, TableTerm, constant
from prmdb.model.weights import Weights

_LOST = 0.004  # of what the terms gain
_PREFERENCE_PER_SLOT = 0.9
_MOST_TERMS = 150


def prune(terms: list[AnyTerm], batch: Batch, required: set[Feature], gain: float) -> list[AnyTerm]:
    """Choose terms one by one, and rescale them, until their sum predicts as all did. No label is read.

    `gain` is the nats a row that the whole model gains, with any terms that are not among these.
    The first term that comes back is the constant, and every other has mean 0 in `batch`.
    """
    means = [term.scores(batch).mean(axis=0) for term in terms]
    p = softmax(reduce(np.add, (term.scores(batch) for term in terms)))
    # In this measure, half a vector's squared length is about the log loss that leaving it out would add.
    vectors = np.empty((len(terms), p.size), np.float32)
    for vector, term, mean in zip(vectors, terms, means, strict=True):
        scores = (term.scores(batch) - mean) * bool(term.features)
        vector[:] = ((scores - (scores * p).sum(axis=1, keepdims=True)) * np.sqrt(p / batch.size)).ravel()
    gram = (vectors @ vectors.T).astype(np.float64)
    preference = _PREFERENCE_PER_SLOT ** np.array(
        [sum(1 + len(f.chain) for f in term.features) for term in terms]
    )
    forced = [
        i
        for i, term in enumerate(terms)
        if len(term.features) and term.features[0] in required and gram[i, i] > 0
    ]
    entropy = float(-(p * np.log(p + 1e-300)).sum(axis=1).mean())
    chosen = _forward(gram, preference, forced, _LOST * min(max(gram.sum(), 2 * gain), 2 * entropy))
    pull = np.diag(1e-3 * gram.diagonal()[chosen] + 1e-12)
    scales = np.linalg.solve(gram[np.ix_(chosen, chosen)] + pull, gram[chosen].sum(axis=1) + pull.diagonal())
    kept = [
        _centred(terms[i], means[i]).scaled(scale) for i, scale in zip(chosen, scales.tolist(), strict=True)
    ]
    offsets = [term.scores(batch).mean(axis=0) for term in kept]
    return [constant(np.sum(means, axis=0) - sum(offsets)), *map(_with_fewest_cuts, kept)]


def _forward(gram: Floats, preference: Floats, forced: list[int], allowed: float) -> list[int]:
    """Each step takes the vector that most reduces what is left of their sum, and projects it out of the rest."""
    rest, chosen = gram.copy(), list[int]()
    while len(chosen) < _MOST_TERMS + len(forced) and (forced[len(chosen) :] or rest.sum() > allowed):
        free = rest.diagonal() > 1e-4 * gram.diagonal() + 1e-12
        gains = np.where(free, rest.sum(axis=1) ** 2 / np.maximum(rest.diagonal(), 1e-12), 0) * preference
        best = forced[len(chosen)] if forced[len(chosen) :] else int(gains.argmax())
        if best in chosen or not (gains[best] > 0 or best in forced):
            break
        chosen.append(best)
        if free[best]:
            rest -= np.outer(rest[best], rest[best]) / rest[best, best]
    return chosen


def _centred(term: AnyTerm, mean: Floats) -> AnyTerm:
    """These tables have a row for every combination, so their mean can move to the constant."""
    return TableTerm(term.axes, Weights(term.weights.values - mean)) if isinstance(term, TableTerm) else term


def _with_fewest_cuts(term: AnyTerm) -> AnyTerm:
    if not isinstance(term, TableTerm):
        return term
    table, axes = term.weights.values.reshape(*(axis.radix for axis in term.axes), -1), list(term.axes)
    for position, axis in enumerate(axes):
        if axis.cuts:
            slices = np.moveaxis(table, position, 0).reshape(axis.radix, -1)
            differs = np.abs(np.diff(slices[1:], axis=0)).max(axis=1) > 1e-6
            table = table.compress([True, True, *differs], axis=position)
            axes[position] = Axis(axis.feature, tuple(np.compress(differs, axis.cuts).tolist()))
    return TableTerm(tuple(axes), Weights(table.reshape(-1, table.shape[-1])))
