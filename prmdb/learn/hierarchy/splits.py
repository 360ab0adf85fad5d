"""Split a class on the attributes where its rows differ in what they depend on.

Differing in level is no reason to split, since a parent says that. A split must show either that a parent's
effect differs between the sides, or that peers agree more within a side than across them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.learn.hierarchy.effects import Residuals, sums
from prmdb.learn.hierarchy.given import unused_name
from prmdb.model.hierarchy import Case, Hierarchy
from prmdb.schema.attributes import OTHER, Attribute, Condition, spell
from prmdb.settings.common import Deadline

_FEWEST_ROWS = 30  # on each side
_LEAST_GAIN = 0.0005  # nats for each row of the class
_EFFECT_VARIANCE = 0.1  # of a parent's effect along a contrast, before any data
_MOST_GROUPS = 5000


@dataclass(eq=False)
class Node:
    """A subclass under construction. `rows` are those that none of its `children` takes."""

    title: str
    case: Case
    rows: Ints
    children: list["Node"] = field(default_factory=list)
    is_remainder: bool = False  # It refines `other`, rather than standing beside it.

    def split(self, title: str, test: Condition, passes: Mask) -> "Node":
        """Move the rows that pass a test to a new subclass of this one."""
        child = Node(f"{self.title} & {title}" if self.case else title, (*self.case, test), self.rows[passes])
        self.rows = self.rows[~passes]
        self.children.append(child)
        return child

    def walk(self) -> Iterator["Node"]:
        """Subclasses before their superclass: the order in which a row tries them."""
        for child in self.children:
            yield from child.walk()
        yield self

    def hierarchy(self, table: str) -> Hierarchy | None:
        cases: dict[str, Case] = {}
        names = {self: OTHER}
        for node in list(self.walk())[:-1]:
            names[node] = unused_name(node.title, cases)
            cases[names[node]] = node.case
        is_a = {
            names[c]: (names[node],) for node in names for c in node.children if node.case or c.is_remainder
        }
        return Hierarchy.of(table, cases, "score", dict(is_a)) if cases else None


@dataclass(frozen=True, eq=False)
class Split:
    gain: float
    title: str
    test: Condition
    passes: Mask


@dataclass(frozen=True, eq=False)
class Evidence:
    """Some rows' residuals and groups of peers, with their digits for each parent and each attribute to split on."""

    residuals: Residuals
    groups: Ints
    parents: list[Ints]
    attributes: dict[Attribute, Ints]

    def grow(self, most: int, deadline: Deadline) -> tuple[Node, float]:
        """A tree of at most `most` subclasses, best split first, and the nats that it gains."""
        root, total = Node(OTHER, (), np.arange(len(self.groups))), 0.0
        offers: dict[Node, Split | None] = {}
        for _ in range(most - 1):
            offers |= {node: self._best(node.rows) for node in root.walk() if node not in offers}
            found = [(split, node) for node, split in offers.items() if split]
            if not found or deadline.passed:
                break
            split, node = max(found, key=lambda offer: offer[0].gain)
            node.split(split.title, split.test, split.passes)
            total += split.gain
            del offers[node]
        return root, total

    def _best(self, rows: Ints) -> Split | None:
        residuals, best = self.residuals[rows], None
        tests = {attribute: list(_tests(attribute)) for attribute in self.attributes}
        cost, least = np.log(sum(map(len, tests.values())) + 1) + 3, _LEAST_GAIN * len(self.groups)
        tastes, parents = (
            _Tastes(residuals, self.groups[rows]),
            [(digits, digits[rows]) for digits in self.parents],
        )
        for attribute, column in self.attributes.items():
            digits, sides = (
                column[rows].astype(np.int64),
                np.array([side for _, _, side in tests[attribute]], float),
            )
            passing = sides @ np.bincount(digits, minlength=sides.shape[1])
            usable = np.flatnonzero(np.minimum(passing, len(rows) - passing) >= _FEWEST_ROWS)
            if not len(usable):
                continue
            gains = tastes.gains(digits, sides[usable]) - cost
            for parent in (some for whole, some in parents if whole is not column):
                gains += np.maximum(
                    _interplay(residuals, parent, digits, sides[usable]) - np.log(len(parents)), 0
                )
            if gains.max() > (best.gain if best else least):
                title, test, side = tests[attribute][usable[gains.argmax()]]
                best = Split(float(gains.max()), title, test, side[digits])
        return best


def _tests(attribute: Attribute) -> Iterator[tuple[str, Condition, Mask]]:
    """Each way to split: its name, its condition, and the digits that pass it. An unknown value never passes."""
    field, domain = attribute.field, attribute.domain
    codes = np.arange(-1, domain.size)
    if field.reading in ("boolean", "has"):
        yield field.token or field.column, Condition(field, "in", (True,)), codes == domain.labels.index(True)
    elif domain.ordered:
        for code in range(1, len(domain.labels)):
            if domain.numbers:
                cut = domain.cuts[code - 1] if domain.cuts else domain.labels[code]
                test = Condition(field, "<", (cut,))
            else:
                cut, test = domain.labels[code], Condition(field, "in", domain.labels[:code])
            shown = float(f"{cut:.6g}") if isinstance(cut, float) else cut
            yield f"{field.name} < {spell(shown)}", test, (codes >= 0) & (codes < code)
    else:
        for code, label in enumerate(domain.labels):
            yield f"{field.name} {spell(label)}", Condition(field, "in", (label,)), codes == code


def _by_side(values: Floats, sides: Floats) -> Floats:
    """Sums [digits, ...] as sums [2, tests, ...]: over the digits that pass each test, and over the rest."""
    passing = np.tensordot(sides, values, 1)
    return np.stack([passing, values.sum(axis=0) - passing])


def _interplay(residuals: Residuals, parent: Ints, digits: Ints, sides: Floats) -> Floats:
    """For each test, the evidence that a parent's effect differs between the sides."""
    levels = int(parent.max()) + 1
    cells = residuals.totals(digits * levels + parent, sides.shape[1], levels)
    slopes, curvatures = _by_side(cells.slopes, sides), np.maximum(_by_side(cells.curvatures, sides), 0)

    def evidence(*pooled: int) -> Floats:
        sets = Residuals(*(values.sum(axis=pooled, keepdims=True) for values in (slopes, curvatures)))
        return sets.evidence(_EFFECT_VARIANCE).sum(axis=(0, 2))  # type: ignore[no-any-return]

    return evidence() - evidence(0) - evidence(2) + evidence(0, 2)


class _Tastes:
    """Each group of peers has an effect on either side of a split. Are those two effects one and the same?"""

    def __init__(self, residuals: Residuals, groups: Ints) -> None:
        sizes = np.bincount(groups + 1)[1:]
        chosen = np.flatnonzero(sizes > 1)[:_MOST_GROUPS]
        self._rows, self._count = np.flatnonzero(np.isin(groups, chosen)), len(chosen)
        self._groups, self._residuals = np.searchsorted(chosen, groups[self._rows]), residuals[self._rows]
        self._weights = 1 / sizes[chosen][:, None]  # so that a group counts by its rows, not by its pairs
        own = np.hstack([self._residuals.slopes, self._residuals.curvatures]) ** 2
        self._own = own * self._weights[self._groups]

    def gains(self, digits: Ints, sides: Floats) -> Floats:
        """For each test, the nats that two correlated effects gain over one, less their cost."""
        if self._count < 10:
            return np.zeros(len(sides))
        digits, levels = digits[self._rows], sides.shape[1]
        cells = self._residuals.totals(digits * self._count + self._groups, levels, self._count)
        slopes, curvatures = _by_side(cells.slopes, sides), np.maximum(_by_side(cells.curvatures, sides), 0)
        squares, own_pairs = np.split(
            _by_side(sums(digits, self._own, levels), sides)[:, :, None], 2, axis=-1
        )

        def total(values: Floats) -> Floats:
            return (self._weights * values).sum(axis=-2, keepdims=True)  # type: ignore[no-any-return]

        # Covariances by the method of moments, from the products of different rows in one group.
        products, pairs = total(slopes**2) - squares, np.maximum(total(curvatures**2) - own_pairs, 0) + 1
        across, pairs_across = total(slopes[0] * slopes[1]), total(curvatures[0] * curvatures[1]) + 1
        within = np.maximum(products, 0) / pairs
        bound = np.sqrt(within[0] * within[1])
        common = np.maximum(products.sum(axis=0) + 2 * across, 0) / (pairs.sum(axis=0) + 2 * pairs_across)
        noise = np.clip((squares - within * own_pairs) / (total(curvatures) + 1e-9), 0.2, 2)
        (u, v), (a, b) = slopes / noise, curvatures / noise

        def evidence(first: Floats, second: Floats, covariance: Floats) -> Floats:
            spare = first * second - covariance**2
            determinant = 1 + first * a + second * b + spare * a * b
            fit = u**2 * (first + b * spare) + 2 * u * v * covariance + v**2 * (second + a * spare)
            return 0.5 * (fit / determinant - np.log(determinant)).sum(axis=(1, 2))  # type: ignore[no-any-return]

        gains = evidence(*within, np.clip(across / pairs_across, -bound, bound)) - evidence(
            common, common, common
        )  # type: ignore[call-arg]
        return np.maximum(gains - slopes.shape[-1] * np.log(self._count), 0)  # type: ignore[no-any-return]
