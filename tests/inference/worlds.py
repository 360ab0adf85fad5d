"""Small random databases and joint models, and posteriors by listing every way to fill the unknown cells.

The oracle lays the possible worlds side by side in one database and scores them with the features' own SQL,
so it shares no code with inference.
"""

import itertools

import duckdb
import numpy as np
import pyarrow as pa

from prmdb.arrays import softmax
from prmdb.engines.duck import open_engine
from prmdb.features.batch import fetch_batch
from prmdb.features.feature import Feature, Filter, own
from prmdb.features.rows import select_rows
from prmdb.model.cpd import CPD
from prmdb.model.fitted import Fitted
from prmdb.model.linear import LinearTerm, Scale
from prmdb.model.table import Axis, TableTerm
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.classes import Class, Layout, Reference, Time
from prmdb.settings.common import Settings
from prmdb.values import replace


class Cramped(Settings):
    """No room for a junction tree, so that inference samples."""

    budget = 1


LABELS = 3
STRIDE = 1000  # between the ids of one world and the next


def random_database(random, sizes=(2, 3, 5)):
    """A layout, and each table's rows. Every table has the attributes `x` and `y`, and a known `kind`."""
    classes, references, tables = {}, [], {}
    for number, (table, size) in enumerate(zip("abc", sizes, strict=True)):
        targets = [str(target) for target in random.choice(list("abc"[: number + 1]), number)]
        rows = [{"id": i, "t": int(random.integers(4)), "kind": int(random.integers(2))} for i in range(size)]
        for position, target in enumerate(targets):
            column = f"r{position}"
            references.append(Reference(table, (column,), target, ("id",), column, f"{table}_{column}"))
            for row in rows:
                row[column] = (
                    None if random.random() < 0.1 else int(random.integers(sizes["abc".index(target)]))
                )
        for row in rows:
            row |= {"x": int(random.integers(LABELS)), "y": int(random.integers(LABELS))}
        time = Time("t", "seconds") if number and random.random() < 0.5 else None
        classes[table], tables[table] = Class(table, dict.fromkeys(rows[0], "BIGINT"), ("id",), time), rows
    return Layout(classes, tuple(references), {table: table for table in classes}), tables


def attribute(table, column):
    return Attribute(
        table, Field(column, "integer"), Domain(tuple(range(2 if column == "kind" else LABELS)), True)
    )


def random_model(random, layout, not_through=None):
    """Parents come earlier in a random order of the attributes, or are the attribute's own earlier rows."""
    order = [attribute(table, column) for table in layout.classes for column in "xy"]
    order = [order[i] for i in random.permutation(len(order))]
    cpds = []
    for position, child in enumerate(order):
        chains = [(), *((slot,) for slot in layout.slots(child.table))]
        chains += [
            (*chain, slot)
            for chain in chains[1:]
            for slot in layout.slots(chain[-1].target)
            if slot.source != not_through
        ]
        options = []
        for chain in chains:
            end = chain[-1].target if chain else child.table
            looks_back = layout[end].time and end == child.table and chain and chain[-1].inverse
            allowed = order[: position + bool(looks_back)]
            options += [(chain, parent) for parent in allowed if parent.table == end]
        kind = own(attribute(child.table, "kind"))
        for subclass in [None] if random.random() < 0.7 else [Filter(kind, (0,)), Filter(kind, (1,))]:
            chosen = [options[i] for i in random.permutation(len(options))[:2]]
            cpds.append(CPD(child, tuple(_random_terms(random, layout, child, chosen)), subclass))
    return Fitted("hprm", layout, tuple(cpds))


def _random_terms(random, layout, child, parents):
    axes = []
    if inverse := [slot for slot in layout.slots(child.table) if slot.inverse]:
        axes.append(Axis(Feature(child.table, (inverse[0],), aggregate="count"), (1.0, 2.0)))
    for chain, parent in parents:
        feature = Feature(child.table, chain, parent)
        if not feature.forward:
            chosen = Filter(own(attribute(parent.table, "kind")), (0,)) if random.random() < 0.3 else None
            feature = replace(
                feature, aggregate=["mode", "median", "share"][random.integers(3)], filter=chosen
            )
        if feature.aggregate == "share":
            shares = [
                replace(feature, label=label, prior=0.2 * label, strength=1.5) for label in range(LABELS)
            ]
            yield LinearTerm(tuple(map(Scale, shares)), Weights(random.normal(0, 2, (LABELS, LABELS))))
        else:
            axes.append(Axis(feature))
    for used in range(len(axes) + 1):
        keys = np.flatnonzero(random.random(int(np.prod([axis.radix for axis in axes[:used]]))) < 0.8)
        yield TableTerm(tuple(axes[:used]), Weights(random.normal(0, 0.8, (len(keys), LABELS)), keys))


def arrow(rows, columns):
    return pa.Table.from_pylist(rows, pa.schema([(column, pa.int64()) for column in columns]))


def connect(layout, tables):
    connection = duckdb.connect(config={"threads": 1})
    for table, rows in tables.items():
        connection.from_arrow(arrow(rows, layout[table].columns)).create(table)
    return connection


def hide(random, tables, count):
    """Make some cells unknown, and return them as (table, row, column)."""
    cells = [
        (table, row, column) for table, rows in tables.items() for row in range(len(rows)) for column in "xy"
    ]
    hidden = sorted(cells[i] for i in random.permutation(len(cells))[:count])
    for table, row, column in hidden:
        tables[table][row][column] = None
    return hidden


def enumerate_posteriors(fitted, tables):
    """The posterior of each unknown cell, by (table, row, column)."""
    unknown = [
        (t, i, c) for t, rows in tables.items() for i, row in enumerate(rows) for c in "xy" if row[c] is None
    ]
    worlds = np.array(list(itertools.product(range(LABELS), repeat=len(unknown))))
    copies = {table: [] for table in tables}
    for number, labels in enumerate(worlds.tolist()):
        filling = dict(zip(unknown, labels, strict=True))
        for table, rows in tables.items():
            for i, row in enumerate(rows):
                ids = {
                    c: v + number * STRIDE
                    for c, v in row.items()
                    if c in ("id", "r0", "r1") and v is not None
                }
                copies[table].append(row | ids | {c: filling.get((table, i, c), row[c]) for c in "xy"})
    weights = np.ones(len(worlds))
    with open_engine(connect(fitted.layout, copies)) as engine:
        for table in tables:
            attributes = [a for a in fitted.attributes if a.table == table]
            features = [feature for a in attributes for feature in [own(a), *fitted.features_of(a)]]
            batch = fetch_batch(engine, fitted.layout, select_rows(engine, fitted.layout, table), features)
            for a in attributes:
                chances = softmax(fitted.scores(a, batch))[np.arange(batch.size), batch.codes(own(a))]
                weights *= chances.reshape(len(worlds), -1).prod(axis=1)
    return {cell: np.bincount(worlds[:, i], weights) / weights.sum() for i, cell in enumerate(unknown)}
