"""A joint model, or a small part of its ground network, as a plain Bayesian network."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from prmdb.arrays import Ints, softmax
from prmdb.errors import PrmdbError
from prmdb.features.batch import Batch
from prmdb.features.feature import own
from prmdb.inference.cells import Cells
from prmdb.inference.exact import factor_scopes, incidence
from prmdb.inference.grounding import Grounding, ground
from prmdb.inference.node import Node
from prmdb.kernels.junction import tabulate
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute

MOST_CELLS = 2000  # of a ground network
MOST_PROBABILITIES = 1_000_000  # of one table


def row_nodes(fitted: Fitted, table: str) -> list[Node] | None:
    """The network of one row, if a table's rows are independent and its CPDs small enough to write out."""
    attributes = [attribute for attribute in fitted.attributes if attribute.table == table]
    features = {own(attribute) for attribute in attributes}
    for cpd in fitted.cpds:
        inside = cpd.attribute.table == table
        if any(f not in features if inside else f.attribute in attributes for f in cpd.features):
            return None
    nodes = []
    for attribute in attributes:
        parents = fitted.features_of(attribute)
        shape = [parent.levels for parent in parents]
        if math.prod(shape) * attribute.domain.size > MOST_PROBABILITIES:
            return None
        digits = np.indices(shape, dtype=float).reshape(len(shape), math.prod(shape))
        scores = fitted.scores(attribute, Batch(digits.shape[1], dict(zip(parents, digits, strict=True))))
        names = tuple(parent.attribute.field.name for parent in parents if parent.attribute)
        probabilities = softmax(scores).reshape(*shape, -1)
        nodes.append(Node(attribute.field.name, tuple(attribute.domain.names), names, probabilities))
    return nodes


@dataclass(frozen=True)
class GroundCell:
    """`value` is None where the cell is unknown. `chosen` cells are in the rows that were asked about."""

    row: str
    column: str
    value: str | None
    chosen: bool

    @property
    def name(self) -> str:
        return f"{self.row}.{self.column}"


@dataclass(frozen=True)
class Neighbourhood:
    """Some rows' cells with their parents and children. `edges` holds positions in `cells`."""

    cells: list[GroundCell]
    edges: list[tuple[int, int]]
    left_out: int


def neighbourhood(cells: Cells, table: str, rows: Ints, most: int, budget: int) -> Neighbourhood:
    """At most `most` cells: the rows' own first, then their direct relatives, then those through aggregates."""
    grounding, tiers, direct, through = _around(cells, table, rows, budget)
    variables = np.concatenate(tiers)[:most]
    reads, holds = through
    links = direct[variables][:, variables] + reads[variables] @ holds[:, variables]
    edges = sorted(zip(*(side.tolist() for side in links.T.nonzero()), strict=True))
    return Neighbourhood(
        _describe(cells, grounding, variables, len(tiers[0])), edges, sum(map(len, tiers)) - len(variables)
    )


def ground_nodes(cells: Cells, table: str, rows: Ints | None, budget: int) -> list[Node]:
    """The ground network of every cell, or of some rows' cells with their children and direct parents.

    Cells outside it are fixed at their known values.
    """
    attributes = cells.fitted.attributes
    if rows is None:
        chosen = {attribute: np.ones(len(cells.codes(attribute)), bool) for attribute in attributes}
    else:
        whole, tiers, _, _ = _around(cells, table, rows, budget)
        chosen = {
            attribute: np.isin(whole.variables[attribute], np.concatenate(tiers[:3]))
            for attribute in attributes
        }
    if (count := sum(int(mask.sum()) for mask in chosen.values())) > MOST_CELLS:
        raise PrmdbError(
            f"The ground network has {count:,} cells; the limit is {MOST_CELLS:,}. Choose fewer rows with where."
        )
    grounding = ground(cells, chosen, budget)
    grounding.warn()
    network, variables = grounding.ground, np.arange(grounding.ground.variables)
    names = [cell.name for cell in _describe(cells, grounding, variables, 0)]
    domains = [attribute.domain for attribute, mask in chosen.items() for _ in range(mask.sum())]
    scopes, state, nodes = factor_scopes(network, network.children >= 0), network.state(), []
    for name, domain, factor in zip(names, domains, network.own.tolist(), strict=True):
        scope = scopes.items[scopes.starts[factor] : scopes.starts[factor + 1]]
        shape = network.sizes[scope].tolist()
        if math.prod(shape) > MOST_PROBABILITIES:
            raise PrmdbError(
                f"{name} has {len(scope) - 1} parents, too many for one table. Choose fewer rows with where."
            )
        logs = np.empty(math.prod(shape))
        tabulate(network.graph, state, network.groups, factor, scope, logs)
        nodes.append(
            Node(name, tuple(domain.names), tuple(names[v] for v in scope[:-1]), np.exp(logs).reshape(shape))
        )
    return nodes


def _around(
    cells: Cells, table: str, rows: Ints, budget: int
) -> tuple[Grounding, list[Ints], csr_array, tuple[csr_array, csr_array]]:
    """The network of all cells, and the rows' cells and their relatives in tiers, nearest first.

    Also each variable's direct parents, and its groups and their members, as incidence matrices.
    """
    grounding = ground(
        cells, {a: np.ones(len(cells.codes(a)), bool) for a in cells.fitted.attributes}, budget
    )
    grounding.warn()
    network, nodes = grounding.ground, len(grounding.ground.graph.nodes)
    (factors, parents), (members, groups) = network.reads, network.memberships
    reads = incidence(network.children[factors], parents, (network.variables, nodes))
    direct, holds = reads[:, : network.variables], incidence(groups, members, (nodes, network.variables))
    seeds = grounding.mask(dict.fromkeys(cells.attributes(table), rows))
    seen = np.zeros_like(seeds)
    tiers: list[Ints] = []
    for tier in (seeds, seeds @ direct | direct @ seeds, reads @ (holds @ seeds), (seeds @ reads) @ holds):
        tiers.append(np.flatnonzero(tier & ~seen))
        seen |= tier
    return grounding, tiers, direct, (reads, holds)


def _describe(cells: Cells, grounding: Grounding, variables: Ints, chosen: int) -> list[GroundCell]:
    """The cells that are these variables, of which the first `chosen` were asked about."""
    found: dict[int, tuple[str, Attribute, int]] = {}
    for attribute, numbers in grounding.variables.items():
        rows = np.flatnonzero(np.isin(numbers, variables))
        for row, key in zip(rows, cells.keys(attribute.table, rows).to_pylist(), strict=True):
            found[numbers[row]] = f"{attribute.table}[{key}]", attribute, cells.codes(attribute)[row]
    return [
        GroundCell(
            row, attribute.field.name, attribute.domain.names[code] if code >= 0 else None, place < chosen
        )
        for place, (row, attribute, code) in enumerate(found[variable] for variable in variables)
    ]
