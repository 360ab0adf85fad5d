"""Split a class on the attributes where its rows differ in what they depend on.

Differing in level is no reason to split, since a parent says that. A split must show either that a parent's
effect differs between the sides, or that peers agree more within a side than across them. Where no attribute
marks the sides on which peers agree, a list of keys may.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.learn.hierarchy.effects import Residuals, by_side
from prmdb.learn.hierarchy.given import unused_name
from prmdb.learn.hierarchy.tastes import Items, Tastes, alike
from prmdb.model.hierarchy import Case, Hierarchy
from prmdb.schema.attributes import OTHER, Attribute, Condition, spell
from prmdb.settings.common import Deadline

_FEWEST_ROWS = 30  # on each side
_LEAST_GAIN = 0.0005  # nats for each row of the class
_EFFECT_VARIANCE = 0.1  # of a parent's effect along a contrast, before any data
# A list of keys says nothing of new rows and little to a reader, so it must gain twice what an attribute does.
_KEYS_DISCOUNT = 0.5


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

        def is_implied(old: Condition) -> bool:
            return (
                old.field == test.field
                and old.operator == test.operator == "in"
                and {*test.values} <= {*old.values}
            )

        kept = [old for old in self.case if not is_implied(old)]
        child = Node(f"{self.title} & {title}" if self.case else title, (*kept, test), self.rows[passes])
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
    items: Items | None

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
        tastes = Tastes(residuals, self.groups[rows])
        parents = [(digits, digits[rows]) for digits in self.parents]
        for attribute, column in self.attributes.items():
            digits = column[rows].astype(np.int64)
            sides = np.array([side for _, _, side in tests[attribute]], float)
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
        listed = self._by_keys(rows, self.items) if self.items else None
        return listed if listed and listed.gain > (best.gain if best else least) else best

    def _by_keys(self, rows: Ints, items: Items) -> Split | None:
        """Set apart the referenced rows that are rated alike. Half the groups find them, and half judge that."""
        residuals, groups, numbers = self.residuals[rows], self.groups[rows], items.numbers[rows]

        def find(among: Ints | Mask) -> Ints:
            return alike(residuals.slopes[among, 0], groups[among], numbers[among], len(items.keys))

        judging = groups % 2 == 1
        sides = np.isin(numbers[judging], find(~judging)).astype(np.int64)
        gain = 2 * Tastes(residuals[judging], groups[judging]).gains(sides, np.array([[0.0, 1.0]]))[0]
        if gain <= 0:
            return None
        chosen = find(np.arange(len(rows)))
        passes = np.isin(numbers, chosen)
        if min(passes.sum(), (~passes).sum()) < _FEWEST_ROWS:
            return None
        worth = _KEYS_DISCOUNT * gain - len(chosen)
        return Split(worth, f"like {items.name(chosen[0])}", items.test(chosen), passes)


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


def _interplay(residuals: Residuals, parent: Ints, digits: Ints, sides: Floats) -> Floats:
    """For each test, the evidence that a parent's effect differs between the sides."""
    levels = int(parent.max()) + 1
    cells = residuals.totals(digits * levels + parent, sides.shape[1], levels)
    slopes, curvatures = by_side(cells.slopes, sides), np.maximum(by_side(cells.curvatures, sides), 0)

    def evidence(*pooled: int) -> Floats:
        sets = Residuals(*(values.sum(axis=pooled, keepdims=True) for values in (slopes, curvatures)))
        return sets.evidence(_EFFECT_VARIANCE).sum(axis=(0, 2))  # type: ignore[no-any-return]

    return evidence() - evidence(0) - evidence(2) + evidence(0, 2)
