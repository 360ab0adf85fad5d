"""All posteriors for tables of evidence with 30% of cells hidden, beside pyAgrum.

    python benchmarks/inference.py DATA

DATA/networks holds NAME.bif.gz from the bnlearn repository, https://www.bnlearn.com/bnrepository/.
"""

import argparse
import gzip
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pyagrum
import pyarrow as pa

from prmdb.inference.network import Network

# Rows for prmdb, rows for pyAgrum, and the ratio of rows per second to reach.
SMALL = dict.fromkeys(["alarm", "hepar2", "hailfinder"], (100_000, 500, 100))
LARGE = dict.fromkeys(["andes", "pigs", "water", "munin1", "link"], (10, 10, 2))


def hide(table, share, seed):
    random = np.random.default_rng(seed)
    masks = {name: random.random(len(table)) < share for name in table.column_names}
    return pa.table(
        {name: table[name].take(pa.array(np.arange(len(table)), mask=masks[name])) for name in masks}
    )


def peer_posteriors(path, rows):
    """pyAgrum's posteriors of each row's hidden cells, and its seconds without loading."""
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "network.bif"
        plain.write_bytes(gzip.decompress(path.read_bytes()))
        network = pyagrum.loadBN(str(plain))
    start, answers = time.perf_counter(), []
    engine = pyagrum.LazyPropagation(network)
    for row in rows:
        engine.setEvidence({name: state for name, state in row.items() if state is not None})
        engine.makeInference()
        answers.append(
            {name: engine.posterior(name).tolist() for name, state in row.items() if state is None}
        )
    return answers, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "networks"
    for name in ("alarm", "water"):  # Compile, or load, the kernels of both routes.
        network = Network.read(folder / f"{name}.bif.gz")
        network.posteriors(hide(network.sample(5), 0.3, 0))
    print("network        rows  prmdb rows/s  pyAgrum rows/s   ratio  goal  difference (goal 1e-5)  method")
    for name, (count, peer_count, goal) in (SMALL | LARGE).items():
        path = folder / f"{name}.bif.gz"
        network = Network.read(path)
        rows = hide(network.sample(count, seed=1), 0.3, seed=2)
        start = time.perf_counter()
        ours = network.posteriors(rows)
        speed = count / (time.perf_counter() - start)
        theirs, seconds = peer_posteriors(path, rows[:peer_count].to_pylist())
        pairs = zip(ours[:peer_count].to_pylist(), theirs, strict=True)
        difference = max(np.abs(np.subtract(a[name], b[name])).max() for a, b in pairs for name in b)
        peer_speed, method = peer_count / seconds, ours.schema.metadata[b"prmdb.method"].decode()
        print(
            f"{name:<11}{count:>8,}{speed:>14,.0f}{peer_speed:>16,.1f}{speed / peer_speed:>8.1f}{goal:>6}"
            f"{difference:>24.1e}  {method}"
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Peak memory, with pyAgrum's: {peak:.2f} GB (goal 4)")


if __name__ == "__main__":
    main()
