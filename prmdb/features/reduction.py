"""Reduce the rows that a many-valued chain reaches to a few totals, one hop at a time from the far end.

Counts and sums add up at each hop, so two many-valued slots are never joined row by row. Besides the key that
leads back towards the root, a hop groups by whichever of these the chain must carry:

- `_time`: the latest time on the path. A dated root sees only paths that are strictly earlier.
- `_fold`: the fold of the last row, in a protected chain that time does not guard. A root whose own cell is
  known does not see its own fold. Leaving out only the root would let a group's total give the cell away.
- `_item`: what a bag holds.
"""

from prmdb.engines.sql import Pipeline, equal, literal
from prmdb.features.joins import Joins, first_inverse, passes_through
from prmdb.schema.classes import Chain, Layout


def guarded_hops(layout: Layout, table: str, chain: Chain) -> list[int]:
    """The positions of the slots whose rows must be strictly earlier than a root row of `table`."""
    found: list[int] = []
    if root := layout[table].time:
        for position, slot in enumerate(chain):
            time, path = layout[slot.target].time, chain[: position + 1]
            if time and any(step.inverse for step in path):
                way_back = tuple(step.reverse for step in reversed(path))
                is_part_of_root = all(step.inverse for step in path) and time.chain == way_back + root.chain
                found += [] if is_part_of_root else [position]
    return found


class Reduction:
    """The totals that one chain's features need. `relations[i]` holds the rows that slot i may reach."""

    def __init__(self, layout: Layout, table: str, chain: Chain, relations: list[str]) -> None:
        self.layout, self.table, self.chain, self.relations = layout, table, chain, relations
        self.guarded = guarded_hops(layout, table, chain)
        self.last = Joins(layout, chain[-1].target, relations[-1])
        self.totals: dict[tuple[str, str], str] = {}
        self._cells: dict[str, str] = {}
        self._carried: dict[str, str] = {}

    def cell(self, value: str) -> str:
        """Name a value of the last row, so that it is computed once however many totals use it."""
        return self._cells.setdefault(value, f"c{len(self._cells)}")

    def total(self, operation: str, value: str) -> str:
        return self.totals.setdefault((operation, value), f"t{len(self.totals)}")

    def carry(self, column: str, value: str) -> None:
        """Keep the totals apart by a value of the last row."""
        self._carried[column] = value

    @property
    def keys(self) -> list[str]:
        """The columns of the result that the root joins on."""
        return [f"k{i}" for i in range(len(self.chain[first_inverse(self.chain)].columns))]

    def add_to(self, pipeline: Pipeline) -> str:
        """Add the hops, and return the step with the totals by `keys` and by whatever is carried."""
        position = len(self.chain) - 1
        carried = dict(self._carried)
        if position in self.guarded:
            carried["_time"] = self._time(self.last)
        step = self._grouped(
            pipeline, position, self.last.sql, carried | self._named, list(carried), self._first
        )
        for position in range(len(self.chain) - 2, first_inverse(self.chain) - 1, -1):
            if position not in self.guarded and passes_through(self.layout, self.chain, position):
                continue
            rows = Joins(self.layout, self.chain[position].target, self.relations[position])
            onward = self.chain[position + 1].near("r")
            beyond = rows.join(step, [f"k{i}" for i in range(len(onward))], onward)
            carried = {column: f"{beyond}.{column}" for column in carried}
            wanted = [f"{beyond}.k0 IS NOT NULL"]
            if position in self.guarded:
                own = self._time(rows)
                carried["_time"] = f"greatest({own}, {carried['_time']})" if "_time" in carried else own
                wanted.append(f"{own} IS NOT NULL")
            cells = carried | {column: f"{beyond}.{column}" for column in self._first}
            step = self._grouped(pipeline, position, rows.sql, cells, list(carried), self.regrouped(), wanted)
        return step

    def by_root(self, pipeline: Pipeline, ends: str) -> str:
        """A step with the totals by `_prm_root`, over `ends`: last rows that have that column too."""
        carried = self._carried | {"_prm_root": "r._prm_root"}
        source = self.last.over(ends)
        return self._grouped(
            pipeline, len(self.chain) - 1, source, carried | self._named, list(carried), self._first
        )

    @property
    def _named(self) -> dict[str, str]:
        return {column: value for value, column in self._cells.items()}

    @property
    def _first(self) -> dict[str, str]:
        """The totals as the last hop takes them."""
        return {column: f"{operation}({value})" for (operation, value), column in self.totals.items()}

    def regrouped(self) -> dict[str, str]:
        """How each total combines with others of its kind."""
        return {column: f"{operation}({column})" for (operation, _), column in self.totals.items()}

    def _time(self, rows: Joins) -> str:
        """A row dated only by its day may be later than a root of the same day, so it counts from the day's end."""
        own, root = self.layout[rows.table].time, self.layout[self.table].time
        is_coarser = own and root and own.grain > root.grain
        return f"({rows.time()} + {literal(own.grain - 0.001)})" if own and is_coarser else rows.time()

    def _grouped(
        self,
        pipeline: Pipeline,
        position: int,
        source: str,
        cells: dict[str, str],
        carried: list[str],
        totals: dict[str, str],
        wanted: list[str] | None = None,
    ) -> str:
        slot = self.chain[position]
        keys = {f"k{i}": value for i, value in enumerate(slot.far("r"))}
        where = f" WHERE {' AND '.join(wanted)}" if wanted else ""
        members = f"SELECT {select_list(keys | cells)} FROM {source}{where}"
        groups = ", ".join([*keys, *carried])
        known = " AND ".join(f"{column} IS NOT NULL" for column in [*keys, *carried])
        query = (
            f"SELECT {groups}, {select_list(totals)} FROM ({members}) AS m WHERE {known} GROUP BY {groups}"
        )
        return pipeline.add(f"{slot.target}_by_{slot.source}", query)


def select_list(columns: dict[str, str]) -> str:
    return ", ".join(f"{value} AS {column}" for column, value in columns.items())


def narrowed(layout: Layout, chain: Chain, roots: str) -> list[str]:
    """For each slot, only the rows that the chain reaches from `roots`. It pays when the roots are few."""
    found = [roots]
    for position, slot in enumerate(chain):
        skip = position > 0 and passes_through(layout, chain, position - 1)
        source, near = (found[-2], chain[position - 1].near("a")) if skip else (found[-1], slot.near("a"))
        reached = f"EXISTS (SELECT 1 FROM {source} AS a WHERE {equal(near, slot.far('b'))})"
        found.append(f"(SELECT * FROM {layout.relation(slot.target)} AS b WHERE {reached})")
    return found[1:]
