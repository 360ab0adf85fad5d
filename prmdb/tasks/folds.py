"""Divide a table's labelled rows into the blocks that `evaluate` holds out."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from prmdb.engines.base import Engine
from prmdb.engines.sql import literal, name, names
from prmdb.errors import PrmdbError
from prmdb.features.joins import Joins
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.protocol import Protocol

BLOCK = "_prm_block"


@dataclass(frozen=True)
class Blocks:
    """In `layout`, the target's table has two more columns: BLOCK, and `_prm_position`, which orders its rows."""

    layout: Layout
    tests: list[int]
    by_time: bool
    method: str

    def hidden(self, block: int) -> str:
        """The condition for the rows whose targets must be unknown while a block is tested."""
        return f"{BLOCK} {'>=' if self.by_time else '='} {block}"


def assign_blocks(
    engine: Engine, layout: Layout, target: Attribute, eligible: str, protocol: Protocol, seed: int
) -> Blocks:
    cls, folds = layout[target.table], protocol.folds
    labelled = f"({target.code_sql(name(cls.name))} IS NOT NULL AND {eligible}) IS TRUE"
    marks = f"{labelled} AS _prm_labelled, row_number() OVER () AS _prm_position"
    rows = Joins(
        layout, cls.name, f"(SELECT *, {marks} FROM {layout.relation(cls.name)} AS {name(cls.name)})"
    )
    by_time = protocol.split_at is not None or bool(
        cls.time and not protocol.group_by and not protocol.shuffle
    )
    if protocol.split_at is not None:
        block = f"CAST({rows.time()} >= {_moment(layout, cls.name, protocol.split_at)} AS INTEGER) - 1"
        method = f"the rows from {protocol.split_at} on"
    elif by_time:  # Each block of the later half is predicted from all that came before it.
        order = f"PARTITION BY r._prm_labelled ORDER BY {rows.time()} NULLS FIRST"
        block = f"(rank() OVER ({order}) - 1) * {2 * folds} // count(*) OVER (PARTITION BY r._prm_labelled) - {folds}"
        method = f"the later half of the rows, in {folds} blocks by time"
    elif protocol.group_by:
        group = _group(rows, protocol.group_by)
        block = f"dense_rank() OVER (PARTITION BY r._prm_labelled ORDER BY hash({group}, {seed})) % {folds}"
        method = f"{folds} folds by {protocol.group_by}"
    else:
        shuffled = f"hash({names(cls.key, 'r') or 'r._prm_position'}, {seed})"
        order = f"PARTITION BY r._prm_labelled ORDER BY {target.code_sql('r')}, {shuffled}"
        block = f"row_number() OVER ({order}) % {folds}"
        method = f"{folds} random folds"
    columns = (
        f"{names(cls.columns, 'r')}, r._prm_position, CASE WHEN r._prm_labelled THEN {block} END AS {BLOCK}"
    )
    table = engine.temporary(f"SELECT {columns} FROM {rows.sql} ORDER BY r._prm_position")
    distinct = f"SELECT DISTINCT {BLOCK} FROM {table} WHERE {BLOCK} IS NOT NULL ORDER BY 1"
    found = engine.fetch(distinct)[0].to_pylist()
    if len(found) < 2 or found[-1] < 0:
        way = (
            " The rows' times barely differ; try --shuffle." if by_time and protocol.split_at is None else ""
        )
        raise PrmdbError(f"Holding out {method} leaves no rows to learn from, or none to test on.{way}")
    return Blocks(
        layout.with_relation(cls.name, table), [block for block in found if block >= 0], by_time, method
    )


def _moment(layout: Layout, table: str, split_at: str | date) -> str:
    time = layout[table].time
    if time is None:
        raise PrmdbError(f"split_at: {table} has no time. State one in the schema, or use folds.")
    if time.unit in ("seconds", "year") and str(split_at).isdigit():
        return time.seconds(literal(int(str(split_at))))
    try:
        moment = datetime.fromisoformat(str(split_at))
    except ValueError:
        raise PrmdbError(f"split_at: {split_at!r} is not a date. Write it as 2024-01-31.") from None
    return literal(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _group(rows: Joins, path: str) -> str:
    """SQL for a column of the row itself, or of a row that it references."""
    table, column = rows.layout.find_column(path)
    chains = [(), *((slot,) for slot in rows.layout.slots(rows.table) if not slot.inverse)]
    for chain in chains:
        if table == (chain[-1].target if chain else rows.table):
            return f"{rows.alias(chain)}.{name(column)}"
    raise PrmdbError(f"group_by: {table} is neither {rows.table} nor a table that it references.")
