"""Protection against the overconfidence that hundreds of children cause.

A model takes a cell's children to be independent given their parents. Real ones share causes that it lacks,
such as a person's taste, so `n` of them with correlation `r` are worth only `n / (1 + r (n - 1))`. Their
evidence is scaled down by that ratio, with `r` chosen for each attribute on held-out cells.
"""

from functools import partial

import numpy as np

from prmdb.arrays import Floats, Ints, Mask, softmax
from prmdb.features.batch import fetch_batch
from prmdb.features.feature import Feature
from prmdb.features.rows import Rows
from prmdb.inference.cells import Cells
from prmdb.inference.ground import Ground
from prmdb.inference.lowering import fixed_features, lower, subclass_rows
from prmdb.inference.reach import Reach
from prmdb.schema.attributes import Attribute


def known_children(ground: Ground, observed: Mask | None = None) -> Ints:
    """How many known cells depend on each variable, directly or through an aggregate."""
    (factors, parents), (members, groups) = ground.reads, ground.memberships
    known = np.append(np.zeros(ground.variables, bool) if observed is None else observed, True)
    readers = np.bincount(
        parents[known[np.maximum(ground.children[factors], -1)]], minlength=len(ground.graph.nodes)
    )
    return readers[: ground.variables] + np.bincount(members, readers[groups], ground.variables).astype(
        np.int64
    )


def parents_alone(cells: Cells, attribute: Attribute, rows: Rows, positions: Ints) -> Floats:
    """Scores [positions, labels] from the known parents, with no evidence from children."""
    reach = Reach(cells, cells.some(rows, positions))
    cpds = lower(cells.fitted.cpds_of(attribute), (), all_shares=True)
    batch = fetch_batch(cells.engine, cells.layout, reach.roots, fixed_features(cpds))

    def counts(some: Ints, feature: Feature) -> Floats:
        by_group = np.pad(reach.tallies(feature)[0], ((0, 1), (0, 0)), constant_values=np.nan)
        return by_group.take(reach.groups(feature.chain)[0][some], axis=0)

    scores = np.zeros((len(positions), attribute.domain.size))
    for one, some in subclass_rows(cpds, batch):
        scores[some] = one.scores(batch, some, partial(counts, some))
    return scores


def discount(prior: Floats, posterior: Floats, children: Ints, correlation: float) -> Floats:
    """The posterior with the evidence beyond the `prior` scores scaled down."""
    weight = 1 / (1 + correlation * np.maximum(children - 1, 0))[:, None]
    return softmax((1 - weight) * prior + weight * np.log(np.maximum(posterior, 1e-300)))


def temper(
    cells: Cells, attribute: Attribute, rows: Rows, positions: Ints, posterior: Floats, children: Ints
) -> Floats:
    """Discount the posteriors of an attribute's cells as far as the model found that it should."""
    correlation = cells.fitted.correlations.get(attribute.name, 0.0)
    if not correlation:
        return posterior
    return discount(parents_alone(cells, attribute, rows, positions), posterior, children, correlation)
