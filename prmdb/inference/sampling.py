"""Gibbs sampling, run until the chains agree or the work allowed is spent."""

from operator import methodcaller

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.inference.chains import Chain, Wiring
from prmdb.inference.components import Components
from prmdb.inference.posterior import Diagnostics, Posterior
from prmdb.kernels.lists import ranges
from prmdb.kernels.pool import run_parallel
from prmdb.progress import progress
from prmdb.settings.common import Settings

CHAINS = 4
FEWEST_SWEEPS = {"fast": 4, "balanced": 10, "best": 60}  # per chain, however large the network
MOST_SWEEPS = 65_536
SAMPLING_WORK = {"fast": 2e7, "balanced": 2e8, "best": 2e9}  # factor evaluations
TARGET_ERROR = 0.002
TRUSTED_SWEEPS = 500  # Chains that agree any sooner may do so by luck.
STEP_WORK = 5e6  # between chances to stop


def sweep_order(components: Components, chosen: Mask) -> Ints:
    """Variables with no evidence below come last, parents first, which draws them afresh in every sweep."""
    order = components.order[chosen[components.of_node[components.order]]]
    return order[np.argsort(~components.informed[order], kind="stable")]


def sample(
    wiring: Wiring, components: Components, chosen: Mask, posterior: Posterior, settings: Settings
) -> None:
    """Estimate the marginals of the `chosen` components."""
    ground = wiring.ground
    everything = order = sweep_order(components, chosen)
    cost = CHAINS * wiring.costs[order].sum()
    planned = int(np.clip(SAMPLING_WORK[settings.effort] / cost, FEWEST_SWEEPS[settings.effort], MOST_SWEEPS))
    burn_in = min(200, 1 + planned // 5)
    chains = [Chain(wiring, None, settings.seed, number) for number in range(CHAINS)]

    def advance(sweeps: int) -> int:
        step, done = max(1, int(STEP_WORK / wiring.costs[order].sum())), 0
        while done < sweeps:
            count = min(step, sweeps - done)
            run_parallel(methodcaller("run", order, count), chains, settings.workers)
            done += count
            bar.update(count)
        return done

    with progress("Gibbs sampling", burn_in + planned, "sweep") as bar:
        run_parallel(methodcaller("run", order, forward=True), chains, settings.workers)
        advance(burn_in)
        for chain in chains:
            chain.sums[:] = 0
        sweeps = advance(min(planned, TRUSTED_SWEEPS))
        while sweeps < planned:
            _, errors = _estimate(wiring, chains, order, np.ones((CHAINS, len(order)), bool))
            order = order[
                np.isin(components.of_node[order], components.of_node[order[errors > TARGET_ERROR]])
            ]
            if not len(order):
                break
            sweeps += advance(min(sweeps, planned - sweeps))

    factors = np.flatnonzero(np.append(chosen, False)[components.of_factor])
    homes = components.of_node[everything]
    valid = np.array([~np.isin(homes, components.of_factor[chain.violated(factors)]) for chain in chains])
    marginals, errors = _estimate(wiring, chains, everything, valid)
    posterior.marginals[ranges(ground.starts[everything], ground.sizes[everything])] = marginals
    posterior.impossible[everything] = ~valid.any(axis=0)
    posterior.draw[everything] = np.choose(valid.argmax(axis=0), [c.state.values[everything] for c in chains])
    error = float(np.quantile(errors, 0.99))
    posterior.diagnostics += Diagnostics(0, len(everything), CHAINS * sweeps, error, wiring.pooled)


def _estimate(wiring: Wiring, chains: list[Chain], variables: Ints, valid: Mask) -> tuple[Floats, Floats]:
    """Marginals from the chains that are `valid` [chains, variables], and each variable's standard error."""
    sizes = wiring.ground.sizes[variables]
    cells, firsts = ranges(wiring.ground.starts[variables], sizes), sizes.cumsum() - sizes
    means = np.array([chain.sums[cells] for chain in chains])
    means /= np.add.reduceat(means, firsts, axis=1).repeat(sizes, axis=1)
    weights = (valid / np.maximum(valid.sum(axis=0), 1)).repeat(sizes, axis=1)
    errors = np.maximum.reduceat(means.std(axis=0, ddof=1), firsts) / np.sqrt(len(chains))
    return (means * weights).sum(axis=0), np.where(valid.all(axis=0), errors, 0.5)
