"""LFL's terms score the same in memory, after saving, as SQL, and without a query."""

import numpy as np
import pyarrow as pa
import pytest

import prmdb
from prmdb.arrays import softmax
from prmdb.engines.duck import open_engine
from prmdb.engines.sql import Pipeline
from prmdb.features.batch import fetch_batch
from prmdb.features.query import Roots
from prmdb.features.rows import select_rows
from prmdb.model.scoring import ScoreQuery
from tests.learn.lfl.dyad_worlds import chances, fit, votes

KEYS = {
    "integer": "{}",
    "wide": "CAST({} AS BIGINT) * 123456789012345 - 5",
    "text": "'it''s ' || {}",
}


def world(keys):
    """Votes with a time and an attribute. Some members, and one that has no row, arrive after the fit."""
    con, key = votes(), KEYS[keys].format
    con.execute(
        f"""CREATE OR REPLACE TABLE person AS SELECT * REPLACE ({key("person_id")} AS person_id) FROM person;
        CREATE OR REPLACE TABLE vote AS SELECT {key("person_id")} AS person_id, movie_id, score,
            score + movie_id % 3 > 4 AS evening,
            CASE WHEN movie_id > 1 THEN TIMESTAMP '2020-01-01' + to_seconds(700 * (movie_id % 4)) END AS voted_at
        FROM vote"""
    )
    arrivals = f"""INSERT INTO person VALUES ({key(500)}, NULL, 'F');
        INSERT INTO movie VALUES (500, true, NULL, false);
        INSERT INTO vote (person_id, movie_id, voted_at) VALUES ({key(500)}, 500, now()), ({key(1)}, 500, NULL),
            ({key(501)}, 1, NULL), (NULL, 2, NULL), ({key(2)}, 3, '1999-01-01')"""
    return con, arrivals


def sql_chances(con, fitted):
    def stored(weights):
        lists = pa.FixedSizeListArray.from_arrays(weights.values.ravel(), weights.width).cast(
            pa.list_(pa.float32())
        )
        return engine.temporary(
            pa.table({"key" if weights.by_text else "id": weights.keys, "weights": lists})
        )

    with open_engine(con) as engine:
        pipeline = Pipeline()
        query = ScoreQuery(fitted.layout, Roots("vote", "vote"), pipeline, stored)
        scores, row = fitted.cpds[0].sql(query), query.keep("r.rowid")
        table = engine.fetch(
            pipeline.finish(f"SELECT {', '.join(scores)} FROM {query.source()} ORDER BY {row}")
        )
    return softmax(np.column_stack([column.to_numpy() for column in table.columns]))


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        ("integer", {"rank": 40}),
        ("wide", {"form": "label"}),
        ("text", {"form": "matrix", "fits": 2}),
        ("integer", {"rank": 0}),
    ],
)
def test_every_route_gives_the_same_probabilities(keys, settings):
    con, arrivals = world(keys)
    model = fit(con, effort="balanced", **settings | {"epochs": 3})
    kinds = {type(term).__name__ for term in model.fitted.cpds[0].terms}
    assert kinds >= {"TableTerm", "MemberTerm", "PeriodTerm"}
    con.execute(arrivals)
    expected = chances(model, where="true")
    np.testing.assert_allclose(sql_chances(con, model.fitted), expected, atol=1e-6)
    model.save()
    np.testing.assert_array_equal(chances(prmdb.load_model(con), where="true"), expected)

    pairs = con.sql("SELECT person_id, movie_id FROM vote LIMIT 5").to_arrow_table()
    by_query = model.predict(pairs, stream=True).read_all()
    assert model.predict(pairs).schema == by_query.schema
    con.close()  # The pairs are known, so nothing more may be read.
    for column in model.labels.values():
        np.testing.assert_allclose(model.predict(pairs)[column], by_query[column], atol=1e-6)


def test_scaled_terms_scale_their_scores():

    con, arrivals = world("integer")
    fitted = fit(con, effort="balanced", epochs=2).fitted
    con.execute(arrivals)
    with open_engine(con) as engine:
        batch = fetch_batch(
            engine, fitted.layout, select_rows(engine, fitted.layout, "vote"), fitted.cpds[0].features
        )
    terms = [term for term in fitted.cpds[0].terms if hasattr(term, "scaled")]
    assert len(terms) >= 4
    for term in terms:
        np.testing.assert_allclose(term.scaled(0.3).scores(batch), 0.3 * term.scores(batch), atol=1e-6)
