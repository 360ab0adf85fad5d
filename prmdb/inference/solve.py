"""The questions that a ground network answers."""

import math
from dataclasses import replace

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.inference.chains import Chain, wire
from prmdb.inference.components import split
from prmdb.inference.exact import solve_exactly
from prmdb.inference.ground import Ground
from prmdb.inference.posterior import Posterior
from prmdb.inference.sampling import CHAINS, FEWEST_SWEEPS, sample, sweep_order
from prmdb.kernels.pool import run_parallel
from prmdb.progress import progress
from prmdb.settings.common import Settings

# Table cells that exact inference may visit beyond what sampling would cost.
EXACT_WORK = {"fast": 5e7, "balanced": 5e8, "best": math.inf}
CELLS_PER_LABEL = 300  # Sampling's cost, in cells, for each label of a variable or parent of a factor.


def infer(ground: Ground, settings: Settings, wanted: Mask | None = None) -> Posterior:
    """The posterior of each `wanted` variable: exact where that is affordable, and otherwise sampled."""
    posterior = Posterior.blank(ground)
    if not ground.variables:
        return posterior
    components = split(ground, wanted)
    factors, parents = ground.reads
    homes = np.append(components.of_node[: ground.variables], components.of_factor[factors])
    labels = np.append(ground.sizes, ground.graph.nodes[parents, 0])
    free_work = CELLS_PER_LABEL * np.bincount(homes + 1, labels, components.count + 1)[1:].astype(float)
    left = ~solve_exactly(ground, components, posterior, settings, free_work, EXACT_WORK[settings.effort])
    if left.any():
        wiring = wire(ground, components, left, np.zeros(ground.variables, bool))
        sample(wiring, components, left, posterior, settings)
    return posterior


def draw(ground: Ground, settings: Settings, seed: int) -> Ints:
    """One joint sample of every variable, given the evidence."""
    if not ground.variables:
        return np.zeros(0, np.int32)
    components = split(ground)
    informed, nothing = components.informed[: ground.variables], np.zeros(components.count, bool)
    labels = (
        infer(ground, replace(settings, seed=seed, effort="fast"), informed).draw if informed.any() else None
    )
    chain = Chain(wire(ground, components, nothing, np.zeros_like(informed)), labels, seed, CHAINS)
    chain.run(components.order[~informed[components.order]], forward=True)
    return chain.state.values[: ground.variables]


def leave_one_out(ground: Ground, labels: Ints, wanted: Mask, settings: Settings) -> Posterior:
    """The distribution of each `wanted` variable given the `labels` of all the others.

    A label of -1 is unknown, and no such variable may be wanted. Unknown variables with evidence below them
    are integrated out by sampling; without any, the result is exact and takes one pass.
    """
    posterior, observed = Posterior.blank(ground), labels >= 0
    if not wanted.any():
        return posterior
    components = split(ground, wanted, observed)
    everything = np.ones(components.count, bool)
    wiring, order = wire(ground, components, everything, observed), sweep_order(components, everything)
    unknown, asked = order[~observed[order]], order[wanted[order]]
    chains = [Chain(wiring, np.maximum(labels, 0), settings.seed, number) for number in range(CHAINS)]
    fewest = FEWEST_SWEEPS[settings.effort] // 3
    rounds = int(np.clip(2e7 / CHAINS / wiring.costs[order].sum(), fewest, 5000)) if len(unknown) else 1
    step = max(1, rounds // 20)

    def run(work: list[tuple[Ints, int, bool]]) -> None:
        def advance(number: int) -> None:
            variables, sweeps, forward = work[number]
            chains[number].run(variables, sweeps, forward=forward)

        run_parallel(advance, range(CHAINS), settings.workers)

    with progress("Scoring cells", rounds, "sweep") as bar:
        if len(unknown):
            run([(unknown, 1, True)] * CHAINS)
            run([(unknown, 1 + min(rounds, 100), False)] * CHAINS)
            for _ in range(0, rounds, step):
                run([(np.append(unknown, asked), step, False)] * CHAINS)
                bar.update(step)
        else:
            run([(part.copy(), 1, False) for part in np.array_split(asked, CHAINS)])
    odds: Floats = np.sum([chain.sums for chain in chains], axis=0)
    totals = np.add.reduceat(odds, ground.starts[:-1])
    posterior.marginals = odds / np.where(totals > 0, totals, 1).repeat(ground.sizes)
    return posterior
