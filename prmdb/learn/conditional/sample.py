"""The rows that a conditional model learns from, and how they are split to validate it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from prmdb.arrays import Floats, Ints, Mask, log_losses, softmax
from prmdb.engines.base import Engine
from prmdb.engines.sql import drawn, literal, name, names
from prmdb.errors import PrmdbError
from prmdb.features.joins import Joins
from prmdb.features.rows import Rows, condition
from prmdb.kernels.pool import run_parallel
from prmdb.learn.conditional.efforts import Effort
from prmdb.learn.ridge import label_basis
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.common import Settings
from prmdb.values import replace

Result = TypeVar("Result")

_HELD_OUT = 0.2


@dataclass(frozen=True, eq=False)
class Split:
    """In `layout`, the targets of the `tested` rows are hidden. A `kept` split's fit becomes part of the model."""

    layout: Layout
    train: Mask
    tested: Ints
    kept: bool


@dataclass(frozen=True, eq=False)
class Sample:
    """`rows` are in a random order, and number `known` or fewer. `weights` fade with age where that helps."""

    target: Attribute
    rows: Rows
    known: int
    codes: Ints
    numbers: Floats
    times: Floats | None  # only where the splits go by time
    splits: list[Split]
    weights: Floats
    threads: int
    ordered: bool  # whether neighbouring labels share their weights

    @cached_property
    def basis(self) -> Floats:
        return label_basis(replace(self.target.domain, ordered=self.ordered))

    @cached_property
    def tested(self) -> Ints:
        """The held-out rows of each split in turn. Held-out scores come in this order."""
        return np.concatenate([split.tested for split in self.splits])

    @cached_property
    def baseline(self) -> Floats:
        """Held-out scores from the labels' weighted frequencies alone."""
        return self.frequencies(self.weights)

    def frequencies(self, weights: Floats | float) -> Floats:
        return np.concatenate(
            [np.tile(self.prior(weights * s.train), (len(s.tested), 1)) for s in self.splits]
        )

    def prior(self, weights: Floats | Mask) -> Floats:
        counts = np.bincount(self.codes, weights, self.target.domain.size) + 0.5
        return np.log(counts / counts.sum())  # type: ignore[no-any-return]

    def losses(self, held_out: Floats) -> Floats:
        return log_losses(softmax(held_out), self.codes[self.tested])

    def loss(self, held_out: Floats) -> float:
        return float(self.losses(held_out).mean())

    def certainty(self, before: Floats, after: Floats) -> float:
        """How much better some held-out scores are than others, in standard errors."""
        gain = self.losses(before) - self.losses(after)
        return float(gain.mean() / (gain.std() + 1e-12) * np.sqrt(len(gain)))

    def each(
        self, work: Callable[[int], Result], wanted: Callable[[Split], object] = bool
    ) -> dict[int, Result]:
        """`work` for the number of each wanted split, on threads."""
        numbers = [number for number, split in enumerate(self.splits) if wanted(split)]
        return dict(zip(numbers, run_parallel(work, numbers, self.threads), strict=True))


def draw_sample(
    engine: Engine, layout: Layout, target: Attribute, effort: Effort, settings: Settings
) -> Sample:
    cls = layout[target.table]
    table = _marked(engine, layout, target, settings)
    (known,) = engine.row(f"SELECT count(*) FROM {table} WHERE _prm_known")
    if known < 2:
        raise PrmdbError(
            f"where: {known} row(s) with a known {target.name} meet it, which is too few to learn from."
        )
    folds = min(effort.folds, known) if known < effort.small else 1
    fold = f"_prm_draw % {round(1 / _HELD_OUT)}"
    if folds > 1:  # Deal each label's rows out evenly.
        dealt = f"row_number() OVER (ORDER BY _prm_known, {target.code_sql('t')}, _prm_draw) % {folds}"
        table, fold = engine.temporary(f"SELECT *, {dealt} AS _prm_fold FROM {table} AS t"), "_prm_fold"
    most = min(effort.rows, settings.budget // (500 + 200 * target.domain.size))
    wanted = f"_prm_known AND {drawn('_prm_draw', most / known)}"
    relation = engine.temporary(
        f"SELECT *, row_number() OVER (ORDER BY _prm_draw) - 1 AS _prm_row FROM {table} WHERE {wanted}"
    )
    listed = (
        f"{target.code_sql('t')}, {target.number_sql('t')}, coalesce(_prm_time, {literal(-np.inf)}), {fold}"
    )
    fetched = engine.fetch(f"SELECT {listed} FROM {relation} AS t ORDER BY _prm_row")
    codes, numbers, times, dealt_to = (column.to_numpy() for column in fetched.columns)
    marked = layout.with_relation(cls.name, table)

    def split(hidden: str, train: Mask, tested: Mask, kept: bool) -> Split:
        return Split(marked.hiding(cls.name, target.column, hidden), train, np.flatnonzero(tested), kept)

    cuts = _cuts(times, min(folds, 3)) if cls.time else []
    if cuts:
        blocks = zip(cuts, [*cuts[1:], np.inf], strict=True)
        splits = [
            split(f"_prm_time >= {literal(a)}", times < a, (a <= times) & (times < b), False)
            for a, b in blocks
        ]
    else:
        splits = [split(f"{fold} = {k}", dealt_to != k, dealt_to == k, folds > 1) for k in range(folds)]
    if not splits[0].kept:
        splits.append(Split(marked, np.ones(len(codes), bool), np.zeros(0, int), True))
    rows = Rows(cls.name, relation, len(codes), now=False)
    dated = np.maximum(times, times[np.isfinite(times)].min()) if cuts else None
    return Sample(
        target,
        rows,
        known,
        codes.astype(np.int32),
        numbers,
        dated,
        splits,
        np.ones(len(codes)),
        settings.workers,
        target.domain.ordered,
    )


def _marked(engine: Engine, layout: Layout, target: Attribute, settings: Settings) -> str:
    """A copy of the table that says if each target is known, with each row's time and a draw in no order of theirs."""
    cls = layout[target.table]
    known = f"{target.code_sql(name(cls.name))} IS NOT NULL AND {condition(engine, layout, cls.name, settings.where)}"
    rows = Joins(
        layout,
        cls.name,
        f"(SELECT *, ({known}) IS TRUE AS _prm_known FROM {layout.relation(cls.name)} AS {name(cls.name)})",
    )
    identity = names(cls.key, "r") or f"row_number() OVER (ORDER BY {names(cls.columns, 'r')})"
    draw = f"CAST(hash(hash({identity}), {settings.seed}) >> 1 AS BIGINT)"
    marks = f"r._prm_known, {rows.time()} AS _prm_time, {draw} AS _prm_draw"
    return engine.temporary(f"SELECT {names(cls.columns, 'r')}, {marks} FROM {rows.sql}")


def _cuts(times: Floats, blocks: int) -> list[float]:
    """The times at which the last few blocks begin. There are none if the rows' times barely differ."""
    share = _HELD_OUT if blocks == 1 else 0.5 / blocks
    values, counts = np.unique(times, return_counts=True)
    before = (np.cumsum(counts) - counts) / len(times)
    nearest = {int(np.abs(before - (1 - share * (block + 1))).argmin()) for block in range(blocks)}
    return [float(values[i]) for i in sorted(nearest) if 0.1 <= before[i] <= 0.97]
