"""Two threads against one in structure search and in inference. `lfl.py` does the same for LFL.

    python benchmarks/threads.py DATA

DATA/networks holds hepar2.bif.gz from the bnlearn repository, https://www.bnlearn.com/bnrepository/.
"""

import argparse
from functools import partial
from pathlib import Path

from inference import hide
from lfl_peers import timed
from structure import sampled

import prmdb


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    network = prmdb.Network.read(data / "networks/hepar2.bif.gz")
    works = {
        "search, 200,000 rows": partial(prmdb.fit, sampled(data, "hepar2", 200_000)[0], kind="prm"),
        "posteriors, 200,000 rows": partial(network.posteriors, hide(network.sample(200_000), 0.3, 0)),
    }
    for title, work in works.items():
        one, two = (timed(partial(work, threads=threads), 3)[1] for threads in (1, 2))
        print(f"{title:26}{one:6.2f} s on one thread,{two:6.2f} s on two: {one / two:.2f} times (goal 1.7)")


if __name__ == "__main__":
    main()
