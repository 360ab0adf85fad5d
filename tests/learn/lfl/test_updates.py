"""Folding in, training on, and links without labels."""

import numpy as np
import pytest

from prmdb.kernels.alternate import improve
from prmdb.model.ranking import pair_matrix
from tests.learn.lfl.dyad_worlds import chances, database, fit, hold_out, log_loss, votes


def arrive(con, rows):
    con.from_arrow(rows).insert_into("vote")


@pytest.mark.parametrize("form", ["stereotype", "matrix"])
@pytest.mark.parametrize("table", ["person", "movie"])
def test_a_member_folded_in_is_predicted_as_well_as_by_a_new_fit(form, table):
    con = votes()
    new = f"{table}_id < 12"
    test, late = hold_out(con, f"{new} AND (person_id + movie_id) % 3 = 0"), hold_out(con, new)
    model = fit(con, form=form, side_information=False)
    others = f"NOT {new}"
    cold, before = log_loss(model, test), chances(model, where=others)
    arrive(con, late)
    model.fold_in()
    refitted = log_loss(fit(con, form=form, side_information=False), test)
    assert log_loss(model, test) < refitted + 0.06 < cold - 0.08
    np.testing.assert_allclose(chances(model, where=others), before, atol=1e-6)


def test_folding_in_a_known_member_follows_their_new_votes():
    con = votes()
    model = fit(con)
    con.execute("UPDATE vote SET score = 1 WHERE person_id = 3")
    model.fold_in(3)
    assert model.predict(where="person_id = 3")["expected"].to_numpy().mean() < 1.8


@pytest.mark.parametrize("settings", [{}, {"form": "matrix", "fits": 2}])
def test_training_on_learns_from_new_rows(settings):
    con = votes()
    test, late = hold_out(con), hold_out(con, "person_id < 20 OR hash(person_id, movie_id) % 2 = 0")
    model = fit(con, **settings)
    before = log_loss(model, test)
    arrive(con, late)
    model.update(6)
    assert log_loss(model, test) < min(before - 0.03, log_loss(fit(con, **settings), test) + 0.03)


def test_conjugate_gradients_reach_the_least_squares_vectors():
    random = np.random.default_rng(0)
    linked, partners = random.random((6, 50)) < 0.3, random.normal(size=(50, 16))
    spread, axes = np.linalg.eigh(partners.T @ partners)
    partners = partners @ axes
    links, vectors = pair_matrix(*np.nonzero(linked), linked.shape), np.zeros((6, 16), np.float32)
    fixed = [np.float32(array) for array in (partners, spread, np.full(6, 0.7))]
    for _ in range(30):
        improve(links.indptr, links.indices, vectors, *fixed, 2.0)
    for row, vector in zip(linked, vectors, strict=True):
        weighted = partners.T * (1 + 2 * row)
        np.testing.assert_allclose(
            vector, np.linalg.solve(weighted @ partners + 0.7 * np.eye(16), weighted @ row), atol=1e-4
        )


@pytest.fixture
def shop():
    """Customers buy half the goods of their own kind, and few others."""
    random = np.random.default_rng(0)
    alike = np.equal.outer(np.arange(200) % 4, np.arange(80) % 4)
    person, movie = np.nonzero(random.random(alike.shape) < np.where(alike, 0.5, 0.01))
    return database({"vote": {"person_id": person, "movie_id": movie}})


def share_alike(found):
    return np.mean(found["person_id"].to_numpy() % 4 == found["movie_id"].to_numpy() % 4)


def test_links_are_recommended_and_have_probabilities(shop):
    model = fit(shop, "vote")
    assert share_alike(model.recommend(top=3)) > 0.97
    pairs = "SELECT p.range AS person_id, m.range AS movie_id FROM range(200) p, range(80) m"
    found = model.predict(pairs)
    alike = found["person_id"].to_numpy() % 4 == found["movie_id"].to_numpy() % 4
    assert 0.35 < found["p_true"].to_numpy()[alike].mean() < 0.65
    assert found["p_true"].to_numpy()[~alike].mean() < 0.03


@pytest.mark.parametrize("method", ["fold_in", "update"])
def test_new_customers_get_recommendations(shop, method):
    late = hold_out(shop, "person_id < 8")
    model = fit(shop, "vote")
    arrive(shop, late)
    getattr(model, method)()
    assert share_alike(model.recommend(list(range(8)), top=3)) > 0.95
