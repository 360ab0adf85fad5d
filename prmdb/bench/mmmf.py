"""Ordinal labels: LFL beside maximum-margin matrix factorisation, with one vote of each person held out."""

import time
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import minimize

from prmdb.api import LFL
from prmdb.arrays import Floats, Ints, Mask
from prmdb.bench import generated
from prmdb.bench.experiment import Report, Request, absolute_errors, probabilities
from prmdb.kernels.blas import serial_blas
from prmdb.kernels.margin import margin_loss
from prmdb.kernels.pool import run_parallel
from prmdb.settings.common import Settings

PUBLISHED = {2: (0.6589, 0.6635), 5: (0.6493, 0.6480), 10: (0.6468, 0.6371)}  # MMMF, then LFL
PENALTIES = (2.0, 5.0, 10.0, 20.0)
ITERATIONS = 100


def run(request: Request) -> Report:
    random = np.random.default_rng(request.seed)
    rows: list[dict[str, Any]] = []
    with request.database("movielens", generated.votes) as con:
        table = con.sql("SELECT person_id, movie_id, score FROM vote ORDER BY ALL").to_arrow_table()
        coded = [np.unique(column.to_numpy(), return_inverse=True) for column in table.columns]
        votes, values = np.column_stack([codes for _, codes in coded]), coded[2][0].astype(float)
        test = _one_each(votes[:, 0], random)
        truth, shape = values[votes[test, 2]], votes.max(axis=0) + 1
        con.execute("DROP TABLE vote")
        con.from_arrow(table.filter(~test)).create("vote")
        threads = Settings(threads=request.threads).workers
        for rank, published in PUBLISHED.items():
            with serial_blas():
                penalty = _best_penalty(votes[~test], shape, rank, random, threads)
                start = time.perf_counter()
                labels = MMMF(votes[~test], shape, rank, penalty).predict(votes[test])
            seconds, error = time.perf_counter() - start, np.abs(values[labels] - truth).mean()
            errors = {"mae_median": error, "mae_mean": None, "mae_rounded": None}
            rows.append(
                {"rank": rank, "method": "MMMF", **errors, "published_mae": published[0], "seconds": seconds}
            )

            start = time.perf_counter()
            model = LFL(rank=rank, components=1, side_information=False, **request.options()).fit(
                con, "vote.score"
            )
            seconds = time.perf_counter() - start
            chances = probabilities(model.predict(table.filter(test)), model.labels)
            errors |= absolute_errors(chances, np.array(list(model.labels), float), truth)
            rows.append(
                {"rank": rank, "method": "LFL", **errors, "published_mae": published[1], "seconds": seconds}
            )
    notes = [
        "MMMF predicts one label, which stands under mae_median. Its penalty is chosen for each rank"
        " on another vote of each person; its times leave that choice out, and LFL's include its own tuning."
    ]
    return Report(pa.Table.from_pylist(rows), notes)


def _one_each(people: Ints, random: np.random.Generator) -> Mask:
    """A random one of each person's votes."""
    order, chosen = random.permutation(len(people)), np.zeros(len(people), bool)
    chosen[order[np.unique(people[order], return_index=True)[1]]] = True
    return chosen


def _best_penalty(votes: Ints, shape: Ints, rank: int, random: np.random.Generator, threads: int) -> float:
    held = _one_each(votes[:, 0], random)

    def error(penalty: float) -> float:
        return float(
            np.abs(MMMF(votes[~held], shape, rank, penalty).predict(votes[held]) - votes[held, 2]).mean()
        )

    return PENALTIES[int(np.argmin(run_parallel(error, PENALTIES, threads)))]


class MMMF:
    """A vector for each person and movie, and thresholds between the labels for each person."""

    def __init__(self, votes: Ints, shape: Ints, rank: int, penalty: float) -> None:
        people, movies, labels = shape
        self._votes, self._penalty = votes, penalty
        self._shapes = [(people, rank), (movies, rank), (people, labels - 1)]
        vectors = np.random.default_rng(0).normal(0, 0.1, (people + movies) * rank)
        start = np.concatenate([vectors, np.tile(np.arange(labels - 1) - labels / 2, people)])
        # Members with few votes have flat losses. Evening out the curvature speeds up convergence many times.
        counts = [np.bincount(votes[:, side], minlength=shape[side]) for side in (0, 1, 0)]
        scale = np.concatenate(
            [np.repeat(n + penalty, size[1]) for n, size in zip(counts, self._shapes, strict=True)]
        )
        scale **= -0.5

        def scaled_loss(place: Floats) -> tuple[float, Floats]:
            loss, gradient = self.loss(place * scale)
            return loss, gradient * scale

        found = minimize(
            scaled_loss, start / scale, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}
        )
        self.weights: Floats = found.x * scale

    def _parts(self, flat: Floats) -> tuple[Floats, ...]:
        pieces = np.split(flat, np.cumsum([rows * columns for rows, columns in self._shapes])[:-1])
        return tuple(piece.reshape(shape) for piece, shape in zip(pieces, self._shapes, strict=True))

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """The objective and its gradient. Thresholds are not penalised."""
        left, right, cuts = self._parts(weights)
        gradient = self._penalty * weights
        gradient[left.size + right.size :] = 0
        penalty = float(gradient @ weights) / 2
        return penalty + margin_loss(self._votes, left, right, cuts, self._parts(gradient)), gradient

    def predict(self, votes: Ints) -> Ints:
        left, right, cuts = self._parts(self.weights)
        labels: Ints = (np.vecdot(left[votes[:, 0]], right[votes[:, 1]])[:, None] > cuts[votes[:, 0]]).sum(
            axis=1
        )
        return labels
