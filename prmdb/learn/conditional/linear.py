"""Linear terms over the dense features, and a weight for each label of the nominal ones."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import sparse

from prmdb.arrays import Array, Floats
from prmdb.features.feature import Feature
from prmdb.learn.conditional.inputs import Input
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.path import Path
from prmdb.learn.conditional.sample import Sample
from prmdb.learn.ridge import Design, Ridge
from prmdb.model.cpd import AnyTerm
from prmdb.model.linear import LinearTerm, Scale
from prmdb.model.table import TableTerm, constant
from prmdb.model.weights import Weights
from prmdb.settings.common import Deadline

_KNOTS = 9
_FOR_SCALES = 4096
_MOST_DIRECTIONS = 24  # in the labels' scores, that inputs are screened on
_LABEL_INPUT = 1.5  # about the spread that a number is scaled to
_PENALTY_PER_SLOT = 1.5
_ROWS_PER_INPUT = 200  # from which useless inputs cost too little for a sparse fit to gain


def scale_of(feature: Feature, values: Floats) -> Scale:
    """Mean 0 and about variance 1. A number with a long tail goes by its rank instead of its size."""
    known = np.sort(values[~np.isnan(values)][:_FOR_SCALES]).astype(np.float64)
    if not len(known) or known[0] == known[-1]:
        return Scale(feature, (0.0,), (0.0,))
    xs = ys = known[[0, -1]]
    standard = (known - known.mean()) / known.std()
    if np.mean(standard**4) > 6 and feature.aggregate != "share":
        xs = np.unique(known[np.linspace(0, len(known) - 1, _KNOTS).astype(int)])
        ys = (np.searchsorted(known, xs) + np.searchsorted(known, xs, side="right")) / 2
    inputs = np.interp(known, xs, ys)
    ys = (ys - inputs.mean()) / max(inputs.std(), np.ptp(ys) / 8)
    return Scale(feature, tuple(xs.tolist()), tuple(ys.tolist()))


def association(digits: Array, radix: int, residuals: Floats) -> float:
    """About the nats that a feature's digits explain of `residuals` [r, n], of variance 1, beyond chance."""
    counts = np.bincount(digits, minlength=radix)
    explained = sum(np.sum(np.bincount(digits, r, radix) ** 2 / (counts + 1)) for r in residuals)
    return float(explained - len(residuals) * (np.count_nonzero(counts) - 1)) / 2


@dataclass(frozen=True, eq=False)
class Columns:
    """One split's inputs to a ridge fit."""

    numbers: list[tuple[Input, Scale]]
    labels: list[Input]

    def design(self, split: int, size: int) -> Design:
        dense = np.empty((size, len(self.numbers)), np.float32)
        for position, (source, scale) in enumerate(self.numbers):
            dense[:, position] = scale.inputs(source.values[split])
        starts = np.cumsum([0, *(source.axis.radix for source in self.labels)])
        indices = np.array(
            [s.digits[split] + start for s, start in zip(self.labels, starts, strict=False)], np.int32
        ).T.ravel()
        entries = (
            np.full(len(indices), _LABEL_INPUT, np.float32),
            indices,
            np.arange(size + 1) * len(self.labels),
        )
        return Design(dense, sparse.csr_array(entries, (size, starts[-1])))

    def penalties(self) -> Floats:
        costs = [source.cost for source, _ in self.numbers]
        costs += [source.cost for source in self.labels for _ in range(source.axis.radix)]
        return np.power(_PENALTY_PER_SLOT, np.array(costs, float))  # type: ignore[no-any-return]

    def terms(self, fit: Ridge) -> list[AnyTerm]:
        weights, position = fit.weights, 0
        terms: list[AnyTerm] = [constant(fit.intercept)]
        for _, group in groupby(self.numbers, lambda pair: _together(pair[0].feature)):
            scales = tuple(scale for _, scale in group)
            terms.append(
                LinearTerm(scales, Weights(weights[position : (position := position + len(scales))]))
            )
        for source in self.labels:
            own = weights[position : (position := position + source.axis.radix)]
            terms.append(TableTerm((source.axis,), Weights(own * _LABEL_INPUT)))
        return terms


def _together(feature: Feature) -> object:
    """The shares of the target's labels among one set of peers make one term."""
    return feature.group_name if feature.protected else feature


class LinearFits:
    """Ridge fits of the `most` features that each split finds most related to the target.

    The penalty is searched for, unless its `strength` is given.
    """

    def __init__(
        self,
        sample: Sample,
        inputs: list[Input],
        required: set[Feature],
        most: int,
        deadline: Deadline,
        strength: float | None = None,
    ) -> None:
        self.sample, self.required = sample, any(source.feature in required for source in inputs)
        self.inputs = inputs
        self.scales = {s: scale_of(s.feature, s.values[-1]) for s in inputs if not s.feature.levels}
        self.columns: list[Columns] = []
        for number, split in enumerate(sample.splits):  # A refit keeps to the columns that were validated.
            chosen = self._screened(number, inputs, required, most) if len(split.tested) else self.columns[-1]
            self.columns.append(chosen)
        designs = [columns.design(number, sample.rows.count) for number, columns in enumerate(self.columns)]
        self.path = Path(sample, designs, [columns.penalties() for columns in self.columns], deadline)
        path = self.path
        self.plain = path.tried(path.plain, strength, {}) if strength else path.search(path.plain, 300.0)

    def parts(self, with_sparse: bool) -> list[Part]:
        path = self.path
        parts = [path.part(path.plain, self.plain, self._terms, least=0.25 * self.required)]
        if with_sparse and self.sample.rows.count < _ROWS_PER_INPUT * len(path.penalties[0]):
            few = path.search(path.sparse, np.sqrt(self.sample.rows.count) / 2, 2.0)
            parts.append(path.part(path.sparse, few, self._terms))
        return parts

    def _terms(self, number: int, fit: Ridge) -> list[AnyTerm]:
        return self.columns[number].terms(fit)

    def _screened(self, number: int, inputs: list[Input], required: set[Feature], most: int) -> Columns:
        if len(inputs) > most:
            worth = self._worths(number, inputs)
            worth |= {s: np.inf for s in inputs if s.feature in required or not s.feature.chain}
            own = sum(not source.feature.chain for source in inputs)
            best = set(sorted(inputs, key=worth.__getitem__, reverse=True)[: max(most, own + most // 2)])
            inputs = [source for source in inputs if source in best]
        return Columns(
            [(s, self.scales[s]) for s in inputs if s in self.scales],
            [s for s in inputs if s not in self.scales],
        )

    def _worths(self, number: int, inputs: list[Input]) -> dict[Input, float]:
        """About the nats that each input alone explains in a split's first training rows, less its cost."""
        rows = np.flatnonzero(self.sample.splits[number].train)[: 5 * _FOR_SCALES]
        residuals = self.sample.basis[
            : 1 if self.sample.ordered else _MOST_DIRECTIONS, self.sample.codes[rows]
        ]
        residuals = residuals - residuals.mean(axis=1, keepdims=True)
        residuals /= residuals.std(axis=1, keepdims=True) + 1e-9

        def explained(source: Input) -> float:
            if source.feature.levels:
                return association(source.digits[number][rows], source.axis.radix, residuals)
            x = self.scales[source].inputs(source.values[number][rows])
            return float(np.sum((residuals @ x) ** 2) / (2 * x @ x + 1))

        return {source: explained(source) - source.cost / 2 for source in inputs}
