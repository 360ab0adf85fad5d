"""Lists of lists as two flat arrays, and walks over the graphs that they hold."""

from typing import NamedTuple

import numpy as np

from prmdb.arrays import Ints, Mask
from prmdb.kernels.jit import kernel


class Lists(NamedTuple):
    """List `i` is `items[starts[i] : starts[i + 1]]`. `starts` is int64 and `items` int32."""

    starts: Ints
    items: Ints


def gather(owners: Ints, items: Ints, count: int) -> Lists:
    """`count` lists, each with its owner's items in the order given."""
    lists = Lists(offsets(np.bincount(owners, minlength=count)), np.empty(len(items), np.int32))
    _deal(owners.astype(np.int32), items.astype(np.int32), lists.starts.copy(), lists.items)
    return lists


def offsets(lengths: Ints) -> Ints:
    """Where runs of these lengths start when laid end to end, and then their total."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_of(starts: Ints) -> Ints:
    """For each item, the list that holds it."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The given runs of consecutive numbers, end to end."""
    bounds = offsets(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


@kernel(bare=True)
def _deal(owners: Ints, items: Ints, places: Ints, out: Ints) -> None:
    for i in range(len(items)):
        out[places[owners[i]]] = items[i]
        places[owners[i]] += 1


@kernel(bare=True)
def sort_nodes(children: Lists, waiting: Ints, order: Ints) -> int:
    """Write the nodes to `order`, parents first, given each one's number of parents in `waiting`.

    Returns how many were written: fewer than all if there is a cycle.
    """
    count = done = 0
    for node in range(len(waiting)):
        if waiting[node] == 0:
            order[count] = node
            count += 1
    while done < count:
        node = order[done]
        done += 1
        for i in range(children.starts[node], children.starts[node + 1]):
            waiting[children.items[i]] -= 1
            if waiting[children.items[i]] == 0:
                order[count] = children.items[i]
                count += 1
    return count


@kernel(bare=True)
def mark_ancestors(children: Lists, order: Ints, marked: Mask) -> None:
    """Mark every ancestor of a marked node. `order` has parents first."""
    for position in range(len(order) - 1, -1, -1):
        node = order[position]
        for i in range(children.starts[node], children.starts[node + 1]):
            marked[node] |= marked[children.items[i]]
