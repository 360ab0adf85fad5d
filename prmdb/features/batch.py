"""Run features' SQL, and hold the values that come back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, Ints, Mask
from prmdb.engines.base import Engine
from prmdb.engines.sql import Pipeline, equal
from prmdb.errors import PrmdbError
from prmdb.features.feature import Feature, Filter
from prmdb.features.query import FeatureQuery, Roots, bag_entry
from prmdb.features.rows import Rows
from prmdb.schema.checks import check_keys
from prmdb.schema.classes import Layout

_CHAINS_PER_QUERY = 6


@dataclass(frozen=True)
class Bag:
    """Entry i says that row `rows[i]` has the number `weights[i]` for `items[i]`. Entries are in no order."""

    rows: Ints
    items: pa.Array
    weights: Floats

    def where(self, kept: Mask) -> "Bag":
        return Bag(self.rows[kept], self.items.filter(kept), self.weights[kept])


@dataclass
class Batch:
    """Features' values for `size` rows. Numbers and codes are float64, with NaN where unknown."""

    size: int
    numbers: dict[Feature, Floats] = field(default_factory=dict)
    keys: dict[Feature, pa.Array] = field(default_factory=dict)
    bags: dict[Feature, Bag] = field(default_factory=dict)

    def __contains__(self, feature: Feature) -> bool:
        return feature in self.numbers or feature in self.keys or feature in self.bags

    def update(self, other: "Batch") -> None:
        """Add other features of the same rows."""
        self.numbers |= other.numbers
        self.keys |= other.keys
        self.bags |= other.bags

    def first(self, size: int) -> "Batch":
        return Batch(
            size,
            {feature: values[:size] for feature, values in self.numbers.items()},
            {feature: values[:size] for feature, values in self.keys.items()},
            {feature: bag.where(bag.rows < size) for feature, bag in self.bags.items()},
        )

    def passes(self, subclass: Filter) -> Mask:
        return np.isin(self.numbers[subclass.feature], subclass.codes)

    def codes(self, feature: Feature) -> Ints:
        """A coded feature's values, with -1 where unknown."""
        return np.nan_to_num(self.numbers[feature], nan=-1).astype(np.int32)


def fetch_batch(engine: Engine, layout: Layout, rows: Rows, features: Iterable[Feature]) -> Batch:
    """The values of `features` for `rows`, in the order of their `_prm_row`."""
    batch = Batch(rows.count)
    features = list(dict.fromkeys(features))
    for feature in features:
        if feature.aggregate == "bag":
            batch.bags[feature] = _fetch_bag(engine, layout, rows, feature)
    for some in in_queries([feature for feature in features if feature.aggregate != "bag"]):
        table = engine.fetch(
            select_features(layout, rows.roots, some, [f"r._prm_row - {rows.start} AS _prm_row"])
        )
        if table.num_rows != rows.count:
            check_keys(engine, layout)
            raise PrmdbError(f"{rows.table}: its rows changed while they were being read. Try again.")
        positions = table.column(0).to_numpy()
        order = None if np.all(positions[1:] > positions[:-1]) else np.empty_like(positions)
        if order is not None:
            order[positions] = np.arange(rows.count)
        for feature, column in zip(some, table.columns[1:], strict=True):
            if feature.aggregate == "key":
                batch.keys[feature] = (column if order is None else column.take(order)).combine_chunks()
            else:
                batch.numbers[feature] = column.to_numpy()[slice(None) if order is None else order]
    return batch


def in_queries(features: list[Feature]) -> list[list[Feature]]:
    """Split features so that those of one chain stay together, and no query joins very many chains."""
    chains = dict.fromkeys(() if feature.forward else feature.chain for feature in features)
    number = {chain: position // _CHAINS_PER_QUERY for position, chain in enumerate(chains)}

    def query_of(feature: Feature) -> int:
        return number[() if feature.forward else feature.chain]

    return [list(some) for _, some in groupby(sorted(features, key=query_of), query_of)]


def select_features(
    layout: Layout, roots: Roots, features: list[Feature], first: list[str], code: str = "DOUBLE"
) -> str:
    """A query for the columns `first`, which are SQL over the root row `r`, then features as f0, f1 and so on.

    A coded feature has the type `code`.
    """
    pipeline = Pipeline()
    query = FeatureQuery(layout, roots, pipeline)
    values = [
        query.value(f)
        if f.aggregate == "key"
        else f"CAST({query.value(f)} AS {code if f.levels else 'DOUBLE'})"
        for f in features
    ]
    columns = [*first, *(f"{value} AS f{position}" for position, value in enumerate(values))]
    source = query.source()
    return pipeline.finish(f"SELECT {', '.join(columns)} FROM {source}")


def _fetch_bag(engine: Engine, layout: Layout, rows: Rows, feature: Feature) -> Bag:
    """The items that a many-valued chain reaches from each row. A row's plain bag is a vector of length 1."""
    pipeline = Pipeline()
    query = FeatureQuery(layout, rows.roots, pipeline)
    step, on = query.bag(feature)
    pairs = f"{query.source()} JOIN {step} AS b ON {equal([f'b.{column}' for column in on], on.values())}"
    columns = f"r._prm_row - {rows.start}, b._item, CAST(b.t0 AS DOUBLE), {bag_entry(feature, 'b')}"
    owners, items, counts, entries = engine.fetch(pipeline.finish(f"SELECT {columns} FROM {pairs}")).columns
    owners = owners.to_numpy()
    lengths = np.sqrt(np.bincount(owners, counts.to_numpy()))
    return Bag(owners, items.combine_chunks(), entries.to_numpy() / lengths[owners])
