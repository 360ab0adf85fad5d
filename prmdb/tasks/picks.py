"""Shuffle which rows a reference picks. A *rule* is a set of columns whose values no two rows may share."""

import numpy as np

from prmdb.arrays import Ints, Mask

EXCHANGE_ROUNDS = 3
REPAIR_ROUNDS = 8


def combined(columns: list[Ints]) -> Ints:
    """One number for each distinct row of `columns`, whose values are at least -1."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = np.unique(keys, return_inverse=True)[1] if keys.max(initial=0) >= 2**31 else keys
        keys = keys * (int(column.max(initial=0)) + 2) + column + 1
    return keys


def occurrence(values: Ints) -> Ints:
    """How many equal values come before each."""
    order = np.argsort(values, kind="stable")
    ordered, before = values[order], np.empty(len(values), np.int64)
    before[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return before


def repeats(columns: list[Ints]) -> Mask:
    """The rows, free of NULLs, that equal an earlier one."""
    found: Mask = (occurrence(combined(columns)) > 0) & (np.min(columns, axis=0) >= 0)
    return found


def broken(rules: list[list[Ints]], count: int) -> Mask:
    found: Mask = np.logical_or.reduce([np.zeros(count, bool), *map(repeats, rules)])
    return found


def repair(picks: Ints, blocks: Ints, rules: list[list[Ints]], random: np.random.Generator) -> None:
    """Pick again where a rule is broken: a row of the same block, and in the end any row."""
    order = np.argsort(blocks[:-1], kind="stable")
    for attempt in range(REPAIR_ROUNDS):
        rows = np.flatnonzero(broken(rules, len(picks)))
        if not len(rows):
            return
        low, high = (np.searchsorted(blocks[order], blocks[picks[rows]], side) for side in ("left", "right"))
        picks[rows] = order[
            random.integers(low, high)
            if 2 * attempt < REPAIR_ROUNDS
            else random.integers(len(order), size=len(rows))
        ]


def exchange(picks: Ints, blocks: Ints, rules: list[list[Ints]], random: np.random.Generator) -> None:
    """Swap picks between random pairs of rows, within blocks and within the rules. Every degree is kept."""
    for _ in range(EXCHANGE_ROUNDS):
        shuffled = random.permutation(len(picks))
        order = shuffled[np.argsort(blocks[picks[shuffled]], kind="stable")]
        pairs = order[: len(order) // 2 * 2].reshape(-1, 2)
        pairs = pairs[blocks[picks[pairs[:, 0]]] == blocks[picks[pairs[:, 1]]]]
        rows, offered = pairs.ravel(), picks[pairs[:, ::-1].ravel()]
        after = [
            [np.append(part, offered if part is picks else part[rows]) for part in rule]
            for rule in rules
            if len(rule) > 1
        ]
        allowed = ~broken(after, len(picks) + len(rows))[len(picks) :].reshape(-1, 2).any(axis=1)
        picks[pairs[allowed]] = picks[pairs[allowed, ::-1]]
