"""A Model's methods that need a joint distribution."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from prmdb.api.bound import Bound
from prmdb.engines.duck import Connection
from prmdb.settings.common import as_tuple

if TYPE_CHECKING:
    from prmdb.inference.export import Neighbourhood
    from prmdb.inference.network import Network


class Joint(Bound):
    def impute(self, into: str | None = None, *, replace: bool = False) -> dict[str, Any]:
        """Each table with its NULL attributes filled, and `<column>_probability` for each filling.

        With `into`, they are written to that schema instead, all or none, and their numbers of rows come back.
        """
        from prmdb.tasks.impute import impute

        self._refuse_spark("impute")
        with self._open() as (engine, fitted):
            return impute(engine, fitted, self.settings, into, replace=replace)

    def anomalies(self, top: int | None = 20, *, only: str | Iterable[str] = ()) -> pa.Table:
        """The known cells that are least likely given all else, worst first. With no `top`, all of them.

        `only` names the tables or columns to look in.
        """
        from prmdb.tasks.anomalies import find_anomalies

        self._refuse_spark("anomalies")
        with self._open() as (engine, fitted):
            return find_anomalies(engine, fitted, top, as_tuple(only), self.settings)

    def sample(
        self,
        out: Connection | str | Path | None = None,
        *,
        scale: float = 1.0,
        seed: int = 0,
        replace: bool = False,
    ) -> dict[str, Any]:
        """Synthetic tables with valid references, `scale` times as large. They give no privacy guarantee.

        With `out`, a new database file or a connection, they are written there instead, all or none, and
        their numbers of rows come back.
        """
        from prmdb.tasks.sample import sample

        self._refuse_spark("sample")
        with self._open() as (engine, fitted):
            return sample(engine, fitted, dataclasses.replace(self.settings, seed=seed), scale, out, replace)

    def network(self, where: str | None = None, *, table: str | None = None) -> "Network":
        """A single-table model, or the ground network around the rows that meet `where`, to query or write."""
        from prmdb.tasks.ground import as_network

        self._refuse_spark("The ground network")
        with self._open() as (engine, fitted):
            return as_network(engine, fitted, table, where, self.settings)

    def neighbourhood(self, where: str, *, table: str | None = None) -> "Neighbourhood":
        """The cells of the rows that meet `where`, with their parents and children in the ground network."""
        from prmdb.tasks.ground import around

        self._refuse_spark("The ground network")
        with self._open() as (engine, fitted):
            return around(engine, fitted, table, where, self.settings)
