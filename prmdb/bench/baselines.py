"""The four collaborative filters of Breese, Heckerman and Kadie (1998).

Each learns from some people's votes, and gives for a trial's asked votes either means or distributions.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Protocol, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from prmdb.arrays import Floats, Ints, Mask, softmax
from prmdb.bench.protocol import Trial, Votes
from prmdb.kernels.baselines import Raters, best_test, blanket_scores, weigh_neighbours
from prmdb.kernels.pool import run_parallel

Choice = TypeVar("Choice")

CLUSTERS = (4, 8, 16, 32)
EM_STEPS = 25
POPULAR_PARENTS = 300  # A tree tests only the items with the most votes.
PRIOR_VOTES = 20  # how strongly a cluster leans on its item's distribution, or a tree's node on its parent's
TUNING_PEOPLE = 200


class Predictor(Protocol):
    def predict(self, trial: Trial, threads: int) -> Floats: ...


class Neighbours:
    """The person's mean, plus a weighted mean of how far others voted from theirs.

    Weights are correlations (CR), or cosines with inverse user frequency (VSIM). Case amplification raises
    them to the power 2.5.
    """

    def __init__(self, votes: Votes, amplify: bool, *, correlate: bool) -> None:
        counts = np.bincount(votes.items, minlength=votes.size)
        means = np.bincount(votes.voters, votes.scores) / np.bincount(votes.voters)
        scales = np.ones(votes.size) if correlate else np.log((len(means) + 1) / (counts + 1))
        offsets = votes.scores - means[votes.voters]
        values = offsets if correlate else votes.scores * scales[votes.items]
        order = np.argsort(votes.items, kind="stable")
        lengths = np.bincount(votes.voters, values**2).astype(float)
        starts = np.append(0, counts.cumsum())
        self._raters = Raters(starts, votes.voters[order], values[order], offsets[order], lengths, scales)
        self._options, self._mean = (correlate, amplify), votes.scores.mean()

    def predict(self, trial: Trial, threads: int) -> Floats:
        votes, known, means = trial.votes, trial.known.astype(np.int64), np.full(len(trial.votes), self._mean)

        def person(at: slice) -> None:
            weigh_neighbours(
                self._raters, votes.items[at], votes.scores[at], known[at], *self._options, means[at]
            )

        run_parallel(person, votes.spans, threads)
        return means[trial.asked]


class Clusters:
    """BC: a person belongs to one hidden cluster, given which their votes are independent. Fitted by EM."""

    def __init__(self, votes: Votes, count: int) -> None:
        cast = _indicators(votes)
        overall = _item_distributions(votes)[:, :, None]
        # Starting from bands of mean vote finds a better optimum than starting at random.
        means = np.bincount(votes.voters, votes.scores) / np.bincount(votes.voters)
        members: Floats = np.eye(count)[np.argsort(np.argsort(means, kind="stable")) * count // len(means)]
        for _ in range(EM_STEPS):
            counts = (cast.T @ members).reshape(votes.size, -1, count) + PRIOR_VOTES * overall
            self._chances = counts / counts.sum(axis=1, keepdims=True)  # [items, labels, clusters]
            self._logs = np.log(self._chances).reshape(-1, count)
            self._prior = np.log(members.sum(axis=0) + 1)
            members = softmax(cast @ self._logs + self._prior)

    def predict(self, trial: Trial, threads: int) -> Floats:
        votes, asked = trial.votes, trial.votes[trial.asked]
        evidence = (_indicators(votes, trial.known) @ self._logs + self._prior)[votes.voters[trial.asked]]
        evidence -= self._logs[_cells(asked)] * trial.known[trial.asked, None]
        members = softmax(evidence)
        by_label = (
            np.vecdot(self._chances[asked.items, label], members) for label in range(len(votes.values))
        )
        return np.column_stack(list(by_label))


class Trees:
    """BN: a Bayesian network over items, each with a decision tree over other items' votes, or their absence.

    Parents have more votes than their children, so there is no cycle. A prediction uses children as evidence.
    """

    def __init__(self, votes: Votes, threads: int) -> None:
        popular = np.argsort(-np.bincount(votes.items, minlength=votes.size), kind="stable")
        ranks, labels = np.argsort(popular)[votes.items], len(votes.values)
        states, tested = np.zeros((len(votes.spans), POPULAR_PARENTS), np.uint8), ranks < POPULAR_PARENTS
        states[votes.voters[tested], ranks[tested]] = votes.labels[tested] + 1
        entropy = xlogy(*[np.arange(len(states) + 1.0)] * 2)
        by_item = np.split(
            np.argsort(votes.items, kind="stable"), np.bincount(votes.items, None, votes.size).cumsum()
        )
        # A node waits with its votes, the number of items that it may test, and its parent's distribution.
        prior = _frequencies(votes)
        waiting = [
            (by_item[j], min(rank, POPULAR_PARENTS), prior) for j, rank in enumerate(np.argsort(popular))
        ]

        def search(node: tuple[Ints, int, Floats]) -> tuple[float, int, int, int]:
            return best_test(
                states, votes.voters[node[0]], votes.labels[node[0]], int(node[1]), labels, entropy
            )

        nodes: list[tuple[int, int, int, int]] = []
        chances: list[Floats] = []
        while level := waiting[len(nodes) :]:
            for (rows, parents, prior), found in zip(
                level, run_parallel(search, level, threads), strict=True
            ):
                gain, parent, low, high = found
                counts = np.bincount(votes.labels[rows], minlength=labels) + PRIOR_VOTES * prior
                chances.append(counts / counts.sum())
                if gain <= labels - 1 + np.log(
                    1 + 2 * labels * parents
                ):  # its parameters, and naming the test
                    nodes.append((-1, 0, 0, 0))
                    continue
                nodes.append((popular[parent], low, high, len(waiting)))
                inside = np.isin(states[votes.voters[rows], parent], range(low, high + 1))
                waiting += [(rows[side], parents, chances[-1]) for side in (~inside, inside)]
        self._nodes, self._logs = np.array(nodes, np.int64), np.log(chances)

    def predict(self, trial: Trial, threads: int) -> Floats:
        votes, known = trial.votes, trial.known.astype(np.int64)
        scores = np.zeros((len(votes), len(votes.values)))
        for at in votes.spans:
            blanket_scores(self._nodes, self._logs, votes.items[at], votes.labels[at], known[at], scores[at])
        return softmax(scores[trial.asked])


def _cells(votes: Votes) -> Ints:
    return votes.items * len(votes.values) + votes.labels


def _indicators(votes: Votes, known: Mask | None = None) -> sparse.csr_array:
    """[people, items × labels], with a 1 for each known vote."""
    ones = np.ones(len(votes)) if known is None else known.astype(float)
    return sparse.csr_array(
        (ones, (votes.voters, _cells(votes))), (len(votes.spans), votes.size * len(votes.values))
    )


def _frequencies(votes: Votes) -> Floats:
    return (np.bincount(votes.labels, minlength=len(votes.values)) + 1) / (len(votes) + len(votes.values))


def _item_distributions(votes: Votes) -> Floats:
    counts = np.bincount(_cells(votes), minlength=votes.size * len(votes.values)).reshape(votes.size, -1)
    smoothed = counts + len(votes.values) * _frequencies(votes)
    return smoothed / smoothed.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


class Tuned:
    """A method with the one of its `choices` that suits each protocol best, judged on training people."""

    def __init__(
        self,
        method: Callable[[Votes, Choice], Predictor],
        choices: Sequence[Choice],
        votes: Votes,
        threads: int,
    ) -> None:
        aside = votes.folds(max(5, len(votes.spans) // TUNING_PEOPLE), np.random.default_rng(0)) == 0
        self._aside = votes[aside]
        self._candidates = run_parallel(partial(method, votes[~aside]), choices, threads)
        self._final = cache(lambda position: method(votes, choices[position]))

    def predict(self, trial: Trial, threads: int) -> Floats:
        given = None if trial.asked.all() else int(np.bincount(trial.votes.voters, trial.known).max())
        alike, best = Trial.given(self._aside, given, np.random.default_rng(0)), 0
        if alike.asked.any():
            best = int(
                np.argmin([alike.deviations(one.predict(alike, threads))[0] for one in self._candidates])
            )
        return self._final(best).predict(trial, threads)


BASELINES: dict[str, Callable[[Votes, int], Predictor]] = {
    "CR": partial(Tuned, partial(Neighbours, correlate=True), (False, True)),
    "VSIM": partial(Tuned, partial(Neighbours, correlate=False), (False, True)),
    "BC": partial(Tuned, Clusters, CLUSTERS),
    "BN": Trees,
}
