"""A Model's methods that need latent features."""

from typing import Any

import pyarrow as pa

from prmdb.api.bound import Bound
from prmdb.engines.sql import Value


class Recommending(Bound):
    def recommend(
        self,
        ids: Any = None,
        *,
        top: int = 10,
        table: str | None = None,
        label: Value | None = None,
        where: str | None = None,
    ) -> pa.Table:
        """The best unseen partners of each row of `table`, or of one id or a list: both keys, `rank`, `score`.

        The score is the expected label, or the probability of `label`. `where` is a condition on partners.
        """
        from prmdb.tasks.recommend import recommend

        if ids is None:
            self._refuse_spark("recommend with no ids")
        with self._open() as (engine, fitted):
            return recommend(
                engine, fitted, self.settings, ids=ids, top=top, table=table, label=label, where=where
            )

    def similar(
        self, ids: Any, *, table: str | None = None, top: int = 10, where: str | None = None
    ) -> pa.Table:
        """The rows of `table` that are nearest in latent space to one id, or to each of a list."""
        from prmdb.tasks.recommend import similar

        with self._open() as (engine, fitted):
            return similar(engine, fitted, ids=ids, table=table, top=top, where=where)

    def fold_in(self, ids: Any = None, *, table: str | None = None) -> None:
        """Fit the rows of `table` with these ids from their dyads, or else every row that the model lacks."""
        from prmdb.learn.lfl.fold_in import fold_in

        with self._open() as (engine, fitted):
            self.fitted = fold_in(engine, fitted, ids, table)

    def update(self, epochs: int = 4) -> None:
        """Train an LFL model for some more epochs, on its table as it is now."""
        from prmdb.learn.lfl.resume import resume

        with self._open() as (engine, fitted):
            self.fitted = resume(engine, fitted, epochs, self.settings)
