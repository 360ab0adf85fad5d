"""The rows at one end of the dyads, as the database has them now."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import literal, name, names
from prmdb.errors import PrmdbError
from prmdb.model.members import Members, first_rows, member_key_sql
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute
from prmdb.schema.checks import check_keys
from prmdb.schema.classes import Layout, Slot


@dataclass(frozen=True, eq=False)
class Roster:
    """Members in the order of their keys, which numbers them."""

    slot: Slot
    keys: pa.Array  # as `key_feature(slot)` gives them
    columns: pa.Table  # the key's own columns
    attributes: tuple[Attribute, ...]
    codes: list[Ints]  # for each attribute; -1 is unknown

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def _index(self) -> Weights:
        return Weights(np.empty((len(self), 0)), self.keys)

    def find(self, keys: pa.Array | pa.ChunkedArray) -> Ints:
        """Each key's member, or -1."""
        return self._index.find(keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys)

    def one_hot(self) -> Floats | None:
        """[members, every code of every attribute], or None where there is no attribute."""
        if not self.attributes:
            return None
        firsts = first_rows(self.attributes)
        table = np.zeros((len(self), firsts[-1] - 1), np.float32)
        for first, codes in zip(firsts, self.codes, strict=False):
            table[codes >= 0, first - 1 + codes[codes >= 0]] = 1
        return table

    def weights(self, members: Members) -> Floats:
        """A model's weights for each of these members. The model's attributes must be among these."""
        places = members.weights.find(self.keys)
        found, unseen = members.weights.values.take(places, axis=0), places < 0
        codes = [self.codes[self.attributes.index(attribute)][unseen] for attribute in members.attributes]
        found[unseen] = members.starts(codes, int(unseen.sum()))
        return found


def read_roster(
    engine: Engine, layout: Layout, slot: Slot, attributes: tuple[Attribute, ...] = (), where: str = "TRUE"
) -> Roster:
    """The members that meet a condition, in which their table goes by its own name."""
    alias, columns = name(slot.target), slot.reverse.columns
    key = member_key_sql(layout, slot, alias)
    codes = "".join(f", CAST(coalesce({a.code_sql(alias)}, -1) AS INTEGER)" for a in attributes)
    table = engine.fetch(
        f"SELECT {key}, {names(columns, slot.target)}{codes} FROM {layout.relation(slot.target)} AS {alias}"
        f" WHERE {key} IS NOT NULL AND {where} ORDER BY 1"
    )
    keys = table.column(0).combine_chunks()
    if len(keys.unique()) < len(keys):
        check_keys(engine, layout, [slot.source])
    own = pa.table(table.columns[1 : 1 + len(columns)], names=list(columns))
    return Roster(
        slot, keys, own, attributes, [column.to_numpy() for column in table.columns[1 + len(columns) :]]
    )


def find_members(engine: Engine, layout: Layout, slot: Slot, ids: Any) -> tuple[pa.Array, str]:
    """The keys of the members that a user names, and the condition that picks them for `read_roster`.

    `ids` is one id or a list. An id is a value or its text.
    That of a composite key is a tuple, or its parts with commas between.
    """
    alias, columns = name(slot.target), slot.reverse.columns
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        ids = ids.to_pylist()
    if isinstance(ids, str) or not isinstance(ids, Iterable) or (isinstance(ids, tuple) and len(columns) > 1):
        ids = [ids]
    texts = [",".join(map(_text, given)) if isinstance(given, tuple) else _text(given) for given in ids]
    if not texts:
        raise PrmdbError(f"Give at least one {slot.target}, by its {', '.join(columns)}.")
    text = " || ',' || ".join(f"CAST({alias}.{name(column)} AS VARCHAR)" for column in columns)
    where = f"{text} IN ({', '.join(map(literal, texts))})"
    key, relation = member_key_sql(layout, slot, alias), layout.relation(slot.target)
    found = engine.fetch(f"SELECT {key} AS member, {text} AS id FROM {relation} AS {alias} WHERE {where}")
    if missing := sorted(set(texts) - set(found["id"].to_pylist())):
        raise PrmdbError(f"No {slot.target} has the {', '.join(columns)} {missing[0]!r}.")
    return found["member"].combine_chunks(), where


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
