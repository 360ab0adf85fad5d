"""The deployed view against predict: python benchmarks/serving.py [MOVIELENS_FOLDER]

MovieLens 1M is at grouplens.org/datasets/movielens. Without it, a million generated votes are used.
"""

import argparse
import time

import duckdb
import numpy as np

import prmdb

GENERATED = """
    CREATE TABLE vote AS SELECT DISTINCT ON (person_id, movie_id) person_id, movie_id,
        CAST(1 + (person_id % 3 * (movie_id % 2) + hash(i) % 3) AS INTEGER) AS score
    FROM (SELECT i, CAST(hash(i, 1) % 6000 AS INTEGER) AS person_id, CAST(hash(i, 2) % 4000 AS INTEGER) AS movie_id
        FROM range(1020000) AS t(i))"""


def fastest(work):
    """The result of some work, and the least of three times."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result.sort_by([("person_id", "ascending"), ("movie_id", "ascending")]), min(times)


def measure(con, effort):
    model = prmdb.fit(con, "vote.score", kind="lfl", effort=effort)
    model.deploy("scores")
    predicted, ours = fastest(lambda: model.predict(where="true"))
    served, view = fastest(lambda: con.sql("FROM scores").to_arrow_table())
    gap = max(
        np.abs(predicted[column].to_numpy() - served[column].to_numpy()).max()
        for column in model.labels.values()
    )
    work = f"LFL, {effort}, {len(served):,} pairs"
    print(f"{work:<36}{f'{view:.2f} s, {view / ours:.2f} times predict ({ours:.2f} s)':<44}3 times")
    print(f"{'    largest gap in a probability':<36}{gap:<44.1e}1e-5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movielens", nargs="?")
    folder, con = parser.parse_args().movielens, duckdb.connect()
    if folder:
        prmdb.load(con, folder, dataset="movielens")
    else:
        con.execute(GENERATED)
    print(f"{'Work':<36}{'Measured':<44}Goal")
    for effort in ("fast", "balanced"):
        measure(con, effort)


if __name__ == "__main__":
    main()
