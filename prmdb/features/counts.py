"""Joint counts of a class's discrete features, from aggregate SQL."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Array, Floats
from prmdb.engines.base import Engine


@dataclass(frozen=True)
class Counts:
    """`digits` [columns, cells] holds each distinct combination of some columns, and `weights` its count of rows."""

    digits: Array
    weights: Floats


def count_digits(engine: Engine, relation: str, columns: list[str], where: str = "TRUE") -> Counts:
    """One GROUP BY over SQL expressions whose values are whole numbers from 0 to 32,767."""
    listed = ", ".join(
        f"CAST({column} AS SMALLINT) AS d{position}" for position, column in enumerate(columns)
    )
    groups = ", ".join(f"d{position}" for position in range(len(columns)))
    rows = f"SELECT {listed} FROM {relation} AS t WHERE {where}"
    *found, weights = engine.fetch(f"SELECT {groups}, count(*) FROM ({rows}) AS d GROUP BY {groups}").columns
    digits = np.empty((len(columns), len(weights)), np.uint16)
    for position, column in enumerate(found):
        digits[position] = column.to_numpy()
    return Counts(digits, weights.to_numpy().astype(np.float64))
