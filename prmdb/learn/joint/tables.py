"""Probability tables from counts. Each is smoothed toward the table that lacks its weakest parent."""

import numpy as np

from prmdb.engines.base import Engine
from prmdb.features.counts import Counts
from prmdb.features.feature import own
from prmdb.kernels.families import best_strength
from prmdb.learn.joint.digits import count_families
from prmdb.learn.joint.search import Choice
from prmdb.model.cpd import CPD
from prmdb.model.table import Axis, TableTerm, constant
from prmdb.model.weights import Weights
from prmdb.schema.classes import Layout

_STRENGTHS = 2.0 ** np.arange(-1, 11)


def estimate(engine: Engine, layout: Layout, choices: list[Choice]) -> list[CPD]:
    """A CPD for each choice. Those that bring no counts are counted in `layout`."""
    counts = {choice.child: choice.counts for choice in choices if choice.counts}
    for table in dict.fromkeys(choice.child.table for choice in choices):
        if lacking := [c for c in choices if c.child.table == table and not c.counts]:
            found = count_families(engine, layout, table, [(Axis(own(c.child)), *c.parents) for c in lacking])
            counts |= zip((choice.child for choice in lacking), found, strict=True)
    return [CPD(c.child, nested_tables(c.child.domain.size, c.parents, counts[c.child])) for c in choices]


def nested_tables(labels: int, parents: tuple[Axis, ...], counts: Counts) -> tuple[TableTerm, ...]:
    """Terms over no parent, the first, the first two and so on, whose sum is the log of the smoothed table.

    `counts` has the child's digits, then the parents'. A combination never seen backs off to a shorter one.
    """
    known = counts.digits[0] > 0
    codes, weights = counts.digits[0][known].astype(np.int64) - 1, counts.weights[known]
    totals = np.bincount(codes, weights, labels) + 0.5
    coarser = (totals / totals.sum())[None, :]
    terms = [constant(np.log(coarser[0]))]
    keys, groups = np.zeros(1, np.int64), np.zeros(len(codes), np.int64)
    for depth, axis in enumerate(parents, 1):
        extended = groups * axis.radix + counts.digits[depth][known]
        occurs = np.bincount(extended, minlength=1) > 0
        groups = (occurs.cumsum() - 1)[extended]
        shorter, digits = np.divmod(np.flatnonzero(occurs), axis.radix)
        keys, priors = keys[shorter] * axis.radix + digits, coarser[shorter]
        seen = np.bincount(groups * labels + codes, weights, len(keys) * labels).reshape(-1, labels)
        strength = best_strength(seen, priors, _STRENGTHS)
        coarser = (seen + strength * priors) / (seen.sum(axis=1, keepdims=True) + strength)
        terms.append(TableTerm(parents[:depth], Weights(np.log(coarser / priors), keys)))
    return tuple(terms)
