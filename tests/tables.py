"""Databases from NumPy columns."""

import duckdb
import numpy as np
import pyarrow as pa


def database(**tables):
    """Each table is a dict of columns. A column `<table>_id` is that table's key, or a reference to it."""
    con = duckdb.connect(config={"threads": 1})
    for title, columns in tables.items():
        con.from_arrow(pa.table(columns)).create(title)
    return con


def coin(random, logits):
    return random.random(len(logits)) < 1 / (1 + np.exp(-logits))


def days(numbers):
    return np.datetime64("2020-01-01") + np.asarray(numbers).astype("timedelta64[D]")


def shares(predictions):
    return np.column_stack(
        [predictions[column] for column in predictions.column_names if column.startswith("p_")]
    )
