"""The life of a deployed view."""

import shutil

import duckdb
import pytest
import sqlglot
from click.testing import CliRunner

import prmdb
from prmdb.cli import main
from prmdb.store import tables
from tests.serving.shop import assert_same, shop


def fit(con, target="order.stars", **options):
    return prmdb.fit(con, target, kind="lfl", effort="fast", rank=2, **options)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "template.duckdb"
    with shop(path) as con:
        model = fit(con)
        model.save("m")
        model.deploy("scores")
    return path


@pytest.fixture
def path(template, tmp_path):
    return shutil.copy(template, tmp_path / "prmdb.duckdb")


def check(con, view="scores"):
    assert_same(con.sql(f"FROM {view}").to_arrow_table(), prmdb.load_model(con, "m").predict(where="true"))


def test_the_view_follows_new_rows(path):
    with duckdb.connect(path) as con:
        con.execute("""INSERT INTO "order" VALUES (9000, 1, 'c''3', '2022-01-01', NULL)""")
        check(con)


def test_the_view_works_under_another_name_beside_tables_of_the_same_names(path):
    with duckdb.connect(path) as con:
        predicted = prmdb.load_model(con).predict(where="true")
    con = duckdb.connect()
    con.execute(f"""CREATE TABLE "order" (id INTEGER); ATTACH '{path}' AS other (READ_ONLY)""")
    assert_same(con.sql("FROM other.scores").to_arrow_table(), predicted)


def test_a_refit_moves_the_view_and_does_not_learn_from_it(path):
    with duckdb.connect(path) as con:
        before = con.sql("SELECT sum(p_5) FROM scores").fetchall()
        con.execute('UPDATE "order" SET stars = least(6 - stars, 4)')
        model = fit(con)
        model.save("m")
        assert "scores" not in model.fitted.layout.classes
        assert before and "p_5" not in con.table("scores").columns
        check(con)


def test_a_refit_of_another_target_is_refused_and_changes_nothing(path):
    with duckdb.connect(path) as con:
        with pytest.raises(prmdb.PrmdbError, match=r"scores serves order\.stars"):
            prmdb.fit(con, "item.drama", effort="fast").save("m")
        check(con)


def test_the_view_outlives_its_model(path):
    with duckdb.connect(path) as con:
        predicted = prmdb.load_model(con).predict(where="true")
        with prmdb.engines.duck.open_engine(con) as engine:
            tables.drop(engine, "m")
        assert_same(con.table("scores").to_arrow_table(), predicted)


def test_a_printed_query_fails_once_its_stored_weights_change(path):
    with duckdb.connect(path) as con:
        model = prmdb.load_model(con)
        query = model.sql()
        assert "VALUES" not in query
        assert_same(con.sql(query).to_arrow_table(), model.predict(where="true"))
        fit(con, seed=1).save("m")
        with pytest.raises(duckdb.Error, match="has changed"):
            con.sql(query).fetchall()
        assert_same(con.sql(model.sql()).to_arrow_table(), model.predict(where="true"))


def test_nothing_of_the_users_is_replaced_unasked(path):
    with duckdb.connect(path) as con:
        con.execute("CREATE VIEW mine AS SELECT 1; CREATE TABLE notes (a INTEGER)")
        model = prmdb.load_model(con)
        for view, replace in [("MINE", False), ("notes", True), ("order", True), (" ", True)]:
            with pytest.raises(prmdb.PrmdbError):
                model.deploy(view, replace=replace)
        model.deploy("mine", replace=True)
        check(con, "mine")


def test_the_commands(path):
    def run(*arguments):
        result = CliRunner().invoke(main, [arguments[0], str(path), *arguments[1:]])
        assert result.exit_code == 0, result.output
        return result.stdout

    run("deploy", "--view", "second")
    script, spark = run("sql", "--view", "third"), run("sql", "--dialect", "spark", "--view", "v")
    assert sqlglot.parse(spark, "spark")[-1].kind == "VIEW"
    with duckdb.connect(path) as con:
        con.execute(script)
        check(con, "second")
        check(con, "third")
