"""A table of weights: the one form in which every term keeps its parameters."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prmdb.arrays import Array, Floats, Ints

_DENSE_SLACK = 16


class Weights:
    """Rows of float32 `values` [n, width], each under a distinct key. Keys are all int64, or all text."""

    def __init__(self, values: Array, keys: "Array | pa.Array | None" = None) -> None:
        given = pa.array(np.arange(len(values)) if keys is None else keys)
        self.keys: pa.Array = given.cast(pa.int64() if pa.types.is_integer(given.type) else pa.string())
        self.values: Floats = np.ascontiguousarray(values, dtype=np.float32)
        if self.values.ndim != 2 or len(self.values) != len(self.keys) or self.keys.null_count:
            raise ValueError("weights need one key for each row")

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def by_text(self) -> bool:
        return bool(pa.types.is_string(self.keys.type))

    def find(self, keys: "Array | pa.Array") -> Ints:
        """The row that holds each key, or -1."""
        keys = pa.array(keys).cast(self.keys.type) if not isinstance(keys, np.ndarray) else keys
        if self._dense is None:
            found: Ints = pc.index_in(keys, value_set=self.keys).fill_null(-1).to_numpy()
            return found
        numbers = keys if isinstance(keys, np.ndarray) else keys.fill_null(-1).to_numpy()
        return self._dense.take(np.clip(numbers, -1, len(self._dense) - 1))

    def lookup(self, keys: "Array | pa.Array") -> Floats:
        """The row for each key, [keys, width], with zeros for a key that has none."""
        return self._padded.take(self.find(keys), axis=0)

    @cached_property
    def _padded(self) -> Floats:
        return np.vstack([self.values, np.zeros((1, self.width), np.float32)])

    @cached_property
    def _dense(self) -> Ints | None:
        """Small whole numbers index an array, whose last entry stands for every key out of range."""
        if self.by_text or not len(self):
            return None
        keys = self.keys.to_numpy()
        if keys.min() < 0 or keys.max() > _DENSE_SLACK * len(keys) + 4096:
            return None
        rows = np.full(keys.max() + 2, -1, np.int32)
        rows[keys] = np.arange(len(keys))
        return rows
