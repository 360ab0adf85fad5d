"""Time every command, from a cold process and as a warm Python call, on generated databases of several shapes.

    python benchmarks/breadth.py [--rows 10000 1000000] [--shapes NAME ...] [--only TEXT ...] [--memory 4GB]

The baseline, `scan`, is DuckDB reading every column of every table. Memory is the command's peak.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from shapes import SHAPES

import prmdb

# A child's peak starts at its parent's, so a small process stands between.
LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
failed = subprocess.call([sys.executable, "-m", "prmdb", *sys.argv[1:]], stdout=subprocess.DEVNULL)
print("nan" if failed else time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


def command(*arguments):
    """Seconds and peak gigabytes of a fresh `prmdb` process."""
    done = subprocess.run(
        [sys.executable, "-c", LAUNCH, *map(str, arguments)], capture_output=True, text=True
    )
    if done.stdout.startswith("nan"):
        print(done.stderr[-600:], file=sys.stderr)
    return tuple(map(float, done.stdout.split()))


def steps(shape, target, folder):
    """Each step's name, its command's arguments, and the same as a call on a connection."""

    def fit(name, kind, target=target):
        arguments = ["fit", "--model", name, "--kind", kind, *(["--target", target] if target else [])]
        return f"fit {name}", arguments, lambda con, **limits: prmdb.fit(con, target, kind=kind, **limits)

    def use(name, verb, arguments, *given, **options):
        def call(con, **limits):
            getattr(prmdb.load_model(con, name, **limits), verb)(*given, **options)

        return f"{verb} {name}", [verb, "--model", name, *arguments], call

    out, table = ["--output", folder / "out.parquet"], target.split(".")[0]
    few = "person_id < 2" if shape == "votes" else f"hash({table}_id) % 1000 = 0"
    yield "schema", ["schema"], None
    for name in ["auto", "prm", *(["lfl"] if shape == "votes" else [])]:
        yield fit(name, name)
        yield use(name, "predict", out)
    yield fit("joint", "auto", None)
    options = ["--target", target, "--folds", 2]
    yield (
        "evaluate",
        ["evaluate", *options],
        lambda con, **limits: prmdb.evaluate(con, target, folds=2, **limits),
    )
    yield "show", ["show", "--model", "auto"], None
    yield use("auto", "explain", ["--where", few, *out], few)
    yield use("auto", "sql", [])
    yield use("auto", "deploy", ["--view", "scored"], "scored")
    yield use("auto", "report", ["--output", folder / "out.html"])
    yield use("joint", "impute", ["--into", "filled", "--replace"])
    yield use("joint", "anomalies", [])
    yield use("joint", "sample", [folder / "sample.duckdb", "--replace"])
    if shape == "votes":
        yield use("lfl", "recommend", out)
        yield use("lfl", "similar", ["--table", "item", "--for", 1], 1, table="item")


def timed(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def scan(con):
    for (table,) in con.sql("SHOW TABLES").fetchall():
        con.sql(f"SELECT max(COLUMNS(*)) FROM (SELECT hash(COLUMNS(*)) FROM {table})").fetchall()


def one_row(con, name, table):
    """The median seconds to score one new row with a loaded model."""
    model = prmdb.load_model(con, name)
    rows = con.sql(f"FROM {table} LIMIT 21").to_arrow_table()
    return sorted(timed(model.predict, rows[i : i + 1]) for i in range(len(rows)))[len(rows) // 2]


def measure(shape, rows, folder, options):
    path, target = folder / "db.duckdb", SHAPES[shape].target
    with duckdb.connect(path) as con:
        con.execute(SHAPES[shape].script(rows))
        print(f"\n{shape}, {rows:,} rows: scan {timed(scan, con):.3f} s\n{'':18}command s    GB  Python s")
    limits = {key: value for key in ("memory", "threads") if (value := getattr(options, key))}
    for name, (verb, *arguments), call in steps(shape, target, folder):
        if options.only and not any(text in name for text in options.only):
            continue
        flags = [text for key, value in limits.items() for text in (f"--{key}", value) if call]
        seconds, peak = command(verb, path, *arguments, *flags)
        warm = ""
        if call and not options.cold and seconds == seconds:
            with duckdb.connect(path) as con:
                warm = f"{timed(call, con, **limits):10.2f}"
                if verb == "predict":
                    warm += f"   one row {1000 * one_row(con, name.split()[1], target.split('.')[0]):.1f} ms"
        print(f"{name:18}{seconds:9.2f}{peak:6.2f}{warm}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 1_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--only", nargs="+", help="the steps whose names hold one of these texts")
    parser.add_argument("--cold", action="store_true", help="leave out the Python calls")
    parser.add_argument("--memory")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    logging.getLogger("prmdb").setLevel(logging.ERROR)
    print(f"--help: {min(command('--help')[0] for _ in range(3)):.2f} s")
    for rows in options.rows:
        for shape in options.shapes:
            with tempfile.TemporaryDirectory() as folder:
                measure(shape, rows, Path(folder), options)


if __name__ == "__main__":
    main()
