"""A latent feature model as one more part, where the target's table links two others."""

from dataclasses import replace

import numpy as np

from prmdb.engines.base import Engine
from prmdb.features.batch import fetch_batch
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.model.cpd import CPD, AnyTerm
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline, Effort, Settings

_LEAST_ROWS = 1000
_NEAR = 0.9  # of the best gain


def latent_parts(
    engine: Engine, layout: Layout, sample: Sample, rivals: list[Part], settings: Settings, deadline: Deadline
) -> list[Part]:
    """A fast fit goes first. The full effort is spent only if that comes near the best of the other parts."""
    links = sum(not slot.inverse for slot in layout.slots(sample.target.table))
    if links < 2 or sample.known < _LEAST_ROWS or deadline.passed:
        return []
    from prmdb.learn.lfl.fit import latent_terms

    tested = [split for split in sample.splits if len(split.tested)]

    def fitted(seen: Layout, effort: Effort) -> tuple[AnyTerm, ...]:
        seconds = (
            None
            if settings.time_limit is None
            else max(deadline.remaining, settings.time_limit / 5) / (len(tested) + 1)
        )
        with engine.scope():
            return (
                latent_terms(
                    engine, seen, sample.target, replace(settings, effort=effort, time_limit=seconds)
                )
                or ()
            )

    def part(effort: Effort) -> list[Part]:
        held_out = []
        for split in tested:
            if not (cpd := CPD(sample.target, fitted(split.layout, effort))).terms:
                return []
            held_out.append(
                cpd.scores(fetch_batch(engine, split.layout, sample.rows, cpd.features))[split.tested]
            )
        return [Part(np.concatenate(held_out), lambda: [list(fitted(layout, effort))], memorises=True)]

    quick, baseline = part("fast"), sample.losses(sample.baseline).mean()
    gains = [baseline - sample.losses(other.held_out).mean() for other in quick + rivals]
    is_near = quick and gains[0] > _NEAR * max(gains) > 0
    return part(settings.effort) if is_near and settings.effort != "fast" and not deadline.passed else quick
