"""Tables of evidence on one network: in the vector lanes where its tree is small, and else row by row."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.inference.exact import assign, triangulate
from prmdb.inference.ground import Ground, pack
from prmdb.inference.node import Node
from prmdb.inference.posterior import Diagnostics
from prmdb.inference.solve import infer
from prmdb.kernels.batch import LANES, Tree, propagate_rows
from prmdb.kernels.factors import VARIABLE, State
from prmdb.kernels.gibbs import find_violations
from prmdb.kernels.junction import project
from prmdb.kernels.lists import Lists, offsets, ranges
from prmdb.kernels.pool import run_parallel, spans
from prmdb.settings.common import Settings

# Known cells cut a row's network into small pieces, which beats the lanes once the whole tree is this large.
CELLS_PER_VARIABLE = 600
FEWEST_ROWS = 64  # Fewer do not repay laying out the tree.
UNDERFLOW = 1e-280
TASK_ROWS = 4096


class Propagator:
    """Marginals are laid out by variable: `v` has [rows, labels] from `starts[v] * rows`."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        number = {node.name: i for i, node in enumerate(nodes)}
        self._nodes = nodes
        self._parents = [[number[parent] for parent in node.parents] for node in nodes]
        self.sizes = np.array([len(node.states) for node in nodes], np.int32)
        self.starts = offsets(self.sizes)
        self._arities = np.array([len(parents) + 1 for parents in self._parents])
        self._families = np.array(
            [v for child, parents in enumerate(self._parents) for v in (child, *parents)]
        )
        self._graph = pack([node.table for node in nodes])

    def solve(self, evidence: Ints, settings: Settings) -> tuple[Floats, Mask, Diagnostics]:
        """Marginals and which rows are impossible, for `evidence` [variables, rows] with -1 for unknown."""
        rows = evidence.shape[1]
        marginals, impossible = np.empty(self.starts[-1] * rows), np.zeros(rows, bool)
        left = np.flatnonzero(self._in_lanes(evidence, marginals, settings) < UNDERFLOW)
        diagnostics = Diagnostics(exact_cells=int((evidence < 0).sum() - (evidence[:, left] < 0).sum()))
        for span in spans(len(left), max(1, min(settings.budget // 500, 10**6) // len(self._families))):
            diagnostics += self._by_row(evidence, left[span], marginals, impossible, settings)
        return marginals, impossible, diagnostics

    def _in_lanes(self, evidence: Ints, marginals: Floats, settings: Settings) -> Floats:
        """The probability of each row's evidence, or zeros where the lanes do not suit."""
        rows = evidence.shape[1]
        tree = self._tree if rows >= FEWEST_ROWS else None
        size = 0 if tree is None else tree.cliques[-1, 4] * LANES
        if tree is None or 16 * size > settings.budget // 2:
            return np.zeros(rows)
        chance = np.ones(rows)

        def run(span: slice) -> None:
            up, down = _aligned(size), _aligned(size)
            propagate_rows(tree, evidence, span.start, span.stop, up, down, self.starts, marginals, chance)

        run_parallel(run, spans(rows, TASK_ROWS), min(settings.workers, settings.budget // 2 // (16 * size)))
        return chance

    def _by_row(
        self, evidence: Ints, rows: Ints, marginals: Floats, impossible: Mask, settings: Settings
    ) -> Diagnostics:
        labels = evidence[:, rows].T
        ground = self._ground(labels)
        posterior = infer(ground, settings)
        row, variable = np.nonzero(labels < 0)
        impossible[rows[row[posterior.impossible]]] = True
        known = np.flatnonzero(np.maximum.reduceat(ground.graph.inputs, ground.graph.factors[:, 1]) < 0)
        violated = np.zeros(len(known), bool)
        find_violations(ground.graph, State(posterior.draw, ground.tallies), known, np.zeros(0), violated)
        impossible[rows[known[violated] // len(self.sizes)]] = True

        firsts = self.starts[:-1] * evidence.shape[1] + rows[:, None] * self.sizes
        marginals[ranges(firsts.ravel(), np.tile(self.sizes, len(rows)))] = 0
        marginals[(firsts + labels)[labels >= 0]] = 1
        marginals[ranges(firsts[row, variable], ground.sizes)] = posterior.marginals
        return posterior.diagnostics

    def _ground(self, labels: Ints) -> Ground:
        """A variable for each unknown cell of `labels` [rows, variables], and a factor for every cell."""
        unknown = labels < 0
        sizes = np.broadcast_to(self.sizes, labels.shape)[unknown].astype(np.int64)
        references = ~labels
        references[unknown] = np.arange(len(sizes))
        cpds = np.tile(np.arange(len(self.sizes)), len(labels))
        graph = self._graph._replace(
            nodes=np.column_stack([sizes, np.full_like(sizes, VARIABLE), np.zeros_like(sizes)]),
            factors=np.column_stack([cpds, offsets(self._arities[cpds])[:-1]]),
            inputs=references[:, self._families].ravel(),
        )
        no_groups = Lists(np.zeros(len(sizes) + 1, np.int64), np.zeros(0, np.int32))
        return Ground(graph, len(sizes), no_groups, np.zeros(0))

    @cached_property
    def _tree(self) -> Tree | None:
        sizes, count = self.sizes, len(self.sizes)
        families = [np.array([*parents, child], np.int32) for child, parents in enumerate(self._parents)]
        scopes = Lists(offsets(self._arities), np.concatenate(families))
        whole = Lists(np.array([0, count]), np.arange(count, dtype=np.int32))
        room = CELLS_PER_VARIABLE * count
        forest, clique_of, fits = triangulate(sizes, scopes, whole, math.log2(room))
        if not fits[0] or forest.offsets[-1] > room:
            return None
        cliques, cells = np.split(forest.cliques.items, forest.cliques.starts[1:-1]), np.diff(forest.offsets)
        if cells[forest.parents[forest.parents >= 0]].sum() > 4 * room:
            return None

        def index(clique: int, subset: Ints) -> Ints:
            found = np.empty(cells[clique], np.int32)
            project(sizes, cliques[clique], subset, found)
            return found

        variables = np.array([clique[-1] for clique in cliques])
        messages = self.starts[-1] + offsets(cells // sizes[variables])
        assigned, potentials, slots = assign(scopes, clique_of, count), [], []
        for clique, variable in enumerate(variables):
            table = np.ones(cells[clique])
            for child in assigned.items[assigned.starts[clique] : assigned.starts[clique + 1]]:
                table *= self._nodes[child].table.ravel()[index(clique, families[child])]
            rows, labels = np.divmod(np.arange(len(table)), sizes[variable])
            below = [
                messages[c] + index(clique, cliques[c][:-1]) for c in np.flatnonzero(forest.parents == clique)
            ]
            potentials.append(table[table > 0])
            slots.append(
                np.column_stack([messages[clique] + rows, self.starts[variable] + labels, *below])[table > 0]
            )
        bounds = offsets(np.array([len(block) for block in slots]))
        widths = [block.shape[1] for block in slots]
        return Tree(
            np.column_stack(
                [bounds[:-1], bounds[1:], widths, messages[:-1], messages[1:], forest.parents < 0]
            ),
            np.concatenate(potentials),
            np.concatenate([block.ravel() for block in slots], dtype=np.int32),
        )


def _aligned(size: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    block = np.zeros(size + 8)
    return block[-block.ctypes.data % 64 // 8 :][:size]
