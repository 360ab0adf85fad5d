"""Junction trees for the components of a ground network that can afford one."""

import math

import numpy as np
from scipy.sparse import csr_array

from prmdb.arrays import Floats, Ints, Mask
from prmdb.inference.components import Components
from prmdb.inference.ground import Ground
from prmdb.inference.posterior import Diagnostics, Posterior
from prmdb.kernels.elimination import eliminate
from prmdb.kernels.junction import Forest, propagate
from prmdb.kernels.lists import Lists, gather, offsets, owners_of
from prmdb.kernels.pool import run_parallel, spans_by_cost
from prmdb.progress import progress
from prmdb.settings.common import Settings

MAX_BITS = 30  # Cells of a clique are numbered in int32.
BYTES_PER_CELL = 20  # A clique's table, a message and an index.
TASK_VARIABLES = 4096
TASK_WORK = 2e6


def incidence(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def factor_scopes(ground: Ground, factors: Mask) -> Lists:
    """The distinct variables that each of the chosen factors depends on, its child last."""
    (readers, parents), (members, groups) = ground.reads, ground.memberships
    variables, nodes = np.arange(ground.variables), len(ground.graph.nodes)
    chosen = factors[readers]
    holds = incidence(np.append(variables, groups), np.append(variables, members), (nodes, len(variables)))
    reached = incidence(readers[chosen], parents[chosen], (len(factors), nodes)) @ holds
    own = np.flatnonzero(factors & (ground.children >= 0))
    owners = np.append(owners_of(reached.indptr), own)
    return gather(owners, np.append(reached.indices, ground.children[own]), len(factors))


def triangulate(
    sizes: Ints, scopes: Lists, trees: Lists, limit: float, threads: int = 1
) -> tuple[Forest, Ints, Mask]:
    """A tree for each list of variables, each variable's clique, and which trees stay within `limit` bits."""
    variables, count = trees.items, len(trees.items)
    place = np.zeros(len(sizes), np.int32)
    place[variables] = np.arange(count)
    shape = (len(scopes.starts) - 1, count)
    holds = csr_array((np.ones(len(scopes.items), bool), place[scopes.items], scopes.starts), shape=shape)
    moral = holds.T @ holds
    neighbours = Lists(moral.indptr.astype(np.int64), moral.indices.astype(np.int32))
    bits = np.log2(np.maximum(sizes[variables], 2), dtype=np.float64)
    order, widths = np.arange(count), np.zeros(count, np.int64)

    def run(task: slice) -> Ints:
        return eliminate(
            neighbours, bits, trees.starts[task.start : task.stop + 1], float(limit), order, widths
        )

    found = run_parallel(run, spans_by_cost(np.diff(trees.starts), TASK_VARIABLES), threads)
    cliques = Lists(offsets(widths), variables[np.concatenate(found)])
    done, owners = widths > 0, owners_of(cliques.starts)
    clique_of = np.full(len(sizes), count)
    clique_of[variables[order[done]]] = np.flatnonzero(done)
    later = clique_of[cliques.items]
    parents, cells = np.full(count, count), np.ones(count, np.int64)
    np.minimum.at(parents, owners, np.where(later > owners, later, count))
    np.multiply.at(cells, owners, sizes[cliques.items].astype(np.int64))
    forest = Forest(trees.starts, cliques, np.where(parents < count, parents, -1), offsets(cells))
    return forest, clique_of, done[trees.starts[1:] - 1]


def assign(scopes: Lists, clique_of: Ints, cliques: int) -> Lists:
    """Each clique's factors: those whose first variable to be eliminated is its own."""
    homes = np.full(len(scopes.starts) - 1, cliques)
    np.minimum.at(homes, owners_of(scopes.starts), clique_of[scopes.items])
    housed = np.flatnonzero(homes < cliques)
    return gather(homes[housed], housed, cliques)


def _narrow(ground: Ground, components: Components, limit: float) -> Mask:
    """The components that no one factor rules out. This spares listing the members of huge aggregates."""
    (readers, parents), (members, groups) = ground.reads, ground.memberships
    bits = np.log2(np.maximum(ground.graph.nodes[:, 0], 2))
    bits[ground.variables :] = np.bincount(groups, bits[members], len(bits))[ground.variables :]
    # A member that a chain reaches by several paths counts each time, hence the slack.
    wide = components.of_factor[readers[bits[parents] > 3 * limit]]
    return np.isin(np.arange(components.count), wide, invert=True)


def solve_exactly(
    ground: Ground, components: Components, posterior: Posterior, settings: Settings,
    free_work: Floats, spare_work: float,
) -> Mask:  # fmt: skip
    """Solve the components that fit the memory budget and the work allowed, and say which they were.

    Work is counted in table cells. Each component may spend its `free_work`; those that need more share
    `spare_work`, cheapest first.
    """
    limit = min(MAX_BITS, math.log2(max(settings.budget / BYTES_PER_CELL, 2)))
    candidates = np.flatnonzero(_narrow(ground, components, limit))
    solved = np.zeros(components.count, bool)
    if not len(candidates):
        return solved
    tree_of = np.full(components.count + 1, -1)
    tree_of[candidates] = np.arange(len(candidates))
    trees = tree_of[components.of_node[: ground.variables]]
    variables = np.flatnonzero(trees >= 0)
    scopes = factor_scopes(ground, tree_of[components.of_factor] >= 0)
    members = gather(trees[variables], variables, len(candidates))
    forest, clique_of, fits = triangulate(ground.sizes, scopes, members, limit, settings.workers)
    assigned = assign(scopes, clique_of, len(variables))

    cells, firsts = np.diff(forest.offsets), forest.bounds[:-1]
    passes = 2.0 + np.diff(assigned.starts) + np.bincount(forest.parents + 1, minlength=len(cells) + 1)[1:]
    work = np.add.reduceat(cells * passes, firsts)
    totals, largest = np.add.reduceat(cells, firsts), np.maximum.reduceat(cells, firsts)
    memory = 8 * totals + (BYTES_PER_CELL - 8) * largest
    fits &= memory <= settings.budget
    dear = np.flatnonzero(fits & (work > free_work[candidates]))
    dear = dear[np.argsort(work[dear], kind="stable")]
    if fits.sum() < components.count or work[dear].sum() > spare_work:
        spare_work /= 20  # Sampling is needed whatever happens, and a few components more add little to it.
    fits[dear[work[dear].cumsum() > spare_work]] = False

    state, most_labels = ground.state(), ground.graph.cpds[:, 0].max()

    def run(chosen: Ints) -> None:
        tables, widest = np.empty(totals[chosen].max()), largest[chosen].max()
        propagate(
            ground.graph, state, ground.groups, ground.sizes, forest, assigned, scopes,
            chosen, tables, np.empty(widest + most_labels), np.empty(widest, np.int32),
            settings.seed, ground.starts, posterior.marginals, posterior.draw, posterior.impossible,
        )  # fmt: skip
        bar.update(len(chosen))

    small = memory * settings.workers <= settings.budget
    with progress("Exact inference", int(fits.sum()), "component") as bar:
        for share, threads in ((fits & small, settings.workers), (fits & ~small, 1)):
            chosen = np.flatnonzero(share)
            run_parallel(run, [chosen[span] for span in spans_by_cost(work[chosen], TASK_WORK)], threads)
    posterior.diagnostics += Diagnostics(exact_cells=int(np.diff(forest.bounds)[fits].sum()))
    solved[candidates[fits]] = True
    return solved
