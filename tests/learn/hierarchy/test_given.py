"""Hierarchies that the schema states, and how `show` draws them."""

import duckdb
import numpy as np
import pytest
from click.testing import CliRunner

import prmdb
from prmdb.cli import main
from tests.learn.hierarchy.cinema import cinema, subclass_names
from tests.tables import shares

STATED = """
[tables.movie.subclasses]
star = { where = { movie_id = 100 }, is_a = "serious" }
epic = { where = { genre = "drama", long = true }, is_a = ["serious", "[big]"] }
drama = { where = { genre = ["drama", "tragedy"] }, is_a = "serious" }
farce = { where = { genre = "comedy", movie_id = { below = 130 } }, is_a = "[big]" }
"""


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    con, _ = cinema()
    con.execute(f"ATTACH '{folder}/cinema.duckdb'; COPY FROM DATABASE memory TO cinema; DETACH cinema")
    (folder / "schema.toml").write_text(STATED)
    options = ["--kind", "hprm", "--specialise", "movie", "--effort", "fast", "--target", "vote.score"]
    run("fit", folder / "cinema.duckdb", "--schema", folder / "schema.toml", *options)
    return folder / "cinema.duckdb"


@pytest.fixture
def model(path):
    with duckdb.connect(path) as con:
        con.begin()
        yield prmdb.load_model(con)


def test_the_first_match_wins_and_the_rest_is_other(model):
    model.connection.execute("INSERT INTO movie VALUES (1, 'western', true, true), (2, NULL, NULL, NULL)")
    movies = model.connection.sql("FROM movie").df().fillna({"long": False, "genre": ""})
    is_drama, is_farce = movies.genre == "drama", (movies.genre == "comedy") & (movies.movie_id < 130)
    tests = [movies.movie_id == 100, is_drama & movies.long, is_drama, is_farce]
    expected = np.select([test.to_numpy(bool) for test in tests], ["star", "epic", "drama", "farce"], "other")
    assert subclass_names(model).tolist() == expected.tolist()
    (hierarchy,) = model.fitted.hierarchies
    assert (hierarchy.codes("serious"), hierarchy.codes("[big]")) == ((0, 1, 2), (1, 3))
    assert shares(model.predict({"person_id": [0, 0], "movie_id": [1, 2]})).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("changed", "asked"), [("movie_id = 100", "movie_id > 100"), ("movie_id > 100", "movie_id = 100")]
)
def test_votes_inform_each_other_whichever_way_the_edge_points(model, changed, asked):
    (person,) = model.connection.sql("SELECT min(person_id) FROM vote WHERE movie_id = 100").fetchall()[0]
    dramas = f"person_id = {person} AND movie_id % 2 = 0"

    def expected(score):
        supposed = model.what_if("vote.score", score, where=f"{dramas} AND {changed}")
        return np.mean(supposed.predict(where=f"{dramas} AND {asked}")["expected"].to_numpy())

    assert expected(3) > expected(1) + 0.3


def test_show_draws_the_hierarchy_and_each_subclasses_parents(path):
    text, dot, mermaid = run("show", path), *(run("show", path, "--format", f) for f in ("dot", "mermaid"))
    assert "Subclasses of movie, as stated" in text
    assert "epic  genre is drama and long" in text and "epic  (see above)" in text and "[big]" in text
    assert "vote.score <- shares(vote.person.vote[movie.class = " in text
    assert dot.count("arrowtail=empty") == mermaid.count("|is a|") == 8
    assert "score [movie.class = 'epic']" in dot


@pytest.mark.parametrize(
    ("subclasses", "message"),
    [
        ("gnere", "Did you mean movie.genre"),
        ({"a": {"where": {"lnog": True}}}, "Did you mean movie.long"),
        ({"a": {"where": {"long": True}, "is_a": "b"}, "b": {"is_a": "a"}}, "a cycle, . is a . is a"),
        ({"a": {"where": {"long": True}, "is_a": "a"}}, "a cycle, a is a a"),
        ({"a": {"where": {"long": "yes"}}}, "Write true or false"),
        ({"a": {"where": {"movie_id": {"blow": 3}}}}, "below"),
        ({"a": {"where": {"genre": []}}}, "is empty"),
        ({"a": {"where": {"long": True}}, "b": {}}, "b has no rows"),
        ({"other": {"where": {"long": True}}}, "another name"),
    ],
)
def test_a_faulty_hierarchy_is_named(subclasses, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        prmdb.fit(cinema(people=5)[0], schema=prmdb.Schema({"movie": {"subclasses": subclasses}}))
