"""The hPRM paper's two tables: five folds by person, Given-2 and All-but-one, beside four collaborative filters."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from prmdb.api import Model, fit
from prmdb.arrays import Floats, Mask
from prmdb.bench import generated
from prmdb.bench.baselines import BASELINES, Predictor
from prmdb.bench.experiment import Report, Request, probabilities
from prmdb.bench.protocol import Trial, Votes
from prmdb.engines.duck import Connection, open_engine
from prmdb.errors import PrmdbError, match
from prmdb.inference.cells import Cells
from prmdb.inference.query import check_cells, predict_rows
from prmdb.progress import progress
from prmdb.schema.statements import Schema
from prmdb.settings.common import Settings
from prmdb.tasks.new_rows import new_rows
from prmdb.values import replace

FOLDS = 5
CONDITIONAL = "conditional"
JOINT: dict[str, dict[str, Any]] = {
    "PRM": {"kind": "prm"},
    "hPRM-paper": {"kind": "hprm", "specialise": "movie", "hierarchy": "flags", "cpds": "tables"},
    "hPRM": {"kind": "hprm", "specialise": "movie"},
}
METHODS = [*BASELINES, *JOINT, CONDITIONAL]
PUBLISHED = {
    1: {"CR": 1.257, "BC": 1.127, "BN": 1.143, "VSIM": 2.113, "PRM": 1.26},
    2: {"CR": 0.994, "BC": 1.103, "BN": 1.066, "VSIM": 2.136, "hPRM-paper": 1.060},
}
_HIDDEN_SHARE = 0.1
_SCHEMA = Schema(
    {
        "person": {"primary_key": "person_id"},
        "movie": {"primary_key": "movie_id"},
        "vote": {
            "primary_key": ["person_id", "movie_id"],
            "references": {"person_id": "person", "movie_id": "movie"},
        },
    }
)


def run(request: Request) -> Report:
    methods = [match(method, METHODS, "method") for method in request.methods] or METHODS
    if (request.draws or FOLDS) > FOLDS:
        raise PrmdbError(f"draws: this experiment has {FOLDS} folds, so it takes at most {FOLDS}.")
    is_eachmovie = request.data is not None and any(
        p.name.lower().startswith("vote.") for p in request.data.iterdir()
    )
    results: dict[tuple[int, str], list[list[float]]] = defaultdict(list)
    with request.database("eachmovie" if is_eachmovie else "movielens", generated.votes) as con:
        bench = _Bench(con, request)
        runs = [(fold, method) for fold in range(request.draws or FOLDS) for method in dict.fromkeys(methods)]
        with progress("Methods and folds", len(runs), "run") as bar:
            for fold, method in runs:
                for table, *figures in bench.run(fold, method):
                    results[table, method].append(figures)
                bar.update()
    rows = []
    for (table, method), scores in sorted(results.items(), key=lambda result: result[0][0]):
        (median, mean, seconds) = np.mean(scores, axis=0)
        spreads = np.std(scores, axis=0, ddof=len(scores) > 1)
        rows.append(
            {
                "table": table,
                "protocol": f"Given-{request.given}" if table == 1 else "All-but-one",
                "method": method,
                "by_median": median,
                "by_mean": mean,
                "spread": spreads[0] if len(scores) > 1 else None,
                "published": PUBLISHED[table].get(method) if table == 2 or request.given == 2 else None,
                "seconds": seconds,
            }
        )
    notes = [
        "Absolute deviation is averaged per person, then over folds. spread is by_median's standard deviation over"
        " folds, and seconds is one fold's learning and prediction. CR and VSIM give a mean, so by_median rounds it.",
        f"This data is not the paper's: {len(bench.votes):,} votes by {len(bench.votes.spans):,} people, where the"
        " published figures are from EachMovie with its 2,811,983 votes. Compare the methods with each other.",
    ]
    if CONDITIONAL in methods:
        notes.append(
            "The conditional model has a vector for each person, so it is fitted once, on nine tenths of every"
            " person's votes, and each fold is scored on its people's other tenth."
        )
    return Report(pa.Table.from_pylist(rows), notes)


class _Bench:
    """The table `vote` holds, at any moment, only the votes that a method may see."""

    def __init__(self, con: Connection, request: Request) -> None:
        self.con, self.request, self.settings = con, request, Settings(**request.options())
        self.table = con.sql("SELECT person_id, movie_id, score FROM vote ORDER BY ALL").to_arrow_table()
        (_, people), (movies, items), (values, labels) = (
            np.unique(c, return_inverse=True) for c in self.table.columns
        )
        self.votes = Votes(people, items, labels, len(movies), values.astype(float))
        self.folds = self.votes.folds(FOLDS, np.random.default_rng(request.seed))
        if np.bincount(people).max() <= request.given:
            raise PrmdbError(
                f"given: nobody has more than {request.given} votes, so none is left to predict."
            )

    def run(self, fold: int, method: str) -> Iterator[tuple[int, float, float, float]]:
        """For each of the paper's tables, its number, the deviations by median and by mean, and the seconds."""
        tested, random = self.folds == fold, np.random.default_rng([self.request.seed, fold])
        votes, start = self.votes[tested], time.perf_counter()
        trials = {1: Trial.given(votes, self.request.given, random), 2: Trial.given(votes, None, random)}
        if method in BASELINES:
            learned: Predictor = BASELINES[method](self.votes[~tested], self.settings.workers)
            predict = partial(learned.predict, threads=self.settings.workers)
        elif method in JOINT:
            # Longer chains would pass through a movie to other people's votes, and so to other test people's.
            predict = partial(self._infer, self._fit(~tested, max_chain=1, **JOINT[method]), tested)
        else:
            model, hidden, seconds = self._conditional
            self._show(~hidden)
            trials, start = {2: Trial(votes, ~hidden[tested], hidden[tested])}, time.perf_counter() - seconds
            predict = partial(self._predict, model, tested)
        learning = time.perf_counter() - start
        for table, trial in trials.items():
            start = time.perf_counter()
            yield table, *trial.deviations(predict(trial)), learning + time.perf_counter() - start

    @cached_property
    def _conditional(self) -> tuple[Model, Mask, float]:
        """One model for every fold, the votes that are hidden from it, and its seconds."""
        ranks = self.votes.ranks(np.random.default_rng([self.request.seed, FOLDS]))
        start = time.perf_counter()
        hidden = ranks < _HIDDEN_SHARE * np.bincount(self.votes.voters)[self.votes.voters]
        return self._fit(~hidden), hidden, time.perf_counter() - start

    def _show(self, chosen: Mask) -> None:
        self.con.execute("DROP TABLE vote")
        self.con.from_arrow(self.table.filter(chosen)).create("vote")

    def _fit(self, training: Mask, **options: Any) -> Model:
        self._show(training)
        return fit(self.con, "vote.score", schema=_SCHEMA, **options, **self.request.options())

    def _predict(self, model: Model, tested: Mask, trial: Trial) -> Floats:
        return self._widened(model, probabilities(model.predict(self._asked(tested, trial)), model.labels))

    def _infer(self, model: Model, tested: Mask, trial: Trial) -> Floats:
        """From a vote's parents, and the person's other votes as its children. Unknown attributes are skipped."""
        score = model.fitted.attribute()
        fitted = replace(model.fitted, cpds=tuple(model.fitted.cpds_of(score)))
        self._show(_within(tested, trial.known))
        with open_engine(self.con, self.settings) as engine:
            if trial.asked.all():  # One pass gives each vote given all the others.
                found = check_cells(
                    Cells(engine, fitted), {score: np.arange(len(trial.votes))}, self.settings
                )[score]
            else:
                rows = new_rows(engine, fitted, score, self._asked(tested, trial))
                found = predict_rows(Cells(engine, fitted), score, rows, self.settings)[0]
        return self._widened(model, found)

    def _asked(self, tested: Mask, trial: Trial) -> pa.Table:
        return self.table.filter(_within(tested, trial.asked)).drop_columns("score")

    def _widened(self, model: Model, chances: Floats) -> Floats:
        """Over every score, including one that the model's training votes lacked."""
        return chances @ np.equal.outer(list(model.labels), self.votes.values)


def _within(outer: Mask, inner: Mask) -> Mask:
    """`inner`, which is over the rows that `outer` chooses, as a mask over all rows."""
    chosen = outer.copy()
    chosen[outer] = inner
    return chosen
