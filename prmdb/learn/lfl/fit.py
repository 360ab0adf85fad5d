"""Fit LFL to a table of dyads."""

import dataclasses

import numpy as np

from prmdb.arrays import Floats
from prmdb.engines.base import Engine
from prmdb.learn.lfl.calibrate import distribution, loss
from prmdb.learn.lfl.dyads import LABEL
from prmdb.learn.lfl.labels import learn_labels
from prmdb.learn.lfl.read import Reading, read_dyads, read_rosters
from prmdb.learn.lfl.recipe import Recipe
from prmdb.learn.lfl.search import Outcome
from prmdb.learn.lfl.slots import dyad_slots, repeats
from prmdb.model.cpd import CPD, AnyTerm
from prmdb.model.dyadic import Dyadic
from prmdb.model.fitted import Edge, Fitted, Summary
from prmdb.model.latent import link_attribute
from prmdb.model.members import key_feature
from prmdb.model.metrics import score
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.common import Deadline, Settings
from prmdb.settings.lfl import LFLSettings
from prmdb.values import replace

BARE_FROM = 500_000  # rows, from which profiling side information would be a third of a fast fit


def fit_lfl(engine: Engine, layout: Layout, target: Attribute | str, settings: LFLSettings) -> Fitted:
    """A model of `target`, or of which pairs exist where that is the name of a table."""
    target = link_attribute(target) if isinstance(target, str) else target
    deadline = Deadline(settings.time_limit)
    slots, notes = dyad_slots(engine, layout, target.table, settings), []
    if (
        settings.effort == "fast"
        and settings.side_information is None
        and engine.count(layout.relation(target.table)) > BARE_FROM
    ):
        settings = dataclasses.replace(settings, side_information=False)
        notes.append(
            "To be fast, this fit left out attributes and time. Ask for side_information to keep them."
        )
    rosters = read_rosters(engine, layout, slots, settings)
    reading = read_dyads(engine, layout, target, rosters, settings)
    with engine.idle(settings):
        if target.columns:
            outcome = learn_labels(reading.dyads, settings, deadline)
        else:
            from prmdb.learn.lfl.links import learn_links

            outcome = learn_links(reading.dyads, settings, deadline)

    notes = [_describe(outcome.recipe, outcome.learned.factors.rank), *notes, *reading.notes]
    if not target.columns:
        notes.append(f"NDCG@10 on held-out links: {1 - outcome.loss:.3f}.")
    if deadline.passed:
        notes.append("The time limit ended training early.")
    held_out = None
    if outcome.parts is not None and outcome.labels is not None:
        shares = reading.dyads.counts[LABEL] / len(reading.dyads)
        held_out = score(target.domain, distribution(outcome.parts.sum(axis=0)).T, outcome.labels, shares)
    edges = _edges(target, reading, outcome)
    summary = Summary(len(reading.dyads), held_out, notes=tuple(notes))
    cpd = CPD(target, dyadic(reading, outcome).terms())
    return Fitted(
        "lfl", layout, (cpd,), target, edges, summary, {"recipe": dataclasses.asdict(outcome.recipe)}
    )


def latent_terms(
    engine: Engine, layout: Layout, target: Attribute, settings: Settings
) -> tuple[AnyTerm, ...] | None:
    """The terms of a whole LFL model of the known targets, or None where the table holds no dyads.

    Of a dyad's own row, they read only its references and its time.
    """
    lfl = LFLSettings(**{field.name: getattr(settings, field.name) for field in dataclasses.fields(Settings)})
    if not repeats(engine, layout, target, lfl):
        return None
    cls = layout[target.table]
    bare = replace(cls, roles=dict.fromkeys(cls.columns, "ignore"))
    return (
        fit_lfl(engine, replace(layout, classes=layout.classes | {cls.name: bare}), target, lfl).cpds[0].terms
    )


def dyadic(reading: Reading, outcome: Outcome) -> Dyadic:
    tables = zip(reading.sources, outcome.learned.contexts, strict=True)
    others = tuple(source.term(table) for source, table in tables if table.any())
    return Dyadic.of_factors(outcome.learned.factors, reading.rosters, outcome.known, others)


def _describe(recipe: Recipe, rank: int) -> str:
    forms = {"label": "a vector per label", "matrix": "a matrix per label"}
    form = forms.get(recipe.form, f"the stereotype form with {recipe.components} component(s)")
    extras = ", tied" * recipe.tied + ", pooled" * recipe.pooling
    return f"LFL: {form}, rank {rank}{extras}, regularization {recipe.regularization:.3g}, {recipe.epochs} epochs."


def _edges(target: Attribute, reading: Reading, outcome: Outcome) -> tuple[Edge, ...]:
    """Each term's strength is what the held-out log loss gains when the term is replaced by its mean."""
    left, right = (key_feature(roster.slot).name for roster in reading.rosters)
    if outcome.parts is None or outcome.labels is None:
        return (Edge(f"{left} × {right}", target.name, 0.0),)
    names = [left, right, f"{left} × {right}", *(source.blank.name for source in reading.sources)]
    total: Floats = outcome.parts.sum(axis=0)
    whole = loss(total, outcome.labels)
    edges = [
        Edge(
            name,
            target.name,
            max(0.0, loss(total - part + part.mean(axis=1)[:, None], outcome.labels) - whole),
        )
        for name, part in zip(names, outcome.parts[1:], strict=True)
        if np.any(part)
    ]
    return tuple(sorted(edges, key=lambda edge: -edge.strength))
