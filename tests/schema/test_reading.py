"""Layouts, roles and domains, against what the tables were made to hold."""

import duckdb
import numpy as np
import pytest

import prmdb
from prmdb.engines.duck import open_engine
from prmdb.schema.attributes import Field
from prmdb.schema.profile import profile, read_target
from prmdb.schema.reading import read_layout
from prmdb.schema.tallies import tally

STORE = """
CREATE TABLE staff (id INTEGER PRIMARY KEY, boss INTEGER REFERENCES staff(id), birth_date DATE);
CREATE TABLE film (code VARCHAR, cut INTEGER, released DATE, PRIMARY KEY (code, cut));
CREATE TABLE invoice (
    id INTEGER PRIMARY KEY, seller_id INTEGER REFERENCES staff, checker_id INTEGER REFERENCES staff,
    shipped DATE, ordered DATE);
CREATE TABLE line (invoice INTEGER REFERENCES invoice, code VARCHAR, cut INTEGER, coupon_id INTEGER,
    FOREIGN KEY (code, cut) REFERENCES film (code, cut));
CREATE TABLE review (code VARCHAR, cut INTEGER, FOREIGN KEY (code, cut) REFERENCES film (code, cut));
INSERT INTO staff VALUES (1, NULL, '1980-01-01');
INSERT INTO film VALUES ('a', 1, '2000-01-01');
INSERT INTO invoice VALUES (1, 1, 1, '2024-01-09', '2024-01-01');
"""


def layout_of(script, schema=None, ignore=()):
    with open_engine(duckdb.connect().execute(script)) as engine:
        return read_layout(engine, schema, ignore)


def test_slots_have_distinct_names():
    layout = layout_of(STORE)
    assert [slot.name for slot in layout.slots("staff")] == [
        "boss",
        "invoice(seller)",
        "invoice(checker)",
        "staff(boss)",
    ]
    assert [slot.name for slot in layout.slots("line")] == ["invoice", "film", "coupon"]
    assert layout["coupon"].virtual


def test_times_are_those_of_events():
    times = {table: cls.time and cls.time.column for table, cls in layout_of(STORE).classes.items()}
    assert times == {
        "staff": None,
        "film": "released",
        "invoice": "ordered",
        "line": "ordered",
        "review": None,
        "coupon": None,
    }


def test_statements_override_the_catalog_in_any_letter_case():
    schema = prmdb.Schema(
        {"INVOICE": {"time": "Shipped", "references": {"checker_id": False}}, "line": {"time": False}}
    )
    layout = layout_of(STORE, schema, ignore=["Review"])
    assert (layout["invoice"].time.column, layout["line"].time) == ("shipped", None)
    assert [slot.name for slot in layout.slots("invoice")] == ["staff", "line"]
    assert "review" not in layout.classes


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ({"invoce": {}}, "Did you mean invoice"),
        ({"invoice": {"tme": "ordered"}}, "Did you mean tables.invoice.time"),
        ({"invoice": {"time": "orderd"}}, "Did you mean invoice.ordered"),
        ({"invoice": {"roles": {"id": "nominl"}}}, "Did you mean nominal"),
        ({"invoice": {"outcomes": 3}}, "Expected `array`"),
        ({"film": {"time": "code"}}, "must be a date or a number"),
        ({"line": {"references": {"coupon_id": "film"}}}, "no key of 1 column"),
    ],
)
def test_a_wrong_statement_is_named(statement, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        layout_of(STORE, prmdb.Schema(statement))


def test_each_column_gets_the_role_of_what_it_holds():
    con = duckdb.connect().execute("""
        CREATE TABLE t AS SELECT 'x' AS constant, NULL::INTEGER AS empty, md5(i::VARCHAR) AS token, i AS counter,
            'a longer note about row ' || i AS note, i % 5 AS stars, sqrt(i) AS size, 'c' || i % 100 AS city,
            if(i % 2 = 0, 'nan'::DOUBLE, if(i % 4 = 1, 'inf'::DOUBLE, i % 3)) AS odd,
            ['a|b', 'b|c', 'a', 'c|a|b'][i % 4 + 1] AS tags
        FROM range(600) AS r(i)""")
    with open_engine(con) as engine:
        columns = {column.name: column for column in profile(engine, read_layout(engine), "t")}
    reasons = {title: column.reason for title, column in columns.items() if column.reason}
    assert reasons == {
        "constant": "constant",
        "empty": "all NULL",
        "token": "unique per row",
        "counter": "unique per row",
        "note": "free text",
    }
    assert columns["stars"].attributes[0].domain.labels == (0, 1, 2, 3, 4)
    assert columns["odd"].attributes[0].domain.labels == (0, 1, 2)
    assert columns["city"].attributes[0].domain.pooled
    np.testing.assert_allclose(columns["size"].attributes[0].domain.cuts, np.sqrt(np.arange(1, 8) * 75))
    assert [attribute.field.token for attribute in columns["tags"].attributes] == ["a", "b", "c"]


def test_a_sampled_tally_keeps_heavy_values_and_quantiles():
    con = duckdb.connect().execute(
        "CREATE TABLE t AS SELECT if(i % 2 = 0, 0, i) AS x FROM range(100000) AS r(i)"
    )
    with open_engine(con) as engine:
        (seen,) = tally(engine, "t", [Field("x", "integer")])
    assert (seen.values[0], seen.counts[0]) == (0, 50_000)
    assert seen.distinct == pytest.approx(50_000, rel=0.05)
    assert np.average(seen.values, weights=seen.counts) == pytest.approx(25_000, rel=0.05)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("'a'", "only the label 'a'"),
        ("NULL::INTEGER", "no known value"),
        ("'v' || i", "the limit is 1,000"),
        ("DATE '2020-01-01' + i::INTEGER", "cannot be a target"),
    ],
)
def test_an_unusable_target_is_refused(value, message):
    con = duckdb.connect().execute(f"CREATE TABLE t AS SELECT {value} AS y FROM range(2000) AS r(i)")
    with open_engine(con) as engine, pytest.raises(prmdb.PrmdbError, match=message):
        read_target(engine, read_layout(engine), "t", "y")


@pytest.mark.parametrize("kind", ["auto", "prm"])
def test_a_repeated_key_is_shown(kind):
    con = duckdb.connect().execute("""
        CREATE TABLE a AS FROM (VALUES (1, 'x'), (7, 'y'), (7, 'x')) t(k, v);
        CREATE TABLE b AS SELECT 7 AS k, i % 2 AS y FROM range(50) AS r(i)""")
    schema = prmdb.Schema({"a": {"primary_key": "k"}, "b": {"references": {"k": "a"}}})
    with pytest.raises(prmdb.PrmdbError, match="7 occurs more than once"):
        prmdb.fit(con, "b.y", kind=kind, schema=schema)
