"""One variable of a plain Bayesian network."""

from dataclasses import dataclass

from prmdb.arrays import Floats


@dataclass(frozen=True, eq=False)
class Node:
    """`table` has one axis per parent, in order, then one over `states`, along which it sums to 1."""

    name: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: Floats
