"""Nominal links: which term one person uses for another, with a fifth of the pairs hidden."""

from typing import Any

import numpy as np
import pyarrow as pa

from prmdb.api import LFL
from prmdb.bench import generated
from prmdb.bench.experiment import Report, Request, probabilities
from prmdb.model.metrics import auc
from prmdb.schema.statements import Schema, TableStatement

PUBLISHED = {"MMSB": 0.9005, "IRM": 0.9310, "IBP": 0.9443}
PUBLISHED_LFL = 0.9475
FORMS: dict[str, dict[str, Any]] = {"LFL, a vector per label": {"form": "label"}, "LFL, defaults": {}}
SCHEMA = Schema({"kinship": TableStatement(references={"person_id": "person", "relative_id": "person"})})


def run(request: Request) -> Report:
    random, draws = np.random.default_rng(request.seed), request.draws or 3
    scores: dict[str, list[float]] = {method: [] for method in FORMS}
    with request.database("kinship", generated.kinship) as con:
        pairs = con.sql("FROM kinship ORDER BY person_id, relative_id").to_arrow_table()
        for _ in range(draws):
            hidden = random.permutation(len(pairs)) < len(pairs) // 5
            con.execute("DELETE FROM kinship")
            con.from_arrow(pairs.filter(~hidden)).insert_into("kinship")
            test = pairs.filter(hidden)
            for method, form in FORMS.items():
                model = LFL(**form, **request.options()).fit(con, "kinship.term", schema=SCHEMA)
                chances = probabilities(model.predict(test), model.labels)
                truth = np.equal.outer(test["term"].to_numpy(), np.array(list(model.labels), object))
                scores[method].append(auc(chances.ravel(), truth.ravel()))
    quoted = [
        {"method": f"{method} (quoted)", "auc": None, "published": value}
        for method, value in PUBLISHED.items()
    ]
    measured = [
        {"method": method, "auc": np.mean(aucs), "published": PUBLISHED_LFL}
        for method, aucs in scores.items()
    ]
    notes = [
        f"AUC is pooled over every (hidden pair, term), and is the mean of {draws} draw(s).",
        "The quoted methods were not run: their figures are the slides'.",
    ]
    return Report(pa.Table.from_pylist(quoted + measured), notes)
