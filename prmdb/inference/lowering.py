"""Turn a CPD into ground factors, given where each of its parents comes from."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.features.batch import Batch
from prmdb.features.feature import CODED, Feature
from prmdb.inference.ground import Distribution, GroundBuilder, Lookup, Slopes, aggregates
from prmdb.kernels.factors import MEDIAN, MODE, SHARES
from prmdb.model.cpd import CPD
from prmdb.model.linear import LinearTerm
from prmdb.model.table import Axis, TableTerm
from prmdb.model.term import Term
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute
from prmdb.values import replace


@dataclass(frozen=True)
class Parent:
    """A parent that inference can vary: a coded `feature` or, with `priors`, the label shares of its members."""

    feature: Feature
    priors: tuple[float, ...] = ()
    strength: float = 0.0

    @property
    def attribute(self) -> Attribute:
        assert self.feature.attribute is not None
        return self.feature.attribute

    @property
    def unknown(self) -> int:
        """The input that stands for an unknown value. It is the last digit, so that a label is its own."""
        return ~self.feature.levels

    def add_groups(
        self, builder: GroundBuilder, counts: Floats, totals: Ints, groups: Ints, members: Ints
    ) -> Ints:
        """An input for each group, and then one for no group at all.

        `counts` [groups, labels] holds the members that stay fixed, variable `members[i]` is in `groups[i]`,
        and `totals` also counts the unknown members that are skipped.
        """
        varying = np.bincount(groups, minlength=len(counts))
        sizes = counts.sum(axis=1) + varying
        if self.priors:
            smoothed = np.vstack([counts + self.strength * np.array(self.priors), np.zeros(len(self.priors))])
            sizes = np.append(sizes + self.strength, 0)
            return builder.add_groups(
                SHARES, smoothed, 1 / np.where(sizes > 0, sizes, np.inf), groups, members
            )
        kind, live = MEDIAN if self.feature.aggregate == "median" else MODE, varying > 0
        inputs = np.select(
            [totals == 0, sizes == 0], [~counts.shape[1], self.unknown], ~aggregates(counts, kind)
        )
        inputs[live] = builder.add_groups(
            kind, counts[live], sizes[live], (live.cumsum() - 1)[groups], members
        )
        return np.append(inputs, self.unknown)


class Lowered:
    """A CPD, split into the `parents` whose attributes are `varying` and the `fixed` features.

    With `all_shares`, label shares are parents even if they cannot vary, as that keeps them by group, not by row.
    """

    def __init__(self, cpd: CPD, varying: Container[Attribute], *, all_shares: bool = False) -> None:
        self.cpd = cpd
        tallied = {
            feature.attribute for feature in cpd.features if all_shares or feature.attribute in varying
        }
        self._tables = [term for term in cpd.terms if isinstance(term, TableTerm)]
        self._slopes: list[tuple[Parent, Floats]] = []
        self._others: list[Term] = []
        for term in cpd.terms:
            if isinstance(term, LinearTerm) and any(
                _is_share(scale.feature, tallied) for scale in term.scales
            ):
                self._add_linear(term, tallied)
            elif not isinstance(term, TableTerm):
                self._others.append(term)
        axes = dict.fromkeys(axis for term in self._tables for axis in term.axes)
        self._axes = {axis: _parent(axis.feature, varying) for axis in axes}
        self.parents = [*filter(None, self._axes.values()), *(parent for parent, _ in self._slopes)]
        self.fixed = [axis.feature for axis, parent in self._axes.items() if not parent]
        self.fixed += [feature for term in self._others for feature in term.features]

    def _add_linear(self, term: LinearTerm, varying: Container[Attribute | None]) -> None:
        shares: dict[tuple[Feature, float], list[int]] = defaultdict(list)
        for row, scale in enumerate(term.scales):
            feature = scale.feature
            if _is_share(feature, varying) and not scale.xs:
                members = replace(feature, aggregate="mode", label=0, prior=0.0, strength=0.0)
                shares[members, feature.strength].append(row)
            else:
                self._others.append(LinearTerm((scale,), Weights(term.weights.values[row : row + 1])))
        for (members, strength), rows in shares.items():
            priors, weights = np.zeros(members.levels - 1), np.zeros((members.levels - 1, term.width))
            for row in rows:
                priors[term.features[row].label] = term.features[row].prior
                weights[term.features[row].label] += term.weights.values[row]
            self._slopes.append((Parent(members, tuple(priors), strength), weights))

    def scores(self, batch: Batch, rows: Ints, counts: Callable[[Feature], Floats]) -> Floats:
        """The scores of some rows of `batch`, where only shares are parents. `counts` gives their members' labels."""
        some, total = take(batch, rows, self.fixed), np.zeros((len(rows), self.cpd.attribute.domain.size))
        for term in [*self._tables, *self._others]:
            total += term.scores(some)
        for parent, weights in self._slopes:
            known = counts(parent.feature)
            sizes = known.sum(axis=1, keepdims=True) + parent.strength
            shares = (known + parent.strength * np.array(parent.priors)) / np.where(sizes > 0, sizes, np.inf)
            total += np.nan_to_num(shares) @ weights
        return total

    def add_factors(
        self, builder: GroundBuilder, children: Ints, given: dict[Parent, Ints],
        batch: Batch, rows: Ints,
    ) -> None:  # fmt: skip
        """Add a factor for each child that involves a variable.

        `given` has each parent's input for each child, and `rows` each child's place in `batch`.
        """
        kept = np.logical_or.reduce([children >= 0, *map(builder.varies, given.values())])
        if not kept.any():
            return
        rows, columns = rows[kept], [children[kept]]
        for axis, parent in self._axes.items():
            digits = None if parent else (axis.digits(batch.numbers[axis.feature][rows]) - 1) % axis.radix
            columns.append(given[parent][kept] if parent else ~np.asarray(digits))
        radices = [axis.radix for axis in self._axes]
        terms: list[Lookup | Slopes] = [_lookup(term, list(self._axes)) for term in self._tables]
        for parent, weights in self._slopes:
            terms.append(Slopes(len(radices), weights))
            columns.append(given[parent][kept])
            radices.append(1)
        if self._others:  # Their sum is a constant of each row, so it makes one table with a key for each.
            used = np.bincount(rows, minlength=batch.size) > 0
            some = take(batch, np.flatnonzero(used), self.fixed)
            scores = np.sum([term.scores(some) for term in self._others], axis=0)
            terms.append(Lookup((len(radices),), np.arange(len(scores)), scores))
            columns.append(~(used.cumsum() - 1)[rows])
            radices.append(len(scores))
        labels = self.cpd.attribute.domain.size
        builder.add_factors(Distribution(labels, tuple(radices), tuple(terms)), np.column_stack(columns))


def lower(cpds: Iterable[CPD], varying: Container[Attribute], *, all_shares: bool = False) -> list[Lowered]:
    return [Lowered(cpd, varying, all_shares=all_shares) for cpd in cpds]


def subclass_rows(cpds: list[Lowered], batch: Batch) -> list[tuple[Lowered, Ints]]:
    """The rows that each of one attribute's CPDs covers. Rows in no subclass get a uniform distribution."""
    masks = [
        batch.passes(one.cpd.subclass) if one.cpd.subclass else np.ones(batch.size, bool) for one in cpds
    ]
    uniform = Lowered(CPD(cpds[0].cpd.attribute, ()), ())
    pairs = zip([*cpds, uniform], [*masks, ~np.logical_or.reduce(masks)], strict=True)
    return [(one, np.flatnonzero(mask)) for one, mask in pairs if mask.any()]


def fixed_features(cpds: Iterable[Lowered]) -> list[Feature]:
    """What the CPDs' factors need read from the known cells."""
    return [
        f for one in cpds for f in [*one.fixed, *([one.cpd.subclass.feature] if one.cpd.subclass else [])]
    ]


def _is_share(feature: Feature, varying: Container[Attribute | None]) -> bool:
    return feature.aggregate == "share" and not feature.decay and feature.attribute in varying


def _parent(feature: Feature, varying: Container[Attribute]) -> Parent | None:
    return Parent(feature) if feature.aggregate in CODED and feature.attribute in varying else None


def _lookup(term: TableTerm, axes: list[Axis]) -> Lookup:
    """The term with its unknown digit moved from first to last."""
    stored = np.asarray(term.weights.keys)
    keys, stride = np.zeros_like(stored), 1
    for axis in reversed(term.axes):
        keys += (stored // stride - 1) % axis.radix * stride
        stride *= axis.radix
    order = np.argsort(keys)
    return Lookup(
        tuple(map(axes.index, term.axes)), keys[order], term.weights.values[order].astype(np.float64)
    )


def take(batch: Batch, rows: Ints, features: list[Feature]) -> Batch:
    """A copy of some features' values, for some rows."""
    numbers = {feature: batch.numbers[feature][rows] for feature in features if feature in batch.numbers}
    keys = {feature: batch.keys[feature].take(rows) for feature in features if feature in batch.keys}
    return Batch(len(rows), numbers, keys)
