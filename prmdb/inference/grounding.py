"""Ground a joint model on the rows that a database holds."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from prmdb.arrays import Ints, Mask
from prmdb.features.batch import fetch_batch
from prmdb.features.feature import Feature
from prmdb.inference.cells import Cells
from prmdb.inference.ground import Ground, GroundBuilder
from prmdb.inference.lowering import Lowered, Parent, fixed_features, lower, subclass_rows
from prmdb.inference.reach import Reach
from prmdb.progress import log
from prmdb.schema.attributes import Attribute

BYTES_PER_MEMBER = 100  # while an aggregate's unknown members are listed and sorted


@dataclass(frozen=True, eq=False)
class Grounding:
    """`variables` has each row's variable, or -1. Only known members count in the `shortened` aggregates."""

    ground: Ground
    variables: dict[Attribute, Ints]
    shortened: list[Feature]

    def warn(self) -> None:
        for feature in self.shortened:
            log.warning(
                f"{feature.name} spans too many cells for the memory budget, so only known ones count in it."
            )

    def mask(self, rows: dict[Attribute, Ints]) -> Mask:
        """Which variables are the cells of these rows."""
        chosen = np.zeros(self.ground.variables, bool)
        for attribute, positions in rows.items():
            chosen[self.variables[attribute][positions]] = True
        return chosen


def unknown_cells(cells: Cells, attributes: list[Attribute]) -> dict[Attribute, Mask]:
    """The unknown cells of these attributes, and of each attribute whose own can bear on theirs."""
    everything = set(cells.fitted.attributes)
    families = [
        {one.cpd.attribute, *(p.attribute for p in one.parents)}
        for one in lower(cells.fitted.cpds, everything)
    ]
    found, waiting = set(attributes), list(attributes)
    while waiting:
        attribute = waiting.pop()
        relatives = set().union(*(family for family in families if attribute in family)) - found
        unknown = {relative for relative in relatives if (cells.codes(relative) < 0).any()}
        found, waiting = found | unknown, [*waiting, *unknown]
    return {
        attribute: cells.codes(attribute) < 0 for attribute in cells.fitted.attributes if attribute in found
    }


def ground(cells: Cells, chosen: dict[Attribute, Mask], budget: int) -> Grounding:
    """The network whose variables are the `chosen` cells, known or not.

    Any other unknown cell is skipped, as in learning: it has no factor, and its children back off.
    """
    variables: dict[Attribute, Ints] = {}
    count = 0
    for attribute, mask in chosen.items():
        variables[attribute] = np.where(mask, count + mask.cumsum() - 1, -1).astype(np.int32)
        count += int(mask.sum())
    sizes = np.repeat([a.domain.size for a in chosen], [mask.sum() for mask in chosen.values()]).astype(
        np.int64
    )
    grounder = _Grounder(cells, variables, GroundBuilder(sizes), budget)
    cpds = {
        attribute: lower(cells.fitted.cpds_of(attribute), chosen, all_shares=True)
        for attribute in cells.fitted.attributes
    }
    needed = [
        a
        for a, some in cpds.items()
        if a in chosen or any(p.attribute in chosen for one in some for p in one.parents)
    ]
    for table in dict.fromkeys(attribute.table for attribute in needed):
        grounder.add_table(table, {a: cpds[a] for a in needed if a.table == table})
    return Grounding(grounder.builder.build(), variables, grounder.shortened)


@dataclass
class _Grounder:
    cells: Cells
    variables: dict[Attribute, Ints]
    builder: GroundBuilder
    budget: int
    shortened: list[Feature] = field(default_factory=list)

    def add_table(self, table: str, cpds: dict[Attribute, list[Lowered]]) -> None:
        cells, roots = self.cells, self.cells.rows(table)
        inputs = cache(partial(self._inputs, Reach(cells, roots)))
        features = fixed_features(one for some in cpds.values() for one in some)
        batch = fetch_batch(cells.engine, cells.layout, roots, features)
        for attribute, some in cpds.items():
            children, present = self._cells(attribute)
            for one, covered in subclass_rows(some, batch):
                rows = covered[present[covered]]
                given = {parent: inputs(parent)[rows] for parent in one.parents}
                one.add_factors(self.builder, children[rows], given, batch, rows)

    def _cells(self, attribute: Attribute) -> tuple[Ints, Mask]:
        """Each cell as an input, and whether it is a variable or known."""
        codes, variables = self.cells.codes(attribute), self.variables.get(attribute, np.array(-1))
        return np.where(variables >= 0, variables, ~codes), (variables >= 0) | (codes >= 0)

    def _inputs(self, reach: Reach, parent: Parent) -> Ints:
        feature = parent.feature
        if feature.forward:
            inputs, present = self._cells(parent.attribute)
            return np.append(np.where(present, inputs, parent.unknown), parent.unknown)[
                reach.targets(feature.chain)
            ]
        (counts, totals), group_of = reach.tallies(feature), reach.groups(feature.chain)[0]
        if parent.attribute not in self.variables:
            nobody = np.zeros(0, np.int64)
            return parent.add_groups(self.builder, counts, totals, nobody, nobody)[group_of]
        variables, codes = self.variables[parent.attribute], self.cells.codes(parent.attribute)
        rows = np.flatnonzero(variables >= 0)
        known_share = np.mean(variables[codes >= 0] >= 0) if (codes >= 0).any() else 0
        if (totals.sum() - counts.sum() * (1 - known_share)) * BYTES_PER_MEMBER > max(self.budget, 10**8):
            self.shortened.append(feature)
            rows = rows[:0]
        found = reach.members(feature, self.cells.some(self.cells.rows(feature.end), rows, rows))
        known = codes[found.rows] >= 0
        np.subtract.at(counts, (found.groups[known], codes[found.rows[known]]), found.paths[known])
        groups, members = found.groups.repeat(found.paths), variables[found.rows].repeat(found.paths)
        return parent.add_groups(self.builder, counts, totals, groups, members)[group_of]
