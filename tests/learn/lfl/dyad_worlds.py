"""Small databases of dyads, and a fit that is quick enough to repeat."""

import duckdb
import numpy as np
import pyarrow as pa

import prmdb
from prmdb.bench import generated

QUICK = {"rank": 4, "epochs": 12, "regularization": 0.5, "effort": "fast"}


def database(tables):
    con = duckdb.connect()
    for name, columns in tables.items():
        con.from_arrow(pa.table(columns)).create(name)
    return con


def votes(people=150, movies=60, count=5000, seed=0):
    return database(generated.votes(np.random.default_rng(seed), people, movies, count))


def kin():
    con = database(generated.kinship(np.random.default_rng(0), people=40))
    con.execute("CREATE TABLE member (member_id INTEGER PRIMARY KEY); INSERT INTO member FROM person")
    con.execute("CREATE TABLE tie (a INTEGER REFERENCES member, b INTEGER REFERENCES member, term VARCHAR)")
    con.execute("INSERT INTO tie FROM kinship; DROP TABLE kinship; DROP TABLE person")
    return con


def hold_out(con, where="(7 * person_id + movie_id) % 5 = 0", table="vote"):
    """Delete the rows that meet a condition, and return them."""
    rows = con.sql(f"FROM {table} WHERE {where}").to_arrow_table()
    con.execute(f"DELETE FROM {table} WHERE {where}")
    return rows


def fit(con, target="vote.score", **settings):
    return prmdb.fit(con, target, kind="lfl", **QUICK | settings)


def log_loss(model, rows):
    return model.evaluate(rows).model["log_loss"]


def chances(model, *rows, **options):
    found = model.predict(*rows, **options)
    return np.column_stack([found[column].to_numpy() for column in model.labels.values()])
