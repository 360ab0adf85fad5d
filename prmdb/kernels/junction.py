"""Exact inference on junction trees with one clique per variable."""

import math
from typing import NamedTuple

from prmdb.arrays import Floats, Ints, Mask
from prmdb.kernels.factors import Graph, State, choose, exponentiate, move, score, value_of
from prmdb.kernels.jit import kernel
from prmdb.kernels.lists import Lists


class Forest(NamedTuple):
    """Cliques in order of elimination. A clique's table has its last variable, the eliminated one, fastest.

    The others are its separator, all of which lie in its parent.
    """

    bounds: Ints  # [trees + 1]: each tree's range of cliques
    cliques: Lists
    parents: Ints  # [cliques]: -1 at a root
    offsets: Ints  # [cliques + 1]: where each table starts, were all laid end to end


@kernel(bare=True)
def project(sizes: Ints, clique: Ints, subset: Ints, index: Ints) -> int:
    """For each cell of a table over `clique`, write its cell in one over `subset`. Return their number."""
    cells, index[0] = 1, 0
    for i in range(len(clique) - 1, -1, -1):
        stride = 0
        for variable in subset:
            stride = 1 if variable == clique[i] else stride * sizes[variable]
        for label in range(1, sizes[clique[i]]):
            for cell in range(cells):
                index[label * cells + cell] = index[cell] + label * stride
        cells *= sizes[clique[i]]
    return cells


@kernel(bare=True)
def tabulate(graph: Graph, state: State, groups: Lists, factor: int, scope: Ints, table: Floats) -> None:
    """A factor's logs for every labelling of `scope`, which ends with the child if that is a variable.

    The variables must have label 0, and are left so.
    """
    child = graph.inputs[graph.factors[factor, 1]]
    parents, cell = len(scope) - (child >= 0), 0
    while True:
        labels = score(graph, state, factor, table[cell:])
        if child < 0:
            table[cell] = table[cell + value_of(state, child)]
        cell += labels if child >= 0 else 1
        digit = parents - 1
        while digit >= 0:
            old = state.values[scope[digit]]
            new = old + 1 if old + 1 < graph.nodes[scope[digit], 0] else 0
            move(graph, state, groups, scope[digit], old, new)
            if new:
                break
            digit -= 1
        if digit < 0:
            return


@kernel(bare=True)
def propagate(
    graph: Graph, state: State, groups: Lists, sizes: Ints, forest: Forest, assigned: Lists, scopes: Lists,
    trees: Ints, tables: Floats, message: Floats, index: Ints,
    seed: int, starts: Ints, marginals: Floats, draw: Ints, impossible: Mask,
) -> None:  # fmt: skip
    """Solve `trees`, in logs, so that no number of children underflows.

    `assigned` lists each clique's factors, and `scopes` each factor's variables. `tables` has room for a
    tree; `index` for a clique, and `message` for that and one more child's labels. Adds each variable's
    marginal at `starts[variable]`, and writes a joint `draw` and whether the evidence is `impossible`.
    """
    cliques = forest.cliques
    for tree in trees:
        first, end = forest.bounds[tree], forest.bounds[tree + 1]
        base = forest.offsets[first]
        for cell in range(forest.offsets[end] - base):
            tables[cell] = 0
        for c in range(first, end):  # Upward: each table becomes p(variable | separator, evidence below).
            clique = cliques.items[cliques.starts[c] : cliques.starts[c + 1]]
            table, labels = tables[forest.offsets[c] - base : forest.offsets[c + 1] - base], sizes[clique[-1]]
            for factor in assigned.items[assigned.starts[c] : assigned.starts[c + 1]]:
                scope = scopes.items[scopes.starts[factor] : scopes.starts[factor + 1]]
                tabulate(graph, state, groups, factor, scope, message)
                for cell in range(project(sizes, clique, scope, index)):
                    table[cell] += message[index[cell]]
            for row in range(len(table) // labels):
                message[row] = exponentiate(table, row * labels, labels)
            parent = forest.parents[c]
            if parent >= 0:
                above = cliques.items[cliques.starts[parent] : cliques.starts[parent + 1]]
                for cell in range(project(sizes, above, clique[:-1], index)):
                    tables[forest.offsets[parent] - base + cell] += message[index[cell]]
        failed = message[0] == -math.inf
        for c in range(end - 1, first - 1, -1):  # Downward: each becomes the posterior of its clique.
            clique = cliques.items[cliques.starts[c] : cliques.starts[c + 1]]
            variable, parent = clique[-1], forest.parents[c]
            table, labels = tables[forest.offsets[c] - base : forest.offsets[c + 1] - base], sizes[variable]
            drawn = 0
            for other in clique[:-1]:
                drawn = drawn * sizes[other] + draw[other]
            draw[variable] = choose(table, drawn * labels, labels, seed, variable)
            impossible[variable] = failed
            for row in range(len(table) // labels):
                message[row] = parent < 0
            if parent >= 0:
                above = cliques.items[cliques.starts[parent] : cliques.starts[parent + 1]]
                for cell in range(project(sizes, above, clique[:-1], index)):
                    message[index[cell]] += tables[forest.offsets[parent] - base + cell]
            for row in range(len(table) // labels):
                for label in range(labels):
                    table[row * labels + label] *= message[row]
                    marginals[starts[variable] + label] += table[row * labels + label]
