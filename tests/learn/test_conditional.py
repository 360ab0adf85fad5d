"""The conditional learner, against the probabilities that generated the data."""

import numpy as np
import pytest

import prmdb
from prmdb.bench import generated
from tests.tables import coin, database, days, shares


def lender(seed=0, size=3000):
    """Returns the database, and the true chance of default of the last 500 loans, whose status is unknown."""
    random = np.random.default_rng(seed)
    account, late = random.integers(size, size=5 * size), random.normal(size=5 * size)
    amount, noise = random.normal(size=size), random.normal(size=(6, size))
    logits = amount + 3 * np.bincount(account, late, size) / np.maximum(
        np.bincount(account, minlength=size), 1
    )
    status = np.ma.array(coin(random, logits), mask=np.arange(size) >= size - 500)
    loan = {"loan_id": np.arange(size), "amount": amount, "bad": status} | {
        f"x{i}": x for i, x in enumerate(noise)
    }
    return database(loan=loan, bill={"loan_id": account, "late": late}), 1 / (1 + np.exp(-logits[-500:]))


def test_it_recovers_the_true_probabilities_and_names_their_causes():
    con, truth = lender()
    model = prmdb.fit(con, "loan.bad")
    assert np.abs(model.predict()["p_true"].to_numpy() - truth).mean() < 0.04
    assert {edge.parent for edge in model.edges[:2]} == {"mean(loan.bill.late)", "loan.amount"}


def test_a_pair_with_no_linear_effect_is_found():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 4000))
    con = database(t={"a": a, "b": b, "c": c, "y": coin(random, 2.5 * np.sign(a * b))})
    model = prmdb.fit(con, "t.y")
    assert model.edges[0].parent == "t.a × t.b"
    assert model.summary.held_out["log_loss"] < 0.36  # The truth has 0.27.


def test_a_numeric_target_gets_its_mean_and_an_interval():
    random = np.random.default_rng(0)
    x = random.normal(size=4000)
    y = 100 + 20 * x + 10 * random.normal(size=4000)
    con = database(t={"t_id": np.arange(4000), "x": x, "y": np.ma.array(y, mask=np.arange(4000) >= 3000)})
    found = prmdb.fit(con, "t.y").predict(interval=0.8)
    assert np.abs(found["expected"].to_numpy() - 100 - 20 * x[3000:]).mean() < 1.5
    assert (
        0.8 <= np.mean((found["low"].to_numpy() <= y[3000:]) & (y[3000:] <= found["high"].to_numpy())) < 0.95
    )


def test_whole_numbers_that_are_only_names_are_not_taken_as_ordered():
    random = np.random.default_rng(0)
    y = random.integers(8, size=1500)
    columns = {f"x{i}": 3.0 * (y == i) + random.normal(size=1500) for i in range(8)}
    assert prmdb.fit(database(t=columns | {"y": y}), "t.y").summary.held_out["log_loss"] < 0.4


def papers(known):
    random = np.random.default_rng(0)
    topic = random.integers(3, size=1500)
    a, b = random.integers(1500, size=(2, 14_000))
    linked = (a != b) & ((topic[a] == topic[b]) | (random.random(14_000) < 0.06))
    hint = np.where(random.random(1500) < 0.45, topic, random.integers(3, size=1500))
    con = database(
        paper={
            "paper_id": np.arange(1500),
            "hint": hint.astype(str),
            "topic": np.ma.array(topic.astype(str), mask=random.random(1500) > known),
        },
        cites={"citing": a[linked], "cited": b[linked]},
    )
    schema = prmdb.Schema({"cites": {"references": {"citing": "paper", "cited": "paper"}}})
    return con, schema, topic.astype(str)


def accuracy(found, truth):
    return np.mean(truth[found["paper_id"].to_numpy()] == found["prediction"].to_numpy())


def test_collective_prediction_gains_where_most_neighbours_are_unknown():
    con, schema, truth = papers(known=0.15)
    model = prmdb.fit(con, "paper.topic", schema=schema, effort="fast")
    assert accuracy(model.predict(collective=True), truth) > accuracy(model.predict(), truth) + 0.05 > 0.7


def test_a_bag_carries_what_no_aggregate_does():
    random = np.random.default_rng(0)
    fan = random.random(1200) < 0.5
    user = np.repeat(np.arange(1200), 12)
    item = random.integers(300, size=14_400)
    kept = (item % 2 == fan[user]) | (random.random(14_400) < 0.3)
    con = database(
        user={"user_id": np.arange(1200), "fan": fan},
        view={"user_id": user[kept], "page": item[kept].astype(str)},
    )
    model = prmdb.fit(con, "user.fan")
    assert model.edges[0].parent == "bag(user.view.page)"
    assert model.summary.held_out["auc"] > 0.9


def test_features_are_required_and_forbidden_by_name():
    con, _ = lender(size=1200)
    parents = [
        e.parent
        for e in prmdb.fit(con, "loan.bad", require="loan.x3", forbid="*loan.bill*", effort="fast").edges
    ]
    assert "loan.x3" in parents
    assert not any("bill" in parent for parent in parents)
    with pytest.raises(prmdb.PrmdbError, match=r"Did you mean mean\(loan.bill.late\)"):
        prmdb.fit(con, "loan.bad", require="mean(loan.bill.lat)")


def test_the_model_depends_on_neither_threads_nor_the_order_of_rows():
    con, _ = lender(size=1200)
    first = prmdb.fit(con, "loan.bad", threads=1).predict()
    con.execute(
        "CREATE OR REPLACE TABLE bill AS FROM bill ORDER BY late; CREATE OR REPLACE TABLE loan AS FROM loan ORDER BY x1"
    )
    second = prmdb.fit(con, "loan.bad", threads=2).predict().sort_by("loan_id")
    np.testing.assert_allclose(shares(first), shares(second), atol=1e-6)


def test_predictions_follow_a_drifting_rate():
    random = np.random.default_rng(0)
    day = np.sort(random.integers(2000, size=6000))
    y = np.ma.array(random.random(6000) < 0.3 + day / 4000, mask=day > 1900)
    con = database(t={"date": days(day), "x": random.normal(size=6000), "y": y})
    assert prmdb.fit(con, "t.y").predict()["p_true"].to_numpy().mean() == pytest.approx(0.79, abs=0.06)


def test_no_time_at_all_still_gives_a_model():
    con, _ = lender(size=1200)
    model = prmdb.fit(con, "loan.bad", time_limit=0)
    np.testing.assert_allclose(shares(model.predict()).sum(axis=1), 1)
    assert "The time limit ended the search early." in model.summary.notes


def test_latent_vectors_that_do_not_fit_the_budget_are_done_without(monkeypatch):
    monkeypatch.setattr("prmdb.learn.lfl.recipe.room", lambda settings: 1)
    con = database(**generated.votes(np.random.default_rng(0), 150, 45, 4000))
    with pytest.raises(prmdb.PrmdbError, match="need a budget of"):
        prmdb.fit(con, "vote.score", kind="lfl")
    scores = prmdb.fit(con, "vote.score", effort="fast").summary.held_out
    assert scores["log_loss"] < 0.95 * scores.baseline["log_loss"]
