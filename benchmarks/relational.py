"""The conditional learner on eight multi-table tasks, beside Khiops, getML and Featuretools.

    python benchmarks/relational.py DATA [--effort fast balanced] [--tasks NAME ...] [--peers PEERS/bin/python]

Every tool runs on one thread, and is timed from tables in memory to predictions, over all the folds.
`relational_tasks.py` describes DATA, and `relational_peers.py` the peers' environment.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from relational_tasks import CUSTOM_LOG_LOSS, read_task

import prmdb
from prmdb.model.metrics import measures


def run(task, effort):
    """Mean scores over the folds, and the seconds that they all took."""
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
        found.append(
            measures(model.fitted.target.domain, p, codes)
            | {"bias": p[:, -1].mean() - np.mean(codes == p.shape[1] - 1)}
        )
    return {measure: np.mean([fold[measure] for fold in found]) for measure in found[0]}, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--effort", nargs="+", default=["fast", "balanced"])
    parser.add_argument("--tasks", nargs="+", default=list(CUSTOM_LOG_LOSS))
    options = parser.parse_args()
    run(read_task(options.data, "uw-cse"), "balanced")  # Compile the kernels.
    for effort in options.effort:
        ratios, total = [], 0.0
        print(f"{effort:12}  log loss  / custom  AUC or accuracy  mean p - rate  seconds")
        for name in options.tasks:
            scores, seconds = run(read_task(options.data, name), effort)
            ratios.append(scores["log_loss"] / CUSTOM_LOG_LOSS[name])
            total += seconds
            metric = scores.get("auc", scores["accuracy"])
            print(
                f"{name:12}{scores['log_loss']:10.3f}{ratios[-1]:10.2f}{metric:17.3f}{scores['bias']:15.3f}{seconds:9.1f}",
                flush=True,
            )
        print(f"{'all':22}{np.exp(np.mean(np.log(ratios))):10.3f}{total:41.1f}\n")


if __name__ == "__main__":
    main()
