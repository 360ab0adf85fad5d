"""Features' SQL against a walk of every path in Python, on random databases."""

import dataclasses
import math
import random
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from prmdb.engines.duck import open_engine
from prmdb.features.batch import fetch_batch, select_features
from prmdb.features.chains import extensions
from prmdb.features.feature import Decay, Feature, Filter, own
from prmdb.features.itself import way_back
from prmdb.features.query import Roots
from prmdb.features.rows import select_rows
from prmdb.features.wording import describe
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.reading import read_layout
from prmdb.schema.statements import Schema

REFERENCES = {
    "shop": {},
    "buyer": {"friend": "buyer"},
    "sale": {"shop": "shop", "buyer": "buyer"},
    "line": {"sale": "sale"},
}
SIZES = {"shop": 3, "buyer": 7, "sale": 25, "line": 30}
GRADE = Domain((0, 1, 2), ordered=True)


def database(seed, dated):
    draw, tables, con = random.Random(seed), {}, duckdb.connect()
    for table, size in SIZES.items():
        tables[table] = [
            {"id": i, "grade": draw.choice([0, 1, 2, 2, None]), "day": draw.randrange(8)}
            | {
                column: draw.choice([*range(SIZES[target]), None])
                for column, target in REFERENCES[table].items()
            }
            for i in range(size)
        ]
        con.from_arrow(pa.Table.from_pylist(tables[table])).create(table)
    times = {"sale": "day", "line": "sale.day"} if dated else {}
    stated = {
        t: {"primary_key": "id", "references": REFERENCES[t], "time": times.get(t, False)} for t in SIZES
    }
    return con, tables, Schema(stated)


def time_of(tables, table, row):
    if table == "line":
        return math.inf if row["sale"] is None else tables["sale"][row["sale"]]["day"]
    return row["day"] if table == "sale" else None


def walk(tables, table, root, chain, dated):
    """The rows at the end of every path, or None where a forward slot before any inverse one is NULL."""
    rows, now, beyond = [root], time_of(tables, table, root) if dated else None, False
    for position, slot in enumerate(chain):
        (near,), (far,) = slot.columns, slot.reverse.columns
        if not beyond and rows[0][near] is None:
            return None
        rows = [b for a in rows for b in tables[slot.target] if a[near] is not None and a[near] == b[far]]
        beyond |= slot.inverse
        is_part = position == 0 and (table, slot.target) == ("sale", "line")
        if beyond and now is not None and slot.target in ("sale", "line") and not is_part:
            rows = [row for row in rows if time_of(tables, slot.target, row) < now]
    return rows


def expected(feature, rows):
    if rows is None:
        return math.nan
    rows = [row for row in rows if not feature.filter or row["grade"] in feature.filter.codes]
    grades = sorted(row["grade"] for row in rows if row["grade"] is not None)
    if feature.aggregate in ("count", "sum"):
        return len(rows) if feature.aggregate == "count" else sum(grades)
    if feature.aggregate == "share":
        return (grades.count(feature.label) + 0.6) / (len(grades) + 2)
    if not grades:
        return 3 if feature.levels and not rows else math.nan
    return {
        "label": grades[0],
        "min": grades[0],
        "max": grades[-1],
        "mean": np.mean(grades),
        "median": grades[(len(grades) - 1) // 2],
        "mode": Counter(grades).most_common(1)[0][0],
    }[feature.aggregate]


def features_of(table, chain):
    grade = Attribute(chain[-1].target, Field("grade", "integer"), GRADE)
    if not any(slot.inverse for slot in chain):
        return [Feature(table, chain, grade)]
    return [
        *(
            Feature(table, chain, grade, aggregate)
            for aggregate in ("mean", "sum", "min", "max", "median", "mode")
        ),
        Feature(table, chain, grade, "share", label=2, prior=0.3, strength=2),
        Feature(table, chain, aggregate="count"),
        Feature(table, chain, aggregate="count", filter=Filter(own(grade), (0, 2))),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_every_aggregate_of_every_chain_equals_a_walk(seed, monkeypatch):
    table, dated = list(SIZES)[seed % 4], seed >= 2 and seed != 6
    monkeypatch.setattr("prmdb.features.rows.FEW", 1000 * (seed % 2))
    con, tables, schema = database(seed, dated)
    with open_engine(con) as engine:
        layout = read_layout(engine, schema)
        chains, level = [], [()]
        for _ in range(4):
            level = [longer for chain in level for longer in extensions(layout, table, chain)]
            chains += random.Random(seed).sample(level, min(4, len(level)))
        features = [feature for chain in chains for feature in features_of(table, chain)]
        batch = fetch_batch(engine, layout, select_rows(engine, layout, table, order="id"), features)
    for feature in features:
        wanted = [
            expected(feature, walk(tables, table, root, feature.chain, dated)) for root in tables[table]
        ]
        np.testing.assert_allclose(batch.numbers[feature], wanted, err_msg=feature.name)


def siblings(layout):
    slot = next(slot for slot in layout.slots("sale") if slot.target == "shop")
    return (slot, slot.reverse), Attribute("sale", Field("grade", "integer"), GRADE)


def test_a_protected_feature_never_depends_on_the_rows_own_cell():
    con, tables, schema = database(0, dated=False)
    with open_engine(con) as engine:
        layout = read_layout(engine, schema)
        feature = Feature("sale", *siblings(layout), "mean", protected=True)
        for row in [row for row in tables["sale"] if row["grade"] is not None][:8]:
            found = []
            for value in (0, 2):
                changed = layout.with_cells("sale", {"grade": f"if(id = {row['id']}, {value}, grade)"})
                rows = select_rows(engine, changed, "sale", f"id = {row['id']}")
                found.append(fetch_batch(engine, changed, rows, [feature]).numbers[feature])
            np.testing.assert_array_equal(*found)


def test_recency_halves_a_rows_weight_with_each_half_life():
    con, tables, schema = database(1, dated=True)
    with open_engine(con) as engine:
        layout = read_layout(engine, schema)
        chain, grade = siblings(layout)
        recent = Feature("sale", chain, aggregate="count", decay=Decay(2.0, 7.0))
        batch = fetch_batch(engine, layout, select_rows(engine, layout, "sale", order="id"), [recent])
    walks = [(root, walk(tables, "sale", root, chain, True)) for root in tables["sale"]]
    wanted = [
        math.nan if rows is None else sum(0.5 ** ((a["day"] - b["day"]) / 2) for b in rows)
        for a, rows in walks
    ]
    np.testing.assert_allclose(batch.numbers[recent], wanted)
    assert (
        describe(layout, Feature("sale", chain, grade, "mean")) == "mean grade of this shop's earlier sales"
    )


def test_a_row_dated_by_its_day_is_hidden_from_that_days_timestamps():
    con = duckdb.connect()
    con.execute("""
        CREATE TABLE visit AS FROM (VALUES (1, 7, TIMESTAMP '2024-01-02 10:00')) t(visit_id, user_id, created);
        CREATE TABLE payment AS FROM (VALUES (7, DATE '2024-01-01'), (7, DATE '2024-01-02')) t(user_id, date)""")
    with open_engine(con) as engine:
        layout = read_layout(engine)
        chain = (layout.slots("visit")[0], next(s for s in layout.slots("user") if s.target == "payment"))
        count = Feature("visit", chain, aggregate="count")
        assert fetch_batch(engine, layout, select_rows(engine, layout, "visit"), [count]).numbers[count] == [
            1
        ]


@pytest.mark.parametrize("table", ["sale", "line"])
def test_a_new_row_has_the_features_that_it_would_have_if_stored(table):
    con, _, schema = database(3, dated=False)
    with open_engine(con) as engine:
        layout, level, features = read_layout(engine, schema), [()], []
        for _ in range(4):
            level = [longer for chain in level for longer in extensions(layout, table, chain)]
            for chain in [c for c in level if any(slot.inverse for slot in c) and way_back(c)]:
                grade = Attribute(chain[-1].target, Field("grade", "integer"), GRADE)
                features += [*features_of(table, chain), Feature(table, chain, grade, "bag", by=grade)]
        rows = select_rows(engine, layout, table, "id = 4")
        without = layout.with_relation(table, f"(FROM {table} WHERE id <> 4)")
        stored = fetch_batch(engine, layout, rows, features)
        for seen in (layout, without):
            found = fetch_batch(engine, seen, dataclasses.replace(rows, new=True), features)
            np.testing.assert_equal(found.numbers, stored.numbers)
            for feature, bag in stored.bags.items():
                assert entries(found.bags[feature]) == pytest.approx(entries(bag))
    assert any(len(bag.items) for bag in stored.bags.values())


def entries(bag):
    return dict(zip(bag.items.to_pylist(), bag.weights, strict=True))


def test_two_chains_through_one_self_join_keep_their_own_columns():
    con = duckdb.connect().execute(
        "CREATE TABLE t AS SELECT i AS id, DATE '2020-01-01' + (i % 9)::INTEGER AS day,"
        " i * 7 % 50 AS a, i * 11 % 50 AS b FROM range(50) AS r(i)"
    )
    schema = Schema({"t": {"primary_key": "id", "references": {"a": "t", "b": "t"}, "time": "day"}})
    with open_engine(con) as engine:
        layout = read_layout(engine, schema)
        a, b = layout.slots("t")[:2]
        features = [Feature("t", (a, slot, slot.reverse), aggregate="count") for slot in (a, b)]
        query = select_features(layout, Roots("t", "t"), features, ["r.id", "r.b"])
    wanted = [
        (
            i,
            i * 11 % 50,
            *(sum(j * k % 50 == i * 7 % 50 * k % 50 and j % 9 < i % 9 for j in range(50)) for k in (7, 11)),
        )
        for i in range(50)
    ]
    assert sorted(con.sql(query).fetchall()) == wanted
