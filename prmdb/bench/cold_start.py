"""Side information: votes by 50 people whom training has not seen, and for movies that it has not either."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from prmdb.api import LFL
from prmdb.arrays import Floats, Ints, Mask, log_losses
from prmdb.bench import generated
from prmdb.bench.experiment import Report, Request, absolute_errors, probabilities
from prmdb.progress import progress

COLD_PEOPLE = 50
SMOOTHING = 10  # imagined votes, spread like all votes, that a movie's own distribution starts from
STANDARD, PEOPLE, BOTH = "standard", "cold people", "cold people and movies"
GLOBAL, MOVIE = "all votes' distribution", "the movie's distribution"
PUBLISHED = {
    (STANDARD, GLOBAL): 0.7162, (PEOPLE, GLOBAL): 0.8039, (BOTH, GLOBAL): 0.9608,
    (STANDARD, "LFL"): 0.7063, (PEOPLE, "LFL"): 0.7118, (BOTH, "LFL"): 0.7451,
}  # fmt: skip


def run(request: Request) -> Report:
    random, draws = np.random.default_rng(request.seed), request.draws or 20
    results: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
    with request.database("movielens", generated.votes) as con, progress("Draws", draws, "draw") as bar:
        votes = con.sql("SELECT person_id, movie_id, score FROM vote ORDER BY ALL").to_arrow_table()
        person, movie = (votes[column].to_numpy() for column in ("person_id", "movie_id"))
        values, codes = np.unique(votes["score"].to_numpy(), return_inverse=True)
        for _ in range(draws):
            for setting, (train, test) in _splits(person, movie, random).items():
                con.execute("DROP TABLE vote")
                con.from_arrow(votes.filter(train)).create("vote")
                model = LFL(pooling=True, **request.options("fast")).fit(con, "vote.score")
                chances = _baselines(movie, codes, train, test, len(values))
                chances["LFL"] = np.zeros_like(chances[GLOBAL])
                known = np.searchsorted(values, np.array(list(model.labels)))
                chances["LFL"][:, known] = probabilities(model.predict(votes.filter(test)), model.labels)
                for method, found in chances.items():
                    errors = absolute_errors(found, values, values[codes[test]])
                    results[setting, method].append(
                        {"log_loss": log_losses(found, codes[test]).mean(), **errors}
                    )
            bar.update()
    rows = [
        {"setting": setting, "method": method}
        | {measure: np.mean([draw[measure] for draw in found]) for measure in found[0]}
        | {"published_mae": PUBLISHED.get((setting, method))}
        for (setting, method), found in results.items()
        if (setting, method) != (BOTH, MOVIE)
    ]
    notes = [
        f"Each figure is the mean of {draws} draw(s) of {COLD_PEOPLE} people. Side information is every attribute of"
        " people and movies. The slides' figures rest on about 50 votes, so they are only an illustration."
    ]
    return Report(pa.Table.from_pylist(rows), notes)


def _splits(person: Ints, movie: Ints, random: np.random.Generator) -> dict[str, tuple[Mask, Mask]]:
    """Training and test votes for each setting. One vote of each cold person picks the cold movies."""
    people = np.unique(person)
    theirs = np.isin(person, random.permutation(people)[: min(COLD_PEOPLE, len(people) // 2)])
    shuffled = random.permutation(np.flatnonzero(theirs))
    picked = shuffled[np.unique(person[shuffled], return_index=True)[1]]
    cold_movie = np.isin(movie, movie[picked])
    some = theirs & (random.random(len(person)) < 0.2)
    return {
        STANDARD: (~some, some),
        PEOPLE: (~theirs, theirs),
        BOTH: (~theirs & ~cold_movie, theirs & cold_movie),
    }


def _baselines(movie: Ints, codes: Ints, train: Mask, test: Mask, labels: int) -> dict[str, Floats]:
    counts = np.zeros((movie.max() + 1, labels))
    np.add.at(counts, (movie[train], codes[train]), 1)
    overall = counts.sum(axis=0) / counts.sum()
    own = counts[movie[test]] + SMOOTHING * overall
    return {GLOBAL: np.tile(overall, (len(own), 1)), MOVIE: own / own.sum(axis=1, keepdims=True)}
