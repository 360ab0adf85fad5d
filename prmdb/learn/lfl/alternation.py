"""Alternating least squares, for links without labels.

Every absent pair is an example too, and sampling them for gradient descent is slow. Under squared error
they sum in closed form.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from prmdb.arrays import Floats
from prmdb.kernels.alternate import improve
from prmdb.kernels.lanes import aligned, padded
from prmdb.kernels.pool import run_parallel, spans
from prmdb.learn.lfl.cold import regress, with_ones
from prmdb.learn.lfl.dyads import LABEL, Dyads
from prmdb.learn.lfl.recipe import Recipe
from prmdb.learn.lfl.search import Outcome
from prmdb.learn.lfl.train import FLOOR, Learned
from prmdb.model.factors import SIDES, Factors
from prmdb.model.ranking import pair_matrix
from prmdb.settings.common import Deadline
from prmdb.settings.lfl import LFLSettings

PRESENT = np.array([1, 0], np.float32)  # The labels are present, then absent.
LINK_WEIGHT, PENALTY, POPULARITY = 1.5, 0.1, 0.35


def link_matrix(dyads: Dyads, settings: LFLSettings) -> Any:
    """Tied links hold in both directions."""
    left, right = np.hstack([batch[:LABEL] for batch in dyads.stream()])
    links = pair_matrix(left, right, dyads.members)
    return links + links.T if settings.vectors == "tied" else links


def both_ways(links: Any) -> list[Any]:
    return [links, links.T.tocsr()]


def alternate(
    start: list[Floats], sides: list[Any], recipe: Recipe, settings: LFLSettings, deadline: Deadline
) -> list[Floats]:
    """Both sides' vectors after the recipe's epochs. `sides` is the link matrix, `both_ways`."""
    vectors = [aligned(len(table), padded(recipe.rank)) for table in start]
    views = [table[:, : recipe.rank] for table in vectors]
    for view, table in zip(views, start, strict=True):
        view[:] = table
    penalties = _penalties(sides, recipe)
    spread = np.ones(padded(recipe.rank), np.float32)

    def solve(task: tuple[int, slice]) -> None:
        side, rows = task
        starts, weight = sides[side].indptr[rows.start : rows.stop + 1], LINK_WEIGHT * recipe.link_weight
        improve(
            starts,
            sides[side].indices,
            vectors[side][rows],
            vectors[1 - side],
            spread,
            penalties[side][rows],
            weight,
        )
        views[side][rows] += FLOOR

    for _ in range(recipe.epochs):
        for side in SIDES:
            strengths, axes = np.linalg.eigh(views[1 - side].T @ views[1 - side])
            spread[: recipe.rank] = strengths.clip(0)
            for view in views:
                view[:] = view @ axes
            pieces = spans(len(views[side]), max(512, len(views[side]) // 64))
            run_parallel(solve, [(side, rows) for rows in pieces], settings.workers)
        if deadline.passed:
            break
    return views


def _penalties(sides: list[Any], recipe: Recipe) -> list[Floats]:
    """A share of the leading singular value that so many links would have at random; more for busy members."""
    counts = [np.diff(links.indptr) for links in sides]
    active = [max(1, int(np.count_nonzero(count))) for count in counts]
    leading = max(1, sides[0].nnz / (active[0] * active[1]) ** 0.5)
    usual = PENALTY * recipe.regularization * leading * (1 + LINK_WEIGHT * recipe.link_weight) + 1e-6
    busyness = [(counts[side] + 1) / (sides[0].nnz / active[side] + 1) for side in SIDES]
    return [(usual * share ** (POPULARITY * recipe.popularity)).astype(np.float32) for share in busyness]


def link_factors(vectors: list[Floats]) -> Factors:
    members = tuple(np.pad(table, [(0, 0), (0, len(PRESENT))]) for table in vectors)
    return Factors(members, (), 0 * PRESENT, PRESENT[None])


def link_outcome(
    vectors: list[Floats], dyads: Dyads, recipe: Recipe, loss: float, intercept: Floats, scales: Floats
) -> Outcome:
    """The finished model, in which a member without links starts from its attributes."""
    factors, known = link_factors(vectors), recipe.informed(dyads)
    designs = [with_ones(dyads.attributes[side], dyads.members[side]) for side in SIDES]
    starts = [
        regress(designs[side], [factors.members[side]], known[side].astype(np.float32)) for side in SIDES
    ]
    factors = replace(factors, starts=tuple(starts), intercept=intercept, scales=scales)
    return Outcome(Learned(factors, ()), recipe, loss, known)
