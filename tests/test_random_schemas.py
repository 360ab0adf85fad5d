"""Every kind of model on random schemas with awkward names, types and NULLs. PRMDB_SCHEMAS sets how many."""

import os
import random

import duckdb
import numpy as np
import pytest

import prmdb
from prmdb.engines.sql import literal, name
from tests.tables import shares

NAMES = [
    "select", "a b", 'q"uote', "it's", "x.y", "Größe", "顧客", "<b>", "r", "t", "f", "_row", "_time", "k0", "t0", "p_1",
    "prediction", "probability", "count(*)", "--", "%s{0}", "\x1b[2J", "long" * 30,
    "_known", "_fold", "id", "rowid", "_id",
]  # fmt: skip
WORDS = [
    "",
    " ",
    "NULL",
    "a",
    "A",
    "1",
    "01",
    "o'k",
    "other",
    "none",
    "é",
    "'); DROP TABLE x; --",
    "\\",
    "a|b",
]
KEYS = [
    "n::INTEGER",
    "n + 9007199254740993",
    "'k' || n",
    "md5(n::VARCHAR)::UUID",
    "-n::SMALLINT",
    "n::UBIGINT",
]
VALUES = [
    "n % 2 = 0",
    "n % 3",
    "(n % 5 - 2) * 4611686018427387000",
    "(n % 4)::HUGEINT * 10000000000000000000000",
    "(n % 200)::UTINYINT",
    "(n % 40 / 7)::DECIMAL(6, 2)",
    "(n % 3 / 10)::FLOAT",
    "exp(n % 90) * (n % 3 - 1)",
    "['1.5', 'nan', 'inf', '-0.0', '1e300'][n % 5 + 1]::DOUBLE",
    f"[{', '.join(map(literal, WORDS))}][n % {len(WORDS)} + 1]",
    "'w' || n % 90",
    "['lo', 'hi', 'it''s'][n % 3 + 1]::ENUM('lo', 'it''s', 'hi', 'unused')",
    "DATE '1600-01-01' + (n % 999 * 200)::INTEGER",
    "TIMESTAMPTZ '2020-01-01 00:00:00+02' + INTERVAL (n % 5000) HOUR",
    "if(n % 9 = 0, 'infinity', '2020-01-0' || n % 9)::TIMESTAMP",
    "[n]",
    "{'a': n}",
    "INTERVAL (n % 5) DAY",
    "7",
]


def random_database(seed):
    """A connection, its schema, and a target in the last table, which references two others if it can."""
    draw, con, stated, keys = random.Random(seed), duckdb.connect(config={"threads": 1}), {}, {}
    for number, table in enumerate(draw.sample(NAMES, draw.randint(1, 4))):
        size = draw.choice([1, 8, 40, 150, 150]) * (1 + 2 * number)
        titles = iter(draw.sample(NAMES, len(NAMES)))
        columns, stated[table] = {}, {"references": {}}

        def cell(value, of, empty):
            gone = f"hash(i, {draw.random()}) % 100 < {draw.choice(empty)}"
            return f"(SELECT CASE WHEN NOT {gone} THEN {value} END FROM (SELECT ({of})::BIGINT AS n))"

        if draw.random() < 0.8:
            key = stated[table]["primary_key"] = next(titles)
            keys[table] = draw.choice(KEYS), size
            columns[key] = cell(keys[table][0], "i", [0])
        causes = ["i"]
        for other in draw.choices(list(keys), k=draw.choice([1, 2, 2, 3])) if keys and number else []:
            causes.append(f"hash(i, {draw.random()}) % {keys[other][1] + draw.choice([0, 0, 2])}")
            stated[table]["references"][column := next(titles)] = other
            columns[column] = cell(keys[other][0], causes[-1], [0, 0, 20])
        for position in range(draw.randint(1, 5)):
            value = draw.choice(VALUES if position else VALUES[:12])
            of = f"if(hash(i, {draw.random()}) % 4 = 0, hash(i) % 999, {draw.choice(causes)})"
            columns[column := next(titles)] = cell(value, of, [0, 10, 60, 100] if position else [10])
            target = target if position else f"{table}.{column}"  # noqa: F821
        listed = ", ".join(f"{value} AS {name(column)}" for column, value in columns.items())
        con.execute(f"CREATE TABLE {name(table)} AS SELECT {listed} FROM range({size}) AS s(i)")
    return con, prmdb.Schema(stated), target


@pytest.mark.parametrize("kind", ["auto", "prm", "hprm", "lfl"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("PRMDB_SCHEMAS", "8"))))
def test_a_fit_is_refused_or_gives_probabilities_everywhere(seed, kind):
    con, schema, target = random_database(seed)
    try:
        model = prmdb.fit(con, target, kind=kind, schema=schema, effort=["fast", "balanced"][seed % 4 == 0])
    except prmdb.PrmdbError as error:
        assert not isinstance(error.__cause__, duckdb.Error)  # prmdb's own SQL never fails.
        return
    model.save()
    loaded = prmdb.load_model(con)
    found, labels = loaded.predict(where="true"), list(model.labels.values())
    assert found.select(labels).equals(model.predict(where="true").select(labels))
    p = shares(found.select(labels))
    assert (p >= 0).all()
    np.testing.assert_allclose(p.sum(axis=1), 1)
    rows = con.sql(f"FROM {name(model.fitted.target.table)} LIMIT 3").to_arrow_table()
    np.testing.assert_allclose(shares(loaded.predict(rows).select(labels)).sum(axis=1), 1)
    assert np.isfinite(loaded.explain(rows=rows)["contribution"]).all()
    served = shares(con.sql(loaded.sql()).to_arrow_table().select(labels))
    np.testing.assert_allclose(served.sum(axis=1), np.ones(len(p)))
    if not model.fitted.joint:  # A joint model's query differs where neighbours are unknown.
        np.testing.assert_allclose(np.sort(served, axis=0), np.sort(p, axis=0), atol=1e-5)
