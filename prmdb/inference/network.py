"""A plain Bayesian network that answers whole tables of evidence."""

import gzip
import zlib
from collections.abc import Sequence
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pyarrow as pa

from prmdb.errors import PrmdbError
from prmdb.inference import bif
from prmdb.inference.node import Node
from prmdb.settings.common import check_range


class Network:
    """A discrete Bayesian network. `states` lists each variable's states, and `edges` (parent, child) pairs."""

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

    def write(self, path: str | Path) -> None:
        """Write a `.bif` or `.bif.gz` file. Names that BIF cannot hold are respelled with underscores."""
        data = bif.render(list(self.nodes.values())).encode()
        try:
            Path(path).write_bytes(gzip.compress(data, mtime=0) if str(path).endswith(".gz") else data)
        except OSError as error:
            raise PrmdbError(f"{path}: cannot be written: {error.strerror}.") from error

    def sample(self, n: int, seed: int = 0) -> pa.Table:
        """`n` independent rows, with one string column per variable."""
        check_range("n", n, 0, 10**9)
        random = np.random.default_rng(seed)
        codes = {}
        for name in TopologicalSorter(
            {name: node.parents for name, node in self.nodes.items()}
        ).static_order():
            node = self.nodes[name]
            bounds = node.table.cumsum(axis=-1)[tuple(codes[parent] for parent in node.parents)]
            codes[name] = (random.random((n, 1)) >= bounds[..., :-1]).sum(axis=-1, dtype=np.int32)
        return pa.table({name: pa.array(states).take(codes[name]) for name, states in self.states.items()})
