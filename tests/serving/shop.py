"""A small generated database with awkward names, and a check that served rows equal predicted ones."""

import duckdb
import numpy as np

SCRIPT = """
CREATE MACRO u(a, b) AS ('0x' || md5(a || ':' || b)[:6])::INTEGER / 16777216;
CREATE TABLE person ("Person ID" INTEGER PRIMARY KEY, "age's" INTEGER, tier VARCHAR, joined DATE);
INSERT INTO person SELECT i, 20 + 10 * (i % 4) + (u(i, 1) * 12)::INTEGER,
    ['a', 'A', 'o''b\\"; <b>'][1 + CASE WHEN u(i, 2) < 0.8 THEN i % 3 ELSE (i + 1) % 3 END],
    DATE '2020-01-01' + i::INTEGER
FROM range(90) AS t(i);
CREATE TABLE item (code VARCHAR PRIMARY KEY, comedy BOOLEAN, drama BOOLEAN, price DOUBLE);
INSERT INTO item SELECT 'c''' || i, i % 2 = 0, i % 3 = 0, round(5 + 10 * (i % 2) + 9 * u(i, 3), 2)
FROM range(40) AS t(i);
CREATE TABLE "order" (
    id INTEGER PRIMARY KEY, "Person ID" INTEGER REFERENCES person, code VARCHAR REFERENCES item,
    placed_at TIMESTAMP, stars INTEGER);
INSERT INTO "order" SELECT 40 * p + i, p, 'c''' || i, TIMESTAMP '2021-01-01' + to_hours((u(p, i + 9) * 900)::INTEGER),
    1 + ((p % 3 = 0) = (i % 2 = 0))::INTEGER * 2 + (p % 4 = 1)::INTEGER + (u(p, i + 99) < 0.3)::INTEGER
FROM range(90) AS a(p), range(40) AS b(i) WHERE u(p, i + 200) < 0.6;
"""


def shop(path=":memory:"):
    con = duckdb.connect(str(path), config={"threads": 1})
    con.execute(SCRIPT)
    return con


def assert_same(served, predicted):
    """Every predicted row is among the served ones, with the same columns and values."""
    assert served.column_names == predicted.column_names
    assert len(predicted)
    keys = predicted.column_names[: predicted.column_names.index("prediction")]
    by_key = {tuple(row[key] for key in keys): row for row in served.to_pylist()}
    for wanted in predicted.to_pylist():
        found = by_key[tuple(wanted[key] for key in keys)]
        shares = [column for column in wanted if column.startswith("p_")]
        np.testing.assert_allclose([found[c] for c in shares], [wanted[c] for c in shares], atol=1e-5)
        np.testing.assert_allclose(found.get("expected", 0), wanted.get("expected", 0), rtol=1e-5)
        if (
            abs(found["probability"] - wanted["probability"]) > 1e-5
            or found["prediction"] != wanted["prediction"]
        ):
            values = np.array([wanted[column] for column in shares])
            assert np.ptp(np.sort(values)[-2:]) < 1e-5 or np.isclose(values.cumsum(), 0.5).any(), "not a tie"
