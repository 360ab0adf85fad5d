"""What an experiment is given, and what it gives back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats
from prmdb.engines.duck import Connection
from prmdb.engines.sql import name
from prmdb.loading.load import load
from prmdb.model.metrics import quantile
from prmdb.settings.common import Effort, Settings, check_range

Tables = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Request:
    """With no `effort` or `draws`, each experiment has its own."""

    data: Path | None = None
    seed: int = 0
    threads: int | None = None
    effort: Effort | None = None
    draws: int | None = None
    picture: Path | None = None
    methods: tuple[str, ...] = ()
    given: int = 2

    def __post_init__(self) -> None:
        Settings(**self.options())
        check_range("draws", self.draws, 1, 1000)
        check_range("given", self.given, 1, 1000)

    def options(self, effort: Effort = "balanced") -> dict[str, Any]:
        """Settings for a fit."""
        return {"seed": self.seed, "threads": self.threads, "effort": self.effort or effort}

    @contextmanager
    def database(
        self, dataset: str, generate: Callable[[np.random.Generator], Tables]
    ) -> Iterator[Connection]:
        """A database in memory with the data set, or with generated tables of the same shape."""
        with duckdb.connect() as con:
            if self.data is not None:
                load(con, self.data, dataset=dataset, threads=self.threads)
            else:
                for table, columns in generate(np.random.default_rng(self.seed)).items():
                    con.from_arrow(pa.table(columns)).create(name(table))
            yield con


@dataclass(frozen=True)
class Report:
    table: pa.Table
    notes: list[str]


def probabilities(predictions: pa.Table, labels: dict[Any, str]) -> Floats:
    """A table of predictions as [rows, labels], in the order of a model's `labels`."""
    return np.column_stack([predictions[column].to_numpy() for column in labels.values()])


def absolute_errors(chances: Floats, values: Floats, truth: Floats) -> dict[str, float]:
    """The mean absolute error under each way of turning probabilities into a vote."""
    mean = chances @ values
    rounded = values[np.abs(mean[:, None] - values).argmin(axis=1)]
    votes = {"mae_median": values[quantile(chances, 0.5)], "mae_mean": mean, "mae_rounded": rounded}
    return {rule: float(np.abs(vote - truth).mean()) for rule, vote in votes.items()}
