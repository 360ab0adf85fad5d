"""Go on training an LFL model, on the table as it is now."""

import dataclasses

import numpy as np

from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError
from prmdb.kernels.blas import serial_blas
from prmdb.learn.lfl.alternation import alternate, both_ways, link_matrix, link_outcome
from prmdb.learn.lfl.cold import with_starts
from prmdb.learn.lfl.dyads import Dyads
from prmdb.learn.lfl.fit import dyadic
from prmdb.learn.lfl.read import read_dyads
from prmdb.learn.lfl.recipe import Recipe
from prmdb.learn.lfl.search import Outcome
from prmdb.learn.lfl.train import Course, Learned, Trainer
from prmdb.model.dyadic import Dyadic
from prmdb.model.fitted import Fitted
from prmdb.model.roster import read_roster
from prmdb.progress import progress
from prmdb.settings.common import Deadline, Settings
from prmdb.settings.lfl import LFLSettings
from prmdb.values import replace

SPEED = 0.4  # of the first steps, against those of a fit from nothing


def resume(engine: Engine, fitted: Fitted, epochs: int, limits: Settings) -> Fitted:
    """The model after more epochs with the recipe that it was tuned to. `limits` gives threads and budgets."""
    if "recipe" not in fitted.settings:
        raise PrmdbError("Only a model fitted with --kind lfl can go on training. Fit this one again.")
    model, layout, target = Dyadic.of_model(fitted, "Training on"), fitted.layout, fitted.attribute()
    stored = {
        f.name: fitted.settings[f.name] for f in dataclasses.fields(LFLSettings) if f.name in fitted.settings
    }
    stored |= {"epochs": epochs, "threads": limits.threads, "memory": limits.memory}
    stored["side_information"] = bool(model.others)
    settings, deadline = LFLSettings(**stored), Deadline(limits.time_limit)
    rosters = [read_roster(engine, layout, members.slot, members.attributes) for members in model.sides]
    reading = read_dyads(engine, layout, target, rosters, settings)
    dyads = reading.dyads
    factors = model.factors(
        [roster.weights(members) for roster, members in zip(rosters, model.sides, strict=True)]
    )
    recipe = Recipe(**fitted.settings["recipe"] | {"epochs": epochs, "rank": factors.rank})

    with serial_blas(), np.errstate(all="ignore"):
        if target.columns:
            before = {term.name: term for term in model.others}
            contexts = tuple(
                before[source.blank.name].scores(source.examples)
                if source.blank.name in before and before[source.blank.name].features == source.blank.features
                else np.zeros((source.context.codes, dyads.labels))
                for source in reading.sources
            )
            outcome = _descend(dyads, Learned(factors, contexts), recipe, settings, deadline)
        else:
            start = [weights[:, : factors.size] for weights in factors.members]
            vectors = alternate(start, both_ways(link_matrix(dyads, settings)), recipe, settings, deadline)
            outcome = link_outcome(vectors, dyads, recipe, 0.0, factors.intercept, factors.scales)
    if not all(np.isfinite(weights).all() for weights in outcome.learned.factors.members):
        raise PrmdbError("Training on diverged, and the model is as it was. Fit it again.")
    summary = replace(fitted.summary, rows=len(dyads))
    return replace(dyadic(reading, outcome).replacing(fitted), summary=summary)


def _descend(
    dyads: Dyads, start: Learned, recipe: Recipe, settings: LFLSettings, deadline: Deadline
) -> Outcome:
    course = Course(dyads, settings, min(len(dyads), 20_000))
    trainer = Trainer(course, recipe, 0)
    trainer.adopt(start)
    with progress("Training LFL", recipe.epochs, "epoch") as bar:
        for _ in range(recipe.epochs):
            trainer.epoch(deadline, speed=SPEED)
            bar.update()
            if deadline.passed:
                break
    learned, known = trainer.learned(), recipe.informed(dyads)
    factors = with_starts(learned.factors, dyads, known, settings.base_class, course.grid.held)
    return Outcome(Learned(factors, learned.contexts), recipe, 0.0, known)
