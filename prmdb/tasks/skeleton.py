"""A synthetic skeleton: how many rows each class has, and which rows their references pick.

Each synthetic row follows a real one, its *template*. A class's *owner* is its reference to the class with the
most rows, and a row owns as many rows as its template does. Every other reference follows a degree-corrected
block model: picks are exchanged at random among targets in the same block. A block is the rows with the same
owner and the same *anchor*, the attribute that says most about which rows are linked.
"""

from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from prmdb.arrays import Ints, Mask
from prmdb.engines.sql import name
from prmdb.inference.cells import Cells
from prmdb.inference.reach import Reach
from prmdb.kernels.lists import gather, ranges
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Class, Reference, Slot
from prmdb.tasks.picks import broken, combined, exchange, occurrence, repair, repeats

LEAST_INFORMATION = 0.01  # nats a link, for a pair of attributes to be anchors

Column = tuple[str, str]


@dataclass
class Skeleton:
    """`picks` has the position of the row that each reference names, or -1."""

    templates: dict[str, Ints] = field(default_factory=dict)
    picks: dict[Reference, Ints] = field(default_factory=dict)
    anchors: list[Attribute] = field(default_factory=list)

    def origin(self, column: Column, path: tuple[Column, ...] = ()) -> tuple[Column, Ints]:
        """The column that first holds this one's ids, and the row there that each of its rows names, or -1."""
        for reference, picks in self.picks.items():
            if reference.table == column[0] and column[1] in reference.columns:
                target = _target(reference, column[1])
                if target not in (*path, column):
                    origin, rows = self.origin(target, (*path, column))
                    return origin, np.append(rows, -1)[picks]
        return column, np.arange(len(self.templates[column[0]]))


class SkeletonSampler:
    def __init__(self, cells: Cells, scale: float, random: np.random.Generator) -> None:
        self.cells, self.scale, self.random, self.layout = cells, scale, random, cells.layout
        self.counts = {table: cells.rows(table).count for table in self.layout.classes}
        self.real = {
            reference: Reach(cells, cells.rows(reference.table)).targets((Slot(reference),))
            for reference in self.layout.references
        }
        self.owners: dict[str, Reference] = {}
        self.skeleton = Skeleton()

    def sample(self) -> Skeleton:
        order, skeleton = self._order(), self.skeleton
        for table in order:
            if earlier := [r for r in self._references(table) if r.target in order[: order.index(table)]]:
                self.owners[table] = max(earlier, key=lambda reference: self.counts[reference.target])
        skeleton.anchors = list(dict.fromkeys(anchor for table in order for anchor in self._anchors(table)))
        for table in order:
            self._add(table)
        for (
            reference
        ) in self.layout.references:  # those that close a cycle, which exchanges could not keep sound
            if reference not in skeleton.picks:
                picks = self._follow(
                    reference,
                    skeleton.templates[reference.table],
                    substitute=reference.table != reference.target,
                )
                skeleton.picks[reference] = np.where(reference.unique & repeats([picks]), -1, picks)
        return skeleton

    def _references(self, table: str) -> list[Reference]:
        return [reference for reference in self.layout.references if reference.table == table]

    def _order(self) -> list[str]:
        """Referenced classes first. A cycle is broken where references are most often NULL."""
        order: list[str] = []

        def waiting(table: str) -> float:
            later = [r for r in self._references(table) if r.target not in (*order, table)]
            return sum(1 + (self.real[r] >= 0).sum() / max(self.counts[table], 1) for r in later)

        while left := [table for table in self.counts if table not in order]:
            order.append(min(left, key=waiting))
        return order

    def _anchors(self, table: str) -> list[Attribute]:
        """For each two references, the attributes of their targets with the most mutual information."""
        anchors: list[Attribute] = []
        for pair in combinations(self._references(table), 2):
            linked = np.flatnonzero((self.real[pair[0]] >= 0) & (self.real[pair[1]] >= 0))
            linked = linked[:: 1 + len(linked) // 50_000]
            sides = [
                {a: self.cells.codes(a)[self.real[r][linked]] for a in self.cells.attributes(r.target)}
                for r in pair
            ]
            gains = {(a, b): _information(sides[0][a], sides[1][b]) for a, b in product(*sides)}
            if gains and max(gains.values()) > LEAST_INFORMATION:
                anchors += max(gains, key=gains.__getitem__)
        return anchors

    def _add(self, table: str) -> None:
        skeleton, owner = self.skeleton, self.owners.get(table)
        size = max(round(self.counts[table] * self.scale), min(self.counts[table], 1))
        templates, picks = self._rows(table, size)
        others = [r for r in self._references(table) if r != owner and r.target in skeleton.templates]
        picks |= {reference: self._follow(reference, templates) for reference in others}
        columns = [column for reference in self._references(table) for column in reference.columns]
        rules = self._uniqueness(table, picks, templates)
        for reference in others:
            if all(columns.count(column) == 1 for column in reference.columns):
                blocks = np.append(self._blocks(reference.target), -1)
                own = [rule for rule in rules if any(part is picks[reference] for part in rule)]
                repair(picks[reference], blocks, own, self.random)
                exchange(picks[reference], blocks, own, self.random)
        kept = ~broken(rules, len(templates)) & self._agreeing(picks, len(templates))
        skeleton.templates[table] = templates[kept]
        skeleton.picks |= {reference: found[kept] for reference, found in picks.items()}

    def _agreeing(self, picks: dict[Reference, Ints], count: int) -> Mask:
        """The rows whose references agree on each column that they share, such as a tenant's id."""
        agree = np.ones(count, bool)
        for pair in combinations(picks, 2):
            for column in set(pair[0].columns) & set(pair[1].columns):
                a, b = (np.append(self.skeleton.origin(_target(r, column))[1], -1)[picks[r]] for r in pair)
                agree &= (a == b) | (a < 0) | (b < 0)
        return agree

    def _rows(self, table: str, size: int) -> tuple[Ints, dict[Reference, Ints]]:
        """`size` templates, and their owners."""
        owner = self.owners.get(table)
        if owner is None:
            # In order of how much each row owns, so that an even spread keeps the sizes of the other classes.
            order = np.lexsort((self.random.random(self.counts[table]), self._weights(table)))
            return order[self._spread(len(order), size)], {}
        real, parents = self.real[owner], self.skeleton.templates[owner.target]
        owned = gather(real + 1, np.arange(len(real)), self.counts[owner.target] + 1)
        lengths, loose = np.diff(owned.starts)[parents + 1], np.flatnonzero(real < 0)
        loose = loose[self._spread(len(loose), round(len(loose) * self.scale))]
        templates = np.append(owned.items[ranges(owned.starts[parents + 1], lengths)], loose)
        picks = np.append(np.arange(len(parents)).repeat(lengths), np.full(len(loose), -1))
        if not len(templates) and len(parents):  # None of the rows that own any was taken.
            templates = self._spread(len(real), size)
            picks = self.random.integers(len(parents), size=len(templates))
        kept = self._spread(len(templates), size)
        return templates[kept], {owner: picks[kept]}

    def _spread(self, count: int, size: int) -> Ints:
        """`size` positions spread evenly over `count`."""
        return (
            (np.arange(size if count else 0) + self.random.uniform(0.01, 0.99)) * count / max(size, 1)
        ).astype(np.int64)

    def _weights(self, table: str) -> Ints:
        """How many rows reference each row, counting what those own in turn."""
        weights = np.ones(self.counts[table] + 1, np.int64)
        for reference in self.layout.references:
            if reference.target == table:
                below = self._weights(reference.table) if self.owners.get(reference.table) == reference else 1
                np.add.at(weights, self.real[reference], below)
        return weights[:-1]

    def _follow(self, reference: Reference, templates: Ints, *, substitute: bool = True) -> Ints:
        """A row that follows each template's target: the nth copy for the nth copy, or else one like it."""
        targets, real = self.skeleton.templates[reference.target], self.real[reference][templates]
        if not len(targets):
            return np.full(len(templates), -1)
        copies = gather(targets, np.arange(len(targets)), self.counts[reference.target])
        sizes = np.diff(copies.starts)
        if substitute:
            order = np.lexsort((self._weights(reference.target), self._real_blocks(reference.target)))
            taken = np.flatnonzero(sizes[order] > 0)
            stand_in = np.empty_like(order)
            stand_in[order] = order[taken.take(np.searchsorted(taken, np.arange(len(order))), mode="clip")]
            real = np.append(stand_in, -1)[real]
        picks = copies.items.take(
            copies.starts[real] + occurrence(templates) % np.maximum(sizes[real], 1), mode="clip"
        )
        return np.where((real >= 0) & (sizes[real] > 0), picks, -1)

    def _real_blocks(self, table: str) -> Ints:
        anchors = [self.cells.codes(anchor) for anchor in self.skeleton.anchors if anchor.table == table]
        return combined([np.zeros(self.counts[table], np.int64), *anchors])

    def _blocks(self, table: str) -> Ints:
        owner = [self.skeleton.picks[self.owners[table]]] if table in self.owners else []
        return combined([self._real_blocks(table)[self.skeleton.templates[table]], *owner])

    def _uniqueness(self, table: str, picks: dict[Reference, Ints], templates: Ints) -> list[list[Ints]]:
        """Sets of picks, and times, that no two rows may share. The real rows show which sets those are."""
        rules = [[found] for reference, found in picks.items() if reference.unique]
        rules += [
            [picks[a], picks[b]]
            for a, b in combinations(picks, 2)
            if not repeats([self.real[a], self.real[b]]).any()
        ]
        cls = self.layout[table]
        time = own_time(cls) if own_time(cls) in cls.key else None
        inside = [reference for reference in picks if set(reference.columns) <= set(cls.key)]
        if cls.key and set(cls.key) <= {
            time,
            *(column for reference in inside for column in reference.columns),
        }:
            rules.append([picks[reference] for reference in inside])
            if time:
                rank = f"dense_rank() OVER (ORDER BY {name(time)})"
                rules[-1].append(np.array(self.cells.select(table, templates, rank), np.int64))
        return rules


def _target(reference: Reference, column: str) -> Column:
    return reference.target, reference.target_columns[reference.columns.index(column)]


def own_time(cls: Class) -> str | None:
    """The column that dates a class's rows, if the class holds it itself."""
    return cls.time.column if cls.time and not cls.time.chain else None


def _information(first: Ints, second: Ints) -> float:
    """Mutual information in nats, less twice what chance alone would give."""
    if not len(first):
        return 0.0
    joint = np.zeros((first.max() + 2, second.max() + 2))
    np.add.at(joint, (first + 1, second + 1), 1 / len(first))
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    freedom = (apart.any(axis=1).sum() - 1) * (apart.any(axis=0).sum() - 1)
    return float(joint[joint > 0] @ np.log(joint[joint > 0] / apart[joint > 0]) - freedom / len(first))
