"""Learn an hPRM: a plain PRM first, then subclasses for the attributes that gain from them."""

from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError, match
from prmdb.kernels.blas import serial_blas
from prmdb.learn.columns import Profiles
from prmdb.learn.hierarchy.given import flag_hierarchy, stated_hierarchies
from prmdb.learn.hierarchy.search import Search
from prmdb.learn.joint.correlations import for_subclasses
from prmdb.learn.joint.fit import fit_joint, learning_rows
from prmdb.model.fitted import Fitted
from prmdb.model.hierarchy import Hierarchy
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.schema.statements import Schema
from prmdb.settings.common import Deadline
from prmdb.settings.hierarchy import HPRMSettings
from prmdb.values import replace

_PAPERS_SUBCLASSES = 12


def fit_hierarchical(
    engine: Engine, layout: Layout, target: Attribute | None, schema: Schema, settings: HPRMSettings
) -> Fitted:
    """A model whose kind is `hprm` if a hierarchy is given or gains, and otherwise the plain PRM."""
    deadline = Deadline(settings.time_limit)
    tables = [match(table, layout.classes, "table") for table in settings.specialise] or list(layout.classes)
    given = stated_hierarchies(engine, layout, schema)
    profiles = Profiles(engine, learning_rows(engine, layout, target, settings), target)
    if settings.hierarchy == "flags":
        given += _flag_hierarchies(
            profiles, [t for t in tables if t not in {h.table for h in given}], settings
        )
    plain = fit_joint(engine, layout, target, settings, profiles)
    search = Search(engine, plain, profiles, settings, deadline)
    with serial_blas():
        for hierarchy in given:
            search.follow(hierarchy)
        if settings.hierarchy == "score":
            search.learn(tables)
    if not search.hierarchies:
        return plain
    structure = search.structure
    unused = search.hierarchies.keys() - {c.subclass.feature.end for c in structure.cpds if c.subclass}
    notes = [
        f"No attribute gains from the subclasses of {table}, so all keep one CPD." for table in sorted(unused)
    ]
    notes += ["The time limit ended the search early."] * deadline.passed
    fitted = replace(
        plain,
        kind="hprm",
        cpds=tuple(structure.cpds),
        edges=tuple(structure.edges),
        hierarchies=tuple(search.hierarchies.values()),
        summary=replace(plain.summary, notes=tuple(dict.fromkeys([*plain.summary.notes, *notes]))),
    )
    return fitted if deadline.passed else for_subclasses(engine, fitted, settings)


def _flag_hierarchies(profiles: Profiles, tables: list[str], settings: HPRMSettings) -> list[Hierarchy]:
    """One for each class with several flags."""
    found = []
    for table in tables:
        flags = [
            a
            for a in profiles.attributes(table)
            if a.field.reading in ("boolean", "has") or a.domain.labels == (0, 1)
        ]
        flags = [flag for flag in flags if flag != profiles.target]
        if len(flags) > 1:
            found.append(
                flag_hierarchy(
                    profiles.engine, profiles.layout, flags, settings.subclasses or _PAPERS_SUBCLASSES
                )
            )
    if tables and not found:
        raise PrmdbError("hierarchy: flags needs a table with two or more true-or-false columns. Try score.")
    return found
