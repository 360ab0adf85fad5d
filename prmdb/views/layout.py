"""What prmdb makes of a database's tables: as rows to read, and as a schema to edit."""

from typing import Any

import pyarrow as pa

from prmdb.schema.classes import Class, Layout
from prmdb.schema.profile import Column
from prmdb.schema.statements import Schema

Profiles = dict[str, list[Column]]


def column_table(layout: Layout, profiles: Profiles) -> pa.Table:
    """A row for each column: its role, and what it is to the model."""
    rows = [
        {
            "table": table,
            "column": column.name,
            "type": layout[table].columns[column.name],
            "role": column.role,
            "use": "; ".join(_uses(layout, layout[table], column)),
        }
        for table, columns in profiles.items()
        for column in columns
    ]
    return pa.Table.from_pylist(rows)


def as_schema(layout: Layout, profiles: Profiles, stated: Schema) -> Schema:
    """Every guess as a statement, which gives the same model when it is read back."""
    subclasses = {table.casefold(): said.subclasses for table, said in stated.tables.items()}
    tables: dict[str, Any] = {}
    for table, columns in profiles.items():
        cls, slots = layout[table], [slot for slot in layout.slots(table) if not slot.inverse]
        real = [slot for slot in slots if not layout[slot.target].virtual]
        roles = {c.name: c.role for c in columns if len(c.attributes) == 1 and c.attributes[0].field.whole}
        tables[table] = {
            "primary_key": (cls.key[0] if len(cls.key) == 1 else list(cls.key)) if cls.key else None,
            "references": {
                ", ".join(slot.columns): _target(layout, slot.target, slot.reverse.columns) for slot in real
            },
            "time": ".".join([*(slot.name for slot in cls.time.chain), cls.time.column])
            if cls.time
            else False,
            "outcomes": list(cls.outcomes),
            "roles": roles | cls.roles,
            "subclasses": subclasses.get(table.casefold()),
        }
    return Schema(tables)


def _target(layout: Layout, table: str, columns: tuple[str, ...]) -> str:
    return table if columns == layout[table].key or len(columns) > 1 else f"{table}.{columns[0]}"


def _uses(layout: Layout, cls: Class, column: Column) -> list[str]:
    def origin(of: str) -> str:
        return f"({layout.origins.get(f'{cls.name}:{of}', 'guessed')})"

    uses = [f"key {origin('key')}"] if column.name in cls.key else []
    for slot in layout.slots(cls.name):
        if not slot.inverse and column.name in slot.columns:
            uses.append(f"references {slot.target} {origin(','.join(slot.columns))}")
    if cls.time and column.name == (cls.time.chain[0].columns[0] if cls.time.chain else cls.time.column):
        source = f", from {cls.time.chain[-1].target}.{cls.time.column}" if cls.time.chain else ""
        uses.append(f"time{source} {origin('time')}")
    if column.name in cls.outcomes:
        uses.append("outcome")
    if len(column.attributes) == 1:
        domain = column.attributes[0].domain
        uses.append(
            f"{domain.size} {'bins' if domain.cuts else 'labels'}{', rare ones pooled' * domain.pooled}"
        )
    elif column.attributes:
        uses.append(", ".join(part.field.token or part.field.reading for part in column.attributes))
    return uses or [f"left out: {column.reason}"]
