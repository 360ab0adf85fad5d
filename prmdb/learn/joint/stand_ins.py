"""Drop the parents that only stand in for another parent where that one is unknown.

The search counts "unknown" as a value, so a neighbour of a true parent earns its place in just those rows.
Inference integrates over an unknown cell, and gets the neighbour's evidence through that cell's own CPD.
"""

from collections.abc import Container

import numpy as np

from prmdb.features.counts import Counts
from prmdb.features.feature import own
from prmdb.learn.joint.scores import ClassCounts, Family, without
from prmdb.learn.joint.search import Choice
from prmdb.model.table import Axis
from prmdb.schema.attributes import Attribute

LEAST_COMPLETE = 0.2  # With a smaller share of rows to judge on, a true parent could look needless.


def without_stand_ins(choice: Choice, modelled: Container[Attribute]) -> Choice:
    """The choice less each parent that adds nothing in the rows where the others are known."""
    while choice.counts and len(choice.parents) > 1:
        digits, weights = choice.counts.digits, choice.counts.weights
        columns = tuple(range(1, len(digits)))
        fillable = [
            c
            for c, axis in enumerate(choice.parents, 1)
            if not axis.feature.chain and axis.feature.attribute in modelled
        ]
        known, complete = digits[0] > 0, digits[[0, *fillable]].all(axis=0)
        if not LEAST_COMPLETE * weights[known].sum() <= weights[complete].sum() < weights[known].sum():
            break
        axes = [Axis(own(choice.child)), *choice.parents]
        table = ClassCounts(axes, Counts(digits.compress(complete, axis=1), weights[complete]), complete=True)
        family = Family(table, 0, dict.fromkeys(columns, 0), len(columns), 1)
        gains = {column: family.score(columns) - family.score(without(columns, column)) for column in columns}
        kept = sorted(columns, key=lambda column: -round(gains[column], 4))
        kept = kept if gains[kept[-1]] > 0 else kept[:-1]
        strengths = tuple(round(float((gains[c] + family.costs[c]) / family.rows), 9) for c in kept)
        counts = Counts(digits[[0, *kept]], weights)
        choice = Choice(
            choice.child,
            tuple(axes[column] for column in kept),
            tuple(np.maximum(strengths, 0).tolist()),
            counts,
        )
        if len(kept) == len(columns):
            break
    return choice
