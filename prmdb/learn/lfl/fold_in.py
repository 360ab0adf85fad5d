"""Give weights to members whose dyads arrived after the fit, and leave the rest of the model as it is."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.features.batch import Batch, fetch_batch
from prmdb.features.feature import own
from prmdb.features.rows import condition, select_rows
from prmdb.kernels.blas import serial_blas
from prmdb.learn.lfl.posterior import Folder
from prmdb.model.dyadic import Dyadic
from prmdb.model.factors import SIDES, Factors
from prmdb.model.fitted import Fitted
from prmdb.model.members import Members, dyad_key_sql, member_key_sql
from prmdb.model.roster import find_members
from prmdb.model.weights import Weights
from prmdb.progress import progress
from prmdb.values import replace

_ABSENT = 5000  # pairs that stand for all those a member is not linked to


def fold_in(engine: Engine, fitted: Fitted, ids: Any = None, table: str | None = None) -> Fitted:
    """Fit the members with these ids from their dyads alone, or else all those that have no weights."""
    model = Dyadic.of_model(fitted, "Folding in")
    side = model.side_of(table)
    keys = None if ids is None else find_members(engine, fitted.layout, model.sides[side].slot, ids)[0]
    with serial_blas():
        for each in SIDES if ids is None and table is None else [side]:
            batch = _dyads_of(engine, fitted, model.sides[each], keys)
            if batch.size:
                sides = list(model.sides)
                sides[each] = _folded(fitted, model, each, batch)
                model = dataclasses.replace(model, sides=sides)
                fitted = model.replacing(fitted)
    return fitted


def _dyads_of(engine: Engine, fitted: Fitted, members: Members, keys: pa.Array | None) -> Batch:
    """The labelled dyads of some members, or of every member that has no weights."""
    layout, target, slot = fitted.layout, fitted.attribute(), members.slot
    table, alias = target.table, name(target.table)
    listed = engine.temporary(pa.table({"member": members.weights.keys if keys is None else keys}))
    chosen = f"SELECT member FROM {listed}"
    if keys is None:
        chosen = f"SELECT {member_key_sql(layout, slot, 'm')} FROM {layout.relation(slot.target)} AS m EXCEPT {chosen}"
    tests = [
        f"{dyad_key_sql(layout, slot, alias)} IN ({chosen})",
        f"{target.code_sql(alias)} IS NOT NULL",
        condition(engine, layout, table, fitted.settings.get("where")),
    ]
    rows = select_rows(engine, layout, table, " AND ".join(tests))
    return (
        fetch_batch(engine, layout, rows, [own(target), *fitted.features_of(target)])
        if rows.count
        else Batch(0)
    )


def _folded(fitted: Fitted, model: Dyadic, side: int, batch: Batch) -> Members:
    members, target, factors = model.sides[side], fitted.attribute(), model.factors()
    found = pc.dictionary_encode(batch.keys[members.key])
    kept = ~np.isin(np.arange(len(members.weights)), members.weights.find(found.dictionary))
    codes = [batch.codes(feature) for feature in members.features[1:]]
    starts, partners = members.starts(codes, batch.size), model.sides[1 - side].rows(batch)
    scores = _scores(factors, side, starts, partners) + sum(term.scores(batch) for term in model.others)
    labels, folder = batch.codes(own(target)), Folder(factors, side)
    places = model.sides[1 - side].weights.find(batch.keys[model.sides[1 - side].key])

    numbers = found.indices.to_numpy()
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    weights = []
    with progress("Folding in", len(groups), "member") as bar:
        for rows in groups:
            start, evidence = starts[rows[0]], (partners[rows], scores[rows], labels[rows])
            if not target.columns:
                evidence = _with_absent(factors, side, start, places[rows])
            weights.append(folder.fold(start, *evidence))
            bar.update()
    keys = pa.concat_arrays(
        [members.weights.keys.filter(kept), found.dictionary.cast(members.weights.keys.type)]
    )
    return replace(members, weights=Weights(np.vstack([members.weights.values[kept], *weights]), keys))


def _scores(factors: Factors, side: int, weights: Floats, partners: Floats) -> Floats:
    scores: Floats = factors.scores(*((partners, weights) if side else (weights, partners)))
    return scores


def _with_absent(factors: Factors, side: int, start: Floats, linked: Ints) -> tuple[Floats, Floats, Ints]:
    """A member's links, and the pairs that it lacks. Where those are sampled, the odds are raised to match."""
    everyone = factors.members[1 - side]
    every = 1 + len(everyone) // _ABSENT
    present = np.unique(linked[linked >= 0])
    partners = everyone[np.concatenate([present, np.setdiff1d(np.arange(0, len(everyone), every), present)])]
    scores = _scores(factors, side, np.tile(start, (len(partners), 1)), partners) + np.log([every, 1])
    return partners, scores, (np.arange(len(partners)) >= len(present)).astype(np.int64)
