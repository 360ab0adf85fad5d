"""The rows that a report's effects and examples are taken from."""

from dataclasses import dataclass

from prmdb.engines.base import Engine
from prmdb.engines.sql import names
from prmdb.features.batch import Batch, fetch_batch
from prmdb.features.rows import Rows, select_rows
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.values import replace

_ROWS = 4000


@dataclass(frozen=True)
class Sample:
    """`fitted` reads a copy of the attribute's table, in which `_prm_place` tells even identical rows apart."""

    fitted: Fitted
    attribute: Attribute
    places: list[int]
    batch: Batch

    def rows(self, engine: Engine, positions: list[int]) -> Rows:
        """Some of the sample, in the table's order."""
        places = ", ".join(str(self.places[position]) for position in positions)
        return select_rows(
            engine, self.fitted.layout, self.attribute.table, f"_prm_place IN ({places})", "_prm_place"
        )


def take_sample(engine: Engine, fitted: Fitted, attribute: Attribute) -> Sample | None:
    """A few thousand rows from all over the table, or None if it is empty."""
    layout, table = fitted.layout, attribute.table
    numbered = f"SELECT {names(layout[table].columns)}, row_number() OVER () AS _prm_place"
    copy = engine.temporary(f"{numbered} FROM {layout.relation(table)} AS t")
    layout = layout.with_relation(table, copy)
    chosen = f"hash(_prm_place) % {1 + engine.count(copy) // _ROWS} = 0"
    places = engine.fetch(f"SELECT _prm_place FROM {copy} WHERE {chosen} ORDER BY _prm_place")[0].to_pylist()
    if not places:
        return None
    rows = select_rows(engine, layout, table, chosen, "_prm_place")
    batch = fetch_batch(engine, layout, rows, fitted.features_of(attribute))
    return Sample(replace(fitted, layout=layout), attribute, places, batch)
