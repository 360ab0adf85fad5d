"""A joint model's ground network around some rows, to draw or to export."""

from prmdb.arrays import Ints
from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError, match
from prmdb.features.rows import condition
from prmdb.inference.cells import Cells
from prmdb.inference.export import Neighbourhood, ground_nodes, neighbourhood, row_nodes
from prmdb.inference.network import Network
from prmdb.model.fitted import Fitted
from prmdb.progress import log
from prmdb.settings.common import Settings
from prmdb.tasks.joint import joint_cells

MOST_DRAWN = 80


def as_network(
    engine: Engine, fitted: Fitted, table: str | None, where: str | None, settings: Settings
) -> Network:
    """The network of one row where a table's rows are independent, and otherwise a ground network."""
    cells = joint_cells(engine, fitted, "A network", settings)
    tables = _tables(cells, table)
    if where is None and len(tables) == 1 and (nodes := row_nodes(cells.fitted, tables[0])):
        return Network(nodes)
    table, rows = _chosen(cells, tables, where) if where or table else (tables[0], None)
    return Network(ground_nodes(cells, table, rows, settings.budget))


def around(
    engine: Engine, fitted: Fitted, table: str | None, where: str, settings: Settings
) -> Neighbourhood:
    cells = joint_cells(engine, fitted, "A ground network", settings)
    found = neighbourhood(cells, *_chosen(cells, _tables(cells, table), where), MOST_DRAWN, settings.budget)
    if found.left_out:
        log.warning(f"Showing the nearest {MOST_DRAWN} cells; {found.left_out:,} more are left out.")
    return found


def _tables(cells: Cells, table: str | None) -> list[str]:
    """The table named, or else those with attributes, the target's first."""
    attributes = filter(None, [cells.fitted.target, *cells.fitted.attributes])
    tables = list(dict.fromkeys(attribute.table for attribute in attributes))
    return [match(table, tables, "table with attributes")] if table else tables


def _chosen(cells: Cells, tables: list[str], where: str | None) -> tuple[str, Ints]:
    """The rows that meet a condition, in the first of `tables` that it is a condition on."""
    errors = []
    for table in tables:
        try:
            checked = condition(cells.engine, cells.layout, table, where)
        except PrmdbError as error:
            errors.append(error)
            continue
        if not len(rows := cells.where(table, checked)):
            raise PrmdbError(f"where: no row of {table} meets {where!r}. Name another table with --table.")
        return table, rows
    raise errors[0]
