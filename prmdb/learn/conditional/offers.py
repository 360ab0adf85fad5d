"""The features that each slot chain can give a target."""

import math
from collections.abc import Iterator

import numpy as np

from prmdb.features.chains import Sizes, is_earlier, is_visible
from prmdb.features.feature import Aggregate, Decay, Feature, Filter, own
from prmdb.features.reduction import guarded_hops
from prmdb.learn.columns import Profiles
from prmdb.learn.conditional.efforts import Effort
from prmdb.learn.conditional.sample import Sample
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.classes import Chain
from prmdb.schema.types import family
from prmdb.values import replace

_MOST_SHARES = 12  # labels; beyond it, a bag
_MOST_TARGET_SHARES = 40
_MOST_FILTERED = 24  # features of one chain
_HALF_LIVES = (1 / 100, 1 / 12)  # as shares of the time that the training rows span


class Offers:
    """What each chain could give."""

    def __init__(self, profiles: Profiles, sample: Sample, effort: Effort) -> None:
        self.profiles, self.layout, self.effort = profiles, profiles.layout, effort
        self.target, self.table = sample.target, sample.target.table
        self.decays: list[Decay] = []
        weights = sample.weights
        if sample.times is not None:
            span, latest = float(np.ptp(sample.times)), float(sample.times.max())
            self.decays = [Decay(span * share, latest) for share in _HALF_LIVES[: 1 + effort.thorough]]
            weights = 0.5 ** ((latest - sample.times) / (span * _HALF_LIVES[0]))
        # What peers are taken to be like where few are known: with time, like the latest rows.
        self.shares = np.exp(sample.prior(weights)).tolist()
        self.mean = float(np.average(sample.numbers, 0, weights))

    def reaches_peers(self, chain: Chain) -> bool:
        return bool(chain) and chain[-1].target == self.table

    def of_target(self, chain: Chain) -> Iterator[Feature]:
        """How many rows a chain reaches, and the target among them. Few features, and often the best."""
        earlier = is_earlier(self.layout, self.table, chain)
        decays = [None, *(self.decays if earlier else ())]
        if chain and chain[-1].inverse:
            yield from (Feature(self.table, chain, aggregate="count", decay=decay) for decay in decays)
        if earlier:
            yield Feature(self.table, chain, aggregate="since")
        if not self.reaches_peers(chain):
            return
        domain, peers = self.target.domain, Feature(self.table, chain, self.target, protected=True)
        if peers.forward:
            yield (
                replace(peers, aggregate="value")
                if domain.ordered or domain.size > _MOST_TARGET_SHARES
                else peers
            )
            return
        for decay in decays if earlier or not self.layout[self.table].time else ():
            smoothed = replace(peers, strength=2.0, decay=decay)
            if domain.ordered and domain.size > 2:
                yield replace(smoothed, aggregate="mean", prior=self.mean)
            if (
                not domain.ordered
                or domain.size == 2
                or (domain.size <= _MOST_SHARES and not decay and not domain.cuts)
            ):
                common = sorted(np.argsort(self.shares, kind="stable")[-_MOST_TARGET_SHARES:].tolist())
                for label in common[domain.size == 2 :]:
                    yield replace(smoothed, aggregate="share", label=label, prior=self.shares[label])

    def of_attributes(self, chain: Chain) -> Iterator[Feature]:
        attributes = self._attributes(chain)
        if not any(slot.many for slot in chain):
            for attribute in attributes:
                is_number = attribute.domain.ordered and not self._is_cyclic(attribute)
                yield Feature(self.table, chain, attribute, "value" if is_number else "label")
            yield from self._ages(chain)
            return
        near = sum(slot.many for slot in chain) == 1 and len(chain) <= 2
        decays = self.decays if near and is_earlier(self.layout, self.table, chain) else []
        in_full = near or not guarded_hops(self.layout, self.table, chain)
        numbers = [a for a in attributes if a.domain.ordered and not self._is_cyclic(a)]
        nominals = [a for a in attributes if not a.domain.ordered and a.domain.size <= _MOST_SHARES]
        for attribute in numbers:
            extremes: list[Aggregate] = ["min", "max", "sum"] if attribute.domain.size > 2 and in_full else []
            yield from (Feature(self.table, chain, attribute, aggregate) for aggregate in ["mean", *extremes])
            if attribute.field.whole:
                yield from (Feature(self.table, chain, attribute, "mean", decay=decay) for decay in decays)
        labels = [(a, label) for a in nominals for label in range(a.domain.size == 2, a.domain.size)]
        for attribute, label in labels:
            yield from (
                Feature(self.table, chain, attribute, "share", label, decay=d) for d in [None, *decays[:1]]
            )
        if self.effort.thorough and len(chain) <= 2 and chain[-1].inverse:
            filters = [Filter(own(attribute), (label,)) for attribute, label in labels]
            amounts = [a for a in numbers if a.domain.cuts and a.field.whole]
            filtered = [Feature(self.table, chain, None, "count", filter=f) for f in filters]
            filtered += [Feature(self.table, chain, a, "sum", filter=f) for a in amounts for f in filters]
            yield from filtered[:_MOST_FILTERED]

    def keys(self, chain: Chain, sizes: Sizes) -> Iterator[Feature]:
        """The row that a forward chain reaches, where many rows reach the same one."""
        is_forward = bool(chain) and not any(slot.inverse for slot in chain) and not self._is_outcome(chain)
        if is_forward and math.prod(sizes.fan_out(slot.reference) for slot in chain) >= 3:
            yield Feature(self.table, chain, aggregate="key")

    def bags(self, chain: Chain) -> Iterator[Feature]:
        """The references and the many-valued labels of the rows that a many-valued chain reaches."""
        if not any(slot.many for slot in chain):
            return
        attributes = self._attributes(chain)
        for attribute in attributes:
            if not attribute.domain.ordered and attribute.domain.size > _MOST_SHARES:
                yield Feature(self.table, chain, attribute, "bag")
        cls = self.layout[chain[-1].target]
        for slot in self.layout.slots(cls.name) if chain[-1].inverse else ():
            column, kind = slot.columns[0], family(cls.columns[slot.columns[0]])
            if slot.inverse or slot == chain[-1].reverse or len(slot.columns) > 1 or column in cls.outcomes:
                continue
            item = Attribute(
                cls.name, Field(column, "integer" if kind == "integer" else "text"), Domain(("",))
            )
            yield Feature(self.table, chain, item, "bag")
            graded = [a for a in attributes if a.domain.ordered and a.field.whole and a.domain.size > 2]
            if self.effort.thorough and len(graded) == 1:  # such as how much a person liked each item
                yield Feature(self.table, chain, item, "bag", by=graded[0])

    def _attributes(self, chain: Chain) -> list[Attribute]:
        end = self.layout[chain[-1].target if chain else self.table]
        if self._is_outcome(chain):
            return []
        found = [
            a
            for a in self.profiles.attributes(end.name)
            if a != self.target and is_visible(self.layout, self.table, chain, a)
        ]
        # Where the row has a time, a date itself only says how late it is. Ages say more.
        is_dated = self.layout[self.table].time is not None
        return [
            a
            for a in found
            if not (is_dated and end.time and a.column == end.time.column and not self._is_cyclic(a))
        ]

    def _ages(self, chain: Chain) -> Iterator[Feature]:
        time, end = self.layout[self.table].time, self.layout[chain[-1].target if chain else self.table]
        if (
            time
            and time.unit != "year"
            and not any(slot.inverse for slot in chain)
            and not self._is_outcome(chain)
        ):
            for a in self.profiles.attributes(end.name):
                if (
                    a.field.reading == "year"
                    and a.column not in end.outcomes
                    and (chain, a.column) != (time.chain, time.column)
                ):
                    yield Feature(self.table, chain, replace(a, field=Field(a.column, "days")), "age")

    def _is_outcome(self, chain: Chain) -> bool:
        """Whether the chain leaves by a reference that is filled in only afterwards."""
        return (
            bool(chain)
            and not chain[0].inverse
            and bool(set(chain[0].columns) & set(self.layout[self.table].outcomes))
        )

    @staticmethod
    def _is_cyclic(attribute: Attribute) -> bool:
        return attribute.field.reading in ("month", "weekday", "hour")
