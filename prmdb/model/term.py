"""What every kind of term can do. A CPD's scores are the sum of its terms' scores."""

from typing import Any, Self

from prmdb.arrays import Floats
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature
from prmdb.features.wording import describe
from prmdb.model.scoring import ScoreQuery
from prmdb.model.weights import Weights
from prmdb.schema.classes import Layout
from prmdb.values import Frozen, replace


class Term(Frozen, tag_field="kind"):
    """A subclass declares its stored fields, with its arrays as `Weights`, and checks their shapes."""

    @property
    def features(self) -> tuple[Feature, ...]:
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of labels that it scores."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return " × ".join(feature.name for feature in self.features) or "baseline"

    def reason(self, layout: Layout) -> str:
        """The name in an analyst's words."""
        return ", together with ".join(describe(layout, feature) for feature in self.features)

    def scores(self, batch: Batch) -> Floats:
        """The term's contribution to each label's score, [rows, labels]."""
        raise NotImplementedError

    def sql(self, query: ScoreQuery) -> list[str]:
        """The same as SQL, one expression for each label. None of them is ever NULL."""
        raise NotImplementedError

    def scaled(self, weight: float) -> Self:
        """The term with its scores multiplied. This suits one that keeps its parameters as `weights`."""
        own: Weights = self.weights  # type: ignore[attr-defined]
        return replace(self, weights=Weights(own.values * weight, own.keys))

    def values(self, batch: Batch) -> list[Any]:
        """What each row's contribution rests on, as text for a reader."""
        columns = [[feature.spell(value) for value in _column(batch, feature)] for feature in self.features]
        return [", ".join(row) for row in zip(*columns, strict=True)] if columns else [None] * batch.size


def _column(batch: Batch, feature: Feature) -> list[Any]:
    found: list[Any] = (
        batch.keys[feature].to_pylist() if feature in batch.keys else batch.numbers[feature].tolist()
    )
    return found
