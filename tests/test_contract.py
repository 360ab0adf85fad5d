"""What every kind of model promises."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import prmdb
from tests.tables import database, shares

LABELS = np.array(["1", "01", "a", "A", "NULL", ""])
KINDS = ["auto", "prm", "hprm", "lfl"]


def shop():
    random = np.random.default_rng(0)
    user, item = np.divmod(random.choice(4800, 2400, replace=False), 60)
    size = random.normal(size=2400)
    label = np.where(random.random(2400) < 0.7, user % 2 + 2 * (item % 3), random.integers(6, size=2400))
    return database(
        user={"user_id": np.arange(80), "tier": np.arange(80) % 2 == 0},
        item={"item_id": np.arange(60), "kind": (np.arange(60) % 3).astype(str)},
        sale={
            "sale_id": np.arange(2400),
            "user_id": user,
            "item_id": item,
            "size": size,
            "label": np.ma.array(LABELS[label], mask=np.arange(2400) < 40),
        },
    )


@cache
def fitted(kind):
    return prmdb.fit(shop(), "sale.label", kind=kind, effort="fast", threads=1)


@pytest.fixture(params=KINDS)
def model(request):
    found = fitted(request.param)
    found.connection.execute("BEGIN")
    yield found
    found.connection.execute("ROLLBACK")


def test_awkward_labels_stay_themselves(model):
    found = model.predict()
    assert model.labels == {
        "": "p_empty",
        "01": "p_01",
        "1": "p_1",
        "A": "p_A",
        "NULL": "p_NULL",
        "a": "p_a_2",
    }
    assert found.column_names == ["sale_id", "prediction", "probability", *model.labels.values()]
    np.testing.assert_allclose(shares(found).sum(axis=1), 1)
    stored = model.connection.sql(
        "SELECT user_id % 2 + 2 * (item_id % 3) FROM sale WHERE label IS NULL"
    ).fetchall()
    assert np.mean(LABELS[np.ravel(stored)] == found["prediction"].to_numpy()) > 0.9


def test_a_saved_model_predicts_the_same(model):
    model.save("it's")
    loaded = prmdb.load_model(model.connection, "IT'S")
    assert loaded.predict().equals(model.predict())
    assert (loaded.edges, loaded.summary) == (model.edges, model.summary)


def test_a_seed_gives_the_same_model_on_two_threads(model):
    again = prmdb.fit(
        model.connection,
        "sale.label",
        kind={"conditional": "auto"}.get(model.kind, model.kind),
        effort="fast",
        threads=2,
    )
    np.testing.assert_allclose(shares(again.predict()), shares(model.predict()), atol=1e-6)


def test_contributions_sum_to_the_log_odds(model):
    for options in ({}, {"top": 1, "label": "A"}):
        sums = (
            model.explain(**options)
            .group_by(["sale_id", "probability"], use_threads=False)
            .aggregate([("contribution", "sum")])
            .sort_by("sale_id")
        )
        p = model.predict()["p_A" if options else "probability"].to_numpy()
        np.testing.assert_allclose(sums["contribution_sum"], np.log(p / (1 - p)), atol=1e-9)


def test_new_rows_come_back_in_order_whatever_holds_them(model, tmp_path):
    rows = pa.table({"sale_id": [9002, 9001], "user_id": [3, 999], "item_id": [4, 5], "size": [0.5, None]})
    wanted = model.predict(rows)
    assert wanted["sale_id"].to_pylist() == [9002, 9001]
    model.connection.from_arrow(rows).create("new")
    (tmp_path / "new.csv").write_text("Sale ID;userId;ITEM_ID;size\n9002;3;4;0,5\n9001;999;5;\n")
    as_text = rows.set_column(1, "user_id", pa.array(["3", "999"]))
    for given in (
        rows.to_pandas(),
        rows.to_pylist(),
        as_text,
        "NEW",
        "SELECT * FROM new",
        model.connection.table("new"),
        tmp_path / "new.csv",
    ):
        np.testing.assert_allclose(shares(model.predict(given)), shares(wanted), atol=1e-6)
    assert model.predict(rows, stream=True).read_all().equals(wanted)


@pytest.mark.parametrize(
    "rows",
    [{"user_id": ["x7"], "item_id": [1]}, {"user_id": [1.5], "item_id": [1]}, {"other": [1]}, "sael", 3],
)
def test_rows_that_do_not_fit_are_refused(model, rows):
    with pytest.raises(prmdb.PrmdbError):
        model.predict(rows)


@pytest.mark.parametrize("change", ["DROP COLUMN item_id", "ALTER item_id TYPE VARCHAR"])
def test_a_column_changed_since_the_fit_is_named(model, change):
    model.connection.execute(f"ALTER TABLE sale {change}")
    with pytest.raises(prmdb.PrmdbError, match=r"sale\.item_id"):
        model.predict()


def test_labelled_rows_are_scored_as_their_predictions_are(model):
    rows = pa.table({"sale_id": [9001, 9002], "user_id": [2, 3], "item_id": [4, 5], "label": ["a", ""]})
    found = model.predict(rows)
    assert model.evaluate(rows)["log_loss"] == pytest.approx(
        -np.log([found["p_a_2"][0].as_py(), found["p_empty"][1].as_py()]).mean()
    )


def test_the_feature_table_equals_its_sql():
    model = fitted("auto")
    found = model.features()
    assert found.equals(model.connection.sql(model.features_sql() + " ORDER BY 1").to_arrow_table())
    assert (
        found["sale.user.tier"][0].as_py()
        == model.connection.sql("SELECT (user_id % 2 = 0)::VARCHAR FROM sale").fetchall()[0][0]
    )


def state(con):
    objects = "SELECT table_catalog, table_name FROM information_schema.tables ORDER BY ALL"
    return con.sql(objects).fetchall(), con.sql(
        "SELECT name, value FROM duckdb_settings() ORDER BY 1"
    ).fetchall()


@pytest.mark.parametrize("kind", KINDS)
def test_a_callers_connection_comes_back_as_it_was(kind, monkeypatch):
    con = shop().execute("BEGIN; CREATE TABLE mine AS SELECT 1 AS x")
    before = state(con)
    prmdb.fit(con, "sale.label", kind=kind, effort="fast", threads=2, memory="1GB").predict()
    for wrong in (
        {"where": "nope > 1"},
        {"where": "true); DROP TABLE mine; --"},
        {"ignore": "sale.nope"},
        {"sed": 1},
    ):
        with pytest.raises(prmdb.PrmdbError):
            prmdb.fit(con, "sale.label", kind=kind, **wrong)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        prmdb.fit(con, "sale.label", kind=kind, threads=2)
    assert state(con) == before
    assert con.execute("COMMIT").sql("FROM mine").fetchall() == [(1,)]


def test_fits_work_in_two_threads():
    with ThreadPoolExecutor(2) as pool:
        models = list(
            pool.map(lambda kind: prmdb.fit(shop(), "sale.label", kind=kind, effort="fast", threads=2), KINDS)
        )
    for kind, found in zip(KINDS, models, strict=True):
        np.testing.assert_allclose(shares(found.predict()), shares(fitted(kind).predict()), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_works_after_fork():
    wanted = prmdb.fit(shop(), "sale.label", effort="fast", threads=2).edges
    gc.collect()  # DuckDB aborts a child that frees a connection of its parent.
    if not (child := os.fork()):
        os._exit(prmdb.fit(shop(), "sale.label", effort="fast", threads=2).edges != wanted)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE prmdb.models SET format = 2", "format 2"),
        ("UPDATE prmdb.models SET definition = definition[:200]", "damaged"),
        ("DELETE FROM prmdb.weights WHERE part = 1", "damaged"),
        ("UPDATE prmdb.weights SET weights = ['nan'::FLOAT] || weights[2:]", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, damage, message):
    model.save()
    model.connection.execute(damage)
    with pytest.raises(prmdb.PrmdbError, match=message):
        prmdb.load_model(model.connection)


def test_a_read_only_database_keeps_its_models_in_a_store(tmp_path):
    with duckdb.connect(tmp_path / "prmdb.duckdb") as con:
        con.execute("CREATE TABLE t AS SELECT i % 2 AS x, i % 2 = 0 AS y FROM range(100) AS r(i)")
    con = duckdb.connect(tmp_path / "prmdb.duckdb", read_only=True)
    model = prmdb.fit(con, "t.y")
    with pytest.raises(prmdb.PrmdbError, match="read-only"):
        model.save()
    model.save(store=tmp_path / "models.duckdb")
    assert prmdb.load_model(con, store=tmp_path / "models.duckdb").predict({"x": [0, 1]})[
        "prediction"
    ].to_pylist() == [True, False]
