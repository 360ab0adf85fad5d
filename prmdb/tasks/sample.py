"""A synthetic database, in memory or written block by block."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError
from prmdb.inference.cells import Cells
from prmdb.model.fitted import Fitted
from prmdb.progress import log, progress
from prmdb.settings.common import Settings, check_range
from prmdb.tasks.joint import joint_cells
from prmdb.tasks.sample_file import Destination, check_destination, write_database
from prmdb.tasks.synthesis import Synthesis

BYTES_PER_CELL = 200  # while a block is drawn
_ROWS_PER_PIECE = 100_000


def sample(
    engine: Engine, fitted: Fitted, settings: Settings, scale: float, out: Destination | None, overwrite: bool
) -> dict[str, pa.Table] | dict[str, int]:
    """Synthetic tables or, where they are written to `out`, their numbers of rows."""
    check_range("scale", scale, 1e-9, 10**6, whole=False)
    cells = joint_cells(engine, fitted, "sample", settings)
    layout = fitted.layout
    size = scale * sum(cells.rows(table).count * len(cls.columns) for table, cls in layout.classes.items())
    # A block smaller than the real database would lose rows' children, so none is made so.
    blocks = max(1, min(math.floor(scale), math.ceil(size * BYTES_PER_CELL / settings.budget)))
    if out is not None:
        check_destination(engine, out, replace=overwrite)
        return write_database(out, layout, _pieces(cells, scale, blocks, settings), settings)
    if blocks > 1 and size * 8 > settings.budget:
        raise PrmdbError(
            f"scale: {size:,.0f} cells pass the memory budget. Write them to a database instead."
        )
    pieces = list(_pieces(cells, scale, blocks, settings))
    return {
        table: pa.concat_tables(rows for name, rows in pieces if name == table) for table in layout.tables
    }


def _pieces(cells: Cells, scale: float, blocks: int, settings: Settings) -> Iterator[tuple[str, pa.Table]]:
    """Each table's rows, in at least one piece. Blocks are drawn apart, and no reference crosses them."""
    random, taken = np.random.default_rng(settings.seed), Counter[str]()
    with progress("Blocks", blocks, "block") as bar:
        for block in range(blocks):
            with cells.engine.scope():
                synthesis = Synthesis(cells, scale / blocks, settings, random, taken)
                for table, query in synthesis.queries().items():
                    yield table, cells.engine.fetch(f"{query} LIMIT 0")
                    if block == 0 or synthesis.can_repeat(table):
                        yield from ((table, rows) for rows in cells.engine.stream(query, _ROWS_PER_PIECE))
                taken.update({table: len(rows) for table, rows in synthesis.skeleton.templates.items()})
            if block == 0 and synthesis.empty:
                log.info(f"Left empty, as the model does not cover them: {', '.join(synthesis.empty)}.")
            bar.update()
