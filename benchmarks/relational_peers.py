"""Khiops, getML and Featuretools on one task. `relational.py` runs this with the peers' own Python:

    python -m venv PEERS
    PEERS/bin/pip install khiops getml featuretools lightgbm pyarrow 'setuptools<80' 'pandas<3'
    PEERS/bin/python benchmarks/relational_peers.py TOOL FOLDER

FOLDER holds the star that `relational_tasks.write_star` made. Each tool keeps its defaults. getML and Featuretools
feed LightGBM, stopped early on a fifth of the training rows. getML reports usage, so run it without a network.
"""

import atexit
import json
import sys
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss


def boosted(features, labels, train, test):
    features = features.set_axis(range(features.shape[1]), axis=1)
    features = features.astype(
        {c: "category" for c in features if not pd.api.types.is_numeric_dtype(features[c])}
    )
    rows = np.flatnonzero(train)
    learn, stop = np.split(rows, [len(rows) * 4 // 5])
    options = {
        "learning_rate": 0.05,
        "min_child_samples": 10,
        "colsample_bytree": 0.8,
        "n_jobs": 1,
        "verbose": -1,
    }
    trial = lightgbm.LGBMClassifier(n_estimators=2000, **options).fit(
        features.iloc[learn],
        labels.iloc[learn],
        eval_set=[(features.iloc[stop], labels.iloc[stop])],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    model = lightgbm.LGBMClassifier(n_estimators=trial.best_iteration_, **options)
    return model.fit(features[train], labels[train]).predict_proba(features[test])


def khiops(main, children, labels):
    import khiops.core
    from khiops.sklearn import KhiopsClassifier

    khiops.core.get_runner()  # Finding its engine is not timed.

    def star(rows):
        keys = main.key[rows]
        # It refuses an empty table, so each keeps its first row, which it ignores if no main row owns it.
        tables = {name: (c[c.key.isin(keys) | (c.index == 0)], ["key"]) for name, c in children.items()}
        return {"main_table": (main[rows], ["key"]), "additional_data_tables": tables}

    return lambda train, test: KhiopsClassifier().fit(star(train), labels[train]).predict_proba(star(test))


def getml(main, children, labels):
    import getml

    getml.engine.launch(launch_browser=False, quiet=True)
    atexit.register(getml.engine.shutdown)
    getml.engine.set_project(f"peer{time.time_ns()}")

    def frame(name, table):
        numbers = [c for c in table.select_dtypes("number") if c not in ("key", "target")]
        roles = {
            "join_key": ["key"],
            "numerical": numbers,
            "categorical": [c for c in table.select_dtypes("object") if c != "key"],
        }
        roles["target"] = ["target"] if "target" in table else []
        return getml.DataFrame.from_pandas(table, name, roles)

    def predict(train, test):
        own = main.assign(target=(labels == labels.mode()[0]).astype(float))
        population = frame("main", own)
        tables = {name: frame(name, child) for name, child in children.items()}
        model = getml.data.DataModel(population.to_placeholder())
        for name, table in tables.items():
            model.add(table.to_placeholder(name))
            model.population.join(getattr(model, name), on="key")
        learner = getml.feature_learning.FastProp(loss_function="CrossEntropyLoss", num_threads=1)
        pipeline = getml.Pipeline(data_model=model, feature_learners=[learner])
        pipeline.fit(frame("train", own[train]), tables, check=False)
        made = pd.DataFrame(pipeline.transform(population, tables))
        return boosted(pd.concat([made, main.select_dtypes("object")], axis=1), labels, train, test)

    return predict


def featuretools(main, children, labels):
    import featuretools

    found = {}

    def predict(train, test):
        if not found:  # Its features read no label, so all the folds share them.
            tables = {"main": (main.copy(), "key")}
            tables |= {name: (child.assign(row=range(len(child))), "row") for name, child in children.items()}
            links = [("main", "key", name, "key") for name in children]
            found["all"] = featuretools.dfs(tables, links, target_dataframe_name="main", max_depth=2)[0]
        return boosted(found["all"].loc[main.key].reset_index(drop=True), labels, train, test)

    return predict


def main():
    warnings.simplefilter("ignore")
    tool = {"khiops": khiops, "getml": getml, "featuretools": featuretools}[sys.argv[1]]
    folder = Path(sys.argv[2])
    table = pd.read_parquet(folder / "main.parquet")
    labels, folds = table.pop("label"), table.pop("fold")
    children = {path.stem: pd.read_parquet(path) for path in sorted(folder.glob("child*.parquet"))}
    predict = tool(table, {name: child for name, child in children.items() if len(child)}, labels)
    start = time.perf_counter()
    losses = [
        log_loss(labels[folds == k], predict(folds != k, folds == k)) for k in sorted(set(folds) - {-1})
    ]
    result = {"log_loss": np.mean(losses), "seconds": time.perf_counter() - start}
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
