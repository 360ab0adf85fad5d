"""The settings that mean the same for every kind of model."""

import os
import re
import time
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from prmdb.errors import PrmdbError, match

Effort = Literal["fast", "balanced", "best"]
Kind = Literal["auto", "prm", "hprm", "lfl"]

DEFAULT_BUDGET = 2 * 10**9
PROCESS_BYTES = 350 * 10**6  # Python, its libraries and the compiled kernels
LEAST_MEMORY = 500 * 10**6
MAX_CHAIN = 6


def option(default: Any, help: str) -> Any:
    """A dataclass field that `prmdb fit` also offers as an option of the same name."""
    return field(default=default, metadata={"help": help})


def check_range(name: str, value: object, low: float, high: float, *, whole: bool = True) -> None:
    """Refuse a setting that is neither None nor a number from `low` to `high`."""
    if value is None:
        return
    is_number = isinstance(value, int) or (isinstance(value, float) and not whole)
    if not is_number or not low <= value <= high:  # type: ignore[operator]
        number = "a whole number" if whole else "a number"
        raise PrmdbError(f"{name}: {value!r} is not {number} from {low:,} to {high:,}.")


def parse_size(size: str | int) -> int:
    """Bytes in a size such as `4GB` or `512 MiB`."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not found:
        raise PrmdbError(f"memory: {size!r} is not a size. Write it as 4GB or 512MB.")
    number, prefix, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How much work a call may do, and on which data."""

    effort: Effort = option("balanced", "Trade time for accuracy.")
    ignore: tuple[str, ...] = option((), "Leave out a column (T.C) or a whole table.")
    where: str | None = option(None, "A SQL condition on the target table's rows to learn from.")
    seed: int = option(0, "The same seed gives the same model, on any number of threads.")
    threads: int | None = option(None, "Threads for the database and the kernels. Default: every core.")
    memory: str | int | None = option(None, "The most memory for the whole process, such as 4GB.")
    time_limit: float | None = option(None, "Seconds after which the best model so far is returned.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "effort", match(str(self.effort), get_args(Effort), "effort"))
        object.__setattr__(self, "ignore", as_tuple(self.ignore))
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("threads", self.threads, 1, 1024)
        check_range("time_limit", self.time_limit, 0, 10**9, whole=False)
        if self.memory is not None and parse_size(self.memory) < LEAST_MEMORY:
            raise PrmdbError(
                f"memory: {self.memory} is too little. Any job needs at least {LEAST_MEMORY // 10**6}MB."
            )

    @property
    def workers(self) -> int:
        """The number of threads to run kernels on."""
        if self.threads:
            return self.threads
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    @property
    def budget(self) -> int:
        """The bytes left for the work. The database may take half, and learners size their arrays by it."""
        return parse_size(self.memory) - PROCESS_BYTES if self.memory else DEFAULT_BUDGET


def memory_for(budget: int) -> str:
    """The `memory` setting that leaves this budget."""
    return f"{(budget + PROCESS_BYTES) // 10**6 + 1}MB"


def as_tuple(names: Any) -> tuple[str, ...]:
    """One name, several or none, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(map(str, names or ()))


class Deadline:
    """The moment at which a learner must return what it has."""

    def __init__(self, seconds: float | None) -> None:
        self._end = float("inf") if seconds is None else time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.remaining == 0
