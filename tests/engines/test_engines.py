"""One suite for every engine. Known values are the oracle for SQL, and DuckDB's models for the others'."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import prmdb
from prmdb.engines.connections import open_engine
from prmdb.engines.sql import literal
from prmdb.schema.statements import TableStatement
from prmdb.store import tables
from prmdb.store.places import open_store
from tests.serving.shop import assert_same

SCHEMA = prmdb.Schema(
    {
        "item": TableStatement(primary_key="code"),
        "order": TableStatement(primary_key="id", references={"code": "item"}),
    }
)
KINDS = {
    "prm": {"max_chain": 1},
    "hprm": {"max_chain": 1},
    "auto": {},
    "lfl": {"rank": 4, "epochs": 6, "form": "stereotype"},
}
NEW_ROWS = pa.table({"id": [9001, 9002], "person id": ["3", "777"], "code": ["c'1", "c'2"]})


def fit(database, kind, **settings):
    return prmdb.fit(
        database, "order.stars", kind=kind, schema=SCHEMA, effort="fast", **KINDS[kind] | settings
    )


def arrow(rows):
    return rows if isinstance(rows, pa.Table) else rows.toArrow()


@pytest.fixture(scope="module")
def lfl(database):
    return fit(database, "lfl")


def test_expressions_mean_the_same(database):
    text = "${spark.master} \\n 'a' \"b\" `c` {d} \0"
    known = {
        literal(text): text,
        "7 / 2": 3.5,
        "7 // 2": 3,
        "([10, 20, 30])[1]": 10,
        "list_inner_product(([1e0, 2e0, 3e0])[2:3], [10e0, 100e0])": 320,
        "EXTRACT(EPOCH FROM DATE '1970-01-02')": 86_400,
        "EXTRACT(ISODOW FROM DATE '2024-01-07')": 7,
        "isfinite(CAST('nan' AS DOUBLE))": False,
        "hash(-1, 'a') >= 0": True,
        "ascii(md5('a'))": ord("0"),
    }
    with open_engine(database) as engine:
        assert engine.row(f"SELECT {', '.join(known)}") == list(known.values())


def test_a_temporary_relation_keeps_its_numbers_and_ends_with_its_scope(database):
    with open_engine(database) as engine:
        with engine.scope():
            given = engine.temporary(pa.table({"a": np.arange(50), "b c": np.arange(50)}))
            table = engine.temporary(
                f'SELECT t.* REPLACE (-a AS "b c"), row_number() OVER () AS n FROM {given} AS t'
            )
            assert engine.row(f'SELECT count(DISTINCT n), max(n), sum("b c") FROM {table}') == [50, 50, -1225]
            assert sum(map(len, engine.stream(f"SELECT a FROM {table}", 16))) == 50
            assert sorted(engine.tables()) == ["item", "order", "person"]
        with pytest.raises(prmdb.PrmdbError, match=table):
            engine.describe(f"FROM {table}")


def test_types_have_one_spelling(database):
    with open_engine(database) as engine:
        found = engine.tables()
    assert list(found["item"].columns.values()) == ["VARCHAR", "BOOLEAN", "BOOLEAN", "DOUBLE"]
    assert list(found["person"].columns.values()) == ["INTEGER", "INTEGER", "VARCHAR", "DATE"]
    assert found["order"].columns["placed_at"] == "TIMESTAMP"


@pytest.mark.parametrize("where", ["nothing = 1", "true) OR (true", "true; DROP VIEW person"])
def test_a_wrong_condition_is_named(lfl, where):
    with pytest.raises(prmdb.PrmdbError, match="is not a condition on order"):
        lfl.predict(where=where)


@pytest.mark.parametrize("kind", ["prm", "hprm"])
def test_joint_models_have_the_same_structure_and_tables(database, reference, kind):
    ours, theirs = fit(database, kind), fit(reference, kind)
    assert any(edge.parent.count(".") > 1 for edge in ours.edges)
    assert [(edge.parent, edge.child) for edge in ours.edges] == [(e.parent, e.child) for e in theirs.edges]
    for found, wanted in zip(*(tables.encode(model.fitted)[1] for model in (ours, theirs)), strict=True):
        assert found.keys.equals(wanted.keys)
        np.testing.assert_allclose(found.values, wanted.values, atol=1e-4)


@pytest.mark.parametrize("kind", ["prm", "auto"])
def test_a_model_moves_here_and_predicts_the_same(database, reference, kind, tmp_path):
    theirs = fit(reference, kind)
    theirs.save(store=tmp_path / "models.duckdb")
    ours = prmdb.load_model(database, store=tmp_path / "models.duckdb")
    asked = {"target": "item.comedy", "where": "code = 'c''3'"} if kind == "prm" else {"interval": 0.8}
    found, wanted = arrow(ours.predict(**asked)), theirs.predict(**asked)
    assert len(found) == len(wanted)
    assert_same(found, wanted)
    if kind == "auto":
        for bound in ("low", "high"):
            assert found.sort_by("id")[bound] == wanted.sort_by("id")[bound]


def test_a_conditional_model_beats_the_baseline_and_moves_to_duckdb(database, reference, tmp_path):
    model = fit(database, "auto", where="id % 4 > 0")
    model.save(store=tmp_path / "models.duckdb")
    moved = prmdb.load_model(reference, store=tmp_path / "models.duckdb")
    scores = moved.evaluate('FROM "order" WHERE id % 4 = 0')
    assert scores["log_loss"] < 0.9 * scores.baseline["log_loss"]


def test_new_rows_are_converted_and_streamed(lfl, reference):
    found = lfl.predict(NEW_ROWS, stream=True).read_all()
    assert len(found) == 2
    assert_same(found, prmdb.Model(reference, lfl.fitted, lfl.settings).predict(NEW_ROWS))


def test_recommendations_are_the_same(lfl, reference):
    assert lfl.recommend([1, 2], top=3) == fit(reference, "lfl").recommend([1, 2], top=3)


def test_saving_replaces_and_dropping_removes(database, lfl):
    for name in ("It's mine", "IT'S MINE"):
        lfl.save(name)
    loaded = prmdb.load_model(database)
    assert loaded.name == "IT'S MINE"
    assert tables.weight_rows(tables.encode(loaded.fitted)[1]) == tables.weight_rows(
        tables.encode(lfl.fitted)[1]
    )
    with open_store(database, None, write=True) as place:
        tables.drop(place, "it's mine")
        assert not len(tables.listing(place))


def test_cross_validation_scores_the_later_half(database):
    scores = prmdb.evaluate(
        database, "order.stars", kind="lfl", schema=SCHEMA, effort="fast", folds=2, **KINDS["lfl"]
    )
    assert 1000 < scores.rows < 1150
    assert scores["log_loss"] < 0.9 * scores.baseline["log_loss"]


def test_importing_the_package_leaves_spark_alone():
    code = "import sys, prmdb, prmdb.cli; prmdb.fit; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
