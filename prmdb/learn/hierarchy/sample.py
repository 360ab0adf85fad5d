"""A class's rows as arrays, with the rows that they reference and the peers that they have."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prmdb.arrays import Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import drawn, names
from prmdb.features.batch import fetch_batch
from prmdb.features.feature import Feature, own
from prmdb.features.joins import Joins
from prmdb.features.rows import Rows, select_rows
from prmdb.learn.hierarchy.tastes import Items
from prmdb.model.table import Axis
from prmdb.schema.attributes import Attribute, Field
from prmdb.schema.classes import Chain, Layout, Slot
from prmdb.values import replace

_FEATURES_PER_QUERY = 12


@dataclass(frozen=True)
class Role:
    """How a class follows a hierarchy: its subclass is that of the row at the end of the forward `chain`.

    A row's peers are those that share its `peers` reference, as a person's other votes do.
    """

    table: str
    chain: Chain
    peers: Slot | None

    @property
    def specialised(self) -> str:
        return self.chain[-1].target if self.chain else self.table

    @property
    def key(self) -> Feature | None:
        """The referenced row, where it may have a tendency of its own: in a class that links two others."""
        return Feature(self.table, self.chain[:1], aggregate="key") if self.chain and self.peers else None

    def subclass(self, indicator: Attribute) -> Feature:
        return Feature(self.table, self.chain, indicator)


def peer_slots(layout: Layout, table: str) -> list[Slot]:
    """The references that rows can share. Rows that take their time from one never see each other through it."""
    time = layout[table].time
    shared = [slot for slot in layout.slots(table) if not slot.inverse and slot.reverse.many]
    return [slot for slot in shared if not (time and time.chain[:1] == (slot,))]


class Sample:
    """About `share` of a class's rows, with peers kept together. Each column is fetched when first needed."""

    def __init__(self, engine: Engine, layout: Layout, table: str, peers: Slot | None, share: float) -> None:
        self.engine, self.layout, self.peers = engine, layout, peers
        where = None
        if share < 1:
            columns = peers.columns if peers else layout[table].key or layout[table].columns
            where = drawn(names(columns), share)
        rows = select_rows(engine, layout, table, where)
        self.rows = Rows(table, rows.relation, rows.count, now=False)
        self.timed = layout[table].time is not None
        self._digits: dict[Axis, Ints] = {}
        self._keys: dict[Feature, tuple[Ints, pa.Array]] = {}

    def digits(self, axes: Iterable[Axis]) -> list[Ints]:
        axes = list(axes)
        lacking = [axis for axis in dict.fromkeys(axes) if axis not in self._digits]
        for start in range(0, len(lacking), _FEATURES_PER_QUERY):
            some = lacking[start : start + _FEATURES_PER_QUERY]
            batch = fetch_batch(self.engine, self.layout, self.rows, (axis.feature for axis in some))
            self._digits |= {axis: axis.digits(batch.numbers[axis.feature]).astype(np.int16) for axis in some}
        return [self._digits[axis] for axis in axes]

    def codes(self, feature: Feature | Attribute) -> Ints:
        """Each row's code, or -1."""
        return self.digits([Axis(own(feature) if isinstance(feature, Attribute) else feature)])[0] - np.int64(
            1
        )

    def keys(self, feature: Feature) -> tuple[Ints, pa.Array]:
        """The number of the row that each row references, and those rows' keys. NULL is one past the last."""
        if feature not in self._keys:
            values = fetch_batch(self.engine, self.layout, self.rows, [feature]).keys[feature]
            keys = values.unique().drop_null().sort()
            numbers = pc.index_in(values, value_set=keys).fill_null(len(keys)).to_numpy()
            self._keys[feature] = numbers.astype(np.int64), keys
        return self._keys[feature]

    @cached_property
    def groups(self) -> Ints:
        """Each row's group of peers, or -1."""
        if self.peers is None:
            return np.full(self.rows.count, -1)
        numbers, keys = self.keys(Feature(self.rows.table, (self.peers,), aggregate="key"))
        return np.where(numbers < len(keys), numbers, -1)

    @cached_property
    def moments(self) -> tuple[Ints, Ints]:
        """Each row's (group, time) pair, numbered in that order or -1, and the first pair of each pair's group."""
        joins = Joins(self.layout, self.rows.table, self.rows.relation)
        time = joins.time()
        times = self.engine.fetch(f"SELECT {time} FROM {joins.sql} ORDER BY r._prm_row").column(0).to_numpy()
        known, moments = (self.groups >= 0) & ~np.isnan(times), np.full(self.rows.count, -1)
        ranks = np.unique(times[known], return_inverse=True)[1]
        pairs, moments[known] = np.unique(self.groups[known] * len(times) + ranks, return_inverse=True)
        return moments, np.searchsorted(pairs, pairs // len(times) * len(times))


@dataclass(frozen=True, eq=False)
class Study:
    """One attribute in a sample. `parents` may be its parents in a subclass, and `plain` are those it has now."""

    sample: Sample
    role: Role
    attribute: Attribute
    plain: tuple[Axis, ...]
    parents: list[Axis]

    @cached_property
    def codes(self) -> Ints:
        self.sample.digits([Axis(own(self.attribute)), *self.parents])  # One pass fetches several.
        return self.sample.codes(self.attribute)

    @cached_property
    def known(self) -> Ints:
        return np.flatnonzero(self.codes >= 0)

    @cached_property
    def items(self) -> Items | None:
        """What the known rows reference, where a condition can name those rows by key."""
        key = self.role.key
        if key is None or len(columns := key.chain[0].reverse.columns) > 1:
            return None
        numbers, keys = self.sample.keys(key)
        field = Field(columns[0], "integer" if keys.type == "int64" else "text")
        return Items(numbers[self.known], keys, field)

    def peer_feature(self) -> Feature:
        """The mode of the attribute among all of a row's peers."""
        assert self.role.peers is not None
        chain = (self.role.peers, self.role.peers.reverse)
        return replace(own(self.attribute), chain=chain, aggregate="mode")
