"""What an LFL fit learns, and what it refuses."""

import numpy as np
import pytest

import prmdb
from prmdb.schema.statements import TableStatement
from prmdb.store.tables import encode
from tests.learn.lfl.dyad_worlds import chances, database, fit, hold_out, kin, log_loss, votes


def same_weights(one, other):
    parts = zip(encode(one.fitted)[1], encode(other.fitted)[1], strict=True)
    return all(a.keys.equals(b.keys) and np.array_equal(a.values, b.values) for a, b in parts)


@pytest.fixture(scope="module")
def ratings():
    con = votes()
    test = hold_out(con)
    return con, test, fit(con, rank=0, side_information=False).evaluate(test)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"components": 2},
        {"form": "label", "epochs": 40, "regularization": 1.5},
        {"form": "matrix"},
        {"base_class": True},
        {"objective": "mse"},
        {"fits": 2},
    ],
)
def test_latent_features_beat_the_simple_model(ratings, settings):
    con, test, simple = ratings
    assert simple.model["rmse"] < 0.92 * simple.baseline["rmse"]
    assert (
        fit(con, side_information=False, **settings).evaluate(test).model["rmse"]
        < 0.94 * simple.model["rmse"]
    )


def test_the_base_class_scores_zero(ratings):
    for term in fit(ratings[0], base_class=True).fitted.cpds[0].terms:
        table = (
            term.members.weights
            if hasattr(term, "members")
            else getattr(term, "scales", None) or term.weights
        )
        assert not table.values[:, 0].any()


def test_defaults_come_close_to_the_probabilities_that_made_the_data():
    random = np.random.default_rng(0)
    left, right = random.normal(size=(2, 120, 2))
    a, b = np.divmod(np.arange(120 * 120), 120)
    truth = 1 / (1 + np.exp(-2.5 * (left[a] * right[b]).sum(axis=1)))
    con = database({"like": {"user_id": a, "item_id": b, "liked": random.random(len(a)) < truth}})
    test = hold_out(con, "(7 * user_id + item_id) % 5 = 0", '"like"')
    found = prmdb.fit(con, "like.liked", kind="lfl").predict(test)["p_true"].to_numpy()
    truth = truth[(7 * a + b) % 5 == 0]
    assert np.abs(found - truth).mean() < np.abs(0.5 - truth).mean() / 3


@pytest.mark.parametrize("vectors", ["tied", "directed"])
def test_nominal_links_within_one_table(vectors):
    con = kin()
    test = hold_out(con, "(3 * a + b) % 5 = 0", "tie")
    model = fit(con, "tie.term", form="matrix", rank=8, epochs=60, vectors=vectors)
    assert model.evaluate(test).model["accuracy"] > 0.9
    latent = model.fitted.cpds[0].terms[-1]
    assert np.array_equal(latent.unmixed.weights.values, latent.right.weights.values) == (vectors == "tied")


@pytest.mark.parametrize("target", ["vote.score", "vote"])
def test_neither_threads_nor_row_order_change_the_model(target):
    con = votes(600, 150, 50_000)
    settings = {"epochs": 2, "pooling": True, "side_information": True}
    first = fit(con, target, threads=1, **settings)
    assert not same_weights(first, fit(con, target, seed=1, **settings))
    con.execute("CREATE OR REPLACE TABLE vote AS FROM vote ORDER BY hash(person_id, movie_id)")
    assert same_weights(first, fit(con, target, threads=3, **settings))


def test_dyads_on_disk_give_the_same_model(monkeypatch):
    con = votes(600, 150, 50_000)
    con.execute("CREATE OR REPLACE TABLE vote AS SELECT *, score + person_id % 3 > 4 AS hint FROM vote")
    in_memory = fit(con, epochs=2)
    monkeypatch.setattr("prmdb.learn.lfl.encode.STREAMED_ROWS", 8192)
    for module in ("read", "dyads"):
        monkeypatch.setattr(f"prmdb.learn.lfl.{module}.too_large", lambda *_: True)
    assert same_weights(in_memory, fit(con, epochs=2))


def test_unseen_members_are_predicted_from_their_attributes():
    con = votes()
    test = hold_out(con, "person_id < 25")
    assert log_loss(fit(con), test) < log_loss(fit(con, side_information=False), test) - 0.08


def test_a_dyads_own_attributes_count_but_noise_and_outcomes_do_not():
    con = votes()
    noise = ", ".join(f"CAST(hash(person_id, movie_id, {i}) % 9 AS INTEGER) AS noise{i}" for i in range(25))
    con.execute(
        f"""CREATE OR REPLACE TABLE vote AS SELECT *, {noise}, score AS tip,
        score + hash(movie_id, person_id) % 3 > 4 AS evening FROM vote"""
    )
    con.execute("UPDATE vote SET score = NULL, tip = NULL WHERE person_id = 1")
    test = hold_out(con)
    model = fit(con)
    assert {edge.parent for edge in model.edges if "person" not in edge.parent} == {
        "vote.movie",
        "vote.evening",
    }
    assert log_loss(model, test) < log_loss(fit(con, ignore="vote.evening"), test) - 0.05


def test_a_members_mood_on_the_day_is_learned():
    con = votes(count=7000)
    con.execute(
        """CREATE OR REPLACE TABLE vote AS SELECT person_id, movie_id, DATE '2020-01-01' + day AS voted_on,
            least(5, greatest(1, score + CAST(hash(person_id, day) % 3 AS INTEGER) - 1)) AS score
        FROM (SELECT *, CAST(hash(movie_id, person_id) % 3 AS INTEGER) AS day FROM vote)"""
    )
    test = hold_out(con)
    timed, timeless = (fit(con, effort="balanced", ignore=ignore) for ignore in ((), "vote.voted_on"))
    assert "vote.person in the same day" in [edge.parent for edge in timed.edges]
    assert log_loss(timed, test) < log_loss(timeless, test) - 0.05


def test_a_diverging_learning_rate_is_recovered_from(ratings):
    con, test, simple = ratings
    assert log_loss(fit(con, learning_rate=1e5), test) < simple.baseline["log_loss"]


def test_a_time_limit_returns_a_model(ratings):
    model = fit(ratings[0], time_limit=0, epochs=100_000)
    assert "The time limit ended training early." in model.summary.notes
    np.testing.assert_allclose(chances(model, ratings[1]).sum(axis=1), 1)


def test_rows_with_a_dangling_reference_are_counted():
    con = votes()
    con.execute("INSERT INTO vote VALUES (9999, 1, 3), (1, NULL, 3)")
    summary = fit(con).summary
    assert summary.rows == 5000
    assert any("2 row(s)" in note for note in summary.notes)


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_lopsided_tables_give_probabilities(seed):
    random = np.random.default_rng(seed)
    rows, people, items, labels = (
        int(random.choice(sizes)) for sizes in ([2, 5, 40], [1, 3, 50], [1, 2, 50], [2, 20])
    )
    label = np.r_[0, 1, random.integers(labels, size=rows - 2)]
    columns = {"user_id": random.integers(people, size=rows), "item_id": random.integers(items, size=rows)}
    con = database({"t": columns | {"y": label.astype(str) if seed % 2 else label}})
    for target in ("t.y", "t"):
        model = prmdb.fit(con, target, kind="lfl", effort="fast", epochs=3, pooling=True)
        np.testing.assert_allclose(chances(model, [{"user_id": 0, "item_id": 777}]).sum(), 1)
        model.update(1)
        model.fold_in(int(columns["user_id"][0]))
        assert np.isfinite(chances(model, "t")).all()


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("person.age", {}, "two references"),
        ("vote.score", {"vectors": "tied"}, "one table"),
        ("vote.score", {"form": "matrx"}, "Did you mean matrix"),
        ("vote.score", {"form": "label", "components": 2}, "has none"),
        ("vote.score", {"between": ["person", "film"]}, "no such reference"),
        ("vote.score", {"where": "false"}, "no row to learn from"),
        ("vote.score", {"rank": 1024, "form": "matrix", "memory": "500MB"}, "need a budget of"),
        ("vote", {"form": "label"}, "one form"),
    ],
)
def test_mistakes_are_named(ratings, target, settings, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        fit(ratings[0], target, **settings)


def test_squared_error_needs_ordered_labels():
    with pytest.raises(prmdb.PrmdbError, match="ordered labels"):
        fit(kin(), "tie.term", objective="mse")


def test_duplicate_members_are_refused():
    con = votes()
    con.execute("INSERT INTO person FROM person LIMIT 1")
    schema = prmdb.Schema({"vote": TableStatement(references={"person_id": "person.person_id"})})
    with pytest.raises(prmdb.PrmdbError, match="more than once"):
        fit(con, schema=schema)
