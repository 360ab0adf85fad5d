"""Learn a probabilistic relational model: a legal structure, then a smoothed table for every attribute."""

import dataclasses

from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.features.rows import condition
from prmdb.learn.columns import Profiles
from prmdb.learn.joint.correlations import with_correlations
from prmdb.learn.joint.em import maximise
from prmdb.learn.joint.search import Choice, search_structure
from prmdb.learn.joint.stand_ins import without_stand_ins
from prmdb.learn.joint.tables import estimate
from prmdb.model.fitted import Edge, Fitted, Summary
from prmdb.schema.attributes import Attribute
from prmdb.schema.checks import check_keys, dangling
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline
from prmdb.settings.joint import PRMSettings
from prmdb.values import replace

MAX_ATTRIBUTES = 2000


def fit_joint(
    engine: Engine,
    layout: Layout,
    target: Attribute | None,
    settings: PRMSettings,
    profiles: Profiles | None = None,
) -> Fitted:
    deadline = Deadline(settings.time_limit)
    check_keys(engine, layout)
    notes = dangling(engine, layout)
    layout = learning_rows(engine, layout, target, settings)
    profiles = profiles or Profiles(engine, layout, target)
    attributes = sum(len(profiles.attributes(table)) for table in layout.tables)
    if attributes > MAX_ATTRIBUTES:
        raise PrmdbError(
            f"There are {attributes:,} attributes; a joint model's limit is {MAX_ATTRIBUTES:,}. Ignore some."
        )
    choices, sampled = search_structure(engine, layout, profiles, settings, deadline)
    if not choices:
        raise PrmdbError("No column varies enough to model. See why with: prmdb schema DB")
    modelled = {choice.child for choice in choices}
    choices = [without_stand_ins(choice, modelled) for choice in choices]
    fitted = Fitted("prm", layout, tuple(estimate(engine, layout, choices)), target)

    def search(filled: Layout) -> list[Choice]:
        return search_structure(engine, filled, profiles, settings, deadline, choices)[0]

    def refit(other: Layout) -> Fitted:
        uncounted = [dataclasses.replace(choice, counts=None) for choice in choices]
        return replace(fitted, cpds=tuple(estimate(engine, other, uncounted)))

    if better := maximise(engine, fitted, choices, search, settings, deadline):
        choices, fitted = better, replace(fitted, cpds=tuple(estimate(engine, layout, better)))
        notes.append(
            "Unknown cells were filled by expectation maximisation, which predicted held-out cells better."
        )
    notes += sampled + ["The time limit ended the search early."] * deadline.passed
    rows = sum(engine.count(layout.relation(table)) for table in {choice.child.table for choice in choices})
    summary = Summary(rows, None, profiles.left_out(), tuple(notes))
    return replace(with_correlations(engine, fitted, settings, refit), edges=edges(choices), summary=summary)


def learning_rows(engine: Engine, layout: Layout, target: Attribute | None, settings: PRMSettings) -> Layout:
    """The layout with the target's table kept to the rows that meet `where`."""
    if target is None or settings.where is None:
        return layout
    wanted = condition(engine, layout, target.table, settings.where)
    rows = f"(SELECT * FROM {layout.relation(target.table)} AS {name(target.table)} WHERE {wanted})"
    if not engine.count(rows):
        raise PrmdbError(f"where: no row of {target.table} meets {settings.where}.")
    return layout.with_relation(target.table, rows)


def edges(choices: list[Choice]) -> tuple[Edge, ...]:
    return tuple(
        Edge(axis.feature.name, choice.child.name, strength)
        for choice in choices
        for axis, strength in zip(choice.parents, choice.strengths, strict=True)
    )
