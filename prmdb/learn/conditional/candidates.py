"""The features worth trying for a target: short chains first, until the budgets are spent."""

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from prmdb.errors import match
from prmdb.features.chains import PER_WINDOW_ROW, Sizes, extensions
from prmdb.features.feature import Feature
from prmdb.features.joins import FOLDS
from prmdb.learn.columns import Profiles
from prmdb.learn.conditional.efforts import Effort
from prmdb.learn.conditional.offers import Offers
from prmdb.learn.conditional.sample import Sample
from prmdb.schema.classes import Chain
from prmdb.settings.common import Deadline
from prmdb.settings.conditional import ConditionalSettings

SCREENED_ROWS = 8000
_MOST_CHAINS = 400  # of one length
_BYTES_PER_BAG_ENTRY = 150


@dataclass
class Plan:
    """`dense` features give a number or a code. Each of `groups` is some keys or bags to be fitted together."""

    dense: list[Feature] = field(default_factory=list)
    groups: list[list[Feature]] = field(default_factory=list)
    required: set[Feature] = field(default_factory=set)


def plan_features(
    profiles: Profiles, sample: Sample, effort: Effort, settings: ConditionalSettings, deadline: Deadline
) -> Plan:
    planner = _Planner(profiles, sample, effort, settings)
    layout, table = profiles.layout, sample.target.table
    chains: list[Chain] = [()]
    for length in range(1 + (effort.chain if settings.max_chain is None else settings.max_chain)):
        if length:
            chains = [longer for chain in chains for longer in extensions(layout, table, chain)]
            chains = sorted(chains, key=lambda chain: planner.sizes.cost(table, chain))[:_MOST_CHAINS]
        planner.consider(chains, hurried=deadline.passed)
    return planner.finish()


class _Planner:
    def __init__(
        self, profiles: Profiles, sample: Sample, effort: Effort, settings: ConditionalSettings
    ) -> None:
        self.layout, self.sample, self.effort, self.settings = profiles.layout, sample, effort, settings
        self.sizes, self.offers = Sizes(profiles.engine, profiles.layout), Offers(profiles, sample, effort)
        self.plan, self.table = Plan(), sample.target.table
        self.work = self.sizes.scaled(effort.work)
        self.most = int(np.clip(sample.rows.count, effort.features, 25 * effort.features))
        self.keys: list[Feature] = []
        self.offered: list[Feature] = []

    def consider(self, chains: list[Chain], hurried: bool) -> None:
        """Take what can be afforded from chains of one length. Chains of one slot always can be."""
        length, plan = len(chains[0]) if chains else 0, self.plan
        if hurried and length > 1:
            self.work = 0
        room = self.most if length <= 2 or len(plan.dense) < self.most / 2 else 0
        for chain in chains:
            plan.dense += self._take(chain, self.offers.of_target(chain), len(plan.dense) < 2 * self.most)
        for chain in chains:
            plan.dense += self._take(chain, self.offers.of_attributes(chain), len(plan.dense) < room)
            self.keys += self._wanted(self.offers.keys(chain, self.sizes), length <= 2)
            if group := self._wanted(self.offers.bags(chain), self._affords_bag(chain)):
                plan.groups.append(group)

    def finish(self) -> Plan:
        for pattern in [*self.settings.require, *self.settings.forbid]:
            if not any(_is_named(feature, (pattern,)) for feature in self.offered):
                match(pattern, [feature.name for feature in self.offered], "feature")
        self.plan.groups += [self.keys] if self.keys else []
        return self.plan

    def _take(self, chain: Chain, offers: Iterator[Feature], room: bool) -> list[Feature]:
        if len(chain) < 2:
            return self._wanted(offers, True)
        features = self._wanted(offers, room and self.work > 0)
        cost = self._seconds(chain, features)
        if cost > self.work / (1 if len(chain) == 2 else 4):
            return [feature for feature in features if feature in self.plan.required]
        self.work -= cost
        return features

    def _wanted(self, offers: Iterator[Feature], affordable: bool) -> list[Feature]:
        settings = self.settings
        if not (settings.require or settings.forbid):
            return list(offers) if affordable else []
        features = list(offers)
        self.offered += features
        self.plan.required |= {feature for feature in features if _is_named(feature, settings.require)}
        return [
            f
            for f in features
            if f in self.plan.required or (affordable and not _is_named(f, settings.forbid))
        ]

    def _seconds(self, chain: Chain, features: list[Feature]) -> float:
        protected = any(feature.protected for feature in features)
        roots = min(self.sample.rows.count, SCREENED_ROWS)
        once = self.sizes.seconds(self.table, chain, len(features), roots, FOLDS if protected else 1)
        return once * (len(self.sample.splits) if protected else 1)

    def _affords_bag(self, chain: Chain) -> bool:
        if len(self.plan.groups) >= self.effort.bags or not any(slot.many for slot in chain):
            return False
        sizes, first = self.sizes, chain[0]
        # A first slot that is inverse meets hubs no more often than it meets other rows.
        rows = sizes.rows(first.target) / max(sizes.rows(first.source), 1) if first.inverse else 1
        entries = self.sample.rows.count * rows * sizes.reach(chain[1:])
        most = self.settings.budget / _BYTES_PER_BAG_ENTRY
        return entries <= (most if len(chain) == 1 else min(most, self.work / PER_WINDOW_ROW / 20))


def _is_named(feature: Feature, patterns: tuple[str, ...]) -> bool:
    """A feature goes by its own name, and by that of the shares which it is one of."""
    titles = [feature.name.casefold(), feature.group_name.casefold()] if patterns else []
    globs = [re.sub(r"[?[]", r"[\g<0>]", pattern.casefold()) for pattern in patterns]  # Only * is special.
    return any(fnmatch.fnmatchcase(title, glob) for glob in globs for title in titles)
