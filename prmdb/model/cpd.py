"""A conditional probability distribution: p(label | row) is proportional to exp(the sum of its terms)."""

import numpy as np

from prmdb.arrays import Floats
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature, Filter
from prmdb.model.latent import LatentTerm, MemberTerm, PeriodTerm
from prmdb.model.linear import BagTerm, KeyTerm, LinearTerm
from prmdb.model.scoring import ScoreQuery
from prmdb.model.table import TableTerm
from prmdb.schema.attributes import Attribute
from prmdb.values import Frozen

AnyTerm = TableTerm | LinearTerm | KeyTerm | BagTerm | MemberTerm | LatentTerm | PeriodTerm


class CPD(Frozen):
    """The distribution of `attribute`, in all its class's rows or in those of one `subclass`."""

    attribute: Attribute
    terms: tuple[AnyTerm, ...]
    subclass: Filter | None = None

    def __post_init__(self) -> None:
        if any(term.width != self.attribute.domain.size for term in self.terms):
            raise ValueError("each term must score every label")

    @property
    def name(self) -> str:
        within = f"[{self.subclass.name}]" if self.subclass else ""
        return f"{self.attribute.table}{within}.{self.attribute.field.name}"

    @property
    def features(self) -> list[Feature]:
        """The parents, and the feature that tells the subclass."""
        parents = [feature for term in self.terms for feature in term.features]
        return list(dict.fromkeys(parents + ([self.subclass.feature] if self.subclass else [])))

    def scores(self, batch: Batch) -> Floats:
        """Log probabilities up to a constant in each row, [rows, labels]. They are 0 outside the subclass."""
        total = np.zeros((batch.size, self.attribute.domain.size))
        for term in self.terms:
            total += term.scores(batch)
        return total * batch.passes(self.subclass)[:, None] if self.subclass else total

    def sql(self, query: ScoreQuery) -> list[str]:
        """The same as SQL, one expression for each label."""
        sums = [" + ".join(parts) for parts in zip(*(term.sql(query) for term in self.terms), strict=True)]
        if not self.subclass:
            return sums
        return [
            f"CASE WHEN {self.subclass.sql(query.value(self.subclass.feature))} THEN {s} ELSE 0 END"
            for s in sums
        ]
