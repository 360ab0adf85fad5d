"""What-if queries, imputation, anomalies and export, on a random model whose answers can be enumerated."""

import copy

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

import prmdb
from prmdb.cli import main
from prmdb.settings.common import Settings
from prmdb.values import replace
from tests.inference import worlds
from tests.tables import database


@pytest.fixture
def case():
    random = np.random.default_rng(11)
    layout, tables = worlds.random_database(random)
    fitted = worlds.random_model(random, layout)
    for table, row, column in [("a", 0, "x"), ("c", 1, "x"), ("c", 3, "x"), ("b", 2, "y")]:
        tables[table][row][column] = None
    return prmdb.Model(worlds.connect(layout, tables), fitted, Settings(threads=1)), tables


def probabilities(table):
    return np.column_stack([table[f"p_{label}"] for label in range(worlds.LABELS)])


def test_predict_says_how_it_was_solved(case):
    model, tables = case
    found, expected = model.predict(target="c.x"), worlds.enumerate_posteriors(model.fitted, tables)
    assert found["id"].to_pylist() == [1, 3]
    assert probabilities(found) == pytest.approx(
        np.array([expected["c", 1, "x"], expected["c", 3, "x"]]), abs=1e-6
    )
    assert found.schema.metadata[b"prmdb.method"] == b"exact"


def test_what_if_equals_changing_the_database_and_changes_nothing(case):
    model, tables = case
    before = model.predict(target="c.x")
    supposed = model.what_if("a.x", 2, where="id = 0").what_if("b.x", None, where="id = 1")
    changed = copy.deepcopy(tables)
    changed["a"][0]["x"], changed["b"][1]["x"], changed["c"][0]["x"] = 2, None, None
    expected = worlds.enumerate_posteriors(model.fitted, changed)["c", 0, "x"]
    assert probabilities(supposed.predict(target="c.x", where="id = 0"))[0] == pytest.approx(
        expected, abs=1e-6
    )
    assert model.predict(target="c.x") == before


@pytest.mark.parametrize(
    ("column", "value", "where", "message"),
    [
        ("a.xx", 1, None, "Did you mean a.x"),
        ("a.x", 1.5, None, "does not fit a.x"),
        ("a.x", "1); DROP TABLE a; --", None, "does not fit a.x"),
        ("a.x", 1, "id = 99", "no row meets"),
        ("a.x", 1, "nothing > 1", "not a condition on a"),
        ("a.id", 1, None, "key"),
    ],
)
def test_a_bad_change_is_refused(case, column, value, where, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        case[0].what_if(column, value, where=where)


def test_impute_fills_each_gap_with_its_posterior_median(case):
    model, tables = case
    filled = model.impute()
    assert model.impute("filled") == {table: len(rows) for table, rows in tables.items()}
    for (table, row, column), expected in worlds.enumerate_posteriors(model.fitted, tables).items():
        found, median = filled[table].to_pylist()[row], np.argmax(expected.cumsum() >= 0.5)
        assert found[column] == median
        assert found[f"{column}_probability"] == pytest.approx(expected[median], abs=1e-6)
    assert filled["c"]["x_probability"].null_count == 3
    assert model.connection.sql("FROM filled.c").to_arrow_table() == filled["c"]
    assert model.connection.sql("SELECT count(x) FROM main.c").fetchall() == [(3,)]


def test_impute_destroys_nothing(case):
    model, _ = case
    model.connection.execute("CREATE SCHEMA filled; CREATE VIEW filled.c AS SELECT 1 AS mine")
    for into, overwrite, message in [
        ("MAIN", True, "cannot take"),
        ("filled", False, "exists"),
        ("filled", True, "View"),
    ]:
        with pytest.raises(prmdb.PrmdbError, match=message):
            model.impute(into, replace=overwrite)
    assert model.connection.sql("FROM duckdb_tables() WHERE schema_name = 'filled'").fetchall() == []


def test_anomalies_are_ranked_by_their_probability_given_all_else(case):
    model, tables = case
    found = model.anomalies(None).to_pylist()
    assert len(found) == 20 - 4
    assert [cell["probability"] for cell in found] == sorted(cell["probability"] for cell in found)
    some = model.anomalies(None, only=f"{found[0]['table']}.X").to_pylist()
    assert len(some) == sum((cell["table"], cell["column"]) == (found[0]["table"], "x") for cell in found) > 0
    table, row, column = found[0]["table"], int(found[0]["key"]), found[0]["column"]
    value, tables[table][row][column] = tables[table][row][column], None
    expected = worlds.enumerate_posteriors(model.fitted, tables)[table, row, column]
    assert (found[0]["value"], found[0]["probability"]) == (
        str(value),
        pytest.approx(expected[value], abs=0.01),
    )


def test_the_exported_ground_network_gives_pyagrum_the_same_posteriors(case, tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    model, tables = case
    model.network().write(tmp_path / "ground.bif")
    peer = pyagrum.LazyPropagation(pyagrum.loadBN(str(tmp_path / "ground.bif")))
    cells = {f"{t}_{row['id']}_{c}": row[c] for t, rows in tables.items() for row in rows for c in "xy"}
    peer.setEvidence({cell: str(value) for cell, value in cells.items() if value is not None})
    for (table, row, column), expected in worlds.enumerate_posteriors(model.fitted, tables).items():
        assert peer.posterior(f"{table}_{row}_{column}").tolist() == pytest.approx(expected, abs=1e-5)


def test_a_neighbourhood_has_every_edge_of_the_chosen_row(case):
    model, _ = case
    around = model.neighbourhood("id = 1", table="c")
    drawn = {(around.cells[parent].name, around.cells[child].name) for parent, child in around.edges}
    whole = set(model.network().edges)
    assert {edge for edge in whole if any(end.startswith("c[1]") for end in edge)} <= drawn <= whole
    assert {cell.name: cell.value for cell in around.cells if cell.chosen}["c[1].x"] is None


def test_a_model_of_one_column_is_refused(case):
    model, _ = case
    model.fitted = replace(model.fitted, kind="conditional")
    for task in (model.impute, model.anomalies, model.sample, model.network):
        with pytest.raises(prmdb.PrmdbError, match="needs a joint model"):
            task()


def test_the_commands_do_what_the_methods_do(case, tmp_path):
    model, _ = case
    model.save("joint")
    db = str(tmp_path / "db.duckdb")
    model.connection.execute(f"ATTACH '{db}'; COPY FROM DATABASE memory TO db; DETACH db")

    def run(command, *arguments):
        result = CliRunner().invoke(main, [command, db, *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    printed = run(
        "predict", "--target", "c.x", "--set", "a.x = '2' WHERE id = 0", "--hide", "c.x where id = 0"
    )
    expected = (
        model.what_if("a.x", 2, where="id = 0").what_if("c.x", None, where="id = 0").predict(target="c.x")
    )
    assert np.loadtxt(printed.splitlines()[1:], delimiter=",")[:, -3:] == pytest.approx(
        probabilities(expected)
    )
    assert run("anomalies", "--top", "2").splitlines()[0] == "table,key,column,value,expected,probability"
    assert 'label="x = ?"' in run("show", "--where", "id = 1", "--table", "c", "--format", "dot")
    assert "-->" in run("show", "--where", "id = 1", "--table", "c", "--format", "mermaid")
    assert "c[1].x" in run("show", "--where", "r1 IS NULL OR id = 1")
    assert "variable c_1_x" in run("show", "--format", "bif", "--where", "id = 1", "--table", "c")
    run("impute", "--into", "filled")
    run("sample", str(tmp_path / "out.duckdb"), "--scale", "3")
    assert {path.name for path in tmp_path.iterdir()} == {"db.duckdb", "out.duckdb"}


def test_a_table_filled_in_parts_equals_one_filled_whole(monkeypatch):
    """Only the last part has a gap in `b`."""
    monkeypatch.setattr("prmdb.tasks.impute._BYTES_PER_LABEL", 10**9)
    random, ids = np.random.default_rng(0), np.arange(2500)
    a = random.integers(3, size=2500)
    b = pa.array((a + (random.random(2500) < 0.2)) % 3, mask=ids > 2400)
    model = prmdb.fit(database(t={"id": ids, "a": pa.array(a, mask=ids % 7 == 0), "b": b}))
    assert model.impute("filled") == {"t": 2500}
    assert model.connection.sql("FROM filled.t").to_arrow_table() == model.impute()["t"]
