"""The calls that make a Model, and the learners' settings."""

import dataclasses
from pathlib import Path
from typing import Any

from prmdb.api.model import Model
from prmdb.engines.connections import Database, open_engine
from prmdb.learn.choose import learn, pose
from prmdb.model.fitted import Scores
from prmdb.schema.statements import Schema
from prmdb.settings.common import Effort, Settings
from prmdb.settings.conditional import ConditionalSettings
from prmdb.settings.hierarchy import HPRMSettings
from prmdb.settings.joint import PRMSettings
from prmdb.settings.kinds import settings_for
from prmdb.settings.lfl import LFLSettings
from prmdb.settings.protocol import Protocol
from prmdb.store import tables as stored
from prmdb.store.places import Store, open_store
from prmdb.tasks.evaluate import cross_validate

SchemaLike = Schema | str | Path | None


def fit(
    con: Database,
    target: str | None = None,
    *,
    kind: str = "auto",
    schema: SchemaLike = None,
    **options: Any,
) -> Model:
    """Learn a model of `target`, written `table.column`, or with no target a joint model of every attribute.

    `options` are the settings of the kind of model, such as `effort`, `ignore`, `where`, `seed`, `threads`,
    `memory` and `time_limit`. Nothing is written to the database until `Model.save`.
    """
    return _fit(con, target, schema, settings_for(kind, target is not None, options))


def evaluate(
    con: Database,
    target: str | None = None,
    *,
    kind: str = "auto",
    schema: SchemaLike = None,
    **options: Any,
) -> Scores:
    """Cross-validate what `fit` would learn. It takes `folds`, `group_by`, `split_at` and `shuffle` besides."""
    own = {field.name: options.pop(field.name, None) for field in dataclasses.fields(Protocol)}
    protocol = Protocol(**{name: value for name, value in own.items() if value is not None})
    settings = settings_for(kind, True, options)
    with open_engine(con, settings) as engine:
        return cross_validate(engine, pose(engine, target, Schema.of(schema), settings), protocol)


def load_model(
    con: Database,
    name: str | None = None,
    *,
    store: Store = None,
    threads: int | None = None,
    memory: str | int | None = None,
    effort: Effort | None = None,
) -> Model:
    """A stored model, over the tables as they are now. It needs no name while there is only one.

    `effort` says how long a joint model may sample. It is the fit's own unless given.
    """
    with open_store(con, store) as engine:
        name = stored.resolve(engine, name)
        fitted = stored.load(engine, name)
    effort, seed = effort or fitted.settings.get("effort", "balanced"), fitted.settings.get("seed", 0)
    return Model(con, fitted, Settings(threads=threads, memory=memory, effort=effort, seed=seed), name)


def _fit(con: Database, target: str | None, schema: SchemaLike, settings: Settings) -> Model:
    with open_engine(con, settings) as engine:
        return Model(con, learn(engine, pose(engine, target, Schema.of(schema), settings)), settings)


class _Learner(Settings):
    def fit(self, con: Database, target: str | None = None, *, schema: SchemaLike = None) -> Model:
        """Learn a model with these settings."""
        return _fit(con, target, schema, self)


class Conditional(ConditionalSettings, _Learner):
    """Every setting of the most accurate model of one column."""


class PRM(PRMSettings, _Learner):
    """Every setting of a probabilistic relational model."""


class HPRM(HPRMSettings, _Learner):
    """Every setting of a hierarchical probabilistic relational model."""


class LFL(LFLSettings, _Learner):
    """Every setting of a latent feature log-linear model."""
