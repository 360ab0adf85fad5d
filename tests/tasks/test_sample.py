import duckdb
import numpy as np
import pyarrow as pa
import pytest

import prmdb
from tests.tables import database, days


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Each segment of customers buys its own category, and a purchase's amount follows the customer's region."""
    random, con = np.random.default_rng(0), duckdb.connect()
    segment, region = random.integers(2, size=(2, 300))
    customer = np.arange(300).repeat(np.where(np.arange(300) < 30, 40, 4))
    liked = np.where(random.random(len(customer)) < 0.9, segment[customer], 1 - segment[customer])
    source = {
        "c": {"i": np.arange(300), "segment": segment, "region": region},
        "p": {"i": customer, "j": 2 * random.integers(50, size=len(customer)) + liked,
              "amount": (random.lognormal(3 + region[customer], 0.3)).round(2)},
    }  # fmt: skip
    for name, columns in source.items():
        con.register(name, pa.table(columns))
    con.execute("""
        CREATE TABLE customer (code VARCHAR PRIMARY KEY, segment ENUM('a', 'b'), region BOOLEAN, notes VARCHAR,
            sponsor VARCHAR);
        INSERT INTO customer SELECT 'secret' || i, ['a', 'b'][segment + 1], region, 'a note about customer ' || i,
            CASE WHEN i > 9 THEN 'secret' || i // 10 END FROM c;
        CREATE TABLE product (id UUID PRIMARY KEY, category VARCHAR, tags VARCHAR, launched DATE);
        INSERT INTO product SELECT md5('secret' || j), 'k' || j % 2, ['x|y', 'y|z', 'x', 'z|x'][j // 2 % 4 + 1],
            CASE WHEN j % 5 > 0 THEN DATE '2020-01-01' + CAST(j * 9 AS INTEGER) END FROM range(100) AS t(j);
        CREATE TABLE card (owner VARCHAR PRIMARY KEY REFERENCES customer, gold BOOLEAN);
        INSERT INTO card SELECT 'secret' || i, i % 4 = 0 FROM range(0, 300, 2) AS t(i);
        CREATE TABLE purchase (buyer VARCHAR REFERENCES customer, item UUID REFERENCES product, amount DECIMAL(8, 2),
            PRIMARY KEY (buyer, item));
        INSERT INTO purchase SELECT 'secret' || i, md5('secret' || j), min(amount) FROM p GROUP BY i, j ORDER BY i, j
    """)
    for name in source:
        con.unregister(name)
    (schema := tmp_path_factory.mktemp("schema") / "s.toml").write_text(
        "tables.customer.references.sponsor = 'customer'"
    )
    return prmdb.fit(con, kind="prm", schema=schema, effort="fast")


def value(con, query):
    return con.execute(query).fetchall()[0][0]


JOINED = "purchase JOIN customer ON buyer = code JOIN product ON item = product.id"


@pytest.mark.parametrize(("scale", "blocks"), [(0.4, 1), (1, 1), (2.5, 1), (3.5, 3)])
def test_a_sample_keeps_the_schema_the_references_and_the_dependencies(model, scale, blocks, monkeypatch):
    real, copy = model.connection, duckdb.connect()
    if blocks > 1:
        monkeypatch.setattr("prmdb.tasks.sample.BYTES_PER_CELL", 10**9)
    counts = model.sample(copy, scale=scale)
    for table, key in [
        ("customer", "code"),
        ("product", "id"),
        ("card", "owner"),
        ("purchase", "(buyer, item)"),
    ]:
        assert copy.sql(f"FROM {table}").types == real.sql(f"FROM {table}").types
        count = f"SELECT count(*) FROM {table}"
        assert value(copy, count) == pytest.approx(scale * value(real, count), rel=0.08)
        assert (
            counts[table] == value(copy, count) == value(copy, f"SELECT count(DISTINCT {key}) FROM {table}")
        )
    assert value(copy, f"SELECT count(*) FROM {JOINED}") == value(copy, "SELECT count(*) FROM purchase")
    for table, column in [("card", "owner"), ("customer", "sponsor")]:
        assert (
            value(copy, f"SELECT count(*) FROM {table} WHERE {column} NOT IN (SELECT code FROM customer)")
            == 0
        )
    for statistic, tolerance in [
        (f"SELECT avg(CAST((segment = 'a') = (category = 'k0') AS INTEGER)) FROM {JOINED}", 0.1),
        (f"SELECT corr(CAST(region AS INTEGER), ln(amount)) FROM {JOINED}", 0.1),
        (
            "SELECT avg(CAST(n > 15 AS INTEGER)) FROM (SELECT count(*) AS n FROM purchase GROUP BY buyer)",
            0.03,
        ),
        ("SELECT count(launched) / count(*) FROM product", 0.15),
    ]:
        assert value(copy, statistic) == pytest.approx(value(real, statistic), abs=tolerance)
    assert value(copy, "SELECT count(DISTINCT amount) FROM purchase") > 100


def test_a_sample_copies_no_ids_or_text_and_follows_its_seed(model):
    tables = model.sample(seed=1)
    assert tables == model.sample(seed=1) != model.sample(seed=2)
    assert "secret" not in str(tables["customer"].to_pylist() + tables["purchase"].to_pylist())
    assert tables["customer"]["notes"].null_count == 300
    real = model.connection.sql("FROM product").to_arrow_table()
    assert not set(tables["product"]["id"].to_pylist()) & set(real["id"].to_pylist())


def test_a_sample_overwrites_nothing_unless_told_to(model, tmp_path):
    (path := tmp_path / "out.duckdb").write_text("mine")
    with pytest.raises(prmdb.PrmdbError, match="exists already"):
        model.sample(path)
    with pytest.raises(prmdb.PrmdbError, match="memory budget"):
        model.sample(scale=1e6)
    assert path.read_text() == "mine"
    with pytest.raises(prmdb.PrmdbError, match="exists already"):
        model.sample(model.connection.cursor())
    with pytest.raises(prmdb.PrmdbError, match="the model reads"):
        model.sample(model.connection)
    model.sample(path, replace=True)
    assert list(tmp_path.iterdir()) == [path]
    assert value(duckdb.connect(path), "SELECT count(*) FROM prmdb.keys WHERE table_name = 'purchase'") == 3


def test_a_list_is_filled_with_a_list(model):
    filled = model.what_if("product.tags", None, where="launched IS NULL").impute()["product"]
    assert set(filled["tags"].to_pylist()) == {"x|y", "y|z", "x", "z|x"}


def test_rows_that_depend_on_many_earlier_ones_are_drawn_by_period(budget):
    budget(200_000_000)
    random, shop = np.random.default_rng(0), np.arange(12_000) % 30
    happy = random.random(len(shop)) < random.choice([0.05, 0.95], 30)[shop]
    con = database(
        shop={"shop_id": np.arange(30)},
        visit={"shop_id": shop, "day": days(np.arange(len(shop))), "happy": happy},
    )
    schema = prmdb.Schema({"visit": {"time": "day", "roles": {"day": "ignore"}}})
    visits = prmdb.fit(con, kind="prm", schema=schema).sample()["visit"]
    rates = np.bincount(visits["shop_id"], visits["happy"].cast(pa.int8()))[1:] / 400
    assert np.abs(rates - 0.5).mean() > 0.35 and rates.std() > 0.3
