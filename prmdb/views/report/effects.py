"""Each term's effect: what the model would predict for a typical row, if only that term changed."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from prmdb.arrays import Floats, Ints, Mask, softmax
from prmdb.engines.base import Engine
from prmdb.features.feature import Feature
from prmdb.features.wording import describe
from prmdb.model.latent import MemberTerm
from prmdb.model.linear import BagTerm, KeyTerm, LinearTerm
from prmdb.model.table import Axis, TableTerm
from prmdb.model.term import Term
from prmdb.schema.attributes import Attribute
from prmdb.views.report.charts import Bars, Chart, Grid, Line, Range, number
from prmdb.views.report.members import member_names
from prmdb.views.report.sample import Sample

_MOST_EFFECTS = 48
_MOST_BARS = 10
_GRID = (12, 6)
_SPREAD = {"lowest 5%": 0.05, "lower quarter": 0.25, "middle": 0.5, "upper quarter": 0.75, "highest 5%": 0.95}


@dataclass(frozen=True)
class Measure:
    """One number for a distribution over labels: its mean, or one label's probability."""

    title: str
    worth: Floats  # [labels]
    percent: bool

    @classmethod
    def of(cls, attribute: Attribute, probabilities: Floats) -> "Measure":
        """Of two labels, the rarer is followed. Of more, the one that varies most among these rows."""
        domain, column = attribute.domain, attribute.field.name
        if domain.numbers and domain.size > 2:
            return cls(f"expected {column}", np.array(domain.numbers), False)
        if not attribute.columns:
            return cls("chance given to pairs that do exist", np.eye(2)[0], True)
        code = probabilities.mean(axis=0).argmin() if domain.size == 2 else probabilities.std(axis=0).argmax()
        return cls(f"chance that {column} is {domain.names[code]}", np.eye(domain.size)[code], True)


@dataclass(frozen=True)
class Effect:
    """`typical` is the measure with the term at its mean. `reach` is how far the term moves it, as a rule."""

    title: str
    subclass: str | None
    measure: str
    typical: float
    reach: float
    chart: Chart
    y: Range


def effects(engine: Engine, sample: Sample) -> list[Effect]:
    """The terms that move predictions most come first. Those of one name are added up."""
    found = []
    for cpd in sample.fitted.cpds_of(sample.attribute):
        inside = sample.batch.passes(cpd.subclass) if cpd.subclass else np.ones(sample.batch.size, bool)
        if not inside.any():
            continue
        typical = sample.fitted.scores(sample.attribute, sample.batch)[inside].mean(axis=0)
        named: dict[str, list[Term]] = {}
        for term in cpd.terms:
            named.setdefault(term.name, []).append(term)
        for terms in named.values():
            if terms[0].features:
                subclass = cpd.subclass.name if cpd.subclass else None
                found.append(_Reading(sample, terms, inside, typical).effect(engine, subclass))
    found = sorted((effect for effect in found if effect.reach > 1e-9), key=lambda effect: -effect.reach)[
        :_MOST_EFFECTS
    ]
    # On an axis of its own, a negligible effect would look as large as any.
    return [replace(effect, y=effect.y.at_least(found[0].reach)) for effect in found]


class _Reading:
    """Terms of one name, on the sample's rows that are `inside` their subclass."""

    def __init__(self, sample: Sample, terms: list[Term], inside: Mask, typical: Floats) -> None:
        self.layout, self.terms = sample.fitted.layout, terms
        scores = np.sum([term.scores(sample.batch)[inside] for term in terms], axis=0)
        self.rest = typical - scores.mean(axis=0)
        self.measure = Measure.of(sample.attribute, softmax(self.rest + scores))
        self.typical = float(softmax(typical[None])[0] @ self.measure.worth)
        self.values = self.measured(scores)
        self.numbers = {feature: column[inside] for feature, column in sample.batch.numbers.items()}

    def measured(self, scores: Floats) -> Floats:
        values: Floats = softmax(self.rest + scores) @ self.measure.worth
        return values

    def effect(self, engine: Engine, subclass: str | None) -> Effect:
        chart = self.chart(engine) or self.spread()
        y = Range.around([*chart.values, self.typical], percent=self.measure.percent)
        title, reach = self.terms[0].reason(self.layout), float(self.values.std())
        return Effect(title, subclass, self.measure.title, self.typical, reach, chart, y)

    def chart(self, engine: Engine) -> Chart | None:
        match term := self.terms[0]:
            case TableTerm(axes=[axis]) if not axis.feature.levels:
                return self.line(axis.feature)
            case TableTerm(axes=[first, second]):
                return self.grid(first, second) or self.cases(term.axes)
            case TableTerm():
                return self.cases(term.axes)
            case LinearTerm(scales=[scale]):
                return self.line(scale.feature)
            case LinearTerm() if all(feature.aggregate == "share" for feature in term.features):
                return self.shares(term)
            case KeyTerm() | MemberTerm():
                return self.members(engine, term)
        return None

    def line(self, feature: Feature) -> Chart | None:
        xs = self.numbers[feature]
        order = np.argsort(xs, kind="stable")[: np.isfinite(xs).sum()]
        if not len(order):
            return None
        rows = order[(np.linspace(0.01, 0.99, 50) * (len(order) - 1)).round().astype(int)]
        points = dict(zip(xs[rows].tolist(), self.values[rows].tolist(), strict=True))
        if feature.levels or len(points) <= 3:
            return Bars([(feature.spell(x), value) for x, value in points.items()])
        return Line(Range.around(points), list(points.items()))

    def cases(self, axes: tuple[Axis, ...]) -> Bars:
        """The commonest combinations, in the order of their labels."""
        digits = np.column_stack([self.digits(axis) for axis in axes])
        cells, group, counts = np.unique(digits, axis=0, return_inverse=True, return_counts=True)
        means, names = np.bincount(group, self.values) / counts, list(map(_level_names, axes))
        shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_BARS])
        bars = [
            (", ".join(levels[digit] for levels, digit in zip(names, cells[i], strict=True)), float(means[i]))
            for i in shown
        ]
        return Bars(bars, f"The {len(shown)} commonest of {len(cells):,} cases." * (len(shown) < len(cells)))

    def grid(self, *axes: Axis) -> Grid | None:
        down, across = sorted(axes, key=lambda axis: -len(np.unique(self.digits(axis))))
        rows, columns = self.digits(down), self.digits(across)
        if len(np.unique(rows)) > _GRID[0] or len(np.unique(columns)) > _GRID[1]:
            return None

        def cell(row: int, column: int) -> float | None:
            values = self.values[(rows == row) & (columns == column)]
            return float(values.mean()) if len(values) else None

        return Grid(
            [_level_names(across)[column] for column in np.unique(columns)],
            [(_level_names(down)[i], [cell(i, j) for j in np.unique(columns)]) for i in np.unique(rows)],
            f"Down: {describe(self.layout, down.feature)}. Across: {describe(self.layout, across.feature)}.",
        )

    def digits(self, axis: Axis) -> Ints:
        return axis.digits(self.numbers[axis.feature])

    def shares(self, term: LinearTerm) -> Bars:
        bars = []
        for feature in term.features[:_MOST_BARS]:
            assert feature.attribute
            order = np.argsort(-self.numbers[feature], kind="stable")
            label = feature.attribute.domain.names[feature.label]
            bars.append((f"most often {label}", float(self.values[order[: 1 + len(order) // 10]].mean())))
        return Bars(bars, "The tenth of the rows in which each share is highest.")

    def members(self, engine: Engine, term: KeyTerm | MemberTerm) -> Bars | None:
        """The rows, or a bag's items, whose own weights are the most extreme."""
        tables = [t.members.weights for t in self.terms if isinstance(t, MemberTerm)]
        tables += [t.weights for t in self.terms if isinstance(t, KeyTerm)]
        weights = max(tables, key=len)
        values = self.measured(np.sum([table.lookup(weights.keys) for table in tables], axis=0))
        order = np.argsort(-values, kind="stable")
        if len(order) > _MOST_BARS:
            order = np.concatenate([order[: _MOST_BARS // 2], order[-_MOST_BARS // 2 :]])
        keys = weights.keys.take(order).to_pylist()
        is_row = not isinstance(term, BagTerm)
        names = member_names(engine, self.layout, term.features[0].chain[-1], keys) if is_row and keys else {}
        bars = [
            (names.get(key, str(key)), value) for key, value in zip(keys, values[order].tolist(), strict=True)
        ]
        caption = f"The highest and the lowest of {len(weights):,}." * (len(order) < len(weights))
        return Bars(bars, caption) if bars else None

    def spread(self) -> Bars:
        """For a term with too many cases to list, how far it moves the rows."""
        levels = np.quantile(self.values, list(_SPREAD.values())).tolist()
        return Bars(list(zip(_SPREAD, levels, strict=True)), "The rows, ranked by this term.")


def _level_names(axis: Axis) -> list[str]:
    """A name for each of an axis's digits."""
    if axis.feature.levels:
        return ["unknown", *axis.feature.level_names]
    if not (cuts := list(map(number, axis.cuts))):
        return ["unknown", "known"]
    return ["unknown", f"< {cuts[0]}", *(f"{low} to {high}" for low, high in pairwise(cuts)), f"≥ {cuts[-1]}"]
