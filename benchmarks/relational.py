"""The conditional learner on eight multi-table tasks, beside Khiops, getML and Featuretools.

    python benchmarks/relational.py DATA [--tools fast khiops] [--tasks NAME ...] [--peers PEERS/bin/python]

Every tool runs on one thread, and is timed from tables in memory to predictions, over all the folds. The peers'
joins are done for them, and not timed. `bias` is the mean probability of the last label less its true rate.
`relational_tasks.py` describes DATA, and `relational_peers.py` the peers' environment.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from relational_tasks import CUSTOM_LOG_LOSS, read_task, write_star

import prmdb
from prmdb.model.metrics import measures

EFFORTS, PEERS = ["fast", "balanced", "best"], ["khiops", "getml", "featuretools"]


def run(task, effort):
    """Mean scores over the folds, calibration over all their rows, and the seconds that they all took."""
    seconds, found = 0.0, []
    for truth in task.folds():
        start = time.perf_counter()
        target, schema = f"{task.table}.{task.column}", prmdb.Schema(task.schema)
        model = prmdb.fit(task.con, target, schema=schema, ignore=task.ignore, effort=effort, threads=1)
        predicted = model.predict()
        seconds += time.perf_counter() - start
        scored = truth.join(predicted, "key", task.key)
        p = np.column_stack([scored[column] for column in model.labels.values()])
        codes = np.array([list(model.labels).index(label) for label in scored["label"].to_pylist()])
        found.append((p, codes))
    domain = model.fitted.target.domain
    folds = [measures(domain, *fold) for fold in found]
    p, codes = map(np.concatenate, zip(*found, strict=True))
    return {measure: np.mean([fold[measure] for fold in folds]) for measure in folds[0]} | {
        "calibration_error": measures(domain, p, codes)["calibration_error"],
        "bias": p[:, -1].mean() - np.mean(codes == p.shape[1] - 1),
    }, seconds


def run_peer(task, tool, python):
    with tempfile.TemporaryDirectory() as folder:
        write_star(task, Path(folder))
        script = Path(__file__).with_name("relational_peers.py")
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "KHIOPS_PROC_NUMBER": "1"}
        one_thread["PATH"] = f"{Path(python).parent}:{os.environ['PATH']}"
        subprocess.run([python, script, tool, folder], env=one_thread, check=True, stdout=subprocess.DEVNULL)
        scores = json.loads(Path(folder, "result.json").read_text())
    return scores, scores["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tools", nargs="+", choices=EFFORTS + PEERS, default=EFFORTS[:2] + PEERS)
    parser.add_argument("--tasks", nargs="+", choices=CUSTOM_LOG_LOSS, default=list(CUSTOM_LOG_LOSS))
    parser.add_argument("--peers", metavar="PYTHON", help="without it, only prmdb runs")
    options = parser.parse_args()
    run(read_task(options.data, "uw-cse"), "balanced")  # Compile the kernels.
    for tool in [tool for tool in options.tools if options.peers or tool in EFFORTS]:
        ratios, total = [], 0.0
        print(f"{tool:12}  log loss  / custom  seconds")
        for name in options.tasks:
            task = read_task(options.data, name)
            scores, seconds = run(task, tool) if tool in EFFORTS else run_peer(task, tool, options.peers)
            ratios.append(scores["log_loss"] / CUSTOM_LOG_LOSS[name])
            total += seconds
            more = "  ".join(
                f"{key} {scores[key]:.3f}" for key in ("auc", "calibration_error", "bias") if key in scores
            )
            print(f"{name:12}{scores['log_loss']:10.3f}{ratios[-1]:10.2f}{seconds:9.1f}  {more}", flush=True)
        print(f"{'all':22}{np.exp(np.mean(np.log(ratios))):10.3f}{total:9.1f}\n")


if __name__ == "__main__":
    main()
