"""Phased structure search, after Friedman, Getoor, Koller and Pfeffer (1999).

The first phase offers chains of up to two slots. Each later one adds a slot to the chains that end in a class
which the structure so far connects to theirs.
"""

import math
from dataclasses import dataclass

import numpy as np

from prmdb.engines.base import Engine
from prmdb.features.chains import Sizes, extensions
from prmdb.features.counts import Counts
from prmdb.features.feature import Feature, own
from prmdb.learn.columns import Profiles
from prmdb.learn.joint.candidates import chain_features, is_child, may_depend
from prmdb.learn.joint.digits import count_features
from prmdb.learn.joint.legality import Dependency, colour, is_legal
from prmdb.learn.joint.ordering import ALWAYS, bit, parents_in, search_order
from prmdb.learn.joint.scores import ClassCounts, Family, Parents, without
from prmdb.model.table import Axis
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Chain, Layout
from prmdb.settings.common import Deadline
from prmdb.settings.joint import PRMSettings


@dataclass(frozen=True)
class _Effort:
    chain: int
    shortlist: int
    sweeps: int
    cells: int  # rows times columns of one class that the search counts; beyond it, a sample
    features: int  # of one class, beyond its own attributes
    work: float  # estimated seconds of SQL for the chains of each length above one, on a small database


_EFFORTS = {
    "fast": _Effort(2, 12, 2, 8_000_000, 150, 0.4),
    "balanced": _Effort(3, 16, 6, 24_000_000, 300, 1.5),
    "best": _Effort(4, 40, 20, 120_000_000, 1000, 20),
}
_BYTES_PER_CELL = 40


@dataclass(frozen=True)
class Choice:
    """An attribute's parents, strongest first, with the nats a row that each adds.

    `counts` holds the child's and the parents' digits in every row, if the search had them at hand.
    """

    child: Attribute
    parents: tuple[Axis, ...]
    strengths: tuple[float, ...]
    counts: Counts | None = None


def search_structure(
    engine: Engine,
    layout: Layout,
    profiles: Profiles,
    settings: PRMSettings,
    deadline: Deadline,
    earlier: list[Choice] | None = None,
) -> tuple[list[Choice], list[str]]:
    """A legal structure, and notes on how it was found. `layout` may have other rows than were profiled.

    Given an `earlier` structure, only its parents and each class's own attributes are candidates.
    """
    search = _Search(engine, layout, profiles, settings, deadline)
    if earlier is None:
        search.in_phases(search.effort.chain if settings.max_chain is None else settings.max_chain)
    else:
        search.among([axis.feature for choice in earlier for axis in choice.parents])
    notes = [
        f"The parents of {table} were chosen on a sample of {counts.counts.weights.sum():,.0f} rows;"
        " its CPDs count every row."
        for table, counts in search.tables.items()
        if not counts.complete
    ]
    return [search.choice(node) for node in range(len(search.nodes))], notes


class _Search:
    def __init__(
        self, engine: Engine, layout: Layout, profiles: Profiles, settings: PRMSettings, deadline: Deadline
    ) -> None:
        self.engine, self.layout, self.profiles = engine, layout, profiles
        self.settings, self.deadline, self.effort = settings, deadline, _EFFORTS[settings.effort]
        self.sizes = Sizes(engine, layout)
        attributes = [attribute for table in layout.tables for attribute in profiles.attributes(table)]
        self.nodes = [a for a in attributes if a == profiles.target or is_child(layout, a)]
        self.numbers = {attribute: node for node, attribute in enumerate(self.nodes)}
        self.features: dict[str, list[Feature]] = {attribute.table: [] for attribute in self.nodes}
        self.frontier: dict[str, list[Chain]] = {table: [()] for table in self.features}
        self.tables: dict[str, ClassCounts] = {}
        self.order: list[int] = []
        self.families: list[Family] = []
        self.parents: list[Parents] = []

    def in_phases(self, longest: int) -> None:
        for length in range(longest + 1):
            grew = self.admit(length)
            if length == min(2, longest) or (length > 2 and grew and not self.deadline.passed):
                self.run()

    def among(self, features: list[Feature]) -> None:
        self.admit(0)
        for feature in dict.fromkeys(feature for feature in features if feature.chain):
            self.features[feature.table].append(feature)
        self.run()

    def admit(self, length: int) -> bool:
        """Offer the features of the chains of this length that the budget affords, cheapest first. Were there any?"""
        offers = [(table, chain) for table in self.features for chain in self._chains(table, length)]
        offers.sort(key=lambda offer: self.sizes.cost(*offer))
        work, grew = self.sizes.scaled(self.effort.work) if length > 1 else math.inf, False
        self.frontier = {table: [] for table in self.features}
        for table, chain in offers:
            if work > 0 and sum(bool(f.chain) for f in self.features[table]) < self.effort.features:
                features = list(filter(self._is_useful, chain_features(self.profiles, table, chain)))
                totals = sum(1 if f.forward else max(f.levels, 1) for f in features)
                cost = self.sizes.seconds(table, chain, totals, self.sizes.rows(table))
                if cost <= work:
                    work, grew = work - cost, grew or bool(features)
                    self.frontier[table].append(chain)
                    self.features[table] += features
        return grew

    def _chains(self, table: str, length: int) -> list[Chain]:
        chains = self.frontier[table]
        if length > 2:
            links = {(f.table, f.end) for node in range(len(self.parents)) for f in self._features(node)}
            chains = [c for c in chains if any({(table, s.target), (s.target, table)} & links for s in c)]
        return [longer for c in chains for longer in extensions(self.layout, table, c)] if length else chains

    def run(self) -> None:
        for table, features in self.features.items():
            features += [
                own(node) for node in self.nodes if node.table == table and own(node) not in features
            ]
            if table not in self.tables or len(self.tables[table].axes) < len(features):
                cells = min(self.effort.cells, self.settings.budget // _BYTES_PER_CELL)
                share = cells / max(self.sizes.rows(table) * len(features), 1)
                self.tables[table] = ClassCounts(
                    *count_features(self.engine, self.layout, table, features, share), share >= 1
                )
        self.families = [self._family(attribute) for attribute in self.nodes]
        # An attribute that is tied to many others starts last. Moves undo a false common effect more easily
        # than they find a missed one.
        first = self.order or sorted(range(len(self.nodes)), key=lambda node: self.families[node].ties)
        self.order = search_order(self.families, first, self.effort.sweeps, self.deadline)
        self.parents = parents_in(self.families, self.order)
        for node in self.order:
            while not self.deadline.passed and self._add_parent(node):
                pass

    def choice(self, node: int) -> Choice:
        family, parents = self.families[node], self.parents[node]
        gains = {
            p: family.score(parents) - family.score(without(parents, p)) + family.costs[p] for p in parents
        }
        columns, table = sorted(parents, key=lambda parent: -round(gains[parent], 4)), family.table
        counts = (
            Counts(table.counts.digits[[family.child, *columns]], table.counts.weights)
            if table.complete
            else None
        )
        strengths = tuple(round(float(gains[column] / family.rows), 9) for column in columns)
        return Choice(self.nodes[node], tuple(table.axes[column] for column in columns), strengths, counts)

    def _is_useful(self, feature: Feature) -> bool:
        children = (node for node in self.nodes if node.table == feature.table)
        return not feature.chain or any(
            may_depend(self.layout, self.profiles.target, c, feature) for c in children
        )

    def _family(self, child: Attribute) -> Family:
        table, features = self.tables[child.table], self.features[child.table]
        sources = {}
        for column, feature in enumerate(features):
            if table.seen[column] > 1 and may_depend(self.layout, self.profiles.target, child, feature):
                node = self.numbers.get(feature.attribute) if feature.attribute else None
                sources[column] = ALWAYS if node is None or feature.attribute == child else bit(node)
        family = Family(
            table, features.index(own(child)), sources, self.settings.max_parents, self.settings.workers
        )
        family.shortlist(self.effort.shortlist * (1 + any(feature.chain for feature in features)))
        return family

    def _add_parent(self, node: int) -> bool:
        """Add the best legal parent of all, even one off the shortlist or, through time, later in the order."""
        family, parents = self.families[node], self.parents[node]
        barred = self._following(node)
        candidates = np.array(
            [c for c, s in family.sources.items() if c not in parents and not s & barred], np.int64
        )
        scores = family.additions(parents, candidates)
        for position in np.argsort(-scores, kind="stable"):
            if scores[position] < family.score(parents) + 1e-3:
                break
            self.parents[node] = family.shrink(tuple(sorted((*parents, int(candidates[position])))))[1]
            if is_legal(self._dependencies()):
                return True
        self.parents[node] = parents
        return False

    def _following(self, node: int) -> int:
        """The bits of a node's descendants, unless time can order its rows: none of them can be its parent."""
        found, grown = 0, bit(node)
        while grown != found and self.layout[self.nodes[node].table].time is None:
            found = grown
            for other in self.order:
                grown |= bit(other) if self.families[other].sources_of(self.parents[other]) & grown else 0
        return found

    def _features(self, node: int) -> list[Feature]:
        return [self.families[node].table.axes[column].feature for column in self.parents[node]]

    def _dependencies(self) -> list[Dependency]:
        return [
            (feature.attribute, child, colour(self.layout, feature))
            for node, child in enumerate(self.nodes)
            for feature in self._features(node)
        ]
