"""The best unseen partners of each member, and the members most like one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError, match
from prmdb.features.rows import condition
from prmdb.model.dyadic import Dyadic
from prmdb.model.factors import SIDES
from prmdb.model.fitted import Fitted
from prmdb.model.members import dyad_key_sql
from prmdb.model.roster import Roster, find_members, read_roster
from prmdb.schema.attributes import Attribute, spell
from prmdb.settings.common import Settings, check_range
from prmdb.tasks.columns import distinct_names
from prmdb.tasks.new_rows import new_rows
from prmdb.tasks.predict import probabilities

SHORTLIST = 40  # partners beyond those asked for
MOST_TOP = 10**6


def recommend(
    engine: Engine,
    fitted: Fitted,
    settings: Settings,
    *,
    ids: Any = None,
    top: int = 10,
    table: str | None = None,
    label: Any = None,
    where: str | None = None,
) -> pa.Table:
    """For each row of `table`, or those with `ids`, the `top` partners that meet `where` and that it lacks.

    Partners rank by the probability of `label`, or else by the expected label. A pair's own side
    information is unknown, as the pair has no row yet. Where the latent features are only part of the model,
    they make a shortlist, and the whole model ranks that.
    """
    from prmdb.model.ranking import best_partners

    check_range("top", top, 1, MOST_TOP)
    model, layout = Dyadic.of_model(fitted, "recommend"), fitted.layout
    side, values = model.side_of(table), _worth(fitted.attribute(), label)
    own, other = model.sides[side], model.sides[1 - side]
    wanted = "TRUE" if ids is None else find_members(engine, layout, own.slot, ids)[1]
    members = read_roster(engine, layout, own.slot, own.attributes, wanted)
    allowed = condition(engine, layout, other.slot.target, where)
    partners = read_roster(engine, layout, other.slot, other.attributes, allowed)
    listed = top if fitted.kind == "lfl" else top + SHORTLIST
    if (size := len(members) * min(listed, len(partners)) * 64) > 4 * settings.budget:
        raise PrmdbError(
            f"top: the result would take {size // 10**6:,}MB. Ask for fewer, or raise the memory budget."
        )

    weights = [members.weights(own), partners.weights(other)]
    factors = model.factors(weights[::-1] if side else weights)
    seen = _seen(engine, fitted, members, partners, few=ids is not None)
    everyone = [np.arange(len(roster)) for roster in (members, partners)]
    chosen, scores = best_partners(
        factors, side, everyone[0], everyone[1], seen, values, listed, settings.workers
    )

    def pairs() -> tuple[Ints, Ints, list[tuple[Sequence[str], pa.Table]]]:
        rows, ranks = np.nonzero(chosen >= 0)
        ends = [(members, rows), (partners, chosen[rows, ranks])]
        return rows, ranks, [(roster.slot.columns, roster.columns.take(picks)) for roster, picks in ends]

    if listed > top and (chosen >= 0).any():
        rows, ranks, ends = pairs()
        scores = np.full(chosen.shape, -np.inf)
        scores[rows, ranks] = _predicted(engine, fitted, ends, settings) @ values
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        chosen, scores = np.take_along_axis(chosen, order, 1), np.take_along_axis(scores, order, 1)
    rows, ranks, ends = pairs()
    return _result(ends, ranks, scores[rows, ranks])


def _predicted(
    engine: Engine, fitted: Fitted, ends: list[tuple[Sequence[str], pa.Table]], settings: Settings
) -> Floats:
    """The probabilities of some pairs, as new rows."""
    given = pa.table(
        {title: keys for titles, table in ends for title, keys in zip(titles, table.columns, strict=True)}
    )
    rows = new_rows(engine, fitted, fitted.attribute(), given, labelled=False)
    return np.concatenate(
        [found for _, found in probabilities(engine, fitted, fitted.attribute(), rows, settings)]
    )


def _worth(target: Attribute, label: Any) -> Floats:
    """What each label adds to a pair's score."""
    domain = target.domain
    if label is None and domain.ordered:
        return np.array(domain.numbers or range(domain.size), float)
    if label is None and set(domain.names) != {"true", "false"}:
        raise PrmdbError(
            f"{target.name} has no order to rank by. Give a label, such as --label {domain.names[0]}."
        )
    wanted = match(spell(True if label is None else label), domain.names, "label")
    return np.array([name == wanted for name in domain.names], float)


def _seen(engine: Engine, fitted: Fitted, members: Roster, partners: Roster, few: bool) -> Any:
    """The pairs that have a row already, labelled or not, and those of a row with itself."""
    from prmdb.model.ranking import pair_matrix

    layout, rosters = fitted.layout, (members, partners)
    keys = [dyad_key_sql(layout, roster.slot, "r") for roster in rosters]
    source = f"{layout.relation(members.slot.source)} AS r"
    queries = (
        [keys, keys[::-1]]
        if fitted.settings.get("vectors") == "tied" and not fitted.attribute().columns
        else [keys]
    )
    listed = engine.temporary(pa.table({"member": members.keys})) if few else None
    pieces = []
    for first, second in queries:
        only = f" WHERE {first} IN (SELECT member FROM {listed})" if few else ""
        pairs = engine.fetch(f"SELECT {first} AS member, {second} AS partner FROM {source}{only}")
        pieces.append([rosters[side].find(pairs.column(side)) for side in SIDES])
    if members.slot.target == partners.slot.target and members.keys.type == partners.keys.type:
        pieces.append([np.arange(len(members), dtype=np.int32), partners.find(members.keys)])
    left, right = (np.concatenate(column) for column in zip(*pieces, strict=True))
    if not (found := (left >= 0) & (right >= 0)).all():
        left, right = left[found], right[found]
    return pair_matrix(left, right, (len(members), len(partners)))


def similar(
    engine: Engine,
    fitted: Fitted,
    *,
    ids: Any,
    table: str | None = None,
    top: int = 10,
    where: str | None = None,
) -> pa.Table:
    """For each of `ids`, the `top` other rows of its table that meet `where` and whose vectors point most alike.

    The score is the cosine of the two vectors, taken from the mean vector of the table's rows.
    """
    check_range("top", top, 1, MOST_TOP)
    model, layout = Dyadic.of_model(fitted, "similar"), fitted.layout
    members, size = model.sides[model.side_of(table)], model.factors().size
    if not size:
        raise PrmdbError(
            "similar needs latent features, and this model has rank 0. Fit one of a higher rank."
        )
    slot = members.slot
    tests = find_members(engine, layout, slot, ids)[1], condition(engine, layout, slot.target, where)
    asked, others = (read_roster(engine, layout, slot, members.attributes, test) for test in tests)
    centre = members.weights.values[:, :size].mean(axis=0)
    queries, vectors = (_unit(roster.weights(members)[:, :size] - centre) for roster in (asked, others))
    # Rows that the model has not seen would crowd the list with copies of one start.
    eligible = members.weights.find(others.keys) >= 0
    nearest, scores = [], []
    for query, itself in zip(queries, others.find(asked.keys), strict=True):
        cosines = vectors @ query
        order = np.argsort(-cosines, kind="stable")
        nearest.append(order[eligible[order] & (order != itself)][:top])
        scores.append(cosines[nearest[-1]].clip(-1, 1))
    rows = np.repeat(np.arange(len(asked)), list(map(len, nearest)))
    columns = slot.reverse.columns
    ends = [
        ([f"for_{column}" for column in columns], asked.columns.take(rows)),
        (columns, others.columns.take(np.concatenate(nearest))),
    ]
    return _result(ends, np.concatenate([np.arange(len(found)) for found in nearest]), np.concatenate(scores))


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit


def _result(ends: list[tuple[Sequence[str], pa.Table]], ranks: Ints, scores: Floats) -> pa.Table:
    """Key columns, `rank` and `score`."""
    titles = distinct_names([title for names, _ in ends for title in names], ("rank", "score"))
    keys = [column for _, table in ends for column in table.columns]
    return pa.table(
        [*keys, (ranks + 1).astype(np.int32), scores.astype(np.float64)], names=[*titles, "rank", "score"]
    )
