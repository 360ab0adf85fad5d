"""Weights for each row at the end of a reference, and for the rows that training did not see."""

from collections.abc import Callable

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.engines.sql import literal
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature
from prmdb.features.joins import key_sql
from prmdb.model.scoring import ScoreQuery, key_column
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout, Slot
from prmdb.values import Frozen, replace


class Members(Frozen):
    """One side of the dyads. A member that is not in `weights` gets a sum of the rows of `start`.

    Those are its first row and, for each known attribute, the row of that attribute's code.
    """

    slot: Slot
    weights: Weights
    start: Weights
    attributes: tuple[Attribute, ...] = ()

    def __post_init__(self) -> None:
        if (len(self.start), self.start.width) != (first_rows(self.attributes)[-1], self.weights.width):
            raise ValueError("a start needs a row of weights for each code of each attribute")

    @property
    def key(self) -> Feature:
        return key_feature(self.slot)

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.key, *(
            Feature(self.slot.source, (self.slot,), attribute) for attribute in self.attributes
        )

    def gatherer(self, batch: Batch) -> Callable[[slice], Floats]:
        """A function that gives the weights of the members of some of a batch's rows."""
        places, attributes = self.weights.find(batch.keys[self.key]), self.features[1:]

        def gather(rows: slice) -> Floats:
            found = self.weights.values.take(places[rows], axis=0)
            if len(unseen := np.flatnonzero(places[rows] < 0)):
                numbers = [batch.numbers[feature][rows][unseen] for feature in attributes]
                found[unseen] = self.starts([np.fmax(code, -1).astype(int) for code in numbers], len(unseen))
            return found

        return gather

    def rows(self, batch: Batch) -> Floats:
        """The weights of each row's member."""
        return self.gatherer(batch)(slice(None))

    def starts(self, codes: list[Ints], count: int) -> Floats:
        """The weights of `count` unseen members, from each attribute's codes, which are -1 where unknown."""
        total = np.tile(self.start.values[0].astype(np.float64), (count, 1))
        for first, column in zip(first_rows(self.attributes), codes, strict=False):
            total += self.start.lookup(np.where(column < 0, -1, first + column))
        return total

    def mapped(self, matrix: Floats) -> "Members":
        """The members with all their weights multiplied by a matrix."""
        weights = Weights(self.weights.values @ matrix, self.weights.keys)
        return replace(self, weights=weights, start=Weights(self.start.values @ matrix))

    def sql(self, query: ScoreQuery) -> str:
        """The list of weights of the row's member, for use in `query.let`."""
        relation = (
            f"(SELECT {key_column(self.weights)} AS member, weights FROM {query.stored(self.weights)} AS w)"
        )
        if self.attributes:
            relation = query.pipeline.add(
                self.slot.name, f"SELECT * FROM {relation} AS w UNION ALL {self._unseen(query)}"
            )
        start = f"CAST([{', '.join(map(literal, self.start.values[0].tolist()))}] AS FLOAT[])"
        return f"coalesce({query.attach(relation, 'member', query.value(self.key))}.weights, {start})"

    def _unseen(self, query: ScoreQuery) -> str:
        """A query for the weights of the table's rows that the model has none for."""
        layout, known = query.features.layout, query.stored(self.weights)
        key = member_key_sql(layout, self.slot, "m")
        firsts = zip(first_rows(self.attributes), self.attributes, strict=False)
        rows = ", ".join(["0", *(f"{first} + {attribute.code_sql('m')}" for first, attribute in firsts)])
        missing = f"NOT EXISTS (SELECT 1 FROM {known} AS w WHERE w.{key_column(self.weights)} = {key})"
        unseen = (
            f"SELECT {key} AS member, unnest([{rows}]) AS id FROM {layout.relation(self.slot.target)} AS m"
        )
        step = query.pipeline.add(f"unseen_{self.slot.name}", f"{unseen} WHERE {missing}")
        sums = ", ".join(f"CAST(sum(s.weights[{i + 1}]) AS FLOAT)" for i in range(self.weights.width))
        pairs = f"{step} AS u JOIN {query.stored(self.start)} AS s ON s.id = u.id"
        return f"SELECT u.member, [{sums}] FROM {pairs} GROUP BY u.member"


def first_rows(attributes: tuple[Attribute, ...]) -> list[int]:
    """Where each attribute's codes begin in a start, and then the start's length."""
    return np.cumsum([1, *(attribute.domain.size for attribute in attributes)]).tolist()  # type: ignore[no-any-return]


def key_feature(slot: Slot) -> Feature:
    return Feature(slot.source, (slot,), aggregate="key")


def dyad_key_sql(layout: Layout, slot: Slot, alias: str) -> str:
    """`key_feature(slot)`, as SQL over a dyad's row."""
    return key_sql(slot.near(alias), _key_types(layout, slot))


def member_key_sql(layout: Layout, slot: Slot, alias: str) -> str:
    """The same value, as SQL over the member's own row."""
    return key_sql(slot.far(alias), _key_types(layout, slot))


def _key_types(layout: Layout, slot: Slot) -> list[str]:
    types = [layout[slot.target].columns[column] for column in slot.reverse.columns]
    return ["VARCHAR"] if slot.reference.as_text else types
