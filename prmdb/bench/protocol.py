"""The protocol of Breese, Heckerman and Kadie (1998): folds by person, and Given-n or All-but-one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.model.metrics import quantile


@dataclass(frozen=True)
class Votes:
    """Votes in order of person. `items` are below `size`, and `labels` index the ascending `values`."""

    people: Ints
    items: Ints
    labels: Ints
    size: int
    values: Floats

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, chosen: Mask) -> "Votes":
        return replace(self, people=self.people[chosen], items=self.items[chosen], labels=self.labels[chosen])

    @cached_property
    def scores(self) -> Floats:
        return self.values[self.labels]

    @cached_property
    def voters(self) -> Ints:
        """Each vote's person, numbered from 0 among these votes."""
        return np.cumsum(np.diff(self.people, prepend=self.people[:1]) != 0)

    @cached_property
    def spans(self) -> list[slice]:
        """Each person's votes."""
        return [slice(*ends) for ends in pairwise([0, *np.bincount(self.voters).cumsum().tolist()])]

    def folds(self, count: int, random: np.random.Generator) -> Ints:
        """Each vote's fold. A person's votes share one."""
        return random.permutation(len(self.spans))[self.voters] % count

    def ranks(self, random: np.random.Generator) -> Ints:
        """Each vote's place in a random order of its person's votes."""
        shuffled = np.argsort(self.voters + random.random(len(self)))
        return shuffled - np.searchsorted(self.voters, self.voters)


@dataclass(frozen=True)
class Trial:
    """Each `asked` vote is to be predicted from its person's `known` votes, other than itself."""

    votes: Votes
    known: Mask
    asked: Mask

    @classmethod
    def given(cls, votes: Votes, count: int | None, random: np.random.Generator) -> "Trial":
        """Given-`count`, or with None, All-but-one."""
        if count is None:
            return cls(votes, np.ones(len(votes), bool), np.ones(len(votes), bool))
        known = votes.ranks(random) < count
        return cls(votes, known, ~known)

    def deviations(self, found: Floats) -> tuple[float, float]:
        """Absolute deviation, averaged per person, when predicting the median and when predicting the mean.

        `found` has each asked vote's distribution, or just a mean, whose nearest label then stands for the median.
        """
        asked, values = self.votes[self.asked], self.votes.values
        if found.ndim == 2:
            median, mean = values[quantile(found, 0.5)], found @ values
        else:
            median = values[np.abs(found[:, None] - values).argmin(axis=1)]
            mean = found.clip(*values[[0, -1]])
        totals = (np.bincount(asked.voters, np.abs(guess - asked.scores)) for guess in (median, mean))
        by_median, by_mean = (float(np.mean(total / np.bincount(asked.voters))) for total in totals)
        return by_median, by_mean
