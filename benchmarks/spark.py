"""Spark with two executor processes against DuckDB: the same models, the driver's memory, and the costs.

    python benchmarks/spark.py agreement [--data DATA/ml-1m]
    python benchmarks/spark.py scaling [--rows 2000000 6000000]

Without --data, the votes are generated. It needs the extra `spark`, and Java 17.
"""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from lfl import report
from lfl_peers import timed

import prmdb
from prmdb.bench import generated
from prmdb.engines import sessions
from prmdb.engines.connections import open_engine
from prmdb.engines.sql import literal
from prmdb.schema.statements import TableStatement
from prmdb.store.tables import encode

CLUSTER, CORES = "local-cluster[2,1,1536]", 2
SCHEMA = prmdb.Schema({"vote": TableStatement(primary_key=("person_id", "movie_id"))})
KINDS = {"LFL": "lfl", "conditional": "auto", "PRM": "prm"}
MEMORY = "750MB"  # The driver's samples reach this budget's bounds within two million rows.
ESTIMATED_ROWS, ESTIMATED_CORES = 10**10, 64


def generate(con, people, movies, count):
    for table, columns in generated.votes(np.random.default_rng(0), people, movies, count).items():
        con.from_arrow(pa.table(columns)).create(table)


def export(con, folder):
    """Files of a few row groups each, so that both executors have some to read."""
    for table in ("person", "movie", "vote"):
        options = "FORMAT parquet, ROW_GROUP_SIZE 125000, ROW_GROUPS_PER_FILE 2"
        con.execute(f"COPY {table} TO {literal(str(folder / table))} ({options})")


def fit(database, kind, **settings):
    return timed(lambda: prmdb.fit(database, "vote.score", kind=kind, schema=SCHEMA, **settings), 1)


def agreement(data, votes, models, folder):
    con = duckdb.connect()
    if data:
        prmdb.load(con, data, dataset="movielens")
    else:
        generate(con, votes // 100, 1000, votes)
    tenth = "md5_number(person_id || ' ' || movie_id) % 10 = 0"
    test = con.sql(f"FROM vote WHERE {tenth}").to_arrow_table()
    con.execute(f"DELETE FROM vote WHERE {tenth}")
    export(con, folder)
    with sessions.connect(CLUSTER, folder) as spark:
        for title in models:
            kind = KINDS[title]
            (ours, seconds), (theirs, local) = fit(spark, kind), fit(con, kind)
            note = f"Spark {seconds:.0f} s, DuckDB {local:.1f} s"
            if kind == "prm":
                edges = [{(edge.parent, edge.child) for edge in model.edges} for model in (ours, theirs)]
                report(f"PRM: edges that differ, of {len(edges[1])}", len(edges[0] ^ edges[1]), 0, note=note)
                report("PRM: largest difference in a log probability", difference(ours, theirs), 1e-5)
                continue
            ours.save(store=(store := folder / ".models.duckdb"))
            measure = "rmse" if kind == "lfl" else "log_loss"
            a, b = (model.evaluate(test)[measure] for model in (prmdb.load_model(con, store=store), theirs))
            gap, goal = (abs(a - b), 0.005) if kind == "lfl" else (abs(a / b - 1), 0.01)
            report(f"{title}: gap in {measure}", gap, goal, note=f"{a:.4f} against {b:.4f}; {note}")


def difference(ours, theirs):
    found, wanted = (encode(model.fitted)[1] for model in (ours, theirs))
    if [part.keys for part in found] != [part.keys for part in wanted]:
        return np.inf
    return max(np.abs(a.values - b.values).max() for a, b in zip(found, wanted, strict=True))


def write_votes(rows, folder):
    generate(con := duckdb.connect(), 10_000, 2000, rows)
    export(con, folder)


def measure(models, folder):
    """In a process of its own: the seconds of each piece of work, and the driver's peak memory after it."""
    found = {}

    def record(work, seconds):
        found[work] = seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    with sessions.connect(CLUSTER, folder) as spark:
        with open_engine(spark) as engine:
            record(
                "one small query",
                timed(lambda: engine.fetch("SELECT age, count(*) FROM person GROUP BY 1"), 15)[1],
            )
        fit(spark, "lfl", effort="fast", memory=MEMORY, epochs=1)  # Starts the workers, and compiles.
        for title in models:
            model, seconds = fit(spark, KINDS[title], effort="fast", memory=MEMORY)
            record(f"{title} fit", seconds)
            if not model.fitted.joint:
                predictions = model.predict(where="TRUE").write.format("noop").mode("append")
                record(f"{title} predict", timed(predictions.save, 1)[1])
    return found


def apart(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def scaling(sizes, models, folder):
    runs = []
    for rows in sizes:
        (tables := folder / str(rows)).mkdir()
        apart(write_votes, rows, tables)
        runs.append(apart(measure, models, tables))
        for work, (seconds, peak) in runs[-1].items():
            print(
                f"{rows:>12,} rows  {work:20}{seconds:8.2f} s   driver's Python so far {peak:5.0f} MB",
                flush=True,
            )
    peaks = [max(peak for _, peak in run.values()) for run in runs]
    report(f"Driver's peak at {sizes[-1] / sizes[0]:g} times the rows, as a ratio", peaks[-1] / peaks[0], 1.1)
    print(
        f"\nFixed and per-row costs, and an ESTIMATE for {ESTIMATED_ROWS:,} rows on {ESTIMATED_CORES} cores:"
    )
    for work in list(runs[0])[1:]:
        slope, fixed = np.polyfit(sizes, [run[work][0] for run in runs], 1)
        if slope <= 0:
            print(f"{work:20}the sizes are too close, or the machine too busy, to tell")
            continue
        hours = (fixed + slope * CORES * ESTIMATED_ROWS / ESTIMATED_CORES) / 3600
        print(
            f"{work:20}{fixed:7.1f} s + {slope * CORES * 1e6:6.2f} core-microseconds a row: {hours:6.2f} hours"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["agreement", "scaling"])
    parser.add_argument("--data", type=Path, help="a MovieLens folder, for agreement")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[2_000_000, 6_000_000], help="two sizes or more"
    )
    parser.add_argument("--votes", type=int, default=300_000, help="how many to generate, for agreement")
    parser.add_argument("--models", nargs="+", choices=KINDS, default=list(KINDS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "agreement":
            agreement(arguments.data, arguments.votes, arguments.models, Path(folder))
        else:
            scaling(arguments.rows, arguments.models, Path(folder))


if __name__ == "__main__":
    main()
