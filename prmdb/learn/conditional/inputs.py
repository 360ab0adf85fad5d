"""The values of the dense features in each split, without those that are constant or repeat an earlier one."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Array, Floats
from prmdb.engines.base import Engine
from prmdb.features.batch import fetch_batch, in_queries
from prmdb.features.feature import Feature
from prmdb.features.rows import Rows
from prmdb.learn.conditional.sample import Sample
from prmdb.model.table import Axis
from prmdb.progress import progress
from prmdb.settings.common import Deadline

_BINS = 32
_FOR_QUANTILES = 4096
_OFF_CENTRE = 0.4937  # A cut halfway between two values would often equal a later value, up to rounding.


@dataclass(frozen=True, eq=False)
class Input:
    """A feature's float32 `values` and their `digits`, each with one array for every split.

    Only a protected feature's arrays differ, since each split hides other targets.
    """

    axis: Axis
    values: list[Floats]
    digits: list[Array]

    @property
    def feature(self) -> Feature:
        return self.axis.feature

    @property
    def cost(self) -> float:
        """The prior against the feature, in slots."""
        return len(self.feature.chain) * (0.5 if self.feature.protected else 1) + bool(self.feature.filter)


def fetch_inputs(
    engine: Engine,
    sample: Sample,
    rows: Rows,
    features: list[Feature],
    required: Iterable[Feature],
    deadline: Deadline,
) -> list[Input]:
    """`rows` are the sample's, or its first ones. Single precision drops the last digits, where sums vary by thread."""
    values: dict[Feature, list[Floats]] = {}
    queries = [
        some
        for guarded in (False, True)
        for some in in_queries([f for f in features if f.protected == guarded])
    ]
    with progress("Features", len(features), "feature") as bar:
        for some in sorted(queries, key=lambda some: len(some[0].chain)):
            if deadline.passed and values:
                break
            splits = sample.splits if some[0].protected else sample.splits[-1:]
            batches = [fetch_batch(engine, split.layout, rows, some) for split in splits]
            values |= {
                f: [batch.numbers[f].clip(-1e30, 1e30).astype(np.float32) for batch in batches] for f in some
            }
            bar.update(len(some))
    found, seen, copies = [], set(), len(sample.splits)
    for feature in filter(values.__contains__, features):
        axis = Axis(feature, () if feature.levels else _cuts(values[feature][-1]))
        digits = [axis.digits(own).astype(np.uint8) for own in values[feature]]
        mark = hashlib.blake2b(digits[-1].data).digest()
        if feature in required or (mark not in seen and digits[-1].min() < digits[-1].max()):
            seen.add(mark)
            found.append(
                Input(axis, values[feature] * (copies // len(digits)), digits * (copies // len(digits)))
            )
    return found


def _cuts(values: Floats) -> tuple[float, ...]:
    """Cuts between distinct values, near quantiles. Values that are equal but for rounding are never parted."""
    known = np.sort(values[~np.isnan(values)][:_FOR_QUANTILES]).astype(np.float64)
    if len(known) and known[0] == known[-1]:
        known = np.unique(values[~np.isnan(values)]).astype(np.float64)
    gaps = np.flatnonzero(np.diff(known) > 2e-6 * np.abs(known[1:]))
    if len(gaps) >= _BINS:
        wanted = np.arange(1, _BINS) * (len(known) / _BINS)
        gaps = gaps[np.unique(np.minimum(np.searchsorted(gaps, wanted), len(gaps) - 1))]
    return tuple((known[gaps] + _OFF_CENTRE * (known[gaps + 1] - known[gaps])).tolist())
