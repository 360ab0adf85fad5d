"""The engine against brute-force enumeration, on random ground networks."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

from prmdb.errors import PrmdbError
from prmdb.inference import chains
from prmdb.inference.ground import Distribution, GroundBuilder, Lookup, Slopes
from prmdb.inference.solve import infer, leave_one_out
from prmdb.kernels.factors import MEDIAN, MODE, SHARES
from prmdb.settings.common import Settings
from tests.inference.worlds import Cramped

EXACT = Settings(effort="best")
SAMPLED = Cramped(effort="fast")


@dataclass
class Cell:
    """`parents` holds (None, an earlier cell) or (a kind of group, a list of earlier cells)."""

    cpd: Distribution
    parents: list


def random_cells(random, count=10, labels=3):
    cells = []
    for number in range(count):
        parents, terms = [], []
        for _ in range(random.integers(0, 4) if number else 0):
            kind = [None, None, MODE, MEDIAN, SHARES][random.integers(5)]
            members = random.integers(number, size=random.integers(1, 5)).tolist()
            parents.append((kind, members[0] if kind is None else members))
        discrete = [i for i, (kind, _) in enumerate(parents) if kind != SHARES]
        # A huge radix makes a table too large to store whole.
        radices = tuple(
            int(random.choice([labels, 10**5])) if i in discrete else 1 for i in range(len(parents))
        )
        for used in range(len(discrete) + 1):
            combinations = itertools.product(range(labels), repeat=used)
            shape = [radices[i] for i in discrete[:used]]
            keys = np.array(
                [key_of(digits, shape) for digits in combinations if random.random() < 0.8], np.int64
            )
            terms.append(Lookup(tuple(discrete[:used]), keys, random.normal(0, 0.7, (len(keys), labels))))
        terms += [
            Slopes(i, random.normal(0, 2, (labels, labels))) for i in range(len(parents)) if i not in discrete
        ]
        cells.append(Cell(Distribution(labels, radices, tuple(terms)), parents))
    return cells


def key_of(digits, radices):
    return sum(digit * math.prod(radices[i + 1 :]) for i, digit in enumerate(digits))


def joint_probability(cells, worlds):
    """The probability of each row of `worlds`, straight from the definition."""
    total = np.ones(len(worlds))
    for number, cell in enumerate(cells):
        labels, seen = cell.cpd.labels, []
        for kind, source in cell.parents:
            if kind is None:
                seen.append(worlds[:, source])
                continue
            counts = np.eye(labels)[worlds[:, source]].sum(axis=1)
            median = np.sort(worlds[:, source])[:, (len(source) - 1) // 2]
            seen.append(
                {MODE: counts.argmax(1), MEDIAN: median, SHARES: (counts + 0.5) / (len(source) + 2)}[kind]
            )
        scores = np.zeros((len(worlds), labels))
        for term in cell.cpd.terms:
            if isinstance(term, Slopes):
                scores += seen[term.parent] @ term.weights
            else:
                key = key_of([seen[i] for i in term.parents], [cell.cpd.radices[i] for i in term.parents])
                scores += np.equal.outer(key, term.keys) @ term.weights
        total *= np.exp(scores[np.arange(len(worlds)), worlds[:, number]]) / np.exp(scores).sum(axis=1)
    return total


def enumerate_marginals(cells, known):
    options = [
        range(cell.cpd.labels) if label < 0 else [label] for cell, label in zip(cells, known, strict=True)
    ]
    worlds = np.array(list(itertools.product(*options)))
    weights = joint_probability(cells, worlds)
    return (
        np.array([np.bincount(column, weights, cells[0].cpd.labels) for column in worlds.T]) / weights.sum()
    )


def build(cells, known):
    labels = cells[0].cpd.labels
    references = np.where(known < 0, np.cumsum(known < 0) - 1, ~known)
    builder, groups = GroundBuilder(np.full((known < 0).sum(), labels)), {}
    for number, cell in enumerate(cells):
        inputs = [references[number]]
        for kind, source in cell.parents:
            if kind is not None and (kind, *source) not in groups:
                reached = references[source]
                counts = np.bincount(~reached[reached < 0], minlength=labels) + 0.5 * (kind == SHARES)
                members, scale = reached[reached >= 0], np.array([1 / (len(source) + 2)])
                (groups[kind, *source],) = builder.add_groups(kind, counts[None], scale, members * 0, members)
            inputs.append(references[source] if kind is None else groups[kind, *source])
        builder.add_factors(cell.cpd, np.array([inputs]))
    return builder.build()


def random_case(seed):
    random = np.random.default_rng(seed)
    cells = random_cells(random)
    known = np.where(random.random(len(cells)) < 0.6, -1, random.integers(3, size=len(cells)))
    return cells, known


@pytest.mark.parametrize("seed", range(30))
def test_exact_equals_enumeration(seed):
    cells, known = random_case(seed)
    posterior = infer(build(cells, known), EXACT)
    assert posterior.diagnostics.exact_cells == (known < 0).sum()
    assert posterior.marginals == pytest.approx(
        enumerate_marginals(cells, known)[known < 0].ravel(), abs=1e-9
    )


@pytest.mark.parametrize("seed", range(10))
def test_one_wanted_variable_gets_the_same_answer(seed):
    cells, known = random_case(seed)
    ground = build(cells, known)
    for variable, expected in enumerate(enumerate_marginals(cells, known)[known < 0]):
        posterior = infer(ground, EXACT, np.arange(ground.variables) == variable)
        assert posterior.of(np.array([variable]), 3)[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_sampling_is_near_enumeration(seed):
    cells, known = random_case(seed)
    posterior = infer(build(cells, known), SAMPLED)
    assert posterior.diagnostics.method == "gibbs"
    assert posterior.diagnostics.converged
    assert posterior.marginals == pytest.approx(
        enumerate_marginals(cells, known)[known < 0].ravel(), abs=0.02
    )


def test_threads_do_not_change_samples():
    ground = build(*random_case(1))
    one, three = (infer(ground, Cramped(effort="fast", threads=n)) for n in (1, 3))
    assert np.array_equal(one.marginals, three.marginals)
    assert np.array_equal(one.draw, three.draw)


@pytest.mark.parametrize("share_unknown", [0, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_leave_one_out_equals_hiding_each_cell(seed, share_unknown):
    random = np.random.default_rng(seed)
    cells = random_cells(random)
    known = np.where(random.random(10) < share_unknown, -1, random.integers(3, size=10))
    posterior = leave_one_out(build(cells, np.full(10, -1)), known, known >= 0, EXACT)
    for cell in np.flatnonzero(known >= 0):
        expected = enumerate_marginals(cells, np.where(np.arange(10) == cell, -1, known))[cell]
        tolerance = 0.02 if share_unknown else 1e-9
        assert posterior.of(np.array([cell]), 3)[0] == pytest.approx(expected, abs=tolerance)


def table(probabilities):
    weights = np.log(np.atleast_2d(probabilities))
    radices = (len(weights),) if len(weights) > 1 else ()
    return Distribution(
        weights.shape[1], radices, (Lookup((0,) * len(radices), np.arange(len(weights)), weights),)
    )


@pytest.mark.parametrize("settings", [EXACT, SAMPLED])
def test_thousands_of_children_do_not_underflow(settings):
    builder = GroundBuilder(np.array([2]))
    builder.add_factors(table([0.5, 0.5]), np.array([[0]]))
    builder.add_factors(table([[0.9, 0.1], [0.1, 0.9]]), np.array([[~0, 0]] * 5000 + [[~1, 0]] * 5001))
    assert infer(builder.build(), settings).marginals == pytest.approx([0.1, 0.9])


def test_exact_draws_follow_the_joint_distribution():
    pairs = np.arange(40_000).reshape(-1, 2)
    builder = GroundBuilder(np.full(pairs.size, 2))
    builder.add_factors(table([0.3, 0.7]), pairs[:, :1])
    builder.add_factors(table([[0.9, 0.1], [0.2, 0.8]]), pairs[:, ::-1])
    draw = infer(builder.build(), EXACT).draw.reshape(-1, 2)
    assert np.bincount(draw @ [2, 1]) / len(draw) == pytest.approx([0.27, 0.03, 0.14, 0.56], abs=0.01)


@pytest.mark.parametrize("strength", [2, 6])
def test_pooled_children_are_near_the_exact_answer(strength, monkeypatch):
    monkeypatch.setattr(chains, "POOL_ABOVE", 0)
    random = np.random.default_rng(0)
    roots = [Cell(table(random.dirichlet([3] * 3)), []) for _ in range(8)]
    own = Lookup((1,), np.arange(3), random.normal(0, 0.5, (3, 3)))
    cpd = Distribution(
        3, (1, 3, 1), (Slopes(0, strength * np.eye(3)), own, Slopes(2, -strength / 3 * np.eye(3)))
    )
    cells = roots + [
        Cell(cpd, [(SHARES, list(range(8))), (None, 4 + i % 4), (SHARES, [0, 1, 5])]) for i in range(30)
    ]
    known = np.concatenate([[-1] * 4, [0, 1, 2, 0], [-1] * 2, random.choice(3, 28, p=[0.2, 0.5, 0.3])])
    posterior = infer(build(cells, known), SAMPLED)
    assert posterior.diagnostics.pooled
    assert posterior.marginals == pytest.approx(
        enumerate_marginals(cells, known)[known < 0].ravel(), abs=0.02
    )


def test_a_cycle_is_refused():
    builder = GroundBuilder(np.array([2, 2]))
    builder.add_factors(table([[0.9, 0.1], [0.2, 0.8]]), np.array([[0, 1], [1, 0]]))
    with pytest.raises(PrmdbError, match="cycle"):
        infer(builder.build(), EXACT)
