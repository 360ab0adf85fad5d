"""Recommendations against scoring every pair, and the commands around them."""

import numpy as np
import pytest
from click.testing import CliRunner

import prmdb
from prmdb.bench import generated
from prmdb.cli import main
from prmdb.model.factors import Factors
from prmdb.model.ranking import best_partners, pair_matrix
from tests.learn.lfl.dyad_worlds import fit, kin, votes
from tests.tables import database


@pytest.fixture(scope="module")
def con():
    con = votes()
    con.execute("INSERT INTO person VALUES (900, 30, 'F'); INSERT INTO movie VALUES (900, true, true, true)")
    con.execute("INSERT INTO vote SELECT 900, movie_id, NULL FROM movie WHERE movie_id BETWEEN 2 AND 59")
    return con


@pytest.mark.parametrize(
    ("settings", "asked", "column"),
    [
        ({}, {}, "expected"),
        ({"form": "label"}, {"label": 1}, "p_1"),
        ({"form": "matrix"}, {"table": "movie"}, "expected"),
        ({"rank": 0}, {"where": "drama"}, "expected"),
        ({"target": "vote"}, {}, "p_true"),
    ],
)
def test_the_top_is_the_best_of_all_unseen_pairs(con, monkeypatch, settings, asked, column):
    monkeypatch.setattr("prmdb.model.ranking.TILE", 32)
    model = fit(con, **settings)
    pairs = "SELECT person_id, movie_id FROM person, movie WHERE " + asked.get("where", "true")
    scored = con.from_arrow(model.predict(f"{pairs} EXCEPT SELECT person_id, movie_id FROM vote"))
    first = asked.get("table", "person") + "_id"
    expected = scored.query(
        "scored",
        f"SELECT {first}, row_number() OVER (PARTITION BY {first} ORDER BY {column} DESC) AS rank, {column}"
        " FROM scored QUALIFY rank <= 5 ORDER BY ALL",
    ).to_arrow_table()
    found = model.recommend(top=5, **asked)
    assert found.column_names[0] == first
    for ours, theirs in zip([first, "rank", "score"], expected.columns, strict=True):
        np.testing.assert_allclose(found[ours], theirs, atol=1e-4)
    np.testing.assert_allclose(model.predict(found.select([0, 1]))[column], found["score"], atol=1e-4)


def test_ties_go_to_the_lower_code_and_short_lists_are_padded():
    biases = np.zeros((40, 3), np.float32)
    biases[30, 2] = 1
    factors = Factors((np.zeros((2, 3), np.float32), biases), (), np.zeros(3), np.zeros((1, 3)))
    barred = pair_matrix(np.array([0] + [1] * 38), np.array([1, *range(38)]), (2, 40))
    chosen, _ = best_partners(factors, 0, np.arange(2), np.arange(40), barred, np.arange(3.0), 4, 1)
    assert chosen.tolist() == [[30, 0, 2, 3], [38, 39, -1, -1]]


def test_within_one_table_a_row_is_not_its_own_partner():
    con = kin()
    con.execute("DELETE FROM tie WHERE a = 0 AND b < 4")
    model = fit(con, "tie.term")
    assert sorted(model.recommend(0, label="term1")["b"].to_pylist()) == [1, 2, 3]
    with pytest.raises(prmdb.PrmdbError, match="Give a label"):
        model.recommend()


def test_the_most_similar_row_is_a_twin():
    con = votes()
    con.execute("INSERT INTO movie SELECT * REPLACE (777 AS movie_id) FROM movie WHERE movie_id = 5")
    con.execute("INSERT INTO vote SELECT person_id, 777, score FROM vote WHERE movie_id = 5")
    found = fit(con, epochs=60, regularization=0.2).similar(5, table="movie", top=3)
    assert found["movie_id"][0].as_py() == 777
    assert found["rank"].to_pylist() == [1, 2, 3]


def test_chosen_ids_get_the_same_lists_as_everyone(con):
    model = fit(con)
    everyone = [row for row in model.recommend().to_pylist() if row["person_id"] in (3, 900)]
    some = model.recommend(["900", 3]).to_pylist()
    assert [row["movie_id"] for row in some] == [row["movie_id"] for row in everyone]
    assert len(some) == 13
    assert model.recommend(where="false").num_rows == 0


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"ids": "x'; --"}, "No person has"),
        ({"top": 0}, "top"),
        ({"table": "movi"}, "Did you mean movie"),
        ({"label": 9}, "no such label"),
        ({"where": "nope"}, "not a condition on movie"),
    ],
)
def test_mistakes_are_named(con, asked, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        fit(con).recommend(**asked)


def test_commands(tmp_path):
    path, con = str(tmp_path / "votes.duckdb"), votes()
    fit(con).save()
    con.execute(
        "INSERT INTO person VALUES (900, 30, 'F'); INSERT INTO vote SELECT 900, range, 1 FROM range(30)"
    )
    con.execute(f"ATTACH '{path}' AS file; COPY FROM DATABASE memory TO file; DETACH file")

    def run(command, *options):
        result = CliRunner().invoke(main, [command, path, *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [line.replace('"', "").split(",") for line in result.stdout.splitlines()]

    header, cold = run("recommend", "--for", "900", "--top", "1")
    assert header == ["person_id", "movie_id", "rank", "score"]
    for options in ([], ["--epochs", "2"]):
        run("update", *options)
        assert float(run("recommend", "--for", "900", "--top", "1")[1][3]) < float(cold[3]) - 0.5
    assert len(run("similar", "--table", "movie", "--for", "1", "--for", "2", "--top", "4")) == 9


def test_a_conditional_model_ranks_by_its_own_predictions():
    con = database(**generated.votes(np.random.default_rng(0), 150, 45, 4000))
    model = prmdb.fit(con, "vote.score", effort="fast")
    unseen = "SELECT 3 AS person_id, movie_id FROM movie ANTI JOIN (FROM vote WHERE person_id = 3) USING (movie_id)"
    wanted = model.predict(unseen).sort_by([("expected", "descending")])[:5]
    found = model.recommend(3, top=5)
    assert found["movie_id"].to_pylist() == wanted["movie_id"].to_pylist()
    np.testing.assert_allclose(found["score"], wanted["expected"], atol=1e-6)


def test_a_known_pair_needs_no_query_whatever_holds_it():
    con = database(**generated.votes(np.random.default_rng(0), 150, 45, 4000))
    model = prmdb.fit(con, "vote.score", kind="lfl", effort="fast")
    rows, wanted = con.sql("FROM vote LIMIT 3").to_arrow_table(), model.predict("FROM vote LIMIT 3")
    model.predict(rows)
    con.close()
    for given in (rows, rows.to_pandas(), rows.drop_columns("score").to_pylist()):
        found = model.predict(given)
        assert found.column_names == wanted.column_names
        np.testing.assert_allclose(found["expected"], wanted["expected"], atol=1e-5)
