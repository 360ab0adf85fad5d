"""The known cells that are least likely given all the others."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from prmdb.arrays import Ints
from prmdb.engines.base import Engine
from prmdb.engines.sql import name
from prmdb.errors import PrmdbError
from prmdb.inference.decoding import best_codes
from prmdb.inference.query import check_cells
from prmdb.kernels.pool import spans
from prmdb.model.fitted import Fitted
from prmdb.progress import progress
from prmdb.schema.attributes import Attribute, spell
from prmdb.settings.common import Settings, check_range
from prmdb.tasks.joint import joint_cells

BYTES_PER_CELL = 500  # while its part of the ground network is held

SCHEMA = pa.schema(
    [
        *((column, pa.string()) for column in ("table", "key", "column", "value", "expected")),
        ("probability", pa.float64()),
    ]
)


def find_anomalies(
    engine: Engine, fitted: Fitted, top: int | None, only: tuple[str, ...], settings: Settings
) -> pa.Table:
    """The `top` cells, or all of them, worst first. Ties keep the order of attributes and rows."""
    check_range("top", top, 1, 2**62)
    cells = joint_cells(engine, fitted, "anomalies", settings)
    attributes = [attribute for attribute in cells.fitted.attributes if not attribute.cases]
    if named := {fitted.layout.find(path) for path in only}:
        attributes = [a for a in attributes if named & {(a.table, None), (a.table, a.column)}]
        if not attributes:
            raise PrmdbError(
                f"only: the model has no attribute in {', '.join(only)}. See why with: prmdb schema DB"
            )
    known: dict[Attribute, Ints] = {
        attribute: np.flatnonzero(cells.codes(attribute) >= 0) for attribute in attributes
    }
    worst = np.zeros((4, 0))  # probability, attribute, row, expected code
    with progress("Scoring cells", sum(map(len, known.values())), "cell") as bar:
        for part in _parts(known, max(10_000, settings.budget // BYTES_PER_CELL)):
            found = [worst]
            for attribute, posterior in check_cells(cells, part, settings).items():
                rows = part[attribute]
                chances = posterior[np.arange(len(rows)), cells.codes(attribute)[rows]]
                number = np.full(len(rows), attributes.index(attribute))
                found.append(np.array([chances, number, rows, best_codes(attribute, posterior)]))
                bar.update(len(rows))
            worst = np.concatenate(found, axis=1)
            worst = worst[:, np.argsort(worst[0], kind="stable")[:top]]
    numbers, rows, expected = worst[1:].astype(np.int64)
    tables, places = [SCHEMA.empty_table()], [np.zeros(0, np.int64)]
    for number in np.unique(numbers):
        attribute, place = attributes[number], np.flatnonzero(numbers == number)
        cell = f"r.{name(attribute.column)}" if attribute.field.reading != "has" else attribute.field.sql("r")
        columns = [
            pa.repeat(attribute.table, len(place)),
            cells.keys(attribute.table, rows[place]),
            pa.repeat(attribute.field.name, len(place)),
            cells.select(attribute.table, rows[place], f"CAST({cell} AS VARCHAR)"),
            pa.array(_spellings(attribute)).take(expected[place]),
            worst[0, place],
        ]
        tables.append(pa.table(columns, schema=SCHEMA))
        places.append(place)
    return pa.concat_tables(tables).take(np.argsort(np.concatenate(places)))


def _parts(known: dict[Attribute, Ints], size: int) -> Iterator[dict[Attribute, Ints]]:
    """The cells, at most `size` at a time."""
    part: dict[Attribute, Ints] = {}
    for attribute, rows in known.items():
        for span in spans(len(rows), size):
            if sum(map(len, part.values())) + len(rows[span]) > size:
                yield part
                part = {}
            part[attribute] = rows[span]
    yield part


def _spellings(attribute: Attribute) -> list[str]:
    """Each code as a value. A bin is its mean, to the precision that a reader wants."""
    if not attribute.domain.cuts:
        return attribute.domain.names
    whole = attribute.field.reading != "real"
    return [spell(round(mean) if whole else float(f"{mean:.6g}")) for mean in attribute.domain.numbers or ()]
