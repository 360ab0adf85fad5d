"""A latent feature model as one more part, where the target's table links two others."""

import dataclasses

import numpy as np

from prmdb.engines.base import Engine
from prmdb.features.batch import fetch_batch
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.model.cpd import CPD, AnyTerm
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline, Settings

_LEAST_ROWS = 1000


def latent_parts(
    engine: Engine, layout: Layout, sample: Sample, settings: Settings, deadline: Deadline
) -> list[Part]:
    links = sum(not slot.inverse for slot in layout.slots(sample.target.table))
    if links < 2 or sample.known < _LEAST_ROWS or deadline.passed:
        return []
    from prmdb.learn.lfl.fit import latent_terms

    tested = [split for split in sample.splits if len(split.tested)]
    seconds = None if settings.time_limit is None else deadline.remaining / (len(tested) + 1)

    def fitted(seen: Layout) -> list[AnyTerm]:
        with engine.scope():
            return list(
                latent_terms(engine, seen, sample.target, dataclasses.replace(settings, time_limit=seconds))
                or ()
            )

    held_out = []
    for split in tested:
        cpd = CPD(sample.target, tuple(fitted(split.layout)))
        if not cpd.terms:
            return []
        held_out.append(
            cpd.scores(fetch_batch(engine, split.layout, sample.rows, cpd.features))[split.tested]
        )
    return [Part(np.concatenate(held_out), lambda: [fitted(layout)], memorises=True)]
