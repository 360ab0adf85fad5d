"""Markov chains over a ground network: what each variable's conditional reads, and what a sweep costs."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.inference.components import Components
from prmdb.inference.ground import Ground
from prmdb.kernels.factors import LINEAR, SHARES
from prmdb.kernels.gibbs import Blankets, Pools, Scratch, find_violations, refresh_pools, sweep
from prmdb.kernels.lists import gather, offsets

# Children that read label shares are pooled where one sweep would otherwise evaluate more of them than this.
POOL_ABOVE = 500_000


@dataclass(frozen=True, eq=False)
class Wiring:
    """What all chains share. `costs` is the factors that one update of each variable evaluates."""

    ground: Ground
    blankets: Blankets
    pools: Pools
    costs: Floats

    @property
    def pooled(self) -> bool:
        return len(self.pools.members) > 0


def wire(ground: Ground, components: Components, chosen: Mask, clamped: Mask) -> Wiring:
    """Wire the `chosen` components."""
    graph, nodes, (members, groups) = ground.graph, len(ground.graph.nodes), ground.memberships
    active = np.append(chosen, False)[components.of_factor]
    evidence = active & np.append(components.informed, True)[np.maximum(ground.children, -1)]
    factors, parents = (side[evidence[ground.reads[0]]] for side in ground.reads)
    readers = gather(parents, factors, nodes)
    fan, is_shares = np.diff(readers.starts).astype(float), graph.nodes[:, 1] == SHARES
    pooled = is_shares & (fan[groups] @ is_shares[groups] > POOL_ABOVE)
    apart = pooled[groups]
    pools = _pools(ground, np.flatnonzero(np.bincount(factors[pooled[parents]])), apart)
    fan[pooled] = np.diff(pools.links.starts)[pooled] / 2
    # The more members a mode or median has, the less often one of them can change it.
    fan /= np.where(is_shares, 1, np.sqrt(np.maximum(np.bincount(groups, minlength=nodes), 1)))
    costs = ground.sizes * (
        1 + fan[: ground.variables] + np.bincount(members, 1 + fan[groups], ground.variables)
    )
    blankets = Blankets(
        ground.own, gather(members[~apart], groups[~apart], ground.variables), readers, clamped
    )
    return Wiring(ground, blankets, pools, costs)


def _pools(ground: Ground, factors: Ints, apart: Mask) -> Pools:
    graph, (members, groups) = ground.graph, ground.memberships
    pool_of, count, widest = np.full(len(graph.factors), -1, np.int32), 0, 0
    links = [np.zeros((0, 3), np.int64)]
    cpds = graph.factors[factors, 0]
    for cpd in np.unique(cpds):
        labels, _, first, end, _ = graph.cpds[cpd]
        terms = first + np.flatnonzero(graph.terms[first:end, 0] == LINEAR)
        block = factors[cpds == cpd]
        read = graph.inputs[graph.factors[block, 1:] + graph.terms[terms, 2]]
        pool = np.zeros(len(block), np.int64)
        for column in read.T:
            _, examples, pool = np.unique(
                pool * len(graph.nodes) + column, return_index=True, return_inverse=True
            )
        pool_of[block] = count + pool
        triples = np.broadcast_arrays(read[examples], count + np.arange(len(examples))[:, None], terms)
        links.append(np.stack(triples, axis=-1).reshape(-1, 3))
        count, widest = count + len(examples), max(widest, labels)
    joined = np.concatenate(links)
    return Pools(
        groups=gather(members[apart], groups[apart], ground.variables),
        links=gather(joined[:, 0].repeat(2), joined[:, 1:].ravel(), len(graph.nodes)),
        pool_of=pool_of,
        members=factors.astype(np.int32),
        expected=np.zeros((count, widest)),
        observed=np.zeros((count, widest)),
    )


def _scratch(ground: Ground, pools: Pools) -> Scratch:
    labels, factors = ground.graph.cpds[:, 0].max(), len(ground.graph.factors)
    count, width = pools.expected.shape
    links = offsets(np.diff(pools.links.starts)[pools.groups.items] // 2)
    most = min(count, np.diff(links[pools.groups.starts]).max())
    return Scratch(
        logits=np.zeros(labels),
        scores=np.zeros(labels),
        affected=np.empty(factors, np.int32),
        marked=np.zeros(factors, bool),
        listed=np.zeros(most, np.int32),
        slot_of=np.zeros(count, np.int32),
        shifts=np.zeros((most, labels * width)),
    )


class Chain:
    """One chain's state, and the `sums` of its conditionals, laid out like marginals."""

    def __init__(self, wiring: Wiring, labels: Ints | None, seed: int, number: int) -> None:
        ground, pools = wiring.ground, wiring.pools
        self._wiring, self._graph = wiring, ground.graph
        self.state, self.sums = ground.state(labels), np.zeros(ground.starts[-1])
        self._pools = pools._replace(expected=pools.expected.copy(), observed=pools.observed.copy())
        self._scratch = _scratch(ground, pools)
        self._stream = int(np.random.default_rng([seed, number]).integers(2**62))

    def run(self, order: Ints, sweeps: int = 1, *, forward: bool = False) -> None:
        """Update the variables of `order` in turn, `sweeps` times."""
        refreshing = self._wiring.pooled and not forward
        for count in [1] * sweeps if refreshing else [sweeps]:
            if refreshing:
                refresh_pools(self._graph, self.state, self._pools, self._scratch.scores)
            sweep(
                self._graph, self.state, self._wiring.blankets, self._pools, self._scratch,
                order, self._stream, count, forward, self._wiring.ground.starts, self.sums,
            )  # fmt: skip
            self._stream += count

    def violated(self, factors: Ints) -> Ints:
        """Those of `factors` that give the chain's state probability zero."""
        violated = np.zeros(len(factors), bool)
        find_violations(self._graph, self.state, factors, self._scratch.scores, violated)
        return factors[violated]
