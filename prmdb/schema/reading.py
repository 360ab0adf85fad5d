"""Read a database's layout. Statements override the catalog, and the catalog overrides guesses."""

from collections import Counter
from collections.abc import Iterable
from typing import cast

from prmdb.engines.base import COLUMN_PREFIX, Engine, Key, TableInfo
from prmdb.errors import PrmdbError, match
from prmdb.schema.classes import Class, Layout, Reference, Role, find_column
from prmdb.schema.discovery import discover
from prmdb.schema.statements import Schema, TableStatement
from prmdb.schema.times import with_times
from prmdb.schema.types import NUMBERS, family, id_stem

MAX_TABLES = 1000
MAX_COLUMNS = 20_000

Tables = dict[str, TableInfo]


def read_layout(engine: Engine, schema: Schema | None = None, ignore: Iterable[str] = ()) -> Layout:
    """The classes, references and times of the current schema, less the tables and columns to ignore."""
    tables = engine.tables()
    _check_limits(tables)
    columns = {table: info.columns for table, info in tables.items()}
    stated = {match(table, tables, "table"): said for table, said in (schema or Schema()).tables.items()}
    roles = {table: _roles(tables[table], stated.get(table)) for table in tables}
    keys = _known_keys(engine, tables, stated)
    for table, column in [find_column(path, columns) for path in ignore]:
        if column is None:
            tables.pop(table, None)
        else:
            roles[table][column] = "ignore"
    keys = {
        key: origin for key, origin in keys.items() if {key.table, key.target or key.table} <= set(tables)
    }
    keys |= {key: f"guessed: {evidence}" for key, evidence in discover(engine, tables, list(keys))}
    primary = {key.table: key.columns for key in keys if key.target is None}
    classes = {
        table: Class(table, info.columns, primary.get(table, ()), None, _outcomes(info, stated), roles[table])
        for table, info in tables.items()
    }
    links = [key for key in keys if key.target and _is_wanted(key, keys[key], classes, stated)]
    for key in _entities(classes, links, stated):
        links.append(key)
        keys[key] = "guessed: an id with no table"
    origins = {
        f"{k.table}:{','.join(k.columns) if k.target else 'key'}": origin for k, origin in keys.items()
    }
    relations = {table: info.relation for table, info in tables.items()}
    layout = Layout(classes, _references(classes, links), relations, origins)
    return with_times(engine, layout, {t: said.time for t, said in stated.items() if said.time is not None})


def _check_limits(tables: Tables) -> None:
    if not tables:
        raise PrmdbError("The database has no tables. Add some with: prmdb load DB FILE...")
    columns = sum(len(info.columns) for info in tables.values())
    if len(tables) > MAX_TABLES or columns > MAX_COLUMNS:
        raise PrmdbError(
            f"The schema has {len(tables):,} tables and {columns:,} columns; the limits are {MAX_TABLES:,}"
            f" and {MAX_COLUMNS:,}. Put views of the ones you need in a schema of their own, and USE it."
        )
    for table, column in ((table, column) for table, info in tables.items() for column in info.columns):
        if column.lower().startswith(COLUMN_PREFIX):
            raise PrmdbError(
                f"{table}.{column}: prmdb's queries keep names that start with {COLUMN_PREFIX}. Rename it."
            )


def _columns(info: TableInfo, wanted: str | Iterable[str]) -> tuple[str, ...]:
    """Columns named by a list, or by text such as `a, b`."""
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in info.columns else [part.strip() for part in wanted.split(",")]
    return tuple(match(column, info.columns, "column", f"{info.name}.") for column in wanted)


def _roles(info: TableInfo, said: TableStatement | None) -> dict[str, Role]:
    stated = said.roles if said else {}
    return {_columns(info, [column])[0]: cast(Role, role.lower()) for column, role in stated.items()}


def _outcomes(info: TableInfo, stated: dict[str, TableStatement]) -> tuple[str, ...]:
    return _columns(info, stated[info.name].outcomes) if info.name in stated else ()


def _known_keys(engine: Engine, tables: Tables, stated: dict[str, TableStatement]) -> dict[Key, str]:
    """Declared and stated keys, with where each came from. A statement replaces its declared rival."""
    found: dict[tuple[str, tuple[str, ...] | None], tuple[Key, str]] = {}

    def add(
        table: str, own: str | Iterable[str], target: str | None, ends: Iterable[str], origin: str
    ) -> None:
        info = tables[match(table, tables, "table")]
        key = Key(info.name, _columns(info, own))
        if target is not None:
            other = tables[match(target, tables, "table")]
            key = Key(key.table, key.columns, other.name, _columns(other, ends))
        found[key.table, key.columns if target else None] = key, origin

    for key in engine.keys():  # noqa: SIM118, as an engine is not a dict.
        try:
            add(key.table, key.columns, key.target, key.target_columns, "declared")
        except PrmdbError:
            continue  # A recorded key outlives a table or column that the user has dropped.
    for table, said in stated.items():
        if said.primary_key is not None:
            add(table, said.primary_key, None, (), "stated")
        for own, path in said.references.items():
            if isinstance(path, str):
                target, end = find_column(path, {other: info.columns for other, info in tables.items()})
                add(table, own, target, filter(None, [end]), "stated")
    return dict(found.values())


def _is_refused(table: str, columns: tuple[str, ...], stated: dict[str, TableStatement]) -> bool:
    """Whether the user wrote `references = { column = false }`."""
    refused = stated[table].references.items() if table in stated else ()
    spelling = ",".join(columns).casefold()
    return any(not path and own.replace(", ", ",").casefold() == spelling for own, path in refused)


def _is_wanted(key: Key, origin: str, classes: dict[str, Class], stated: dict[str, TableStatement]) -> bool:
    roles = {classes[key.table].roles.get(column, "id") for column in key.columns}
    overruled = "ignore" in roles or (origin.startswith("guessed") and roles != {"id"})
    return not overruled and not _is_refused(key.table, key.columns, stated)


def _entities(classes: dict[str, Class], links: list[Key], stated: dict[str, TableStatement]) -> list[Key]:
    """Add a virtual class for each id that has no table, and return the references to them."""
    linked = {(key.table, column) for key in links for column in key.columns}
    found = []
    for cls in list(classes.values()):
        for column, sql_type in cls.columns.items():
            stem = id_stem(column)
            if cls.roles.get(column, "id" if stem else None) != "id" or family(sql_type) == "other":
                continue
            if (
                (cls.name, column) in linked
                or cls.key == (column,)
                or _is_refused(cls.name, (column,), stated)
            ):
                continue
            entity = stem or column
            while entity in classes and not classes[entity].virtual:
                entity += "_"
            key = classes.setdefault(entity, Class(entity, {column: sql_type}, (column,), virtual=True)).key
            found.append(Key(cls.name, (column,), entity, key))
    return found


def _references(classes: dict[str, Class], links: list[Key]) -> tuple[Reference, ...]:
    """A slot is named after the class it reaches, or after its column where that would be ambiguous."""
    between = Counter(frozenset([key.table, key.target]) for key in links)
    references = []
    for key in sorted(
        links, key=lambda key: (key.table, [*classes[key.table].columns].index(key.columns[0]))
    ):
        source, target = classes[key.table], classes[str(key.target)]
        ends = key.target_columns or target.key or key.columns
        if len(ends) != len(key.columns) or not set(ends) <= set(target.columns):
            raise PrmdbError(
                f"{source.name}.{', '.join(key.columns)}: {target.name} has no key of {len(key.columns)}"
                f" column(s) to reference. State its primary_key in the schema."
            )
        forward, inverse = target.name, source.name
        if source is target or between[frozenset([key.table, key.target])] > 1:
            forward = "_".join(id_stem(column) or column for column in key.columns)
            inverse = f"{source.name}({forward})"
        types = [(source.columns[a], target.columns[b]) for a, b in zip(key.columns, ends, strict=True)]
        as_text = any(a != b and not {family(a), family(b)} <= set(NUMBERS) for a, b in types)
        unique = bool(source.key) and set(source.key) <= set(key.columns)
        references.append(
            Reference(source.name, key.columns, target.name, ends, forward, inverse, unique, as_text)
        )
    return tuple(references)
