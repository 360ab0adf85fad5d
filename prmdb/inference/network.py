"""A plain Bayesian network that answers whole tables of evidence."""

import gzip
import zlib
from collections.abc import Sequence
from functools import cached_property, partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prmdb.arrays import Ints
from prmdb.errors import PrmdbError, match
from prmdb.inference import bif
from prmdb.inference.node import Node
from prmdb.kernels.pool import run_parallel, spans
from prmdb.progress import log, progress
from prmdb.settings.common import Settings, check_range

if TYPE_CHECKING:
    from prmdb.inference.evidence import Propagator

BLOCK_LABELS = 1 << 24  # Rows are answered in blocks of about this many probabilities.


class Network:
    """A discrete Bayesian network. `states` has each variable's states, and `edges` (parent, child)."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.states = {node.name: list(node.states) for node in nodes}
        self.edges = [(parent, node.name) for node in nodes for parent in node.parents]

    def __repr__(self) -> str:
        return f"Network({len(self.nodes)} variables, {len(self.edges)} edges)"

    @classmethod
    def read(cls, path: str | Path) -> "Network":
        """Read a `.bif` or `.bif.gz` file."""
        try:
            with (gzip.open if str(path).endswith(".gz") else open)(path, "rb") as file:
                text = file.read().decode("utf-8-sig")
        except (OSError, EOFError, zlib.error) as error:
            raise PrmdbError(
                f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}."
            ) from error
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise PrmdbError(
                f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8."
            ) from error
        return cls(bif.parse(text, str(path)))

    def to_bif(self) -> str:
        """BIF text. Names that BIF cannot hold are respelled with underscores."""
        return bif.render(list(self.nodes.values()))

    def write(self, path: str | Path) -> None:
        """Write a `.bif` or `.bif.gz` file."""
        data = self.to_bif().encode()
        try:
            Path(path).write_bytes(gzip.compress(data, mtime=0) if str(path).endswith(".gz") else data)
        except OSError as error:
            raise PrmdbError(f"{path}: cannot be written: {error.strerror}.") from error

    def sample(self, n: int, seed: int = 0) -> pa.Table:
        """`n` independent rows, with one string column per variable."""
        check_range("n", n, 0, 10**9)
        random = np.random.default_rng(seed)
        codes: dict[str, Ints] = {}
        for name in TopologicalSorter(
            {name: node.parents for name, node in self.nodes.items()}
        ).static_order():
            node = self.nodes[name]
            bounds = node.table.cumsum(axis=-1)[tuple(codes[parent] for parent in node.parents)]
            codes[name] = (random.random((n, 1)) >= bounds[..., :-1]).sum(axis=-1, dtype=np.int32)
        return pa.table({name: pa.array(states).take(codes[name]) for name, states in self.states.items()})

    def posteriors(
        self, rows: Any, *, seed: int = 0, threads: int | None = None, memory: str | int | None = None
    ) -> pa.Table:
        """Each variable's distribution given each row: one list of floats per cell, in state order.

        `rows` is an Arrow table, DataFrame, DuckDB relation or dict of columns, holding state names. A NULL
        or an absent column is unknown. A row whose evidence is impossible gets NULLs. The schema's metadata
        says which method was used.
        """
        from prmdb.inference.posterior import Diagnostics

        settings = Settings(effort="best", seed=seed, threads=threads, memory=memory)
        table, propagator = self._evidence(rows), self._propagator
        batches, diagnostics, failures = [], Diagnostics(), 0
        with progress("Posteriors", len(table), "row") as bar:
            for span in spans(len(table), max(1, BLOCK_LABELS // int(propagator.starts[-1]))):
                block = table[span]
                evidence = np.stack(run_parallel(partial(self._codes, block), self.nodes, settings.workers))
                marginals, impossible, report = propagator.solve(evidence, settings)
                mask = pa.array(impossible) if impossible.any() else None
                bounds = {
                    n: pa.array(np.arange(len(block) + 1, dtype=np.int32) * n) for n in set(propagator.sizes)
                }
                parts = zip(
                    propagator.sizes, np.split(marginals, propagator.starts[1:-1] * len(block)), strict=True
                )
                columns = [pa.ListArray.from_arrays(bounds[size], part, mask=mask) for size, part in parts]
                batches.append(pa.record_batch(columns, list(self.nodes)))
                diagnostics, failures = diagnostics + report, failures + int(impossible.sum())
                bar.update(len(block))
        if diagnostics.sampled_cells:
            log.warning(f"The network is too large for exact inference in the memory allowed. {diagnostics}")
        if failures:
            log.warning(
                f"{failures:,} of {len(table):,} rows have impossible evidence; their posteriors are NULL."
            )
        fields = [(name, pa.list_(pa.float64())) for name in self.nodes]
        return pa.Table.from_batches(batches, pa.schema(fields, diagnostics.metadata()))

    @cached_property
    def _propagator(self) -> "Propagator":
        from prmdb.inference.evidence import Propagator

        return Propagator(list(self.nodes.values()))

    def _evidence(self, rows: Any) -> pa.Table:
        try:
            table = rows if isinstance(rows, pa.Table) else pa.table(rows)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise PrmdbError(f"rows: expected a table with one column per variable. {error}") from error
        given = [name for name in table.column_names if not name.startswith("__index_level_")]  # from pandas
        names = [name if name in self.nodes else match(name, self.nodes, "variable") for name in given]
        if len(set(names)) < len(names):
            raise PrmdbError(
                f"{max(names, key=names.count)}: rows has two columns for this variable. Drop one."
            )
        return table.select(given).rename_columns(names) if names != table.column_names else table

    def _codes(self, table: pa.Table, name: str) -> Ints:
        if table.schema.get_field_index(name) < 0:
            return np.full(len(table), -1, np.int32)
        column, states = table[name], self.states[name]
        try:
            text = column if column.type == pa.string() else column.cast(pa.string())
        except pa.ArrowException as error:
            raise PrmdbError(f"{name}: a column of {column.type} cannot hold state names.") from error
        if column.type == pa.bool_():
            states = [state.lower() for state in states]
        codes = pc.index_in(text, pa.array(states))
        if codes.null_count > text.null_count:
            stranger = text.filter(pc.and_(codes.is_null(), text.is_valid()))[0].as_py()
            raise PrmdbError(
                f"{name} has no state {stranger!r}. Its states are: {', '.join(self.states[name])}."
            )
        return np.asarray(codes.fill_null(-1))
