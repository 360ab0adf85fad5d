"""LFL's accuracy and speed on MovieLens, beside LIBMF, implicit and myFM.

    python benchmarks/lfl.py DATA --peers PEERS/bin/python [--best] [--myfm]

DATA/ml-1m and DATA/ml-100k are from https://grouplens.org/datasets/movielens/. The test votes are those in
DATA/ml-1m/test-pairs.parquet (user_id, movie_id) or, without that file, a fixed tenth. They are deleted
before any fit. The peers need an environment of their own:

    python -m venv PEERS && PEERS/bin/pip install 'setuptools<80' wheel duckdb implicit myfm
    CXXFLAGS='-O3 -DUSEAVX -mavx -DUSEOMP -fopenmp' LDFLAGS=-fopenmp PEERS/bin/pip install --no-binary libmf libmf
"""

import argparse
import json
import subprocess
import sys
import tempfile
from copy import copy
from pathlib import Path

import duckdb
import numpy as np
from lfl_peers import TOP, ndcg, timed

import prmdb
from prmdb.bench.experiment import probabilities
from prmdb.engines.sql import literal
from prmdb.model.metrics import reliability

THREADS = 2
PEAK = """
import resource, sys, duckdb, prmdb
prmdb.fit(duckdb.connect(sys.argv[1], read_only=True), "vote.score", kind="lfl", threads=2)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def report(work, value, goal, at_most=True, note=""):
    verdict = "met" if (value <= goal if at_most else value >= goal) else "MISSED"
    print(f"{work:52}{value:9.4f}  {'<=' if at_most else '>='} {goal:<7.4g} {verdict:7}{note}", flush=True)


def split(path, folder, tested):
    """A database whose table `test` holds the votes that meet a condition, and whose `vote` lacks them."""
    with duckdb.connect(path) as con:
        prmdb.load(con, folder, dataset="movielens")
        con.execute(f"CREATE TABLE test AS FROM vote WHERE {tested}")
        con.execute("CREATE OR REPLACE TABLE vote AS FROM vote ANTI JOIN test USING (person_id, movie_id)")
    return path


def peer(python, name, path):
    command = [python, Path(__file__).with_name("lfl_peers.py"), name, path, str(THREADS)]
    return json.loads(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    )


def fitter(con, target="vote.score", **options):
    """A function that fits the model. It has run once, so that nothing is left to compile."""

    def fit():
        return prmdb.fit(con, target, kind="lfl", ignore="test", **{"threads": THREADS} | options)

    if options.get("effort") != "best":
        fit()
    return fit


def calibration_errors(con, model):
    truth = con.sql("SELECT score FROM test").fetchnumpy()["score"]
    chances = probabilities(model.predict("test"), model.labels)
    for label, chance in zip(model.labels, chances.T, strict=True):
        curve = reliability(np.column_stack([1 - chance, chance]), (truth == label).astype(int))
        yield sum(abs(point.predicted - point.observed) * point.rows for point in curve) / len(truth)


def ratings(con, path, arguments):
    model, seconds = timed(fitter(con, effort="fast"), 9)
    report("1M, fast: RMSE", model.evaluate("test").model["rmse"], 0.846, note=f"{seconds:.3f} s")
    if arguments.peers:
        other = peer(arguments.peers, "libmf", path)
        note = f"LIBMF: {other['rmse']:.4f} in {other['seconds']:.3f} s"
        report("1M, fast: times as fast as LIBMF", other["seconds"] / seconds, 2, False, note)

    model, seconds = timed(fitter(con), 3)
    scores = model.evaluate("test").model
    report("1M, defaults: RMSE", scores["rmse"], 0.832, note=f"{seconds:.2f} s")
    report("1M, defaults: log loss", scores["log_loss"], 1.128)
    report("1M, defaults: worst label's calibration error", max(calibration_errors(con, model)), 0.01)
    report("1M, defaults: two threads against one", timed(fitter(con, threads=1), 3)[1] / seconds, 1.7, False)
    if arguments.myfm:
        other = peer(arguments.peers, "myfm", path)
        note = f"myFM: {other['rmse']:.4f} in {other['seconds']:.0f} s"
        report("1M, defaults: times as fast as myFM", other["seconds"] / seconds, 20, False, note)
    peak = subprocess.run(
        [sys.executable, "-c", PEAK, path], capture_output=True, text=True, check=True
    ).stdout
    report("1M, defaults: peak GB of the process", int(peak) / 1e6, 1)
    one = {"person_id": 1, "movie_id": 1}
    report("1M, one row: milliseconds", 1000 * timed(lambda: model.predict(one), 501)[1], 1)
    report("1M, folding in one person: milliseconds", 1000 * timed(lambda: copy(model).fold_in(1), 9)[1], 100)
    if arguments.best:
        best, seconds = timed(fitter(con, effort="best"), 1)
        report("1M, best: RMSE", best.evaluate("test").model["rmse"], 0.822, note=f"{seconds:.0f} s")
    return model


def links(con, path, rated, arguments):
    model, seconds = timed(fitter(con, "vote"), 3)
    test, found = con.sql("FROM test").fetchnumpy(), model.recommend(top=TOP)
    relevant = np.zeros(
        [con.sql(f"SELECT max({t}_id) + 1 FROM {t}").fetchall()[0][0] for t in ("person", "movie")], bool
    )
    relevant[test["person_id"], test["movie_id"]] = True
    chosen = np.zeros((len(relevant), TOP), int)
    chosen[found["person_id"].to_numpy(), found["rank"].to_numpy() - 1] = found["movie_id"].to_numpy()
    listings = {"links": timed(model.recommend, 7)[1], "expected vote": timed(rated.recommend, 7)[1]}
    if not arguments.peers:
        print(f"1M as links: NDCG@10 {ndcg(chosen, relevant):.4f} in {seconds:.2f} s; top 10 in {listings} s")
        return
    other = peer(arguments.peers, "implicit", path)
    note = f"implicit's factors, penalty and weight: {other['settings']}"
    report("1M as links: NDCG@10, against tuned implicit", ndcg(chosen, relevant), other["ndcg"], False, note)
    note = f"{seconds:.2f} s with tuning; implicit {other['seconds']:.2f} s without"
    report("1M as links: times as fast as implicit", other["seconds"] / seconds, 2, False, note)
    for by, ours in listings.items():
        note = f"{ours:.3f} s; implicit {other['top_seconds']:.3f} s"
        report(f"Top 10 by {by}: times as fast as implicit", other["top_seconds"] / ours, 1, False, note)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", type=Path, help="the Python that has libmf, implicit and myfm")
    parser.add_argument("--best", action="store_true", help="also fit with effort=best")
    parser.add_argument("--myfm", action="store_true", help="also run myFM, which takes minutes")
    arguments = parser.parse_args()
    pairs, u1 = arguments.data / "ml-1m/test-pairs.parquet", arguments.data / "ml-100k/u1.test"
    listed = f"(person_id, movie_id) IN (SELECT (user_id, movie_id) FROM {literal(str(pairs))})"
    tenth = "md5_number(person_id || ' ' || movie_id) % 10 = 0"
    with tempfile.TemporaryDirectory() as folder:
        path = split(Path(folder) / "large.duckdb", pairs.parent, listed if pairs.exists() else tenth)
        with duckdb.connect(path, read_only=True) as con:
            links(con, path, ratings(con, path, arguments), arguments)
        listed = f"(person_id, movie_id) IN (SELECT (column0, column1) FROM read_csv({literal(str(u1))}))"
        with duckdb.connect(split(Path(folder) / "small.duckdb", u1.parent, listed)) as con:
            for effort, goal in [("balanced", 0.903), ("best", 0.880)][: 1 + arguments.best]:
                model, seconds = timed(fitter(con, effort=effort), 1)
                report(
                    f"100K u1, {effort}: RMSE",
                    model.evaluate("test").model["rmse"],
                    goal,
                    note=f"{seconds:.1f} s",
                )


if __name__ == "__main__":
    main()
