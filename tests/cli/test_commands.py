"""The main job through the command line."""

import json
import subprocess
import sys

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.commands import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo")
    output = run(f"demo {path}/demo.duckdb").stdout
    assert "mean days late of this customer's earlier bills" in output
    assert "loan.recovered" in output
    return path


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_every_output_holds_the_same_rows():
    printed = json.loads(run("predict demo.duckdb --format json").stdout)
    run("predict demo.duckdb --output out.parquet")
    run("predict demo.duckdb --output out.csv")
    assert [row["loan_id"] for row in printed] == list(range(3001, 3201))
    assert (
        pq.read_table("out.parquet").to_pylist()
        == printed
        == duckdb.sql("FROM 'out.csv'").to_arrow_table().to_pylist()
    )
    run("predict demo.duckdb --into scores")
    assert "exists" in run("predict demo.duckdb --into scores", 1).stderr
    with duckdb.connect("demo.duckdb") as con:
        assert con.sql("FROM scores").to_arrow_table().to_pylist() == printed
        con.execute("DROP TABLE scores")


def test_the_printed_schema_gives_the_same_model(folder):
    (folder / "schema.toml").write_text(run("schema demo.duckdb --toml").stdout)
    run("fit demo.duckdb --target LOAN.Status --schema schema.toml --store other.duckdb")
    assert run("show demo.duckdb --store other.duckdb").stdout == run("show demo.duckdb").stdout
    run("models demo.duckdb --store other.duckdb --drop loan_status")
    assert json.loads(run("models demo.duckdb --store other.duckdb --format json").stdout) == []


def test_evaluate_beats_the_baseline_on_later_rows():
    printed = run("evaluate demo.duckdb --target loan.status --split-at 2024-01-01 --format json").stdout
    scores = {row["measure"]: row for row in json.loads(printed)}
    assert scores["log_loss"]["model"] < 0.85 * scores["log_loss"]["baseline"]


def test_drawings_have_an_arrow_into_the_target():
    assert 'label="status"' in run("show demo.duckdb --format dot").stdout
    assert "-->|mean|" in run("show demo.duckdb --format mermaid").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit demo.duckdb --target loan.stauts", "Did you mean loan.status?"),
        ("fit demo.duckdb --target laon.status", "Did you mean loan?"),
        ("fit demo.duckdb --target status", "Did you mean loan.status?"),
        ("fit dmeo.duckdb", "Did you mean demo.duckdb?"),
        ("fit demo.duckdb --target loan.status --rank 3", "--kind lfl"),
        ("fit demo.duckdb --target loan.status --memory lots", "not a size"),
        ("predict demo.duckdb --model loan_stats", "Did you mean loan_status?"),
        ("predict demo.duckdb --rows missing.csv", "no such file"),
        ("predict demo.duckdb --output nowhere/out.csv", "does not exist"),
        ("predict demo.duckdb --target loan.amount", "predicts only loan.status"),
        ("explain demo.duckdb --where 'lon_id = 1'", "loan_id"),
        ("evaluate demo.duckdb --target loan.status --split-at soon", "not a date"),
    ],
)
def test_a_mistake_gets_one_message(line, message):
    result = run(line, 1)
    assert message in result.stderr
    assert not result.stdout


def test_users_text_cannot_steer_the_terminal():
    with duckdb.connect("odd.duckdb") as con:
        con.execute(
            "CREATE TABLE t AS SELECT i % 2 AS x, if(i % 2 = 0, e'\\x1b[2J', '[bold]') AS y FROM range(60) AS r(i)"
        )
    run("fit odd.duckdb --target t.y")
    printed = run("predict odd.duckdb --where true --format table").stdout
    assert "\x1b" not in printed
    assert "[bold]" in printed
    assert "holds other tables" in run("demo odd.duckdb", 1).stderr


def test_help_imports_nothing_heavy():
    heavy = "{'duckdb', 'numba', 'numpy', 'pyarrow', 'sqlglot'}"
    code = f"import sys, prmdb.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
