"""A joint model at work: hidden causes, imputation, anomalies, MovieLens 1M with gaps, and a synthetic bank.

    python benchmarks/joint_tasks.py DATA [PART ...]

DATA holds networks/alarm.bif.gz (https://www.bnlearn.com/bnrepository/), ml-1m/
(https://grouplens.org/datasets/movielens/1m/) and relational/financial/: the PKDD'99 bank data of Berka and
Sochorova, as one Parquet file per table with a schema.toml.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from inference import hide
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import average_precision_score

import prmdb
from prmdb.inference.cells import Cells
from prmdb.inference.query import predict_cells

ROWS = 50_000


def report(work, measured, goal, met):
    print(f"{work:<52}{measured:<34}{goal:<38}{'met' if met else 'MISSED'}", flush=True)


def database(**tables):
    con = duckdb.connect()
    for name, table in tables.items():
        con.from_arrow(pa.table(table)).create(name)
    return con


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def codes(network, table):
    """[rows, variables], with NaN where unknown."""
    columns = [pa.compute.index_in(table[name], pa.array(states)) for name, states in network.states.items()]
    return np.column_stack(columns).astype(float)


def distributions(posteriors, name):
    return np.asarray(posteriors[name].combine_chunks().flatten()).reshape(len(posteriors), -1)


def hidden_cause(_):
    """A third of the owners' kinds are hidden, and each kind gives its items their own grades."""
    random, count = np.random.default_rng(0), 6000
    prior, grades = np.array([0.5, 0.3, 0.2]), np.array([[5, 3, 1, 1], [2, 4, 3, 1], [1, 2, 3, 4]]) / 10
    kinds, hidden = random.choice(3, count, p=prior), random.random(count) < 1 / 3
    owners = np.arange(count).repeat(random.poisson(8, count))
    drawn = (random.random((len(owners), 1)) > grades.cumsum(axis=1)[kinds[owners], :-1]).sum(axis=1)
    con = database(
        owner={"owner_id": np.arange(count), "kind": pa.array(np.array(list("abc"))[kinds], mask=hidden)},
        item={"item_id": np.arange(len(owners)), "owner_id": owners, "grade": np.array(list("wxyz"))[drawn]},
    )
    found = prmdb.fit(con).predict(target="owner.kind").sort_by("owner_id")
    true = prior * np.exp([np.bincount(owners, np.log(row[drawn]), count) for row in grades]).T[hidden]
    ours = np.column_stack([found[f"p_{kind}"] for kind in "abc"])
    ours, true = (-np.log(p[np.arange(len(p)), kinds[hidden]] / p.sum(axis=1)).mean() for p in (ours, true))
    report("Hidden cause: log loss", f"{ours:.4f}", f"within 5% of the true {true:.4f}", ours <= 1.05 * true)


def imputation(data):
    network = prmdb.Network.read(data / "networks/alarm.bif.gz")
    whole = network.sample(ROWS, seed=1)
    rows = hide(whole, 0.2, seed=2)
    prmdb.fit(database(t=rows[:2000])).impute()  # Compile, or load, the kernels.
    con, truth, given = database(t=rows), codes(network, whole), codes(network, rows)
    filled, seconds = timed(lambda: prmdb.fit(con).impute()["t"])
    posteriors = network.posteriors(rows)
    best = np.column_stack([distributions(posteriors, name).argmax(axis=1) for name in network.states])
    with warnings.catch_warnings(action="ignore"):
        theirs, peer_seconds = timed(lambda: IterativeImputer(random_state=0).fit_transform(given))
    theirs = np.clip(theirs.round(), 0, truth.max(axis=0))
    ours, true, peer = (
        (guess == truth)[np.isnan(given)].mean() for guess in (codes(network, filled), best, theirs)
    )
    report(
        "Impute alarm: accuracy", f"{ours:.4f}", f"within 0.01 of the true {true:.4f}", ours >= true - 0.01
    )
    report("Impute alarm: accuracy", f"{ours:.4f}", f"above IterativeImputer's {peer:.4f}", ours > peer)
    goal = f"a tenth of its {peer_seconds:.1f} s"
    report("Impute alarm: time to learn and fill", f"{seconds:.2f} s", goal, seconds <= peer_seconds / 10)


def anomalies(data):
    network, random = prmdb.Network.read(data / "networks/alarm.bif.gz"), np.random.default_rng(3)
    sizes = np.array([len(states) for states in network.states.values()])
    clean = codes(network, network.sample(ROWS, seed=4)).astype(int)
    corrupt = random.random(clean.shape) < 0.01
    cells = (clean + corrupt * random.integers(1, sizes, clean.shape)) % sizes
    rows = pa.table(
        {name: pa.array(states).take(cells[:, i]) for i, (name, states) in enumerate(network.states.items())}
    )
    true = np.zeros(cells.shape)
    for i, name in enumerate(network.states):
        given_the_rest = network.posteriors(rows.drop_columns(name))[name].combine_chunks()
        possible = np.asarray(given_the_rest.is_valid())
        chances = np.asarray(given_the_rest.flatten()).reshape(-1, sizes[i])
        true[:, i] = 1  # Where the rest of a row is impossible, the fault lies there.
        true[possible, i] = chances[np.arange(len(chances)), cells[possible, i]]
    model = prmdb.fit(database(t=rows.append_column("id", pa.array(np.arange(ROWS)))))
    found, seconds = timed(lambda: model.anomalies(top=None))
    ours, columns = np.ones(cells.shape), pa.compute.index_in(found["column"], pa.array(network.states))
    ours[np.asarray(found["key"].cast(pa.int64())), np.asarray(columns)] = found["probability"]
    ours, true = (average_precision_score(corrupt.ravel(), -chances.ravel()) for chances in (ours, true))
    goal = f"90% of the true {true:.4f}"
    report(
        "Anomalies in alarm: average precision", f"{ours:.4f} in {seconds:.1f} s", goal, ours >= 0.9 * true
    )


def movielens(data):
    con = duckdb.connect()
    columns = {"person.age": "person_id", "person.gender": "-person_id", "vote.score": "rowid"}
    prmdb.load(con, data / "ml-1m", dataset="movielens")
    con.execute(
        "CREATE SCHEMA whole; CREATE TABLE whole.person AS FROM person; CREATE TABLE whole.vote AS FROM vote"
    )
    draws = {path: f"md5_number_lower(CAST({key} AS VARCHAR)) % 100" for path, key in columns.items()}
    draws["vote.score"] = "md5_number_lower(person_id || ',' || movie_id) % 100"

    def hide_share(percent):
        for table in ("person", "vote"):
            cells = [(path.split(".")[1], draw) for path, draw in draws.items() if path.startswith(table)]
            hidden = ", ".join(
                f"CASE WHEN {draw} >= {percent} THEN {column} END AS {column}" for column, draw in cells
            )
            con.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT * REPLACE ({hidden}) FROM whole.{table}")

    hide_share(30)
    model, seconds = timed(lambda: prmdb.fit(con))
    print(f"MovieLens 1M: fitted {model.kind} in {seconds:.1f} s")
    with model._open() as (engine, fitted):  # `impute` makes this very call, and keeps only each best label.
        cells = Cells(engine, fitted)
        wanted = {
            fitted.attribute(path): np.flatnonzero(cells.codes(fitted.attribute(path)) < 0)
            for path in columns
        }
        (found, diagnostics), seconds = timed(lambda: predict_cells(cells, wanted, model.settings))
        whole = Cells(
            engine,
            fitted,
            fitted.layout.with_relation("person", "whole.person").with_relation("vote", "whole.vote"),
        )
        for attribute, rows in wanted.items():
            truth, known = whole.codes(attribute)[rows], cells.codes(attribute)
            ours = -np.log(found[attribute][np.arange(len(rows)), truth]).mean()
            base = -np.log(np.bincount(known[known >= 0])[truth] / (known >= 0).sum()).mean()
            factor, goal = (0.9, "10% below") if attribute.name == "vote.score" else (1, "below")
            work = f"MovieLens 1M, 30% hidden: log loss of {attribute.column}"
            report(work, f"{ours:.4f}", f"{goal} the frequencies' {base:.4f}", ours < factor * base)
    print(diagnostics)
    hide_share(10)
    _, third = timed(model.impute)
    measured = f"{third:.1f} s at 10%, {seconds:.1f} s at 30%"
    report("MovieLens 1M: time to fill", measured, "at most 3 times as long", seconds <= 3 * third)


def financial(data):
    folder, con, copy = data / "relational/financial", duckdb.connect(), duckdb.connect()
    prmdb.load(con, *folder.glob("*.parquet"))
    model = prmdb.fit(con, kind="prm", schema=folder / "schema.toml")
    _, seconds = timed(lambda: model.sample(copy))
    dangling = sum(
        copy.sql(
            f"FROM {r.table} WHERE {r.columns[0]} NOT IN (SELECT {r.target_columns[0]} FROM {r.target})"
        ).shape[0]
        for r in model.fitted.layout.references
    )
    report("Sample financial: dangling references", f"{dangling} in {seconds:.1f} s", "0", dangling == 0)
    strongest = crossings(model)[:10]
    again = set(crossings(prmdb.fit(copy, kind="prm", schema=folder / "schema.toml")))
    kept = sum(pair in again for pair in strongest)
    report(
        "Sample financial: strongest cross-table edges",
        f"{kept} found again",
        f"all {len(strongest)}",
        kept == len(strongest),
    )
    for pair in strongest:
        if pair not in again:
            print("  not found:", " and ".join(sorted(pair)))


def crossings(model):
    """The pairs of columns that edges across references join, in either direction, strongest first."""
    ends = {
        (feature.name, cpd.name): frozenset(
            [feature.attribute.name if feature.attribute else feature.name, cpd.attribute.name]
        )
        for cpd in model.fitted.cpds
        for feature in cpd.features
        if feature.chain
    }
    return list(
        dict.fromkeys(
            ends[edge.parent, edge.child] for edge in model.edges if (edge.parent, edge.child) in ends
        )
    )


PARTS = {part.__name__: part for part in (hidden_cause, imputation, anomalies, movielens, financial)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    logging.getLogger("prmdb").setLevel(logging.ERROR)
    print(f"{'work':<52}{'measured':<34}goal")
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.data)


if __name__ == "__main__":
    main()
