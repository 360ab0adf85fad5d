"""One way of predicting the target. The model is a weighted sum of a few."""

from collections.abc import Callable
from dataclasses import dataclass

from prmdb.arrays import Floats
from prmdb.model.cpd import AnyTerm


@dataclass(frozen=True, eq=False)
class Part:
    """`held_out` holds scores [Sample.tested, labels]. `terms` gives, for each kept split, terms that score rows so.

    A part that `memorises` has weights for single rows, so its scores of training rows say little about it.
    `least` is the weight that it must have.
    """

    held_out: Floats
    terms: Callable[[], list[list[AnyTerm]]]
    memorises: bool = False
    least: float = 0.0
