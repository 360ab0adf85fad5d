"""Score a model on rows whose targets it could not see, neither as labels nor through any feature."""

import dataclasses
from typing import Any

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import drawn, equal, name
from prmdb.errors import PrmdbError
from prmdb.features.rows import Rows, condition, select_rows
from prmdb.learn.choose import Problem, learn
from prmdb.model.fitted import Fitted, Scores
from prmdb.model.metrics import score
from prmdb.progress import progress
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.settings.common import Settings
from prmdb.settings.protocol import Protocol
from prmdb.tasks.folds import BLOCK, assign_blocks
from prmdb.tasks.new_rows import TRUTH, new_rows
from prmdb.tasks.predict import probabilities
from prmdb.values import replace

_MOST_SCORED = 2_000_000  # so that memory does not grow with the table


def cross_validate(engine: Engine, problem: Problem, protocol: Protocol) -> Scores:
    """Fit afresh for each block of rows, with its targets hidden, and score all the blocks together."""
    target, settings = problem.target, problem.settings
    if not isinstance(target, Attribute):
        raise PrmdbError("evaluate needs a column to predict. Give one, such as --target TABLE.COLUMN.")
    eligible = condition(engine, problem.layout, target.table, settings.where)
    blocks = assign_blocks(engine, problem.layout, target, eligible, protocol, settings.seed)
    (held_out,) = engine.row(
        f"SELECT count(*) FROM {blocks.layout.relation(target.table)} AS t WHERE {BLOCK} >= 0"
    )
    share = min(1.0, _MOST_SCORED / held_out)
    parts: list[tuple[Floats, Ints, Floats, Floats]] = []
    with progress("Folds", len(blocks.tests), "fold") as bar:
        for block in blocks.tests:
            with engine.scope():
                hidden = blocks.layout.hiding(target.table, target.column, blocks.hidden(block))
                fitted = learn(engine, dataclasses.replace(problem, layout=hidden))
                chosen = f"{BLOCK} = {block} AND {drawn('_prm_position', share)}"
                rows = select_rows(engine, hidden, target.table, chosen, order="_prm_position")
                found = [part for _, part in probabilities(engine, fitted, target, rows, settings)]
                tested = f"(SELECT * FROM {blocks.layout.relation(target.table)} AS t WHERE {chosen})"
                codes, numbers = _truth(engine, target, tested, "_prm_position")
                baseline = np.tile(frequencies(engine, hidden, target, eligible), (rows.count, 1))
                parts.append((np.concatenate(found), codes, baseline, numbers))
            bar.update()
    scores = score(target.domain, *map(np.concatenate, zip(*parts, strict=True)))
    return replace(
        scores, method=blocks.method + f", of which {_MOST_SCORED:,} or so are scored" * (share < 1)
    )


def score_rows(engine: Engine, fitted: Fitted, target: Attribute, source: Any, settings: Settings) -> Scores:
    """Score a stored model on labelled rows. Where the table holds them too, their targets are hidden there."""
    if not target.columns:
        raise PrmdbError("Links have no labels to score. The model's summary has its NDCG on held-out links.")
    rows = new_rows(engine, fitted, target, source)
    labelled = f"(SELECT _prm_row, {TRUTH} AS {name(target.column)} FROM {rows.relation} AS t)"
    codes, numbers = _truth(engine, target, labelled, "_prm_row")
    known = codes >= 0
    if not known.any():
        raise PrmdbError(
            f"None of the rows has a {target.column} that the model knows, so there is nothing to score."
        )
    hidden = _without(fitted.layout, target, rows)
    found = [
        part for _, part in probabilities(engine, replace(fitted, layout=hidden), target, rows, settings)
    ]
    baseline = frequencies(engine, hidden, target)
    scores = score(target.domain, np.concatenate(found)[known], codes[known], baseline, numbers[known])
    skipped = f"; {np.sum(~known):,} with an unknown or new label are left out" if not known.all() else ""
    return replace(scores, method=f"the rows given{skipped}")


def frequencies(engine: Engine, layout: Layout, target: Attribute, where: str = "TRUE") -> Floats:
    """The trivial baseline: each label's share of the known rows."""
    table = name(target.table)
    codes = f"SELECT {target.code_sql(table)} AS code FROM {layout.relation(target.table)} AS {table} WHERE {where}"
    found = engine.fetch(f"SELECT code, count(*) FROM ({codes}) AS t WHERE code IS NOT NULL GROUP BY code")
    counts = 0.5 + np.bincount(found[0].to_numpy(), found[1].to_numpy(), target.domain.size)
    return counts / counts.sum()  # type: ignore[no-any-return]


def _truth(engine: Engine, target: Attribute, relation: str, order: str) -> tuple[Ints, Floats]:
    """Each row's code, or -1, and its value as a number."""
    columns = f"coalesce({target.code_sql('t')}, -1), {target.number_sql('t')}"
    table = engine.fetch(f"SELECT {columns} FROM {relation} AS t ORDER BY {order}")
    return table[0].to_numpy(), table[1].to_numpy()


def _without(layout: Layout, target: Attribute, rows: Rows) -> Layout:
    key = [name(column) for column in layout[target.table].key]
    if not key:
        return layout
    same = equal([f"given.{column}" for column in key], [f"{name(target.table)}.{column}" for column in key])
    return layout.hiding(
        target.table, target.column, f"EXISTS (SELECT 1 FROM {rows.relation} AS given WHERE {same})"
    )
