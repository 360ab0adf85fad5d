"""The rows at the end of a reference: their names, and a map of their latent vectors."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import Value, literal, name
from prmdb.model.fitted import Fitted
from prmdb.model.latent import LatentTerm
from prmdb.model.members import Members, dyad_key_sql, member_key_sql
from prmdb.schema.classes import Layout, Slot
from prmdb.schema.types import family, words

_MOST_POINTS = 500
_MOST_LABELS = 12
_MOST_COLOURS = 6
_LEAST_EXPLAINED = 0.03  # An attribute that explains less of the map than this would only add noise.


@dataclass(frozen=True)
class Point:
    """`colour` is a place in the legend, or -1."""

    x: float
    y: float
    name: str
    colour: int
    labelled: bool


@dataclass(frozen=True)
class LatentMap:
    """`share` is how much of the vectors' variance the two directions hold."""

    title: str
    members: int
    rank: int
    share: float
    points: list[Point]
    coloured_by: str | None
    legend: list[str]


def member_names(engine: Engine, layout: Layout, slot: Slot, keys: list[Value]) -> dict[Value, str]:
    """What a reader would call each of these rows: its name or title if it has one, or else its key."""
    key = member_key_sql(layout, slot, "m")
    source = f"{layout.relation(slot.target)} AS m WHERE {key} IN ({', '.join(map(literal, keys))})"
    found = engine.fetch(f"SELECT {key} AS member, {_name_sql(layout, slot)} AS title FROM {source}")
    return dict(zip(found[0].to_pylist(), found[1].to_pylist(), strict=True))


def _name_sql(layout: Layout, slot: Slot) -> str:
    titles = [
        f"CAST(m.{name(column)} AS VARCHAR)"
        for column, sql_type in layout[slot.target].columns.items()
        if family(sql_type) == "text" and words(column)[-1:] in (["name"], ["title"], ["label"])
    ]
    key = f"{literal(slot.target + ' ')} || CAST({member_key_sql(layout, slot, 'm')} AS VARCHAR)"
    return f"coalesce({', '.join([*titles[:1], key])})"


def latent_maps(engine: Engine, fitted: Fitted) -> list[LatentMap]:
    """A map for each side of a latent term."""
    terms = [term for cpd in fitted.cpds for term in cpd.terms if isinstance(term, LatentTerm)]
    sides = {side.slot: side for term in terms[::-1] for side in (term.right, term.unmixed or term.left)}
    return [found for side in sides.values() if (found := _map(engine, fitted.layout, side))]


def _map(engine: Engine, layout: Layout, members: Members) -> LatentMap | None:
    """The members with the most dyads, along the first two principal components of their vectors."""
    slot, key = members.slot, member_key_sql(layout, members.slot, "m")
    attributes = [attribute for attribute in members.attributes if attribute.domain.size <= _MOST_COLOURS]
    codes = "".join(f", coalesce({a.code_sql('m')}, -1) AS c{i}" for i, a in enumerate(attributes))
    counted = f"SELECT {dyad_key_sql(layout, slot, 'd')} AS member, count(*) AS dyads"
    found = engine.fetch(
        f"""SELECT c.member, {_name_sql(layout, slot)} AS title{codes} FROM {layout.relation(slot.target)} AS m
        JOIN ({counted} FROM {layout.relation(slot.source)} AS d GROUP BY 1) AS c ON c.member = {key}
        ORDER BY c.dyads DESC, c.member LIMIT {_MOST_POINTS}"""
    )
    places = members.weights.find(found[0].combine_chunks())
    found, vectors = found.filter(places >= 0), members.weights.values[places[places >= 0]].astype(np.float64)
    if len(vectors) < 3 or not np.ptp(vectors, axis=0).any():
        return None
    directions, sizes, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    plane = np.pad(directions * sizes, [(0, 0), (0, 1)])[:, :2]
    explained = [_explained(plane, column.to_numpy()) for column in found.columns[2:]]
    best = int(np.argmax(explained)) if max(explained, default=0) >= _LEAST_EXPLAINED else None
    colours = [-1] * len(plane) if best is None else found[2 + best].to_pylist()
    middle, extent = (plane.min(axis=0) + plane.max(axis=0)) / 2, np.ptp(plane, axis=0)
    plane = 50 + 92 * (plane - middle) / np.maximum(extent, extent.max() / 100)
    columns = *plane.T.tolist(), found[1].to_pylist(), colours, _labelled(plane)
    return LatentMap(
        slot.name,
        len(members.weights),
        vectors.shape[1],
        float(np.square(sizes[:2]).sum() / np.square(sizes).sum()),
        [Point(*point) for point in zip(*columns, strict=True)],
        None if best is None else attributes[best].field.name,
        [] if best is None else attributes[best].domain.names,
    )


def _explained(plane: Floats, codes: Ints) -> float:
    """The share of centred points' variance that lies between the codes."""
    sums = np.array([np.bincount(codes + 1, column) for column in plane.T])
    return float((np.square(sums) / np.bincount(codes + 1).clip(1)).sum() / np.square(plane).sum())


def _labelled(plane: Floats) -> list[bool]:
    """The best-known points whose labels leave room for each other. A label runs towards the middle."""
    taken: list[int] = []
    for i, (x, y) in enumerate(plane.tolist()):
        if len(taken) < _MOST_LABELS and all(
            abs(y - plane[j, 1]) > 7 or abs(x - plane[j, 0]) > 84 for j in taken
        ):
            taken.append(i)
    return [i in taken for i in range(len(plane))]
