"""The order in which a joint model's columns can be drawn."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np
from scipy.sparse.csgraph import connected_components

from prmdb.model.cpd import CPD
from prmdb.model.fitted import Fitted
from prmdb.tasks.skeleton import Column


def column_of(cpd: CPD) -> Column:
    return cpd.attribute.table, cpd.attribute.column


def conditions_of(cpd: CPD) -> Iterator[Column]:
    """The columns that a CPD's subclass and filters read."""
    for subclass in filter(None, [cpd.subclass, *(feature.filter for feature in cpd.features)]):
        if attribute := subclass.feature.attribute:
            yield from ((attribute.table, column) for column in attribute.columns)


def parents_of(fitted: Fitted, columns: set[Column]) -> dict[Column, set[Column]]:
    parents: dict[Column, set[Column]] = {column: set() for column in sorted(columns)}
    for cpd in fitted.cpds:
        read = {(f.end, column) for f in cpd.features if f.attribute for column in f.attribute.columns}
        parents.get(column_of(cpd), set()).update(columns & {*read, *conditions_of(cpd)})
    return parents


def ancestors_of(parents: dict[Column, set[Column]], columns: set[Column]) -> set[Column]:
    found = columns & set(parents)
    while more := set().union(*(parents[column] for column in found)) - found:
        found |= more
    return found


def in_stages(parents: dict[Column, set[Column]]) -> Iterator[set[Column]]:
    """Columns in an order that they can be drawn in. Those on a cycle, through time or subclasses, go together."""
    if not parents:
        return
    depends = np.array([[other in parents[column] for other in parents] for column in parents])
    cycle_of = dict(zip(parents, connected_components(depends, connection="strong")[1].tolist(), strict=True))
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for column, cycle in cycle_of.items():
        sorter.add(cycle, *{cycle_of[parent] for parent in parents[column]} - {cycle})
    sorter.prepare()
    while ready := sorter.get_ready():
        yield {column for column, cycle in cycle_of.items() if cycle in ready}
        sorter.done(*ready)
