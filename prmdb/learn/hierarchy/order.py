"""Order the subclasses, and set indicator rows apart at the front.

A row may depend on its peers in earlier subclasses only. So the referenced rows whose labels tell most about
their peers get subclasses of their own: the very best alone, and the next in tiers of growing size.
"""

import itertools

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.learn.hierarchy.effects import Residuals, sums
from prmdb.learn.hierarchy.splits import Node
from prmdb.learn.hierarchy.tastes import MOST_GROUPS, MOST_LISTED, Items

_SHRINKAGE = 8.0  # the curvature at which a group's mean residual is half believed
_MOST_SINGLES = 3
_MOST_TIERS = 6


class Sequence:
    """Prices orders of subclasses by how well groups' residuals in earlier ones predict those in later ones."""

    def __init__(self, residuals: Residuals, groups: Ints) -> None:
        self.rows = np.flatnonzero((groups >= 0) & (groups < MOST_GROUPS))
        self._residuals, self._groups = residuals[self.rows], groups[self.rows]
        self._count = int(self._groups.max(initial=0)) + 1
        self._scale = len(groups) / max(len(self.rows), 1)

    def tally(self, subclasses: Ints, size: int) -> tuple[Floats, Floats]:
        """Slopes and curvatures [subclasses, groups × contrasts]."""
        cells = self._residuals.totals(subclasses[self.rows] * self._count + self._groups, size, self._count)
        return cells.slopes.reshape(size, -1), cells.curvatures.reshape(size, -1)

    def gain(self, tally: tuple[Floats, Floats], subclass: int, sources: list[list[int]]) -> float:
        """The nats that a subclass gains from the peers in each of some sets of others."""
        slopes, curvatures = tally
        means = np.array(
            [slopes[some].sum(axis=0) / (curvatures[some].sum(axis=0) + _SHRINKAGE) for some in sources]
        )
        gram = (means * curvatures[subclass]) @ means.T + np.eye(len(means))
        products = means @ slopes[subclass]
        return float(products @ np.linalg.solve(gram, products) - len(sources)) / 2 * self._scale

    def order(self, subclasses: Ints, size: int) -> list[int]:
        """Put last the subclass that gains most from all the others, and so on backwards."""
        tally, left, last = self.tally(subclasses, size), list(range(size)), []

        def gain(subclass: int) -> float:
            return self.gain(tally, subclass, [[other for other in left if other != subclass]])

        while len(left) > 1:
            last.append(max(left, key=gain))
            left.remove(last[-1])
        return left + last[::-1]

    def worth(self, items: Ints, count: int) -> Floats:
        """For each referenced row, the nats that its label alone would gain its peers."""
        own, totals = self._residuals, self._residuals.totals(self._groups, self._count)[self._groups]
        products = sums(items[self.rows], own.slopes * (totals.slopes - own.slopes), count)
        squares = sums(items[self.rows], own.slopes**2 * (totals.curvatures - own.curvatures), count)
        return (products**2 / (2 * np.maximum(squares, 0) + 1)).sum(axis=1)  # type: ignore[no-any-return]


class Indicators:
    """The indicator rows of a tree's subclasses."""

    def __init__(self, root: Node, sequence: Sequence, items: Items) -> None:
        self._nodes, self._sequence, self._items = list(root.walk()), sequence, items
        count = len(items.keys) + 1
        self._kinds = np.zeros(count, np.int64)
        for kind, node in enumerate(self._nodes):
            self._kinds[items.numbers[node.rows]] = kind
        self._sizes = np.bincount(items.numbers, minlength=count)
        self._ranked = np.argsort(-sequence.worth(items.numbers, count)[:-1], kind="stable")[:MOST_LISTED]

    def set_apart(self, room: int, cost: float) -> None:
        """Add up to `room` subclasses, each of which gains more than `cost` nats."""
        singles, tiers = 0, [0] * len(self._nodes)

        def score(singles: int, tiers: list[int]) -> float:
            added = singles + sum(tiers)
            return self._gain(singles, tiers) - cost * added if added <= room else -np.inf

        best = score(singles, tiers)
        while True:  # One subclass more or fewer at a time.
            moves = [
                (singles + step, tiers)
                for step in (-1, 1)
                if 0 <= singles + step <= min(_MOST_SINGLES, len(self._ranked))
            ]
            for kind, count in enumerate(tiers):
                counts = [count + step for step in (-1, 1) if 0 <= count + step <= _MOST_TIERS]
                moves += [(singles, [*tiers[:kind], other, *tiers[kind + 1 :]]) for other in counts]
            scores = [score(*move) for move in moves]
            if max(scores) <= best:
                break
            best, (singles, tiers) = max(scores), moves[int(np.argmax(scores))]
        numbers = [itertools.count(1) for _ in tiers]
        for position, (kind, some) in enumerate(self._sets(singles, tiers)):
            node = self._nodes[kind]
            title = self._items.name(some[0]) if position < singles else f"indicators {next(numbers[kind])}"
            passes = np.isin(self._items.numbers[node.rows], some)
            node.split(title, self._items.test(some), passes).is_remainder = True

    def _sets(self, singles: int, tiers: list[int]) -> list[tuple[int, Ints]]:
        """The single rows, then each kind's tiers, as (kind, referenced rows)."""
        found = [(int(self._kinds[item]), np.array([item])) for item in self._ranked[:singles]]
        for kind, count in enumerate(tiers):
            ranked = self._ranked[singles:][self._kinds[self._ranked[singles:]] == kind]
            shares = self._sizes[ranked].cumsum() / len(self._nodes[kind].rows)
            # A tier's rows cannot see each other, which matters less the more came before. Squares balance that.
            bounds = (
                min(1.0, shares.max(initial=0) * (1 + 1 / max(count, 1)) ** 2)
                * (np.arange(1, count + 1) / (count + 1)) ** 2
            )
            found += [
                (kind, some)
                for some in np.split(ranked, np.searchsorted(shares, bounds, "right"))[:-1]
                if len(some)
            ]
        return found

    def _gain(self, singles: int, tiers: list[int]) -> float:
        sets, subclasses = self._sets(singles, tiers), self._kinds.copy()
        kinds = [*range(len(tiers)), *(kind for kind, _ in sets)]
        for number, (_, some) in enumerate(sets, len(tiers)):
            subclasses[some] = number
        tally = self._sequence.tally(subclasses[self._items.numbers], len(kinds))
        order, total = np.argsort(tally[1].sum(axis=1), kind="stable").tolist(), 0.0
        for position, subclass in enumerate(order[1:], 1):
            earlier = order[:position]
            sources = [earlier, [other for other in earlier if kinds[other] == kinds[subclass]]]
            sources += [[other] for other in earlier if 0 <= other - len(tiers) < singles]
            total += self._sequence.gain(tally, subclass, sources)
        return total
