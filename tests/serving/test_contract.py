"""Every kind of model gives the same probabilities from SQL as from predict."""

import subprocess
from functools import cache

import numpy as np
import pytest

import prmdb
from prmdb.api import Model
from prmdb.schema.statements import TableStatement
from prmdb.settings.common import Settings
from prmdb.values import replace
from tests.inference import worlds
from tests.postgres import copy_tables, needs_postgres, new_database
from tests.serving.shop import assert_same, shop

UNDATED = prmdb.Schema({table: TableStatement(time=False) for table in ("order", "person")})
MODELS = {
    "conditional in time": ("order.stars", {}),
    "conditional by fold": ("order.stars", {"schema": UNDATED}),
    "conditional on text": ("person.tier", {"schema": UNDATED}),
    "conditional on bins": ("item.price", {"schema": UNDATED}),
    "lfl": ("order.stars", {"kind": "lfl", "rank": 4}),
    "links": ("order", {}),
    "prm with children": ("person.tier", {"kind": "prm", "schema": UNDATED}),
    "prm in time": ("order.stars", {"kind": "prm"}),
    "hprm": ("order.stars", {"kind": "hprm", "schema": UNDATED}),
}

NOISY_EXP = """CREATE FUNCTION public.exp(x float8) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RAISE NOTICE ''exp was called''; RETURN pg_catalog.exp(x); END'"""


@cache
def fitted(title):
    """A model, on a database that has since gained rows and an unknown target."""
    target, options = MODELS[title]
    con = shop()
    model = prmdb.fit(con, target, effort="fast", **options)
    con.execute("INSERT INTO person VALUES (900, 44, 'A', '2020-05-05')")
    con.execute("INSERT INTO item VALUES ('new', true, false, 17)")
    con.execute(
        """INSERT INTO "order" VALUES (9000, 900, 'c''2', '2021-02-01', 5), (9001, 3, 'new', '2021-02-02', 4)"""
    )
    table, _, column = target.partition(".")
    row = {"order": "id = 9000", "person": '"Person ID" = 900', "item": "code = 'new'"}[table]
    if column:
        con.execute(f'UPDATE "{table}" SET {column} = NULL WHERE {row}')
    return model, model.predict(where=None if model.fitted.joint else "true")


@pytest.mark.parametrize("title", MODELS)
def test_duckdb_equals_predict(title):
    model, predicted = fitted(title)
    con = model.connection
    served = con.sql(model.sql()).to_arrow_table()
    assert_same(served, predicted)
    assert served.schema.types == predicted.schema.types
    assert len(served) == len(con.table(f'"{model.target.split(".")[0]}"'))
    model.deploy("served")
    assert_same(con.table("served").to_arrow_table(), predicted)
    con.execute("DROP VIEW served")


@needs_postgres
@pytest.mark.parametrize("title", MODELS)
def test_postgres_equals_predict(title):
    model, predicted = fitted(title)
    with new_database() as (url, cursor):
        copy_tables(model.connection, cursor)
        cursor.execute("ANALYZE")
        cursor.execute("SET jit = off")
        model.deploy("Served View", to=url)
        for query in ('SELECT * FROM "Served View"', model.sql("postgres")):
            cursor.execute(query)
            assert_same(cursor.fetch_arrow_table(), predicted)


@needs_postgres
def test_postgres_computes_each_score_once_and_finds_one_row_by_its_index():
    model, _ = fitted("lfl")
    with new_database() as (url, cursor):
        copy_tables(model.connection, cursor)
        for statement in ('CREATE UNIQUE INDEX ON "order" (id)', "ANALYZE", NOISY_EXP):
            cursor.execute(statement)
        script = f"""SET search_path = public, pg_catalog; {model.sql("postgres", view="v")}
            EXPLAIN ANALYZE SELECT * FROM v WHERE id = 9000"""
        plan = subprocess.check_output(["psql", url], input=script, stderr=subprocess.STDOUT, text=True)
    assert plan.count("exp was called") == len(model.labels)
    assert "Index Scan using order_id_idx" in plan


def test_a_collective_model_says_what_its_query_lacks(caplog):
    model, plain = fitted("conditional by fold")
    collective = Model(model.connection, replace(model.fitted, settings={"collective": True}), Settings())
    assert_same(model.connection.sql(collective.sql()).to_arrow_table(), plain)
    assert_same(collective.predict(where="true", collective=False), plain)
    protected = next(f for f in model.fitted.features_of(model.fitted.target) if f.protected)
    assert "equals predict --no-collective" in caplog.text and protected.group_name in caplog.text


@needs_postgres
def test_postgres_view_replaces_only_its_own_kind():
    model, _ = fitted("lfl")
    with new_database() as (url, cursor):
        copy_tables(model.connection, cursor)
        cursor.execute("CREATE VIEW mine AS SELECT 1 AS one")
        with pytest.raises(prmdb.PrmdbError, match="--replace"):
            model.deploy("mine", to=url)
        with pytest.raises(prmdb.PrmdbError, match="not a view"):
            model.deploy("item", to=url, replace=True)
        model.deploy("mine", to=url, replace=True)
        model.deploy("mine", to=url)


def random_world(seed):
    """A random joint model, and one unknown cell of its database."""
    random = np.random.default_rng(seed)
    layout, tables = worlds.random_database(random)
    joint = worlds.random_model(random, layout)
    ((table, row, column),) = worlds.hide(random, tables, 1)
    return joint, tables, (table, row, column)


@pytest.mark.parametrize("seed", range(12))
def test_a_joint_query_equals_enumeration(seed):
    joint, tables, cell = random_world(seed)
    model = Model(worlds.connect(joint.layout, tables), joint, Settings())
    query = model.sql(target=f"{cell[0]}.{cell[2]}")
    found = model.connection.sql(f"SELECT p_0, p_1, p_2 FROM ({query}) WHERE id = {cell[1]}").fetchall()
    np.testing.assert_allclose(found, [worlds.enumerate_posteriors(joint, tables)[cell]], atol=1e-6)


@pytest.mark.parametrize("seed", range(12, 16))
def test_a_joint_query_discounts_children_as_predict_does(seed):
    joint, tables, (table, _, column) = random_world(seed)
    target = f"{table}.{column}"
    model = Model(
        worlds.connect(joint.layout, tables), replace(joint, correlations={target: 0.3}), Settings()
    )
    assert_same(model.connection.sql(model.sql(target=target)).to_arrow_table(), model.predict(target=target))
