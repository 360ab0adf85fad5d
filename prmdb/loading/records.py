"""JSON: an array of objects, an object per line, or one object that wraps the array."""

from collections.abc import Collection
from pathlib import Path

from duckdb.sqltypes import DuckDBPyType

from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError
from prmdb.loading.cells import Cells, Column, typed_columns
from prmdb.progress import log
from prmdb.settings.reading import Reading


def json_query(engine: DuckEngine, path: Path, origin: Path, reading: Reading, text: Collection[str]) -> str:
    """A query with a column for each field. The fields of a nested object are named `outer_inner`."""
    largest = min(max(path.stat().st_size + 1, 2**24), 2**28)
    query = f"""FROM read_json({literal(str(path))}, sample_size = -1, dateformat = '%Y-%m-%d',
        map_inference_threshold = -1, field_appearance_threshold = 0, maximum_object_size = {largest},
        compression = 'uncompressed', hive_partitioning = false)"""
    fields = _fields(engine, query)
    if list(fields) == ["json"] and fields["json"].id != "struct":
        raise PrmdbError(
            f"{origin}: holds no objects. Write the rows as [{{...}}, {{...}}], or one to a line."
        )
    arrays = [title for title, kind in fields.items() if kind.id == "list" and kind.child.id == "struct"]
    if len(arrays) == 1 and engine.count(f"({query})") == 1:
        log.info(f"{origin.name}: read the rows under {arrays[0]!r}.")
        query = f"SELECT unnest(row) FROM (SELECT unnest({name(arrays[0])}) AS row {query})"
        fields = _fields(engine, query)
    elif (
        all(kind.id == "list" or _is_indexed(kind) for kind in fields.values())
        and engine.count(f"({query})") == 1
    ):
        raise PrmdbError(
            f"{origin}: holds columns or several tables, not rows. Write each row as one object."
        )
    values = [value for title, kind in fields.items() for value in _flatten((title,), kind)]
    return _typed(engine, f"SELECT {', '.join(values)} FROM ({query}) AS record", origin, reading, text)


def _typed(engine: DuckEngine, query: str, origin: Path, reading: Reading, text: Collection[str]) -> str:
    """JSON has no dates, and often quotes its numbers, so strings are read as a delimited file's cells are."""
    kept = {title.lower() for title in (*reading.text, *text)}
    types = engine.describe(query)
    sources = {title: f"c{index}" for index, title in enumerate(types)}
    relation = f"({query}) AS t({', '.join(sources.values())})"
    columns = [
        Column(sources[title], title, exact=True)
        for title, kind in types.items()
        if kind == "VARCHAR" and title.lower() not in kept
    ]
    values = {title: f"{source} AS {name(title)}" for title, source in sources.items()}
    if columns:
        cells = Cells(relation, columns, origin.name, lambda *_: str(origin), ",")
        typed = zip(columns, typed_columns(engine, cells, reading), strict=True)
        values |= {column.title: value for column, value in typed if column.possible[0].noun}
    return f"SELECT {', '.join(values.values())} FROM {relation}"


def _fields(engine: DuckEngine, query: str) -> dict[str, DuckDBPyType]:
    relation = engine.connection.sql(query)
    return dict(zip(relation.columns, relation.types, strict=True))


def _is_indexed(kind: DuckDBPyType) -> bool:
    """Whether an object's keys are row numbers, as pandas writes a column."""
    return kind.id == "struct" and all(key.isdigit() for key, _ in kind.children)


def _flatten(path: tuple[str, ...], kind: DuckDBPyType) -> list[str]:
    if kind.id == "struct":
        return [value for key, child in kind.children for value in _flatten((*path, key), child)]  # type: ignore[arg-type]
    value = name("record", *path)
    # A field of mixed types arrives as JSON, in which text still has its quotes.
    return [f"{value}{' ->> ' + literal('$') if str(kind) == 'JSON' else ''} AS {name('_'.join(path))}"]
