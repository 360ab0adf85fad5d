"""Search over orders of the attributes. Parents come earlier in the order, so every structure is legal.

Each attribute in turn moves to the place where the whole structure scores best. One move may add, remove and
reverse many edges at once, which leaves the local optima that single-edge moves stop at.
"""

from itertools import accumulate
from operator import or_

from prmdb.learn.joint.scores import Family, Parents
from prmdb.progress import progress
from prmdb.settings.common import Deadline

ALWAYS = 1  # the source of a parent that no order can forbid
_LEAST_GAIN = 1e-3


def bit(node: int) -> int:
    return 2 << node


def search_order(families: list[Family], order: list[int], sweeps: int, deadline: Deadline) -> list[int]:
    """Improve an order until no move gains."""
    with progress("Structure", unit="move") as bar:
        for _ in range(sweeps):
            moved = False
            for node in list(order):
                if deadline.passed:
                    return order
                better = _best_move(families, order, node)
                moved, order = moved or better != order, better
                bar.update()
            if not moved:
                break
    return order


def parents_in(families: list[Family], order: list[int]) -> list[Parents]:
    allowed = dict(zip(order, _prefixes(order), strict=False))
    return [family.best(allowed[node])[1] for node, family in enumerate(families)]


def _prefixes(order: list[int]) -> list[int]:
    return list(accumulate(map(bit, order), or_, initial=ALWAYS))


def _best_move(families: list[Family], order: list[int], node: int) -> list[int]:
    others = [other for other in order if other != node]
    own, totals, forgone = bit(node), [], 0.0
    for position, allowed in enumerate(_prefixes(others)):
        totals.append(families[node].best(allowed)[0] - forgone)
        if position < len(others):  # Moving past another attribute takes this one from its possible parents.
            passed = families[others[position]]
            forgone += passed.best(allowed | own)[0] - passed.best(allowed)[0]
    best = max(range(len(totals)), key=lambda position: round(totals[position], 4))
    if totals[best] < totals[order.index(node)] + _LEAST_GAIN:
        return order
    return [*others[:best], node, *others[best:]]
