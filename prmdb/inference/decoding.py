"""From codes back to values that a column could hold."""

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.model.fitted import Fitted
from prmdb.model.metrics import decide
from prmdb.schema.attributes import Attribute


def columns_of(fitted: Fitted, table: str) -> dict[str, list[Attribute]]:
    """Each modelled column's attributes. A delimited list has several."""
    columns: dict[str, list[Attribute]] = {}
    for attribute in fitted.attributes:
        if attribute.table == table and not attribute.cases:
            columns.setdefault(attribute.column, []).append(attribute)
    return columns


def best_codes(attribute: Attribute, probabilities: Floats) -> Ints:
    """What `predict` would choose. The pool of rare labels is no value, so it is never the choice."""
    return decide(attribute.domain, probabilities[:, : len(attribute.domain.labels)])


def donors(known: list[Ints], wanted: list[Ints], places: Floats) -> Ints:
    """For each wanted combination of a column's codes, a row that has it, or as long a start of it as any has.

    `places`, from 0 to 1, choose among such rows. Without any known row, the result is -1.
    """
    rows = np.flatnonzero(known[0] >= 0)
    if not len(rows):
        return np.full(len(places), -1)
    found: Ints = rows[(places * len(rows)).astype(int)]
    groups = np.zeros(len(rows) + len(places), np.int64)
    for have, want in zip(known, wanted, strict=True):
        digits = np.concatenate([have[rows], want]) + 1
        groups = groups * (digits.max() + 1) + digits
        groups = np.cumsum(np.bincount(groups) > 0)[groups] - 1
        theirs, ours = groups[: len(rows)], groups[len(rows) :]
        sizes = np.bincount(theirs, minlength=groups.max() + 1)
        picks = (sizes.cumsum() - sizes)[ours] + (places * sizes[ours]).astype(int)
        found = np.where(
            sizes[ours] > 0, rows[np.argsort(theirs, kind="stable")].take(picks, mode="clip"), found
        )
    return found
