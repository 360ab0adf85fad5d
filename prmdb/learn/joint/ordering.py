"""Search over orders of the attributes. Parents come earlier in the order, so every structure is legal.

One move may add, remove and reverse many edges at once, which leaves the local optima that single-edge moves stop
at. There are two kinds: an attribute goes to its best place, or a child is tucked in just before one of its parents.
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
    """Improve an order until no move gains. After the first sweep, only attributes near a change try again."""
    waiting = -1
    with progress("Structure", unit="move") as bar:
        for _ in range(sweeps):
            before = parents_in(families, order)
            for node in [node for node in order if bit(node) & waiting]:
                if deadline.passed:
                    return order
                order = _best_tuck(families, _best_place(families, order, node), node)
                bar.update()
            waiting = 0
            for node, (old, new) in enumerate(zip(before, parents_in(families, order), strict=True)):
                waiting |= 0 if old == new else bit(node) | families[node].sources_of(old + new)
    return order


def parents_in(families: list[Family], order: list[int]) -> list[Parents]:
    allowed = dict(zip(order, _prefixes(order), strict=False))
    return [family.best(allowed[node])[1] for node, family in enumerate(families)]


def _prefixes(order: list[int], first: int = ALWAYS) -> list[int]:
    """The sources that are allowed at each position, and after the last."""
    return list(accumulate(map(bit, order), or_, initial=first))


def _best_place(families: list[Family], order: list[int], node: int) -> list[int]:
    family, own, others = families[node], bit(node), [other for other in order if other != node]
    allowed, score, forgone = ALWAYS, family.best(ALWAYS)[0], 0.0
    totals = [score]
    for other in others:
        if own & families[other].wanted:  # Moving past an attribute takes this one from its possible parents.
            forgone += families[other].best(allowed | own)[0] - families[other].best(allowed)[0]
        allowed |= bit(other)
        if bit(other) & family.wanted:
            score = family.best(allowed)[0]
        totals.append(score - forgone)
    enough = max(totals) - _LEAST_GAIN
    if totals[order.index(node)] >= enough:
        return order
    place = next(place for place, total in enumerate(totals) if total >= enough)
    return [*others[:place], node, *others[place:]]


def _best_tuck(families: list[Family], order: list[int], child: int) -> list[int]:
    """Reverse the edge from one parent, if that gains. The child's ancestors between the two move with it."""
    end, prefixes = order.index(child) + 1, _prefixes(order)

    def parents(position: int) -> int:
        family = families[order[position]]
        return family.sources_of(family.best(prefixes[position])[1])

    def score(start: int, nodes: list[int]) -> float:
        pairs = zip(nodes, _prefixes(nodes, prefixes[start]), strict=False)
        return sum(families[node].best(allowed)[0] for node, allowed in pairs)

    best, most = order, _LEAST_GAIN
    direct = ancestors = parents(end - 1)
    moved, passed = [child], list[int]()
    for start in reversed(range(end - 1)):
        node = order[start]
        if bit(node) & direct:
            tucked = [*moved, node, *passed]
            if (gain := score(start, tucked) - score(start, order[start:end])) > most:
                best, most = [*order[:start], *tucked, *order[end:]], gain
        if bit(node) & ancestors:
            moved.insert(0, node)
            ancestors |= parents(start)
        else:
            passed.insert(0, node)
    return best
