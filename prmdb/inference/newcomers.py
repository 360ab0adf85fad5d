"""Ground a joint model on new rows, each as if it alone had joined the database.

A new row gets private copies of its cells' parents and children, so that rows cannot inform each other. If
it has the key of a stored row, its *twin*, it takes that row's place. Of the stored cells that are unknown, a
direct parent is integrated over its own posterior, and the others are skipped, as in learning.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.engines.sql import equal, name
from prmdb.features.batch import Batch, fetch_batch
from prmdb.features.feature import Feature
from prmdb.features.rows import Rows
from prmdb.inference.cells import Cells
from prmdb.inference.ground import Distribution, Ground, GroundBuilder, Lookup
from prmdb.inference.lowering import Lowered, Parent, fixed_features, lower, subclass_rows, take
from prmdb.inference.reach import Members, Reach
from prmdb.kernels.lists import Lists, gather, ranges
from prmdb.kernels.pool import spans_by_cost
from prmdb.schema.attributes import Attribute
from prmdb.values import replace

# The posteriors [rows, labels] of unknown stored cells, given their positions.
Stored = Callable[[dict[Attribute, Ints]], dict[Attribute, Floats]]


@dataclass(frozen=True, eq=False)
class _Family:
    """One CPD on the roots of `reach`: the new rows themselves, or stored rows that may depend on them."""

    cpd: Lowered
    reach: Reach
    batch: Batch
    rows: Ints


@dataclass(frozen=True, eq=False)
class _Copies:
    """Private copies of unknown stored cells, which are the variables from `first` on."""

    first: int
    pairs: Ints  # sorted: the stored row times the number of new rows, plus the new row


class Newcomers:
    """`target` is unknown in every new row, whatever the row says."""

    def __init__(self, cells: Cells, rows: Rows, target: Attribute, stored: Stored) -> None:
        self.cells, self.rows, self.target = cells, rows, target
        self.codes = cells.read(rows) | {target: np.full(rows.count, -1, np.int32)}
        self._unknown = [attribute for attribute, codes in self.codes.items() if (codes < 0).any()]
        self._members, self._tallies = cache(self._fetch_members), cache(Reach.tallies)
        self._reach, everything = Reach(cells, rows), set(cells.fitted.attributes)
        cpds = {
            attribute: lower(cells.fitted.cpds_of(attribute), everything)
            for attribute in cells.fitted.attributes
        }
        self._own = self._families(self._reach, [cpds[attribute] for attribute in self.codes])
        reading = [some for some in cpds.values() if any(self._links(one) for one in some)]
        self._children: list[_Family] = []
        for table in dict.fromkeys(some[0].cpd.attribute.table for some in reading):
            here = [some for some in reading if some[0].cpd.attribute.table == table]
            self._children += self._families(Reach(cells, cells.rows(table)), here)
        self._readers = cache(self._list_readers)

        unknown = self._unknown_parents(slice(0, rows.count))
        self._borrowed: dict[Attribute, Ints] = {
            a: np.unique(pairs // rows.count) for a, pairs in unknown.items()
        }
        self._beliefs = stored(self._borrowed) if unknown else {}

    def _families(self, reach: Reach, cpds: list[list[Lowered]]) -> list[_Family]:
        features = fixed_features(one for some in cpds for one in some)
        batch = fetch_batch(self.cells.engine, self.cells.layout, reach.roots, features)
        return [_Family(one, reach, batch, rows) for some in cpds for one, rows in subclass_rows(some, batch)]

    def _links(self, cpd: Lowered) -> list[Feature]:
        """The parents by which another row's cell can depend on a new row's unknown cell."""
        return [p.feature for p in cpd.parents if p.feature.chain and p.attribute in self._unknown]

    @cached_property
    def _twins(self) -> Ints:
        """Each new row's twin, or -1."""
        key, twins = list(map(name, self.cells.layout[self.rows.table].key)), np.full(self.rows.count, -1)
        if key:
            on = equal([f"n.{column}" for column in key], [f"s.{column}" for column in key])
            both = f"{self.rows.relation} AS n JOIN {self.cells.rows(self.rows.table).relation} AS s ON {on}"
            new, stored = self.cells.engine.fetch(
                f"SELECT n._prm_row - {self.rows.start}, s._prm_row FROM {both}"
            ).columns
            twins[np.asarray(new)] = stored
        return twins

    @cached_property
    def _ends(self) -> tuple[Rows, Rows]:
        """The new rows and their twins, both numbered by the new row's position."""
        paired = np.flatnonzero(self._twins >= 0)
        twins = self.cells.some(self.cells.rows(self.rows.table), self._twins[paired], paired)
        return self.cells.some(self.rows, np.arange(self.rows.count)), twins

    def _fetch_members(self, reach: Reach, feature: Feature, twins: bool) -> Members:
        return reach.members(feature, self._ends[twins])

    def _paths(self, reach: Reach, feature: Feature, new: Ints, groups: Ints, *, twins: bool = False) -> Ints:
        """By how many paths each group reaches the new row beside it, or that row's twin."""
        if feature.end != self.rows.table:
            return np.zeros(len(new), np.int64)
        bare = replace(feature, attribute=None, aggregate="count")
        found, width = self._members(reach, bare, twins), reach.roots.count + 1
        keys, wanted = np.append(found.rows * width + found.groups + 1, 2**62), new * width + groups + 1
        place = np.searchsorted(keys, wanted)
        return np.where(keys[place] == wanted, np.append(found.paths, 0)[place], 0)

    def _list_readers(self, family: _Family, feature: Feature) -> tuple[Members, Lists]:
        """The new rows in each of a parent's groups, and the known stored cells that read each group."""
        groups, leaders = family.reach.groups(feature.chain)
        known = self.cells.codes(family.cpd.cpd.attribute) >= 0
        rows = family.rows[known[family.rows] & (groups[family.rows] >= 0)]
        found = self._members(family.reach, replace(feature, attribute=None, aggregate="count"), False)
        return found, gather(groups[rows], rows, leaders.count)

    def _unknown_parents(self, span: slice) -> dict[Attribute, Ints]:
        """The unknown stored cells that are direct parents of these new rows, as `_Copies.pairs`."""
        found: dict[Attribute, Ints] = {}
        for parent in dict.fromkeys(parent for family in self._own for parent in family.cpd.parents):
            if parent.feature.forward and parent.feature.chain:
                targets = self._reach.targets(parent.feature.chain)[span]
                new = np.flatnonzero(np.append(self.cells.codes(parent.attribute), 0)[targets] < 0)
                if len(pairs := targets[new] * self.rows.count + new + span.start):
                    found[parent.attribute] = np.union1d(found.get(parent.attribute, pairs), pairs)
        return found

    def spans(self, factors: int) -> list[slice]:
        """Runs of new rows whose networks have about this many factors."""
        costs = np.full(self.rows.count, float(len(self.codes)))
        for family in self._children:
            for feature in self._links(family.cpd):
                found, readers = self._readers(family, feature)
                costs += np.bincount(found.rows, np.diff(readers.starts)[found.groups], len(costs))
        return spans_by_cost(costs, factors)

    def ground(self, span: slice) -> Ground:
        """The network of a run of new rows. Its first variables are their targets, in order."""
        builder, cells, copies = self._variables(span)
        for family in self._own + self._children:
            attribute, is_own = family.cpd.cpd.attribute, family.reach is self._reach
            if is_own:
                new = roots = family.rows[slice(*np.searchsorted(family.rows, [span.start, span.stop]))]
            else:
                new, roots = self._pairs(family, span)
            inputs = {}
            for parent in family.cpd.parents:
                if is_own and not parent.feature.chain:
                    inputs[parent] = cells[parent.attribute][new]
                elif parent.feature.forward:
                    inputs[parent] = self._single(family.reach, parent, new, roots, cells, copies)
                else:
                    inputs[parent] = self._grouped(builder, family.reach, parent, new, roots, cells)
            children = cells[attribute][new] if is_own else ~self.cells.codes(attribute)[roots]
            family.cpd.add_factors(builder, children, inputs, *self._recounted(family, new, roots))
        return builder.build()

    def _variables(
        self, span: slice
    ) -> tuple[GroundBuilder, dict[Attribute, Ints], dict[Attribute, _Copies]]:
        """Number the new rows' unknown cells, and then their copies of unknown stored parents."""
        cells: dict[Attribute, Ints] = {}
        counts: list[int] = []
        for attribute in sorted(self.codes, key=lambda attribute: attribute != self.target):
            cells[attribute] = ~self.codes[attribute]
            unknown = span.start + np.flatnonzero(self.codes[attribute][span] < 0)
            cells[attribute][unknown] = sum(counts) + np.arange(len(unknown))
            counts.append(len(unknown))
        copies = {}
        for attribute, pairs in self._unknown_parents(span).items():
            copies[attribute] = _Copies(sum(counts), pairs)
            counts.append(len(pairs))
        builder = GroundBuilder(np.repeat([attribute.domain.size for attribute in [*cells, *copies]], counts))
        for attribute, copy in copies.items():
            stored, own = copy.pairs // self.rows.count, np.arange(len(copy.pairs))
            beliefs = self._beliefs[attribute][np.searchsorted(self._borrowed[attribute], stored)]
            prior = Lookup((0,), own, np.log(np.maximum(beliefs, 1e-300)))
            inputs = np.column_stack([copy.first + own, ~own])
            builder.add_factors(Distribution(attribute.domain.size, (len(own),), (prior,)), inputs)
        return builder, cells, copies

    def _pairs(self, family: _Family, span: slice) -> tuple[Ints, Ints]:
        """Pairs of a new row and a stored row whose cell depends on it."""
        count, pairs = max(family.reach.roots.count, 1), [np.zeros(0, np.int64)]
        for feature in self._links(family.cpd):
            found, readers = self._readers(family, feature)
            part = slice(*np.searchsorted(found.rows, [span.start, span.stop]))
            lengths = np.diff(readers.starts)[found.groups[part]]
            roots = readers.items[ranges(readers.starts[found.groups[part]], lengths)]
            pairs.append(found.rows[part].repeat(lengths) * count + roots)
        new, roots = np.divmod(np.unique(np.concatenate(pairs)) if len(pairs) > 2 else pairs[-1], count)
        others = roots != (self._twins[new] if family.reach.roots.table == self.rows.table else -1)
        return new[others], roots[others]

    def _single(
        self, reach: Reach, parent: Parent, new: Ints, roots: Ints,
        cells: dict[Attribute, Ints], copies: dict[Attribute, _Copies],
    ) -> Ints:  # fmt: skip
        """A forward parent's input for each root, as the new row beside it sees it."""
        feature, targets = parent.feature, reach.targets(parent.feature.chain)[roots]
        codes = np.append(self.cells.codes(parent.attribute), -1)[targets]
        inputs = np.where(codes >= 0, ~codes, parent.unknown)
        if copy := copies.get(parent.attribute):
            wanted = targets * self.rows.count + new
            inputs = np.where(
                np.isin(wanted, copy.pairs), copy.first + np.searchsorted(copy.pairs, wanted), inputs
            )
        if feature.chain and feature.end == self.rows.table:
            itself = self._paths(reach, feature, new, reach.groups(feature.chain)[0][roots]) > 0
            inputs = np.where(itself, cells[parent.attribute][new], inputs)
        return inputs

    def _grouped(
        self, builder: GroundBuilder, reach: Reach, parent: Parent, new: Ints, roots: Ints,
        cells: dict[Attribute, Ints],
    ) -> Ints:  # fmt: skip
        """An aggregate's input for each root: a copy of its group, with the new row in and its twin out."""
        feature, width = parent.feature, reach.roots.count + 1
        groups = reach.groups(feature.chain)[0][roots]
        linked, copy_of = groups >= 0, np.full(len(new), -1)
        copies, copy_of[linked] = np.unique(new[linked] * width + groups[linked], return_inverse=True)
        new, groups = np.divmod(copies, width)
        counts, totals = self._tallies(reach, feature)
        counts, totals = counts[groups], totals[groups]
        joining: Ints = np.zeros(0, np.int64)
        members = joining
        if feature.end == self.rows.table:
            paths = self._paths(reach, feature, new, groups)
            before = self._paths(reach, feature, new, groups, twins=True)
            inputs = cells[parent.attribute][new]
            replaced = np.append(self.cells.codes(parent.attribute), -1)[self._twins[new]]
            counts[replaced >= 0, replaced[replaced >= 0]] -= before[replaced >= 0]
            counts[inputs < 0, ~inputs[inputs < 0]] += paths[inputs < 0]
            totals += paths - before
            joining = np.flatnonzero(inputs >= 0).repeat(paths[inputs >= 0])
            members = inputs[joining]
        return parent.add_groups(builder, counts, totals, joining, members).take(copy_of)

    def _recounted(self, family: _Family, new: Ints, roots: Ints) -> tuple[Batch, Ints]:
        """The fixed features and each root's place in them, with the new row counted where rows are."""
        counted = [
            f for f in family.cpd.fixed if f.aggregate == "count" and f.end == self.rows.table and not f.decay
        ]
        if not counted:
            return family.batch, roots
        batch = take(family.batch, roots, family.cpd.fixed)
        for feature in dict.fromkeys(counted):
            groups = family.reach.groups(feature.chain)[0][roots]
            batch.numbers[feature] += self._paths(family.reach, feature, new, groups)
            batch.numbers[feature] -= self._paths(family.reach, feature, new, groups, twins=True)
        return batch, np.arange(len(roots))
