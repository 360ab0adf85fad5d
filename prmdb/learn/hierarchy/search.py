"""Find the attributes that gain from subclasses, and the hierarchy that suits them."""

from collections.abc import Iterator
from dataclasses import dataclass

from prmdb.engines.base import Engine
from prmdb.features.chains import Sizes
from prmdb.features.feature import Feature
from prmdb.learn.columns import Profiles
from prmdb.learn.hierarchy.blocks import MOST_PEER_LABELS
from prmdb.learn.hierarchy.effects import Residuals
from prmdb.learn.hierarchy.order import Indicators, Sequence
from prmdb.learn.hierarchy.sample import Role, Sample, Study, peer_slots
from prmdb.learn.hierarchy.specialise import residuals, specialise, subclass_order
from prmdb.learn.hierarchy.splits import Evidence
from prmdb.learn.hierarchy.structure import Structure, plain_parents
from prmdb.learn.joint.candidates import chain_features, may_depend
from prmdb.model.fitted import Fitted
from prmdb.model.hierarchy import Hierarchy
from prmdb.model.table import Axis
from prmdb.progress import progress
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Chain, Layout, Slot
from prmdb.settings.common import Deadline
from prmdb.settings.hierarchy import HPRMSettings


@dataclass(frozen=True)
class _Effort:
    splits: int  # the most subclasses by attribute
    subclasses: int  # with those of indicator rows
    screening_rows: int
    search_rows: int
    fitting_rows: int


_EFFORTS = {
    "fast": _Effort(3, 10, 20_000, 100_000, 500_000),
    "balanced": _Effort(6, 20, 40_000, 300_000, 2_000_000),
    "best": _Effort(12, 40, 150_000, 1_000_000, 10_000_000),
}
_BYTES_PER_ROW = 800
_FEWEST_ROWS = 60
_MOST_PARENTS = 40  # to choose among
_MOST_INTERPLAYS = 12  # parents to test against each split
_LONGEST_CHAIN = 3  # by which a class follows a hierarchy
_SIGNIFICANT = 10.0  # nats


def _forward_chains(layout: Layout, table: str, longest: int) -> Iterator[Chain]:
    """The empty chain, then longer ones."""
    chains: list[Chain] = [()]
    for _ in range(longest + 1):
        yield from chains
        chains = [
            (*c, s) for c in chains for s in layout.slots(c[-1].target if c else table) if not s.inverse
        ]


def _has_indicators(study: Study) -> bool:
    """Whether indicator rows can help. Rows that have a time are in order already."""
    return bool(study.items) and not study.sample.timed and study.attribute.domain.size <= MOST_PEER_LABELS


def _may_save(attribute: Attribute, role: Role, min_gain: float) -> bool:
    """Unless they read peers, subclasses say nothing that a larger table could not, and so save little."""
    return not min_gain or (role.peers is not None and attribute.domain.size <= MOST_PEER_LABELS)


class Search:
    def __init__(
        self, engine: Engine, plain: Fitted, profiles: Profiles, settings: HPRMSettings, deadline: Deadline
    ) -> None:
        self.engine, self.layout, self.profiles = engine, profiles.layout, profiles
        self.settings, self.deadline, self.effort = settings, deadline, _EFFORTS[settings.effort]
        self.attributes, self.sizes = plain.attributes, Sizes(engine, self.layout)
        self.structure = Structure(self.layout, plain.cpds, plain.edges)
        self.hierarchies: dict[str, Hierarchy] = {}
        self._samples: dict[tuple[str, Slot | None, float], Sample] = {}

    def follow(self, hierarchy: Hierarchy, min_gain: float = 0.0) -> None:
        """Offer a hierarchy to each attribute of its class, and of the classes that reference it."""
        self.hierarchies[hierarchy.table] = hierarchy
        for attribute in self.attributes:
            chains = [
                c
                for c in _forward_chains(self.layout, attribute.table, _LONGEST_CHAIN)
                if Role(attribute.table, c, None).specialised == hierarchy.table
            ]
            roles = [
                role
                for chain in chains
                if len(chain) == len(chains[0])
                for role in self._roles(attribute.table, chain)
            ]
            if len(roles) > 1:
                roles.sort(key=lambda role: -self._promise(attribute, role, splitting=False))
            if roles and _may_save(attribute, roles[0], min_gain):
                self._specialise(attribute, roles[0], hierarchy, min_gain)

    def learn(self, tables: list[str]) -> None:
        """Each class's hierarchy is the one that suits the attribute with most to gain."""
        offers = [
            (attribute, role)
            for attribute in self.attributes
            for chain in _forward_chains(self.layout, attribute.table, 1)
            for role in self._roles(attribute.table, chain)
            if role.specialised in tables
            and role.specialised not in self.hierarchies
            and _may_save(attribute, role, self.settings.min_gain)
        ]
        promises = {}
        with progress("Subclasses", len(offers), "candidate") as bar:
            for offer in offers:
                promises[offer] = self._promise(*offer, splitting=True)
                bar.update()
        for attribute, role in sorted(offers, key=lambda offer: -promises[offer]):
            if promises[attribute, role] > 0 and role.specialised not in self.hierarchies:
                hierarchy = self._grow(attribute, role)
                if hierarchy and self._specialise(attribute, role, hierarchy, self.settings.min_gain):
                    self.follow(hierarchy, self.settings.min_gain)

    def _roles(self, table: str, chain: Chain) -> list[Role]:
        slots = [slot for slot in peer_slots(self.layout, table) if (slot,) != chain[:1]]
        return [Role(table, chain, slot) for slot in slots] or [Role(table, chain, None)]

    def _study(self, attribute: Attribute, role: Role, rows: int) -> Study | None:
        """None if the attribute is specialised already or has too few rows, or time is up."""
        cpd = self.structure.plain(attribute)
        if cpd is None or self.deadline.passed or self.sizes.rows(role.table) < _FEWEST_ROWS:
            return None
        share = min(1.0, min(rows, self.settings.budget // _BYTES_PER_ROW) / self.sizes.rows(role.table))
        if (place := (role.table, role.peers, share)) not in self._samples:
            self._samples[place] = Sample(self.engine, self.layout, *place)
        plain, barred = plain_parents(cpd), self.structure.descendants(attribute)
        longest = min(2, 2 if self.settings.max_chain is None else self.settings.max_chain)
        others = [
            Axis(feature)
            for chain in _forward_chains(self.layout, role.table, longest)
            for feature in chain_features(self.profiles, role.table, chain)
            if self._may_read(attribute, feature, barred)
        ]
        parents = list(dict.fromkeys([*plain, *others]))[:_MOST_PARENTS]
        study = Study(self._samples[place], role, attribute, plain, parents)
        return study if len(study.known) >= _FEWEST_ROWS else None

    def _may_read(self, child: Attribute, feature: Feature, barred: set[Attribute]) -> bool:
        return feature.attribute not in barred and may_depend(
            self.layout, self.profiles.target, child, feature
        )

    def _evidence(self, study: Study, found: Residuals) -> Evidence:
        """The target is never split on: a subclass is read from known cells, and passes no evidence back."""
        role, barred = study.role, self.structure.descendants(study.attribute) | {self.profiles.target}
        digits = {
            a: d[study.known] for a, d in zip(study.parents, study.sample.digits(study.parents), strict=True)
        }
        attributes = {
            feature.attribute: digits[axis]
            for axis, feature in ((axis, axis.feature) for axis in study.parents)
            if feature.chain == role.chain
            and feature.attribute
            and feature.attribute not in barred
            # A condition reads a whole column, which is a cycle if another of its flags is a descendant.
            and not any(a and (a.table, a.column) == (feature.end, feature.attribute.column) for a in barred)
        }
        if not role.chain:
            attributes = dict(list(attributes.items())[:_MOST_INTERPLAYS])
        parents = [
            column
            for axis, column in digits.items()
            if not (role.key and axis.feature.chain[:1] == role.chain)
        ]
        items = study.items if study.attribute.domain.size <= MOST_PEER_LABELS else None
        return Evidence(
            found, study.sample.groups[study.known], parents[:_MOST_INTERPLAYS], attributes, items
        )

    def _promise(self, attribute: Attribute, role: Role, *, splitting: bool) -> float:
        """About how many nats subclasses would gain an attribute in this role, from a small sample. 0 if too few."""
        if (study := self._study(attribute, role, self.effort.screening_rows)) is None:
            return 0.0
        found, key_gain = residuals(study, self.settings)
        groups = study.sample.groups[study.known]
        peer_gain = found[groups >= 0].random_effect(groups[groups >= 0])[0]
        split_gain = self._evidence(study, found).grow(2, self.deadline)[1] if splitting else 0.0
        can_gain = split_gain or not splitting or (peer_gain > _SIGNIFICANT and _has_indicators(study))
        gain = (max(peer_gain, 0) + split_gain) / len(groups)
        if not can_gain or (splitting and gain <= self.settings.min_gain):
            return 0.0
        return (gain + key_gain) * self.sizes.rows(role.table)

    def _grow(self, attribute: Attribute, role: Role) -> Hierarchy | None:
        if (study := self._study(attribute, role, self.effort.search_rows)) is None:
            return None
        found, _ = residuals(study, self.settings)
        evidence = self._evidence(study, found)
        root, _ = evidence.grow(self.settings.subclasses or self.effort.splits, self.deadline)
        if study.items and _has_indicators(study):
            indicators = Indicators(root, Sequence(found, evidence.groups), study.items)
            # A subclass pays for a weight from each label's share to each label.
            labels = attribute.domain.size
            indicators.set_apart(
                self.effort.subclasses - len(list(root.walk())),
                _SIGNIFICANT + 2 * labels * min(labels - 1, 5),
            )
        return root.hierarchy(role.specialised)

    def _specialise(self, attribute: Attribute, role: Role, hierarchy: Hierarchy, min_gain: float) -> bool:
        """Give an attribute a CPD for each subclass if that is legal and gains enough, and say whether it did."""
        barred, columns = self.structure.descendants(attribute), hierarchy.indicator.columns
        read = [a for a in self.profiles.attributes(hierarchy.table) if a.column in columns]
        if not all(self._may_read(attribute, Feature(role.table, role.chain, a), barred) for a in read):
            return False
        study, old = self._study(attribute, role, self.effort.fitting_rows), self.structure.plain(attribute)
        if study is None or old is None:
            return False
        order = list(range(len(hierarchy.basic)))
        if (
            role.peers
            and not study.sample.timed
            and (small := self._study(attribute, role, self.effort.search_rows))
        ):
            order = subclass_order(small, hierarchy, residuals(small, self.settings)[0])
        found = specialise(study, hierarchy, order, old, self.settings, self.deadline)
        rows = self.sizes.rows(role.table) * len(study.known) / study.sample.rows.count
        spare = (found.gain - min_gain) * rows - _SIGNIFICANT
        replaced = self.structure.replacing(self.engine, old, found.cpds, found.edges) if spare > 0 else None
        if replaced is None or replaced[1] >= spare:
            return False
        self.structure = replaced[0]
        return True
