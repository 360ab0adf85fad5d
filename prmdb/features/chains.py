"""The slot chains that leave a class, and what each would cost to follow."""

import math
from collections.abc import Iterator
from functools import cache

from prmdb.engines.base import Engine
from prmdb.engines.sql import names
from prmdb.features.joins import first_inverse
from prmdb.features.reduction import guarded_hops
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Chain, Layout, Reference

# Rough seconds of SQL. They make budgets readable, and being constants, they keep a search repeatable.
_PER_HOP_ROW, _PER_TOTAL_ROW, PER_WINDOW_ROW, _PER_TOTAL = 4e-8, 4e-9, 2e-7, 3e-4
_SMALL_DATABASE = 200_000  # rows


def extensions(layout: Layout, table: str, chain: Chain) -> Iterator[Chain]:
    """The chain with each slot that can follow it, but for one that only steps back to the same row."""
    for slot in layout.slots(chain[-1].target if chain else table):
        if not (chain and slot == chain[-1].reverse and not slot.many):
            yield (*chain, slot)


def is_earlier(layout: Layout, table: str, chain: Chain) -> bool:
    """Whether every row at the chain's end is strictly earlier than the root row."""
    return len(chain) - 1 in guarded_hops(layout, table, chain)


def is_visible(layout: Layout, table: str, chain: Chain, attribute: Attribute) -> bool:
    """Whether an attribute at a chain's end is surely known by the root row's time.

    An outcome is known only in earlier rows. A date other than a row's own time may lie in the future.
    """
    cls = layout[attribute.table]
    if attribute.column in cls.outcomes:
        return is_earlier(layout, table, chain)
    is_date = not attribute.field.whole and attribute.field.reading != "has"
    is_time = cls.time is not None and not cls.time.chain and cls.time.column == attribute.column
    return not is_date or is_time or layout[table].time is None


class Sizes:
    """Row counts and fan-outs, each read when first needed."""

    def __init__(self, engine: Engine, layout: Layout) -> None:
        self.engine, self.layout = engine, layout
        self.rows = cache(self._rows)
        self.fan_out = cache(self._fan_out)

    def _rows(self, table: str) -> int:
        return self.engine.count(self.layout.relation(table))

    def _fan_out(self, reference: Reference) -> float:
        """How many rows share a typical row's value of a reference. Hub rows weigh as much as they hold."""
        if reference.unique:
            return 1.0
        columns = names(reference.columns)
        known = " AND ".join(f"{names([column])} IS NOT NULL" for column in reference.columns)
        rows = self.layout.relation(reference.table)
        groups = f"SELECT count(*) AS n FROM {rows} AS t WHERE {known} GROUP BY {columns}"
        return float(
            self.engine.row(f"SELECT coalesce(sum(1e0 * n * n) / sum(n), 0) FROM ({groups}) AS g")[0]
        )

    def reach(self, chain: Chain) -> float:
        """About how many paths a chain has from one row."""
        return math.prod(self.fan_out(slot.reference) for slot in chain if slot.inverse)

    def cost(self, table: str, chain: Chain, apart: float = 1) -> float:
        """About how many rows reducing a chain handles, if it keeps `apart` totals for each key. Time keeps all."""
        if not any(slot.inverse for slot in chain):
            return 0.0
        guarded, total, width = guarded_hops(self.layout, table, chain), 0.0, 1.0
        for position in range(len(chain) - 1, first_inverse(chain) - 1, -1):
            slot = chain[position]
            total += self.rows(slot.target) * width
            limit = math.inf if guarded and guarded[-1] >= position else apart
            if slot.inverse and limit > 1 and position > first_inverse(chain):
                width = min(width * self.fan_out(slot.reference), limit)
        return total

    def seconds(self, table: str, chain: Chain, totals: int, roots: int, apart: float = 1) -> float:
        """Roughly how long SQL takes for some totals along a chain, for some roots."""
        rows = self.cost(table, chain, apart)
        each = _PER_TOTAL + _PER_TOTAL_ROW * (rows + roots)
        if guarded_hops(self.layout, table, chain):
            each += 2 * _PER_TOTAL + PER_WINDOW_ROW * self.rows(chain[first_inverse(chain)].target)
        return (_PER_HOP_ROW * rows + 10 * _PER_TOTAL) * bool(totals) + each * totals

    def scaled(self, seconds: float) -> float:
        """A budget for a small database, grown in step with this one."""
        return seconds * (1 + sum(map(self.rows, self.layout.tables)) / _SMALL_DATABASE)
