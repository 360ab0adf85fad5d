"""Learned hierarchies: what they find, and that the model stays one joint distribution."""

import itertools
from graphlib import TopologicalSorter

import duckdb
import numpy as np
import pytest

import prmdb
from prmdb.arrays import softmax
from prmdb.engines.duck import open_engine
from prmdb.features.batch import fetch_batch
from prmdb.features.feature import own
from prmdb.features.rows import select_rows
from prmdb.inference.cells import Cells
from prmdb.inference.tempering import parents_alone
from prmdb.learn.hierarchy.structure import is_legal_model
from prmdb.values import replace
from tests.inference import worlds
from tests.learn.hierarchy.cinema import cinema, subclass_names
from tests.tables import database, shares

SCHEMA = {"vote": {"primary_key": ["person_id", "movie_id"], "roles": {"score": "ordinal"}}}


def fit(con, **options):
    return prmdb.fit(con, schema=prmdb.Schema(SCHEMA), **{"effort": "fast", "specialise": "movie"} | options)


@pytest.fixture(scope="module", params=["genre", "hidden"])
def planted(request):
    con, kind = cinema(tastes=request.param)
    return fit(con), kind, request.param


def test_planted_subclasses_are_found(planted):
    model, kind, tastes = planted
    names = subclass_names(model)
    assert model.kind == "hprm"
    assert not set(names[kind == 0]) & set(names[kind == 1])
    assert model.fitted.hierarchies[0].indicator.columns - {"movie_id"} == {"genre"} & {tastes}


@pytest.mark.parametrize("seed", range(3))
def test_no_subclass_is_found_where_there_is_none(seed):
    model = fit(cinema(seed, tastes="none")[0], kind="hprm", specialise=())
    assert (model.kind, model.fitted.hierarchies) == ("prm", ())


def test_one_taste_gives_indicator_rows_but_no_split_by_attribute():
    (hierarchy,) = fit(cinema(tastes="same")[0]).fitted.hierarchies
    assert hierarchy.indicator.columns == {"movie_id"}
    assert not any("like" in name for name in hierarchy.basic)


def test_a_parent_may_matter_in_one_subclass_only():
    random = np.random.default_rng(0)
    north, adult = random.random((2, 3000)) < 0.5
    bought = random.random(3000) < np.where(north, 0.1 + 0.8 * adult, 0.5)
    con = database(
        region={"region_id": np.arange(3000), "north": north},
        customer={"region_id": np.arange(3000), "adult": adult, "bought": bought},
    )
    schema = prmdb.Schema({"region": {"subclasses": "north"}})
    model = prmdb.fit(con, "customer.bought", kind="hprm", schema=schema, max_chain=0)
    rows = {"region_id": [north.argmax(), north.argmin()] * 2, "adult": [True, True, False, False]}
    assert model.predict(rows)["p_true"].to_pylist() == pytest.approx([0.9, 0.5, 0.1, 0.5], abs=0.05)


def test_the_ground_network_is_acyclic(planted):
    model = planted[0]
    assert is_legal_model(model.fitted.layout, model.fitted.cpds)
    around = model.neighbourhood("person_id = 0", table="vote")
    sorter = TopologicalSorter()
    for parent, child in around.edges:
        sorter.add(child, parent)
    sorter.prepare()
    assert any(around.cells[a].column == around.cells[b].column == "score" for a, b in around.edges)


def test_posteriors_equal_enumeration(planted):
    """Each way to fill three of a person's votes becomes a person of its own, scored by the features' SQL."""
    model = planted[0]
    con, score = model.connection, model.fitted.attribute("vote.score")
    votes = con.sql("SELECT movie_id, score FROM vote WHERE person_id = 0 ORDER BY 1").fetchnumpy()
    (adult,) = con.sql("SELECT adult FROM person WHERE person_id = 0").fetchall()[0]
    worlds = np.array(list(itertools.product([1, 2, 3], repeat=3)))
    scores = np.tile(votes["score"], (len(worlds), 1))
    scores[:, :3] = worlds
    copy = database(
        person={"person_id": np.arange(len(worlds)), "adult": [adult] * len(worlds)},
        movie=con.sql("FROM movie").fetchnumpy(),
        vote={
            "person_id": np.arange(len(worlds)).repeat(scores.shape[1]),
            "movie_id": np.tile(votes["movie_id"], len(worlds)),
            "score": scores.ravel(),
        },
    )
    with open_engine(copy) as engine:
        rows = select_rows(engine, model.fitted.layout, "vote")
        batch = fetch_batch(engine, model.fitted.layout, rows, [own(score), *model.fitted.features_of(score)])
    chances = softmax(model.fitted.scores(score, batch))[np.arange(batch.size), batch.codes(own(score))]
    weights = chances.reshape(scores.shape).prod(axis=1)
    expected = [np.bincount(column - 1, weights) / weights.sum() for column in worlds.T]
    plain = prmdb.Model(con, replace(model.fitted, correlations={}), model.settings)
    found = plain.predict(target="vote.score", where=f"person_id = 0 AND movie_id <= {votes['movie_id'][2]}")
    assert shares(found) == pytest.approx(np.array(expected), abs=1e-6)


def test_shares_kept_by_group_score_as_the_features_do(planted):
    fitted = planted[0].fitted
    score, rows = fitted.attribute("vote.score"), np.arange(300)
    with open_engine(planted[0].connection) as engine:
        cells = Cells(engine, fitted)
        found = parents_alone(cells, score, cells.rows("vote"), rows)
        batch = fetch_batch(engine, cells.layout, cells.rows("vote"), fitted.features_of(score))
    assert found == pytest.approx(fitted.scores(score, batch)[rows], abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_any_small_schema_gives_a_legal_model(seed):
    random = np.random.default_rng(seed)
    layout, tables = worlds.random_database(random, [(1, 2, 3), (8, 70, 400)][seed % 2])
    for table, reference in ((reference.table, reference.columns[0]) for reference in layout.references):
        for row in tables[table]:  # Peers agree, so that subclasses pay.
            row["x"] = row[reference] % 3 if row[reference] and random.random() < 0.7 else row["x"]
    worlds.hide(random, tables, 5)
    stated = {
        table: {
            "primary_key": "id",
            "time": "t" if cls.time else False,
            "references": {r.columns[0]: r.target for r in layout.references if r.table == table},
        }
        for table, cls in layout.classes.items()
    }
    stated["a"] |= {"subclasses": "kind"} if seed % 3 else {}
    model = prmdb.fit(worlds.connect(layout, tables), kind="hprm", schema=prmdb.Schema(stated), effort="fast")
    assert is_legal_model(model.fitted.layout, model.fitted.cpds)
    filled = model.impute()
    assert {filled[a.table][a.column].null_count for a in model.fitted.attributes} == {0}


def test_fresh_ids_leave_a_sampled_row_in_its_subclass():
    con, _ = cinema(tastes="none")
    con.execute("UPDATE vote SET score = 3 WHERE movie_id = 107")
    schema = prmdb.Schema({"movie": {"subclasses": {"star": {"where": {"movie_id": 107}}}}})
    prmdb.fit(con, kind="hprm", schema=schema, max_chain=0).sample(copy := duckdb.connect())
    assert len(copy.sql("SELECT 1 FROM vote GROUP BY movie_id HAVING avg(score) > 2.8").fetchall()) == 1


def test_the_papers_learner_takes_the_most_common_flag_combinations():
    con, _ = cinema()
    con.execute("UPDATE movie SET long = movie_id < 122, colour = movie_id NOT BETWEEN 118 AND 133")
    model = fit(con, kind="hprm", hierarchy="flags", subclasses=2, cpds="tables")
    assert model.fitted.hierarchies[0].basic == ["long & colour", "none", "other"]
    assert np.unique(subclass_names(model), return_counts=True)[1].tolist() == [18, 12, 10]
    assert any(edge.parent.startswith("median(vote.person.vote[movie.class = ") for edge in model.edges)


def test_flags_need_flags():
    with pytest.raises(prmdb.PrmdbError, match="two or more true-or-false columns"):
        fit(cinema(people=20)[0], kind="hprm", hierarchy="flags", specialise="person")
