"""Which part of a ground network a question needs, and how that part falls into independent pieces."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from prmdb.arrays import Ints, Mask
from prmdb.errors import PrmdbError
from prmdb.inference.ground import Ground
from prmdb.kernels.lists import gather, mark_ancestors, sort_nodes


@dataclass(frozen=True, eq=False)
class Components:
    count: int
    of_node: Ints  # -1 for a node that the question does not need
    of_factor: Ints  # likewise
    order: Ints  # the variables needed, parents first
    informed: Mask  # per node: whether there is evidence at or below it


def split(ground: Ground, wanted: Mask | None = None, observed: Mask | None = None) -> Components:
    """The components that hold a `wanted` variable. `observed` variables count as evidence.

    A variable with neither evidence nor a wanted one below it sums to 1, so it is left out.
    """
    variables, nodes, children = ground.variables, len(ground.graph.nodes), ground.children
    (factors, parents), (members, groups) = ground.reads, ground.memberships
    hidden = children[factors] >= 0
    tails = np.concatenate([parents[hidden], members])
    heads = np.concatenate([children[factors[hidden]], groups])
    below, order = gather(tails, heads, nodes), np.empty(nodes, np.int32)
    if sort_nodes(below, np.bincount(heads, minlength=nodes), order) < nodes:
        raise PrmdbError("The model's ground network has a cycle on this database. Fit the model again.")

    informed = np.zeros(nodes, bool)
    informed[parents[~hidden]] = True
    informed[:variables] |= False if observed is None else observed
    mark_ancestors(below, order, informed)
    wanted = np.ones(variables, bool) if wanted is None else wanted
    needed = informed.copy()
    needed[:variables] |= wanted
    mark_ancestors(below, order, needed)

    # A factor is known by one of its nodes, its child if that is a variable, and joins the others to it.
    anchors = np.full(len(children), -1, np.int32)
    anchors[factors] = parents
    anchors = np.where(children >= 0, children, anchors)
    tails, heads = np.concatenate([parents, members]), np.concatenate([anchors[factors], groups])
    joined = needed[heads]
    links = coo_array((np.ones(joined.sum(), bool), (tails[joined], heads[joined])), shape=(nodes, nodes))
    total, labels = connected_components(links, directed=False)
    asked = np.zeros(total, bool)
    asked[labels[:variables][wanted]] = True
    of_node = np.where(asked, asked.cumsum() - 1, -1)[labels]
    order = order[(order < variables) & (of_node[order] >= 0)]
    return Components(int(asked.sum()), of_node, np.append(of_node, -1)[anchors], order, informed)
