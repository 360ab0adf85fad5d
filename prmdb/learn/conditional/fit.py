"""The most accurate model of one column: find features, fit a few kinds of term, and let validation weigh them."""

import dataclasses

import numpy as np

from prmdb.arrays import Floats, softmax
from prmdb.engines.base import Engine
from prmdb.features.batch import Bag, Batch, fetch_batch
from prmdb.features.feature import Feature
from prmdb.kernels.blas import serial_blas
from prmdb.learn.columns import Profiles
from prmdb.learn.conditional import notes
from prmdb.learn.conditional.bags import BagFits
from prmdb.learn.conditional.blend import blended, weigh, weighted_terms
from prmdb.learn.conditional.candidates import SCREENED_ROWS, Plan, plan_features
from prmdb.learn.conditional.drift import fading, latest_shift
from prmdb.learn.conditional.efforts import EFFORTS
from prmdb.learn.conditional.inputs import Input, fetch_inputs
from prmdb.learn.conditional.latent import LatentFits
from prmdb.learn.conditional.linear import LinearFits
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.prune import prune
from prmdb.learn.conditional.sample import Sample, draw_sample
from prmdb.learn.conditional.tables import MOST_LABELS, screen, table_part
from prmdb.model.cpd import CPD, AnyTerm
from prmdb.model.fitted import Edge, Fitted, Summary
from prmdb.model.metrics import score
from prmdb.model.table import constant
from prmdb.schema.attributes import Attribute
from prmdb.schema.checks import check_keys, dangling
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline
from prmdb.settings.conditional import ConditionalSettings
from prmdb.values import replace

_BYTES_PER_CELL = 40
_CELLS_TO_PRUNE_ON = 20_000  # rows times labels


def fit_conditional(
    engine: Engine, layout: Layout, target: Attribute, settings: ConditionalSettings
) -> Fitted:
    check_keys(engine, layout)
    with serial_blas():
        return _Learner(engine, layout, target, settings).fit()


class _Learner:
    def __init__(
        self, engine: Engine, layout: Layout, target: Attribute, settings: ConditionalSettings
    ) -> None:
        self.engine, self.layout, self.target, self.settings = engine, layout, target, settings
        self.deadline, self.effort = Deadline(settings.time_limit), EFFORTS[settings.effort]
        self.searching = Deadline(None if settings.time_limit is None else settings.time_limit / 2)
        self.profiles = Profiles(engine, layout, target)
        self.sample = draw_sample(engine, layout, target, self.effort, settings)
        self.notes = dangling(engine, layout)
        self.bags: dict[Feature, Bag] = {}

    def fit(self) -> Fitted:
        latent = LatentFits(self.engine, self.layout, self.sample, self.settings, self.deadline)
        plan = plan_features(self.profiles, self.sample, self.effort, self.settings, self.searching)
        inputs = self._inputs(plan)
        dense = self._linear_fits(inputs, plan) if inputs else None
        parts = self._dense_parts(dense, latent.loss) if dense else []
        parts += self._bag_parts(plan, dense, latent.loss)
        parts += latent.parts(parts)
        sample, weights = self.sample, weigh(self.sample, parts)
        held_out = blended(sample, parts, weights)
        terms, edges = self._terms(parts, weights, inputs, plan)
        tested = sample.tested
        scores = score(
            self.target.domain,
            softmax(held_out),
            sample.codes[tested],
            softmax(sample.frequencies(1.0)),
            sample.numbers[tested],
        )
        self.notes += notes.of_fit(self.layout, sample, plan, inputs, parts, terms, self.deadline)
        summary = Summary(
            sample.rows.count,
            replace(scores, method=notes.method(sample)),
            self.profiles.left_out(),
            tuple(self.notes),
        )
        return Fitted(
            "conditional", self.layout, (CPD(self.target, tuple(terms)),), self.target, tuple(edges), summary
        )

    def _inputs(self, plan: Plan) -> list[Input]:
        """Where all the features of all the rows would not fit, the first rows choose among them."""
        sample, features, seed = self.sample, plan.dense, self.settings.seed
        cells = min(self.effort.cells, self.settings.budget // _BYTES_PER_CELL)
        most = int(np.clip(cells // sample.rows.count, 30, self.effort.features))
        if len(features) <= most or sample.rows.count < 1000 or self.target.domain.size > MOST_LABELS:
            return fetch_inputs(self.engine, sample, sample.rows, features, plan.required, self.deadline)
        size = min(SCREENED_ROWS, max(1000, 3 * cells // len(features)))
        rows = sample.rows if len(features) * sample.rows.count <= cells else sample.rows.part(0, size)
        tried = fetch_inputs(self.engine, sample, rows, features, plan.required, self.searching)
        kept = plan.required | screen(sample, tried, size, most // 2, seed)
        if rows is sample.rows:
            return [source for source in tried if source.feature in kept]
        features = [feature for feature in features if feature in kept]
        return fetch_inputs(self.engine, sample, sample.rows, features, plan.required, self.deadline)

    def _linear_fits(self, inputs: list[Input], plan: Plan) -> LinearFits:
        """A plain ridge fit settles a few doubts first: each is kept if it lowers that fit's held-out loss."""
        fits = LinearFits(self.sample, inputs, plan.required, self.effort.linear, self.deadline)

        def gains(sample: Sample, offered: list[Input], errors: float) -> bool:
            nonlocal fits
            # With many rows the penalty matters little, so the one found serves again.
            strength = fits.plain.strength if sample.rows.count >= self.effort.small else None
            other = LinearFits(sample, offered, plan.required, self.effort.linear, self.deadline, strength)
            if is_better := sample.certainty(fits.plain.held_out, other.plain.held_out) > errors:
                self.sample, fits = sample, other
            return is_better

        domain, times = self.target.domain, self.sample.times
        is_whole = self.target.field.reading == "integer" and not domain.cuts
        if domain.ordered and is_whole and domain.size > len(self.sample.basis) + 1:
            # The numbers may be mere names.
            gains(dataclasses.replace(self.sample, ordered=False), inputs, 2)
        if times is not None:
            steady = [s for s in inputs if not s.feature.protected or s.feature in plan.required]
            if 0 < len(steady) < len(inputs):  # Peers' targets go stale once labels stop arriving.
                gains(self.sample, steady, 0)
            if self.effort.thorough and gains(
                dataclasses.replace(self.sample, weights=fading(times)), fits.inputs, 2
            ):
                self.notes.append(
                    "Recent rows predict later ones better than old rows do, so they weigh more."
                )
        return fits

    def _dense_parts(self, fits: LinearFits, rival: float) -> list[Part]:
        parts = fits.parts(self.effort.thorough and not self.deadline.passed)
        if self.target.domain.size <= MOST_LABELS and not self.deadline.passed:
            parts.append(
                table_part(self.sample, fits.inputs, self.effort, self.settings.seed, self.deadline, rival)
            )
        return parts

    def _bag_parts(self, plan: Plan, dense: LinearFits | None, rival: float) -> list[Part]:
        parts: list[Part] = []
        baseline = self.sample.loss(self.sample.baseline)
        # A bag is fitted beside the dense features only if it tells half as much as they do, and most of
        # what a rival does.
        least = min((baseline + dense.plain.loss) / 2, (baseline + 3 * rival) / 4) if dense else baseline
        best = None
        for group in plan.groups:
            required = bool(plan.required.intersection(group))
            if required or not self.deadline.passed:
                batch = fetch_batch(self.engine, self.layout, self.sample.rows, group)
                self.bags |= batch.bags
                fits = BagFits(self.sample, batch, group, self.deadline)
                parts += fits.parts(required, self.effort.thorough)
                if fits.items and fits.plain.loss < least:
                    best, least = fits, fits.plain.loss
        if best and dense and self.effort.thorough and not self.deadline.passed:
            parts.append(best.beside(dense))
        return parts

    def _terms(
        self, parts: list[Part], weights: Floats, inputs: list[Input], plan: Plan
    ) -> tuple[list[AnyTerm], list[Edge]]:
        sample, values = self.sample, {source.feature: source.values[-1] for source in inputs}
        dense, by_row = weighted_terms(sample, parts, weights)
        size = min(sample.rows.count, max(500, _CELLS_TO_PRUNE_ON // self.target.domain.size))
        first = Batch(sample.rows.count, values).first(size)
        gain = np.mean(sample.losses(sample.baseline) - sample.losses(blended(sample, parts, weights)))
        terms = [*prune(dense, first, plan.required, float(gain)), *by_row]
        batch = Batch(sample.rows.count, values, bags=self.bags)
        batch = batch.first(size if sample.times is None else batch.size)  # Drift is judged on every row.
        lacking = [feature for term in by_row for feature in term.features if feature not in batch]
        batch.update(fetch_batch(self.engine, self.layout, sample.rows.part(0, batch.size), lacking))
        if sample.times is not None:
            shift = latest_shift(CPD(self.target, tuple(terms)).scores(batch), sample.codes, sample.times)
            if shift is not None:
                terms[0] = constant(terms[0].scores(first)[0] + shift)
                subject = self.target.field.name
                self.notes.append(
                    f"The rate of each {subject} drifts, so predictions follow the latest rows'."
                )
        return terms, _edges(self.target, terms, [term.scores(batch)[:size].copy() for term in terms])


def _edges(target: Attribute, terms: list[AnyTerm], scores: list[Floats]) -> list[Edge]:
    """For each name, how far the predictions would move if its terms gave every row their mean."""
    total, moves = np.sum(scores, axis=0), dict[str, Floats]()
    for term, own in zip(terms[1:], scores[1:], strict=True):
        moves[term.name] = moves.get(term.name, 0) + own - own.mean(axis=0)
    p = softmax(total)
    divergence = {
        title: (p * np.log((p + 1e-300) / (softmax(total - move) + 1e-300))).sum(axis=1).mean()
        for title, move in moves.items()
    }
    return [Edge(title, target.name, float(strength)) for title, strength in divergence.items()]
