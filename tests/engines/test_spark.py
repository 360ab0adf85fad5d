"""What only Spark does: training on the executors, DataFrames, and the command line's `--spark`."""

import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import prmdb
from prmdb.cli import main
from prmdb.learn.lfl.dyads import Dyads
from prmdb.schema.statements import TableStatement
from prmdb.store import tables
from tests.engines.test_engines import NEW_ROWS, SCHEMA, fit
from tests.learn.lfl.dyad_worlds import votes
from tests.serving.shop import assert_same


@pytest.fixture(scope="module")
def model(cluster, reference):
    local = fit(reference, "lfl")
    return prmdb.Model(cluster, local.fitted, local.settings)


@pytest.mark.spark
@pytest.mark.parametrize("tied", [False, True])
def test_executors_train_the_model_that_threads_do(spark, monkeypatch, tied):
    """With the same grid, every step is the same, so the weights must be."""
    con, session = votes(), spark.newSession()
    con.execute(
        """CREATE OR REPLACE TABLE vote AS SELECT * REPLACE (nullif(score, person_id) AS score),
        score + person_id % 3 > 4 AS hint, TIMESTAMP '2020-01-01' + to_days(CAST(movie_id % 5 AS INT)) AS voted_at
        FROM vote"""
    )
    stated = {"references": {"person_id": "person", "movie_id": "person"}} if tied else {}
    schema = prmdb.Schema({"vote": TableStatement(**stated)})
    for table in ("person", "movie", "vote"):
        session.createDataFrame(con.table(table).to_arrow_table()).createTempView(table)
    monkeypatch.setattr(Dyads, "side", 2)
    monkeypatch.setattr("prmdb.learn.lfl.read.MOST_GATHERED", 0)
    monkeypatch.setattr("prmdb.learn.lfl.search.Search.challenge", lambda _, best, recipe: best)
    settings = {"form": "matrix", "vectors": "tied"} if tied else {"form": "stereotype", "pooling": True}
    learner = prmdb.LFL(rank=4, epochs=2, fits=1, **settings)
    theirs = learner.fit(con, "vote.score", schema=schema)
    monkeypatch.setattr("prmdb.learn.lfl.dyads.descend", None)
    ours = learner.fit(session, "vote.score", schema=schema)

    parents = {edge.parent for edge in ours.edges}
    assert "vote.hint" in parents and any("in the same day" in parent for parent in parents)
    for found, wanted in zip(*(tables.encode(one.fitted)[1] for one in (ours, theirs)), strict=True):
        assert found.keys.equals(wanted.keys)
        np.testing.assert_allclose(found.values, wanted.values, atol=1e-4)


@pytest.mark.spark
def test_a_dataframe_goes_in_and_one_comes_out_and_the_session_is_as_it_was(model, cluster, reference):
    found = model.predict(cluster.createDataFrame(NEW_ROWS))
    assert cluster.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    assert sorted(row[1] for row in cluster.sql("SHOW TABLES").collect()) == ["item", "order", "person"]
    assert_same(found.toArrow(), prmdb.Model(reference, model.fitted, model.settings).predict(NEW_ROWS))


@pytest.mark.spark
def test_what_is_not_offered_says_so(model, cluster, monkeypatch, tmp_path):
    monkeypatch.setattr("prmdb.learn.lfl.read.MOST_GATHERED", 0)
    calls = [
        model.impute,
        model.anomalies,
        model.sample,
        model.network,
        model.sql,
        model.report,
        model.recommend,
    ]
    calls += [lambda: model.deploy("view"), lambda: model.predict(collective=True)]
    calls += [lambda: prmdb.load(cluster, tmp_path), lambda: prmdb.fit(cluster, "order", schema=SCHEMA)]
    for call in calls:
        with pytest.raises(prmdb.PrmdbError, match=r"not (offered|trained) on Spark"):
            call()


@pytest.mark.spark
def test_the_command_line_reads_a_folder_and_writes_a_table_there(spark, monkeypatch, tmp_path):
    from pyspark.sql import SparkSession

    monkeypatch.setattr("prmdb.engines.sessions.start", lambda *_: spark.newSession())
    monkeypatch.setattr(SparkSession, "stop", lambda _: None)
    con = votes()
    con.execute("ALTER TABLE vote ALTER score TYPE DOUBLE USING score / 2")  # Such labels put dots in names.
    con.execute(
        f"UPDATE vote SET score = NULL WHERE person_id = 1; EXPORT DATABASE '{tmp_path}/db' (FORMAT parquet)"
    )

    def run(command, *options):
        shared = [
            str(tmp_path / "db"),
            "--spark",
            "spark://master:7077",
            "--store",
            str(tmp_path / "models.duckdb"),
        ]
        return CliRunner().invoke(main, [command, *shared, *options])

    assert run("fit", "--target", "vote.score", "--kind", "lfl", "--effort", "fast").exit_code == 0
    assert run("predict", "--into", "scores").exit_code == 0
    assert run("predict", "--output", str(tmp_path / "scores.parquet")).exit_code == 0
    wanted = prmdb.load_model(con, store=tmp_path / "models.duckdb").predict()
    for path in ("db/scores.parquet", "scores.parquet"):
        assert_same(pq.read_table(tmp_path / path), wanted)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "{folder}"], "is a folder"),
        (["fit", "{folder}", "--spark", "local"], "--store"),
        (["schema", __file__, "--spark", "local"], "folder of Parquet tables"),
        (["schema", "{folder}", "--spark", "local"], "pip install '.[spark]'"),
    ],
)
def test_mistakes_are_named_before_spark_starts(monkeypatch, tmp_path, arguments, message):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    result = CliRunner().invoke(main, [argument.format(folder=tmp_path) for argument in arguments])
    assert result.exit_code == 1 and message in result.output
