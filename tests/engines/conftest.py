"""Each engine over the same tables. Spark has two executor processes, and runs only with `-m spark`."""

import duckdb
import pytest

from prmdb.engines import sessions
from tests.serving.shop import shop

QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    pytest.importorskip("pyspark")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.driver.extraJavaOptions": QUICK_JAVA,
        "spark.executor.extraJavaOptions": QUICK_JAVA,
    }
    session = sessions.start("local-cluster[2,1,1024]", settings)
    yield session
    session.stop()


@pytest.fixture(scope="module")
def reference():
    """The tables in DuckDB, with no declared keys, since Spark has none."""
    con, source = duckdb.connect(config={"threads": 1}), shop()
    source.execute('UPDATE "order" SET stars = NULL WHERE id % 97 = 0')
    for table in ("person", "item", "order"):
        con.from_arrow(source.sql(f'FROM "{table}"').to_arrow_table()).create(f'"{table}"')
    return con


@pytest.fixture(scope="module", params=["duckdb", pytest.param("spark", marks=pytest.mark.spark)])
def database(request, reference):
    return reference.cursor() if request.param == "duckdb" else request.getfixturevalue("cluster")


@pytest.fixture(scope="module")
def cluster(spark, reference, tmp_path_factory):
    """The Spark session, with the reference's tables."""
    for table in ("person", "item", "order"):
        path = str(tmp_path_factory.mktemp(table) / "rows.parquet")
        reference.sql(f'FROM "{table}"').to_parquet(path)
        spark.read.parquet(path).repartition(2).localCheckpoint().createOrReplaceTempView(f"`{table}`")
    return spark
