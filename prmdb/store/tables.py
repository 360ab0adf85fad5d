"""Models as rows in the schema `prmdb`. docs/storage.md describes the format."""

import zlib
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import literal
from prmdb.errors import PrmdbError, match
from prmdb.model.fitted import Fitted
from prmdb.model.weights import Weights
from prmdb.schema.classes import Slot
from prmdb.store.places import Place
from prmdb.store.shelf import Shelf
from prmdb.values import replace

FORMAT = 1
_DAMAGE = (ValueError, LookupError, RecursionError, msgspec.DecodeError)
_MODELS = pa.schema(
    {"name": pa.string(), "format": pa.int32(), "kind": pa.string(), "target": pa.string()}
    | {"saved": pa.timestamp("us"), "definition": pa.string(), "checksum": pa.int64()}
)


def encode(fitted: Fitted) -> tuple[str, list[Weights]]:
    """A model's definition as JSON, and its tables of weights. A table's part number is its place in the list."""
    parts: dict[Weights, int] = {}

    def describe(weights: Weights) -> dict[str, Any]:
        part = parts.setdefault(weights, len(parts))
        return {"part": part, "rows": len(weights), "width": weights.width, "text": weights.by_text}

    unbound = replace(fitted, layout=replace(fitted.layout, relations={}))
    return msgspec.json.encode(unbound, enc_hook=describe).decode(), list(parts)


def checksum(definition: str, parts: list[Weights]) -> int:
    """The CRC-32 of the definition, then of each table's keys and weights."""
    total = zlib.crc32(definition.encode())
    for weights in parts:
        keys = (
            "\0".join(weights.keys.to_pylist()).encode() if weights.by_text else weights.keys.to_numpy().data
        )
        total = zlib.crc32(weights.values.tobytes(), zlib.crc32(keys, total))
    return total


def weight_rows(parts: list[Weights]) -> pa.Table:
    """Every table of weights as one, in the stored columns `part`, `position`, `id`, `key` and `weights`."""
    sizes = [len(weights) for weights in parts]
    ends = np.cumsum(np.repeat([weights.width for weights in parts], sizes))
    values = np.concatenate([weights.values.ravel() for weights in parts])
    columns = {
        "part": np.repeat(np.arange(len(parts), dtype=np.int32), sizes),
        "position": np.concatenate([np.arange(size, dtype=np.int32) for size in sizes]),
        "id": pa.concat_arrays([pa.nulls(len(w), pa.int64()) if w.by_text else w.keys for w in parts]),
        "key": pa.concat_arrays([w.keys if w.by_text else pa.nulls(len(w), pa.string()) for w in parts]),
        "weights": pa.LargeListArray.from_arrays(np.concatenate([[0], ends]), values),
    }
    return pa.table(columns)


def save(engine: Place, name: str, fitted: Fitted) -> None:
    """Store a model, replacing one of the same name, in one transaction."""
    if not isinstance(name, str) or not name.strip():
        raise PrmdbError(f"A model's name must be text that is not empty, not {name!r}.")
    definition, parts = encode(fitted)
    target = fitted.target.name if fitted.target else None
    header = name, FORMAT, fitted.kind, target, datetime.now(), definition, checksum(definition, parts)
    row, rows = pa.table([[value] for value in header], schema=_MODELS), weight_rows(parts)
    try:
        decode(definition, rows)  # What would not load must not replace a model that does.
    except _DAMAGE as error:
        raise PrmdbError(f"{name} cannot be stored ({error}). Are some of its numbers too large?") from error
    if isinstance(engine, Shelf):
        engine.put(name, row, rows)
        return
    with engine.transaction():
        engine.create_catalog()
        _delete(engine, name)
        engine.execute(f"INSERT INTO {engine.own('models')} FROM {engine.temporary(row)}")
        engine.execute(
            f"INSERT INTO {engine.own('weights')} SELECT {literal(name)}, * FROM {engine.temporary(rows)}"
        )


def listing(engine: Place) -> pa.Table:
    """The stored models: `name`, `kind`, `target` and `saved`."""
    columns = "name, kind, target, CAST(date_trunc('second', saved) AS TIMESTAMP) AS saved"
    if engine.has_own("models"):
        return engine.fetch(f"SELECT {columns} FROM {engine.own('models')} ORDER BY name")
    return _MODELS.empty_table().select(["name", "kind", "target", "saved"])


def resolve(engine: Place, name: str | None) -> str:
    """The stored model that a name spells. No name means the only one."""
    stored: list[str] = listing(engine)["name"].to_pylist()
    if not stored:
        raise PrmdbError("The database holds no model. Learn one with: prmdb fit DB --target TABLE.COLUMN")
    if name is None and len(stored) > 1:
        raise PrmdbError(f"The database holds several models. Name one with --model: {', '.join(stored)}.")
    return stored[0] if name is None else match(name, stored, "model")


def load(engine: Place, name: str) -> Fitted:
    """Read a stored model. Its layout is not bound to any tables yet."""
    header = engine.fetch(f"SELECT * FROM {engine.own('models')} WHERE name = {literal(name)}").to_pylist()[0]
    if header["format"] != FORMAT:
        raise PrmdbError(
            f"{name} is stored in format {header['format']}, and this prmdb reads {FORMAT}. Upgrade prmdb."
        )
    rows = engine.fetch(
        f"SELECT part, id, key, weights FROM {engine.own('weights')} WHERE model = {literal(name)}"
        " ORDER BY part, position"
    )
    try:
        fitted, parts = decode(header["definition"], rows.combine_chunks())
        if checksum(header["definition"], parts) != header["checksum"]:
            raise ValueError("it is not as it was saved")
    except _DAMAGE as error:
        raise PrmdbError(f"The stored model {name} is damaged ({error}). Fit it again.") from error
    return fitted


def decode(definition: str, rows: pa.Table) -> tuple[Fitted, list[Weights]]:
    """The reverse of `encode` and `weight_rows`. Every value's type and shape is checked as it is made."""
    numbers, parts = rows["part"].to_numpy(), dict[int, Weights]()

    def read(_: type, said: dict[str, Any]) -> Weights:
        start, stop = np.searchsorted(numbers, [said["part"], said["part"] + 1])
        own = rows.slice(start, stop - start)
        values = pc.list_flatten(own["weights"]).to_numpy().reshape(said["rows"], said["width"])
        if not np.isfinite(values).all():
            raise ValueError("a weight is not a number")
        return parts.setdefault(
            said["part"], Weights(values, own["key" if said["text"] else "id"].combine_chunks())
        )

    fitted = msgspec.json.decode(definition, type=Fitted, dec_hook=read)
    layout = fitted.layout
    for side in (Slot(reference, inverse) for reference in layout.references for inverse in (False, True)):
        if layout[side.source].virtual and layout[side.source].key != side.columns:
            raise ValueError(f"a reference to {side.source} does not hold its key")
    for table, column in fitted.reads():
        if column not in layout[table].columns:
            raise ValueError(f"it reads {table}.{column}, which it does not declare")
    return replace(fitted, layout=replace(layout, relations={})), list(parts.values())


def drop(engine: Place, name: str) -> None:
    if isinstance(engine, Shelf):
        engine.remove(resolve(engine, name))
        return
    with engine.transaction():
        _delete(engine, resolve(engine, name))


def _delete(engine: DuckEngine, name: str) -> None:
    for table, column in (("models", "name"), ("weights", "model")):
        engine.execute(f"DELETE FROM {engine.own(table)} WHERE lower({column}) = lower({literal(name)})")
