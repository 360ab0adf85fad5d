"""Triangulation: the order in which to eliminate variables, and the clique that each leaves."""

import heapq
import math

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel
from prmdb.kernels.lists import Lists


@kernel()
def eliminate(neighbours: Lists, bits: Floats, bounds: Ints, limit: float, order: Ints, widths: Ints) -> Ints:
    """Eliminate greedily, by least weighted fill and then by smallest clique.

    Component `c` is the variables from `bounds[c]` to `bounds[c + 1]`, and `bits` is log2 of each one's
    number of labels, at least 1. Fills that range of `order`, and of `widths` with the cliques' lengths.
    Returns the cliques end to end, each ending with its eliminated variable. A component stops where every
    clique left has more than `limit` bits, and the rest of its widths stay 0.
    """
    first, count = bounds[0], bounds[-1] - bounds[0]
    # Adjacency as linked lists that grow, with a set beside them: a hub's list is too long to search.
    head, ends, links, edges = np.full(count, -1), [0], [0], {-1}
    weight, priority = bits[first : first + count].copy(), np.zeros(count)
    for a in range(count):
        for i in range(neighbours.starts[first + a], neighbours.starts[first + a + 1]):
            b = neighbours.items[i] - first
            if a != b:
                ends.append(b)
                links.append(head[a])
                head[a] = len(ends) - 1
                weight[a] += bits[first + b]
                if a < b:
                    edges.add(a * count + b)
    cliques, heap, stale, near = [0], [(0.0, 0)], [0], np.empty(64, np.int64)
    for component in range(len(bounds) - 1):
        position = bounds[component]
        heap.clear()
        stale.clear()
        for a in range(position, bounds[component + 1]):
            stale.append(a - first)
        while len(stale) or len(heap):
            rescoring = len(stale) > 0
            if rescoring:
                v = stale.pop()
                if weight[v] > limit:
                    priority[v] = math.inf
                    continue
            else:
                queued, v = heapq.heappop(heap)
                if queued != priority[v]:
                    continue
            degree, link, head[v] = 0, head[v], -1
            while link >= 0:  # Gather the neighbours that remain, and unlink the others.
                following = links[link]
                if priority[ends[link]] >= 0:
                    near[degree] = ends[link]
                    degree += 1
                    links[link], head[v] = head[v], link
                link = following
            fill = 0.0
            for i in range(degree):
                for j in range(i):
                    a, b = min(near[i], near[j]), max(near[i], near[j])
                    if a * count + b in edges:
                        continue
                    fill += 2.0 ** (bits[first + a] + bits[first + b])
                    if not rescoring:
                        edges.add(a * count + b)
                        for one, other in ((a, b), (b, a)):
                            ends.append(other)
                            links.append(head[one])
                            head[one] = len(ends) - 1
                            weight[one] += bits[first + other]
            if rescoring:
                priority[v] = fill + weight[v] / 64
                heapq.heappush(heap, (priority[v], v))
                continue
            for i in range(degree):
                weight[near[i]] -= bits[first + v]
                stale.append(near[i])
                cliques.append(first + near[i])
            cliques.append(first + v)
            order[position], widths[position], priority[v] = first + v, degree + 1, -1
            position += 1
    return np.array(cliques)[1:]
