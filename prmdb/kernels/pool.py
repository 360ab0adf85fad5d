"""The package's own threads. Numba's `parallel=True` survives neither concurrent calls nor `fork`."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import TypeVar

import numpy as np

from prmdb.arrays import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="prmdb")


def run_parallel(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`work(item)` for each item, in order. `work` must not call this function in turn."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    return list(_pool(os.getpid(), threads).map(work, items))


def interruptibly(work: Callable[[], Result], cancel: Callable[[], None]) -> Result:
    """Do native work that may not notice Ctrl-C on another thread, while the main one waits and does."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    future = _pool(os.getpid(), 1).submit(work)
    try:
        return future.result()
    finally:
        while not future.done():
            cancel()
            wait([future], timeout=0.05)
        del future  # An error's traceback holds this frame, which would make a cycle.


def spans(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def spans_by_cost(costs: Array, size: float) -> list[slice]:
    """Consecutive slices that cover `costs`. Each costs less than `size`, but for its last item."""
    ends = np.flatnonzero(np.diff(np.cumsum(costs, dtype=float) // size, prepend=0)) + 1
    return [slice(*pair) for pair in pairwise(np.unique([0, *ends, len(costs)]).tolist())]
