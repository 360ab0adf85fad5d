"""The kernel's step against finite differences of the model's own scores, and the grid that schedules it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from prmdb.arrays import softmax
from prmdb.kernels.descent import descend
from prmdb.learn.lfl.dyads import Context, Dyads
from prmdb.learn.lfl.recipe import Recipe
from prmdb.learn.lfl.train import Course, Learned, Trainer
from prmdb.settings.lfl import LFLSettings

STEP = 0.01
FORMS = {
    "rank 0": (Recipe("stereotype", 0, 1), 4, {}),
    "stereotype": (Recipe("stereotype", 18, 1, components=2), 5, {}),
    "many labels": (Recipe("stereotype", 2, 1), 19, {}),
    "label": (Recipe("label", 3, 1), 3, {}),
    "base class": (Recipe("label", 3, 1), 3, {"base_class": True}),
    "matrix": (Recipe("matrix", 3, 1), 4, {}),
    "wide matrix": (Recipe("matrix", 17, 1), 2, {}),
    "tied": (Recipe("matrix", 3, 1, tied=True), 3, {}),
}


def arrays(learned):
    factors = learned.factors
    matrices = [] if factors.matrices is None else [factors.matrices]
    return [*factors.members, factors.intercept, factors.scales, *learned.contexts, *matrices]


def precise(learned):
    copies = [array.astype(np.float64) for array in arrays(learned)]
    matrices = copies[5] if len(copies) > 5 else None
    factors = replace(
        learned.factors, members=tuple(copies[:2]), intercept=copies[2], scales=copies[3], matrices=matrices
    )
    return Learned(factors, (copies[4],))


def prepared(recipe, labels, settings):
    """A trainer at random weights, whose every rate is STEP and whose penalties are 0."""
    random = np.random.default_rng(0)
    rows = random.integers([[3], [3], [labels], [2]], size=(4, 60)).astype(np.int32)
    dyads = Dyads([rows], (3, 3), labels, np.arange(labels) ** 1.5, (Context(2),), one_table=True)
    trainer = Trainer(Course(dyads, settings, 1), recipe, 0)
    learned = trainer.learned()
    for array in [*learned.factors.members, *learned.contexts]:
        array[:] = random.normal(0, 0.4, array.shape)
    trainer.adopt(learned)
    for rates in (trainer.members[0].rates, trainer.members[1].rates, trainer.shared.rates):
        rates[:, 0::2], rates[:, 1::2] = STEP, 0
    trainer.rules.rates[:] = STEP
    trainer.rules.labels[2] = 0
    return trainer


def step(trainer, dyad, short=()):
    descend(dyad.T.copy(), np.array([[0, 0, 1]]), *trainer.members, trainer.shared, trainer.rules, 1.0, short)


@pytest.mark.parametrize(("form", "objective"), list(product(FORMS, ["likelihood", "mse"])))
def test_a_step_follows_the_gradient(form, objective):
    recipe, labels, options = FORMS[form]
    trainer = prepared(recipe, labels, LFLSettings(objective=objective, **options))
    dyad, values = np.array([[0], [2], [1], [1]], np.int32), trainer.rules.labels[1, :labels]
    before = precise(trainer.learned())
    step(trainer, dyad)
    after = trainer.learned()

    def loss():
        chances = softmax(np.sum(before.parts(dyad), axis=0))[0]
        return (chances @ values - values[1]) ** 2 if objective == "mse" else -np.log(chances[1])

    slopes = [np.zeros_like(array) for array in arrays(before)]
    for array, slope in zip(arrays(before), slopes, strict=True):
        for place in np.ndindex(array.shape):
            array[place] += 1e-5
            above = loss()
            array[place] -= 2e-5
            slope[place] = (above - loss()) / 2e-5
            array[place] += 1e-5
    size = before.factors.size
    if recipe.tied:
        slopes[0][:, :size] = slopes[1][:, :size] = slopes[0][:, :size] + slopes[1][:, :size]
    for slope in slopes if options else ():
        slope[..., -labels] = 0
    assert np.abs(slopes[0]).max() > 1e-3
    for old, new, slope in zip(arrays(before), arrays(after), slopes, strict=True):
        np.testing.assert_allclose((old - new) / STEP, slope, atol=1e-4)


def test_the_penalty_pulls_toward_the_centre():
    free, held = (prepared(*FORMS["stereotype"][:2], LFLSettings()) for _ in range(2))
    start = held.members[0].vectors[0].copy()
    held.members[0].rates[:, 1], held.members[0].centres[:] = 3, 0.5
    for trainer in (free, held):
        step(trainer, np.array([[0], [2], [1], [1]], np.int32))
    pull = (free.members[0].vectors[0] - held.members[0].vectors[0]) / STEP
    np.testing.assert_allclose(pull, 3 * (start - 0.5), atol=1e-4)


def test_the_unrolled_kernel_takes_the_same_step():
    general, unrolled = (prepared(Recipe("stereotype", 20, 1), 5, LFLSettings()) for _ in range(2))
    dyad = np.array([[1], [2], [3], [0]], np.int32)
    step(general, dyad)
    step(unrolled, dyad, (0, 0))
    for one, other in zip(arrays(general.learned()), arrays(unrolled.learned()), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize("tied", [False, True])
def test_a_round_shares_no_member_and_the_rounds_hold_every_dyad(tied):
    rows = (np.random.default_rng(0).random((3, 200_000)) ** 3 * [[500], [500], [4]]).astype(np.int32)
    grid = Dyads([rows], (500, 500), 4).arranged(1000, tied, LFLSettings())
    assert grid.side == 4
    trained = [grid.held.T]
    for number in range(grid.side):
        blocks = [grid.rows[start:stop] for _, start, stop in grid.blocks(number, hold_out=True)]
        touched = np.concatenate([np.unique(block[:, :2] + [0, 0 if tied else 500]) for block in blocks])
        assert len(set(touched)) == len(touched)
        trained += blocks
    assert grid.held.shape[1] == 1000
    np.testing.assert_array_equal(*(np.sort(r @ [10**6, 10, 1]) for r in (np.vstack(trained), rows.T)))
