"""What a user should be told about a conditional fit."""

from collections.abc import Iterator

import numpy as np

from prmdb.features.reduction import guarded_hops
from prmdb.learn.conditional.candidates import Plan
from prmdb.learn.conditional.inputs import Input
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.sample import Sample
from prmdb.model.cpd import AnyTerm
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline

_GIVEAWAY = 0.25  # of the baseline's log loss
_MOST_NAMED = 3


def method(sample: Sample) -> str:
    if sample.times is not None:
        return "the latest rows"
    return f"{len(sample.splits)} inner folds" if sample.splits[0].kept else "a random fifth"


def of_fit(
    layout: Layout,
    sample: Sample,
    plan: Plan,
    inputs: list[Input],
    parts: list[Part],
    terms: list[AnyTerm],
    deadline: Deadline,
) -> Iterator[str]:
    target = sample.target.name
    if giveaways := _giveaways(sample, inputs, parts):
        yield (
            f"{' and '.join(giveaways[:_MOST_NAMED])} alone nearly give{'s' * (len(giveaways) == 1)} {target} away."
            " If that is not known when you predict, leave it out with --ignore."
        )
    if len(terms) == 1:
        yield f"Nothing predicts {target} better than its frequencies do."
    if layout[sample.target.table].time:
        yield from _of_time(layout, sample, plan, inputs, terms)
    if sample.rows.count < sample.known:
        yield f"It learned from a sample of the {sample.known:,} labelled rows; features read them all."
    if deadline.passed:
        yield "The time limit ended the search early."


def _giveaways(sample: Sample, inputs: list[Input], parts: list[Part]) -> list[str]:
    """The features with which each row's label follows from the other rows', shortest chain first."""
    labels, codes = sample.target.domain.size, sample.codes[:20_000]
    prior, found = np.exp(sample.prior(np.ones(sample.rows.count)))[codes], []
    for source in inputs:
        digits = source.digits[-1][: len(codes)].astype(np.int64)
        agreeing = np.bincount(digits * labels + codes)[digits * labels + codes]
        peers = np.bincount(digits)[digits]
        if np.log((agreeing - 1 + prior / 2) / (peers - 0.5)).mean() > _GIVEAWAY * np.log(prior).mean():
            found.append(source.feature.group_name)
    for part in parts:
        if part.memorises and sample.loss(part.held_out) < _GIVEAWAY * sample.loss(sample.baseline):
            found += [term.name for term in part.terms()[0] if term.features]
    return list(dict.fromkeys(found))


def _of_time(
    layout: Layout, sample: Sample, plan: Plan, inputs: list[Input], terms: list[AnyTerm]
) -> Iterator[str]:
    table = sample.target.table
    used = [feature for term in terms for feature in term.features if not feature.forward]
    if undated := sorted(
        {s.target for f in used for s in f.chain if s.inverse and not layout[s.target].time}
    ):
        yield f"The rows of {', '.join(undated)} have no time, so all of them are read, even those that came later."
    values, hidden = {source.feature: source.values[-1] for source in inputs}, []
    for feature in plan.dense:
        chain = feature.chain
        is_plain_count = feature.aggregate == "count" and not feature.filter and not feature.decay
        is_own = feature.end != table and sum(slot.inverse for slot in chain) == 1
        is_empty = feature in values and np.mean(values[feature] > 0) < 0.05
        if is_plain_count and is_own and is_empty and guarded_hops(layout, table, chain):
            hidden.append(feature.name)
    if hidden:
        yield f"Only strictly earlier rows are read, which leaves {', '.join(hidden[:_MOST_NAMED])} nearly always 0."
