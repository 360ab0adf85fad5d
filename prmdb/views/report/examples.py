"""A few rows' predictions with their reasons: a high one, a middling one and a low one."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from prmdb.arrays import softmax
from prmdb.engines.base import Engine
from prmdb.settings.common import Settings
from prmdb.tasks.explain import BASELINE, explain
from prmdb.views.report.effects import Measure
from prmdb.views.report.sample import Sample
from prmdb.views.terminal import cell

_LEVELS = (0.99, 0.6, 0.01)
_TOP = 5


@dataclass(frozen=True)
class Example:
    """`lines` are those of `explain`."""

    row: str
    claim: str
    probability: float
    lines: list[dict[str, Any]]


def examples(engine: Engine, sample: Sample, settings: Settings) -> list[Example]:
    attribute = sample.attribute
    probabilities = softmax(sample.fitted.scores(attribute, sample.batch))
    order = np.argsort(probabilities @ Measure.of(attribute, probabilities).worth, kind="stable")
    positions = list(dict.fromkeys(int(order[round(level * (len(order) - 1))]) for level in _LEVELS))
    table = explain(engine, sample.fitted, attribute, sample.rows(engine, positions), settings, None, _TOP)
    keys, lines = table.column_names[: table.column_names.index("label")], table.to_pylist()
    starts = [number for number, line in enumerate(lines) if line["term"] == BASELINE]
    found = {}
    for position, (start, stop) in zip(sorted(positions), pairwise([*starts, len(lines)]), strict=True):
        first = lines[start]
        row = ", ".join(f"{key} = {cell(first[key])}" for key in keys[:4])
        claim = f"{attribute.field.name} is {'about ' * bool(attribute.domain.cuts)}{cell(first['label'])}"
        reasons = [line for line in lines[start:stop] if line["contribution"]]
        found[position] = Example(row, claim, first["probability"], reasons)
    return [found[position] for position in positions]
