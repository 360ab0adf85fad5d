"""A fitted model as a plain value: everything that is stored, and nothing that is tied to a connection."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from prmdb.arrays import Floats
from prmdb.errors import PrmdbError
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature, own
from prmdb.features.wording import describe
from prmdb.model.cpd import CPD
from prmdb.model.hierarchy import Hierarchy
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.values import Frozen

ModelKind = Literal["prm", "hprm", "lfl", "conditional"]


class Edge(Frozen):
    """A dependency. `strength` is the log loss, in nats a row, that the child would gain without the parent."""

    parent: str
    child: str
    strength: float


class Reliability(Frozen):
    """One point of a reliability curve: `rows` predictions whose mean was `predicted`, and how often they held."""

    predicted: float
    observed: float
    rows: int


class Scores(Frozen):
    """How well predictions did on rows that they had not seen. `baseline` is the labels' frequencies."""

    rows: int
    model: dict[str, float]
    baseline: dict[str, float]
    reliability: tuple[Reliability, ...] = ()
    method: str = ""  # how the rows were held out

    def __getitem__(self, measure: str) -> float:
        return self.model[measure]


class Summary(Frozen):
    """What a user should know of a fit. `left_out` maps a column to the reason."""

    rows: int = 0
    held_out: Scores | None = None
    left_out: dict[str, str] = {}
    notes: tuple[str, ...] = ()


class Fitted(Frozen):
    """`target` is the default attribute to predict. `settings` are those it was fitted with, as JSON values."""

    kind: ModelKind
    layout: Layout
    cpds: tuple[CPD, ...]
    target: Attribute | None = None
    edges: tuple[Edge, ...] = ()
    summary: Summary = Summary()
    settings: dict[str, Any] = {}
    correlations: dict[str, float] = {}  # among each attribute's children: see `prmdb.inference.tempering`
    hierarchies: tuple[Hierarchy, ...] = ()

    def __post_init__(self) -> None:
        if not self.cpds or (self.target and self.target not in self.attributes):
            raise ValueError("a model needs a CPD for its target")
        if any(self.layout[attribute.table].virtual for attribute in self.attributes):
            raise ValueError("only a table's attributes have CPDs")

    @property
    def joint(self) -> bool:
        """Whether the CPDs make one distribution over every attribute of every row."""
        return self.kind in ("prm", "hprm")

    @property
    def attributes(self) -> list[Attribute]:
        """Those that have a CPD."""
        return list(dict.fromkeys(cpd.attribute for cpd in self.cpds))

    def attribute(self, path: str | None = None) -> Attribute:
        """The attribute that `T.C` names, or the default one."""
        if path is None:
            if self.target is None:
                example = self.attributes[0].name
                raise PrmdbError(f"This model has no default target. Give one, such as --target {example}.")
            return self.target
        for attribute in self.attributes:
            if attribute.name.casefold() == path.casefold():
                return attribute
        title = ".".join(self.layout.find_column(path))
        if not self.joint:
            raise PrmdbError(
                f"{title}: this model predicts only {self.attribute().name}. Fit another for it."
            )
        raise PrmdbError(
            f"{title} is not in this model: {self.summary.left_out.get(title, 'it is not an attribute')}."
        )

    def cpds_of(self, attribute: Attribute) -> list[CPD]:
        """One CPD, or one for each subclass."""
        return [cpd for cpd in self.cpds if cpd.attribute == attribute]

    def features_of(self, attribute: Attribute) -> list[Feature]:
        return list(dict.fromkeys(feature for cpd in self.cpds_of(attribute) for feature in cpd.features))

    def scores(self, attribute: Attribute, batch: Batch) -> Floats:
        """An attribute's scores given its parents alone, [rows, labels]."""
        first, *others = (cpd.scores(batch) for cpd in self.cpds_of(attribute))
        return np.sum([first, *others], axis=0) if others else first

    def reasons(self) -> dict[str, str]:
        """An analyst's words for the name of each term and each feature."""
        terms = [term for cpd in self.cpds for term in cpd.terms if term.features]
        of_features = {
            feature.name: describe(self.layout, feature) for term in terms for feature in term.features
        }
        return of_features | {term.name: term.reason(self.layout) for term in terms}

    def reads(self) -> Iterator[tuple[str, str]]:
        """Each (table, column) that the model may touch."""
        for cpd in self.cpds:
            yield from ((cpd.attribute.table, column) for column in self.layout[cpd.attribute.table].key)
            for feature in [own(cpd.attribute), *cpd.features]:
                yield from feature.reads(self.layout)
