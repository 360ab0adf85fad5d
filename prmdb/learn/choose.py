"""From a user's target and settings to the learner that fits them."""

import dataclasses

from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError
from prmdb.learn.outcomes import with_outcomes
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.schema.profile import read_target
from prmdb.schema.reading import read_layout
from prmdb.schema.statements import Schema
from prmdb.settings.common import Settings
from prmdb.settings.conditional import ConditionalSettings
from prmdb.settings.hierarchy import HPRMSettings
from prmdb.settings.joint import PRMSettings
from prmdb.settings.lfl import LFLSettings
from prmdb.values import replace


@dataclasses.dataclass(frozen=True)
class Problem:
    """What to learn. `target` is an attribute, or the name of a table whose pairs are the thing to predict."""

    layout: Layout
    target: Attribute | str | None
    schema: Schema
    settings: Settings


def pose(engine: Engine, target: str | None, schema: Schema, settings: Settings) -> Problem:
    """Read the database's layout, and find the target in it."""
    layout = read_layout(engine, schema, settings.ignore)
    if target is None:
        if settings.where or not isinstance(settings, PRMSettings):
            needing = "where" if settings.where else "This kind of model"
            raise PrmdbError(f"{needing} needs a target. Give one, such as --target TABLE.COLUMN.")
        return Problem(layout, None, schema, settings)
    table, column = layout.find(target)
    links = sum(not slot.inverse for slot in layout.slots(table))
    if column is None and links >= 2 and not isinstance(settings, PRMSettings):
        return Problem(layout, table, schema, settings)
    attribute = read_target(engine, layout, *layout.find_column(target))
    return Problem(with_outcomes(engine, layout, attribute), attribute, schema, settings)


def learn(engine: Engine, problem: Problem) -> Fitted:
    """Fit the kind of model that the settings are for. Each learner is imported only when it is needed."""
    layout, target, settings = problem.layout, problem.target, problem.settings
    with engine.scope():
        if isinstance(settings, HPRMSettings):
            from prmdb.learn.hierarchy.fit import fit_hierarchical

            assert not isinstance(target, str)
            fitted = fit_hierarchical(engine, layout, target, problem.schema, settings)
        elif isinstance(settings, PRMSettings):
            from prmdb.learn.joint.fit import fit_joint

            assert not isinstance(target, str)
            fitted = fit_joint(engine, layout, target, settings)
        elif isinstance(settings, ConditionalSettings) and isinstance(target, Attribute):
            from prmdb.learn.conditional.fit import fit_conditional

            fitted = fit_conditional(engine, layout, target, settings)
        else:
            from prmdb.learn.lfl.fit import fit_lfl

            assert target is not None
            common = {field.name: getattr(settings, field.name) for field in dataclasses.fields(Settings)}
            lfl = settings if isinstance(settings, LFLSettings) else LFLSettings(**common)
            fitted = fit_lfl(engine, layout, target, lfl)
    return replace(fitted, layout=layout, settings=dataclasses.asdict(settings) | fitted.settings)
