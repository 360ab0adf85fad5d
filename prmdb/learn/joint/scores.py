"""The Bayesian score of a family, and the best parents that an attribute can find among those allowed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.features.counts import Counts
from prmdb.kernels.families import family_counts, index_cells, score_additions, uniform_evidence
from prmdb.kernels.pool import run_parallel
from prmdb.model.table import Axis

IMAGINED_ROWS = 4.0  # the Dirichlet prior's equivalent sample size
SLOT_COST = 2.0  # nats of prior against each slot of a parent's chain
_MOST_CELLS = 50_000  # in a table that may gain another parent
_WORTH_THREADS = 400_000

Parents = tuple[int, ...]


class ClassCounts:
    """The joint counts of one class's attributes and candidate parents. A column is a position in `axes`."""

    def __init__(self, axes: list[Axis], counts: Counts, complete: bool) -> None:
        self.axes, self.counts, self.complete = axes, counts, complete
        self.radices = np.array([axis.radix for axis in axes])
        if counts.digits.size and (counts.digits.max(axis=1) >= self.radices).any():
            raise ValueError("a digit is out of its axis's range")
        self.index = index_cells(counts.digits, self.radices)
        self.seen: list[int] = self.index[2].tolist()


@dataclass
class _Branch:
    """A set of parents, and each further one that would raise its score, best first, as (source, column, score)."""

    parents: Parents
    score: float
    additions: list[tuple[int, int, float]] | None = None
    children: dict[int, "_Branch"] = field(default_factory=dict)
    shrunk: tuple[float, Parents] | None = None


class Family:
    """One attribute's scores. `sources` gives each candidate column the bit of the attribute that it reads."""

    def __init__(
        self, table: ClassCounts, child: int, sources: dict[int, int], max_parents: int, threads: int
    ) -> None:
        self.table, self.child, self.sources = table, child, sources
        self.max_parents, self.threads = max_parents, threads
        self.rows = float(table.counts.weights[table.counts.digits[child] > 0].sum())
        # Among many candidates, some fit by chance.
        self.costs = math.log(len(sources) + 1) + SLOT_COST * np.array(
            [len(a.feature.chain) for a in table.axes]
        )
        self.candidates: Ints = np.array(list(sources), np.int64)
        self._scores: dict[Parents, float] = {}
        self._branches: dict[Parents, _Branch] = {}
        self._root = self._branch((), self.score(()))
        self._best: dict[int, tuple[float, Parents]] = {}
        self.wanted = self.sources_of(sources)  # the only bits that can change what `best` finds
        self.ties = 0.0  # the nats that all candidates tell, each alone

    def score(self, parents: Parents) -> float:
        """The log probability of the child's known cells given sorted `parents`, plus the structure's log prior."""
        if parents not in self._scores:
            evidence = uniform_evidence(self._counts(parents)[0], self._strength(parents))
            self._scores[parents] = evidence - self._cost(parents)
        return self._scores[parents]

    def additions(self, parents: Parents, candidates: Ints) -> Floats:
        """The score with each candidate added."""
        counts, places = self._counts(parents)
        if len(parents) >= self.max_parents or counts.size > _MOST_CELLS or not len(candidates):
            return np.full(len(candidates), -np.inf)
        weights, strength = self.table.counts.weights, self._strength(parents)
        threads = self.threads if len(weights) * len(candidates) > _WORTH_THREADS else 1
        parts = run_parallel(
            lambda some: score_additions(counts, places, weights, self.table.index, some, strength),
            np.array_split(candidates, threads) if threads > 1 else [candidates],
            threads,
        )
        scores: Floats = np.concatenate(parts) - self.costs[candidates] - self._cost(parents)
        return scores.round(6)  # Sums in another order must not break ties another way.

    def sources_of(self, columns: Iterable[int]) -> int:
        return reduce(or_, map(self.sources.__getitem__, columns), 0)

    def shortlist(self, size: int) -> None:
        """Keep the search to the candidates that tell most alone, then beside the best one, then the best two."""
        kept: list[int] = []
        parents: Parents = ()
        for most in (size // 2, size // 4, size // 4):
            gains = self.additions(parents, self.candidates) - self.score(parents)
            self.ties = self.ties or round(float(np.maximum(gains, 0).sum()), 4)
            ranked = self.candidates[np.argsort(-gains, kind="stable")].tolist()
            ranked = [column for column in ranked if column not in parents]
            kept += [column for column in ranked if column not in kept][:most]
            if len(kept) == len(self.candidates) or gains.max() <= 0:
                break
            parents = tuple(sorted((*parents, ranked[0])))
        self.candidates, self.wanted = np.array(sorted(kept), np.int64), self.sources_of(kept)

    def best(self, allowed: int) -> tuple[float, Parents]:
        """The best parents found among the sources whose bits are set, and their score."""
        allowed &= self.wanted
        if allowed not in self._best:
            self._best[allowed] = self._grow(allowed)
        return self._best[allowed]

    def _grow(self, allowed: int) -> tuple[float, Parents]:
        """Add parents greedily, then drop what became needless. Every step is cached."""
        branch = self._root
        while True:
            if branch.additions is None:
                branch.additions = self._gains(branch)
            for source, column, score in branch.additions:
                if source & allowed:
                    if column not in branch.children:
                        branch.children[column] = self._branch(
                            tuple(sorted((*branch.parents, column))), score
                        )
                    branch = branch.children[column]
                    break
            else:
                branch.shrunk = branch.shrunk or self.shrink(branch.parents)
                return branch.shrunk

    def shrink(self, parents: Parents) -> tuple[float, Parents]:
        while len(parents) > 1:
            fewer = max((without(parents, column) for column in parents), key=self.score)
            if self.score(fewer) < self.score(parents):
                break
            parents = fewer
        return self.score(parents), parents

    def _branch(self, parents: Parents, score: float) -> _Branch:
        self._scores.setdefault(parents, score)
        return self._branches.setdefault(parents, _Branch(parents, score))

    def _gains(self, branch: _Branch) -> list[tuple[int, int, float]]:
        columns = [column for column in self.candidates.tolist() if column not in branch.parents]
        scores = self.additions(branch.parents, np.array(columns, np.int64)).tolist()
        found = [(self.sources[c], c, s) for c, s in zip(columns, scores, strict=True) if s > branch.score]
        return sorted(found, key=lambda addition: -addition[2])

    def _counts(self, parents: Parents) -> tuple[Floats, Ints]:
        counts = self.table.counts
        return family_counts(
            counts.digits, counts.weights, self.table.radices, self.child, np.array(parents, np.int64)
        )

    def _cost(self, parents: Parents) -> float:
        return float(sum(map(self.costs.item, parents)))

    def _strength(self, parents: Parents) -> float:
        return IMAGINED_ROWS / math.prod(max(self.table.seen[column], 1) for column in parents)


def without(parents: Parents, column: int) -> Parents:
    return tuple(parent for parent in parents if parent != column)
