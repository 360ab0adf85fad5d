"""Structure learning on one table sampled from a known network, beside pyAgrum's hill climbing.

    python benchmarks/structure.py DATA [--rows 20000 200000] [--threads 1]

DATA/networks holds NAME.bif.gz from the bnlearn repository, https://www.bnlearn.com/bnrepository/.
An edge is wrong if it is missing or extra, whatever its direction. pyAgrum's time leaves out its loading.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import duckdb
import pyagrum

import prmdb

NETWORKS = ["alarm", "hepar2", "hailfinder"]


def ours(con, threads):
    start = time.perf_counter()
    edges = prmdb.fit(con, kind="prm", threads=threads).edges
    seconds = time.perf_counter() - start
    return {frozenset(name.removeprefix("t.") for name in (e.parent, e.child)) for e in edges}, seconds


def hill_climbing(con, threads):
    with tempfile.TemporaryDirectory() as folder:
        con.table("t").write_csv(f"{folder}/rows.csv")
        learner = pyagrum.BNLearner(f"{folder}/rows.csv", ["?"], False)
    learner.useGreedyHillClimbing().useScoreBIC().useNoPrior().setNumberOfThreads(threads)
    start = time.perf_counter()
    arcs = learner.learnDAG().arcs()
    seconds = time.perf_counter() - start
    return {frozenset(map(learner.nameFromId, arc)) for arc in arcs}, seconds


def sampled(data, name, rows, seed=0):
    """A database with the table `t`, and the true edges."""
    network, con = prmdb.Network.read(data / "networks" / f"{name}.bif.gz"), duckdb.connect()
    columns = random.Random(seed).sample(list(network.states), len(network.states))  # Their order is a hint.
    con.from_arrow(network.sample(rows, seed).select(columns)).create("t")
    return con, set(map(frozenset, network.edges))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[20_000, 200_000])
    parser.add_argument("--threads", type=int, default=1, help="for both tools")
    options = parser.parse_args()
    ours(sampled(options.data, "alarm", 1000)[0], 1)  # Compile, or load, the kernels.
    print("network         rows   prmdb s  wrong   pyAgrum s  wrong   ratio")
    for rows in options.rows:
        for name in NETWORKS:
            con, truth = sampled(options.data, name, rows)
            (found, seconds) = ours(con, options.threads)
            (theirs, peer_seconds) = hill_climbing(con, options.threads)
            print(
                f"{name:<11}{rows:>9,}{seconds:>10.2f}{len(found ^ truth):>7}"
                f"{peer_seconds:>12.2f}{len(theirs ^ truth):>7}{peer_seconds / seconds:>8.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
