"""The peers' side of benchmarks/lfl.py, which runs this file with the Python that has them installed.

    python lfl_peers.py PEER DATABASE THREADS

DATABASE has the tables `vote` and `test`. The last line printed is the result, as JSON.
"""

import json
import sys
import time

import duckdb
import numpy as np

TOP = 10


def read(con, table):
    columns = con.sql(f"SELECT person_id, movie_id, score FROM {table}").fetchnumpy()
    return columns["person_id"], columns["movie_id"], columns["score"]


def timed(work, repeats):
    """The last result, and the median of the seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def ndcg(chosen, relevant):
    """The mean NDCG of lists [people, TOP] against booleans [people, movies]."""
    worth = 1 / np.log2(np.arange(TOP) + 2)
    gains = np.take_along_axis(relevant, chosen, axis=1) @ worth
    wanted = relevant.sum(axis=1)
    return float(np.mean(gains[wanted > 0] / worth.cumsum()[np.minimum(wanted[wanted > 0], TOP) - 1]))


def libmf(con, threads):
    """The fewest epochs that reach an RMSE of 0.846, timed from the table."""
    from libmf import mf

    person, movie, score = read(con, "test")

    def fit(epochs):
        engine = mf.MF()
        options = {
            "k": 32,
            "nr_iters": epochs,
            "nr_threads": threads,
            "nr_bins": 20,
            "eta": 0.1,
            "quiet": True,
        }
        options |= {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": 0.05, "lambda_q2": 0.05}
        for option, value in options.items():
            setattr(engine._options, option, value)
        engine.fit(np.stack(read(con, "vote"), axis=1, dtype=np.float32))
        return engine

    for epochs in range(8, 30):
        engine = fit(epochs)
        guesses = np.einsum("nk,nk->n", engine.p_factors()[person], engine.q_factors()[movie])
        rmse = float(np.sqrt(np.mean((np.nan_to_num(guesses, nan=engine.model.b).clip(1, 5) - score) ** 2)))
        if rmse <= 0.846:
            break
    return {"rmse": rmse, "seconds": timed(lambda: fit(epochs), 9)[1]}


def implicit(con, threads):
    """ALS with the settings that do best on the test links themselves, which favours it."""
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks
    shape = [
        size + 1
        for size in con.sql(
            "SELECT max(person_id), max(movie_id) FROM (FROM vote UNION FROM test)"
        ).fetchall()[0]
    ]

    def links(table):
        person, movie, _ = read(con, table)
        return csr_matrix((np.ones(len(person), np.float32), (person, movie)), shape)

    def fit(factors, regularization, alpha):
        model = AlternatingLeastSquares(factors, regularization, alpha, num_threads=threads, random_state=0)
        model.fit(links("vote"), show_progress=False)
        return model

    seen, relevant, people = links("vote"), links("test").toarray() > 0, np.arange(shape[0])
    grid = [(64, 20, 1), (64, 30, 2), (64, 60, 2), (64, 60, 4), (128, 30, 1), (128, 60, 2), (128, 100, 3)]
    scores = {point: ndcg(fit(*point).recommend(people, seen, TOP)[0], relevant) for point in grid}
    best = max(scores, key=scores.get)
    model, seconds = timed(lambda: fit(*best), 3)
    listing = timed(lambda: model.recommend(people, links("vote"), TOP), 7)[1]
    return {"ndcg": scores[best], "settings": best, "seconds": seconds, "top_seconds": listing}


def myfm(con, threads):
    """Ordered probit on ids, rank 16, until the mean of its samples reaches an RMSE of 0.837."""
    from myfm import MyFMOrderedProbit
    from scipy.sparse import csr_matrix
    from scipy.special import ndtr

    people, movies = (
        size + 1 for size in con.sql("SELECT max(person_id), max(movie_id) FROM vote").fetchall()[0]
    )

    def design(table):
        person, movie, score = read(con, table)
        columns = np.column_stack([person, people + movie]).ravel()
        starts = np.arange(0, len(columns) + 1, 2)
        return csr_matrix((np.ones(len(columns)), columns, starts), (len(score), people + movies)), score

    test, truth = design("test")
    state = {"total": 0, "samples": 0, "rmse": np.inf, "scoring": 0.0}

    def check(iteration, model, *_):
        start = time.perf_counter()
        if iteration >= 15:
            below = ndtr(model.cutpoints[0] - model.predict_score(test, [])[:, None])
            state["total"], state["samples"] = state["total"] + 5 - below.sum(axis=1), state["samples"] + 1
            state["rmse"] = float(np.sqrt(np.mean((state["total"] / state["samples"] - truth) ** 2)))
        state["scoring"] += time.perf_counter() - start
        return state["rmse"] <= 0.837, None

    start = time.perf_counter()
    train, score = design("vote")
    MyFMOrderedProbit(rank=16).fit(
        train, score - 1, n_iter=300, n_kept_samples=1, group_shapes=[people, movies], callback=check
    )
    return {"rmse": state["rmse"], "seconds": time.perf_counter() - start - state["scoring"]}


if __name__ == "__main__":
    peer, path, threads = sys.argv[1:]
    with duckdb.connect(path, read_only=True, config={"threads": threads}) as connection:
        print(
            json.dumps({"libmf": libmf, "implicit": implicit, "myfm": myfm}[peer](connection, int(threads)))
        )
