"""A model's query as text, or as a view with a table of weights of its own.

A view keeps its own weights so that nothing done to the stored model can change what it returns in silence.
Its comment names the model, which is how saving that model again finds the view.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

import numpy as np

from prmdb.engines.base import VIEW_MARK
from prmdb.engines.dialects import Dialect, translate
from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import Pipeline, literal, name
from prmdb.errors import PrmdbError, match
from prmdb.model.fitted import Fitted
from prmdb.model.scoring import key_column
from prmdb.model.weights import Weights
from prmdb.progress import log
from prmdb.schema.attributes import Attribute
from prmdb.schema.checks import bind
from prmdb.store import tables
from prmdb.tasks.fences import fenced
from prmdb.tasks.serve import prediction_query
from prmdb.values import replace

SCHEMA = "prmdb_serving"
_ROWS_PER_INSERT = 1000
_POSTGRES_NAME_BYTES = 63


def query_text(
    engine: DuckEngine, fitted: Fitted, attribute: Attribute, dialect: str, model: str | None
) -> str:
    """One query. It reads the weights that are stored here under `model`, or else it carries them."""
    chosen, pipeline = _dialect(dialect), Pipeline()
    fitted = _portable(engine, fitted, chosen)
    if chosen == "duckdb" and model and (source := _stored_weights(engine, fitted, model)):
        return _from_table(fitted, attribute, source, chosen, tables.encode(fitted)[1])
    carried: dict[Weights, str] = {}

    def stored(weights: Weights) -> str:
        hole = carried.setdefault(weights, f"prmdb_weights_{len(carried)}_")
        return pipeline.add("weights", f"SELECT * FROM {hole} AS t({key_column(weights)}, weights)")

    text = _written(prediction_query(fitted, attribute, pipeline, stored), chosen)
    # The rows go in afterwards, since SQLGlot would take minutes over a million numbers.
    for weights, hole in carried.items():
        rows = ",\n    ".join(f"({key}, {values})" for key, values in _rows(weights, chosen))
        nothing = f"(CAST(NULL AS {'VARCHAR(1)' if weights.by_text else 'BIGINT'}), {_list_sql('0', chosen)})"
        text = text.replace(f"FROM {hole} AS t(", f"FROM (VALUES\n    {rows or nothing}\n  ) AS t(", 1)
    return text


def view_statements(
    engine: DuckEngine, fitted: Fitted, attribute: Attribute, dialect: str, view: str
) -> list[str]:
    """The statements that make, or make again, a view and its table of weights."""
    chosen = _dialect(dialect)
    parts: list[Weights] = []
    if not view.strip() or (chosen == "postgres" and len(view.encode()) > _POSTGRES_NAME_BYTES):
        raise PrmdbError(
            f"{view!r} cannot name a view. Give a name of 1 to {_POSTGRES_NAME_BYTES} characters."
        )
    fitted, table = _portable(engine, fitted, chosen), name(SCHEMA, view)
    query = _from_table(fitted, attribute, table, chosen, parts)
    rows = [
        f"({part}, {f'NULL, {key}' if weights.by_text else f'{key}, NULL'}, {values})"
        for part, weights in enumerate(parts)
        for key, values in _rows(weights, chosen)
    ]
    columns = '(part INTEGER, id BIGINT, "key" TEXT, weights FLOAT[])'
    before = [
        f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}",
        f"DROP VIEW IF EXISTS {name(view)}",
        f"DROP TABLE IF EXISTS {table}",
        f"CREATE TABLE {table} {columns}",
    ]
    table, view = (translate(title, chosen) for title in (table, name(view)))
    steps = range(0, len(rows), _ROWS_PER_INSERT)
    return [
        *(translate(statement, chosen) for statement in before),
        *(f"INSERT INTO {table} VALUES\n" + ",\n".join(rows[i : i + _ROWS_PER_INSERT]) for i in steps),
        *([f"CREATE INDEX ON {table} (part, id)", f"ANALYZE {table}"] if chosen == "postgres" else []),
        f"CREATE VIEW {view} AS\n{query}",
        *([f"COMMENT ON VIEW {view} IS {_mark(None, attribute)}"] if chosen != "spark" else []),
    ]


def deploy(
    engine: DuckEngine,
    fitted: Fitted,
    attribute: Attribute,
    view: str,
    model: str | None,
    *,
    replace: bool = False,
) -> None:
    """Make the view in this database. It may take the place of a deployed view, and with `replace` of any view."""
    if not isinstance(view, str) or not view.strip():
        raise PrmdbError(f"A view's name must be text that is not empty, not {view!r}.")
    if view.lower() in {table.lower() for table, _ in fitted.reads()}:
        raise PrmdbError(f"{view}: the model reads a table of this name. Give the view another.")
    database, schema = engine.row("SELECT current_database(), current_schema()")
    listed = f"""SELECT table_type FROM information_schema.tables WHERE table_catalog = {literal(database)}
        AND table_schema = {literal(schema)} AND lower(table_name) = lower({literal(view)})"""
    existing = engine.fetch(listed)[0].to_pylist()
    is_ours = view.lower() in (other.lower() for other, _, _ in _deployed(engine))
    if existing == ["BASE TABLE"] or (existing and not is_ours and not replace):
        way_out = "Give the view another name" + (", or add --replace." if existing == ["VIEW"] else ".")
        raise PrmdbError(f"{view}: a {existing[0].split()[-1].lower()} of this name exists. {way_out}")
    parts: list[Weights] = []
    table = name(SCHEMA, view if schema == "main" else f"{schema}.{view}")
    query = _from_table(_portable(engine, fitted, "duckdb"), attribute, table, "duckdb", parts)
    with engine.transaction():
        engine.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        rows = engine.temporary(tables.weight_rows(parts or [Weights(np.zeros((0, 1)))]))
        engine.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT * EXCLUDE (position) FROM {rows}")
        engine.execute(f"CREATE OR REPLACE VIEW {name(database, schema, view)} AS\n{query}")
        engine.execute(f"COMMENT ON VIEW {name(database, schema, view)} IS {_mark(model, attribute)}")


def deploy_to_postgres(url: str, statements: list[str], view: str, *, replace: bool) -> None:
    """Run `view_statements` in one transaction."""
    from prmdb.loading.postgres import open_postgres

    with open_postgres(url) as cursor:
        found = f"to_regclass({literal(name(view))})"
        cursor.execute(f"SELECT {found} IS NOT NULL, coalesce(obj_description({found}, 'pg_class'), '')")
        exists, comment = cursor.fetchall()[0]
        if exists and not replace and not comment.startswith(VIEW_MARK):
            raise PrmdbError(f"{view}: PostgreSQL has this name in use. Choose another, or add --replace.")
        for statement in ["BEGIN", *statements, "COMMIT"]:
            cursor.execute(statement)


def views_of(engine: DuckEngine, fitted: Fitted, model: str) -> dict[str, Attribute]:
    """The views that serve the model of this name, each with the attribute that `fitted` would give it."""
    found = {}
    for view, served, target in _deployed(engine):
        if served and served.lower() == model.lower():
            if target.casefold() not in (attribute.name.casefold() for attribute in fitted.attributes):
                raise PrmdbError(
                    f"The view {view} serves {target} from the model {served}, and the new model does not predict"
                    " it. Save the new one under another name, or drop the view."
                )
            found[view] = fitted.attribute(target)
    return found


def refresh(engine: DuckEngine, fitted: Fitted, model: str, views: dict[str, Attribute]) -> None:
    """Make a model's views serve its new fit."""
    if views and engine.is_read_only:
        log.warning(
            f"The database is read-only, so these views still serve the earlier fit: {', '.join(views)}."
        )
        return
    for view, attribute in views.items():
        deploy(
            engine,
            replace(fitted, layout=bind(engine, fitted.layout, fitted.reads())),
            attribute,
            view,
            model,
        )
        log.info(f"The view {view} now serves the new fit.")


def _mark(model: str | None, attribute: Attribute) -> str:
    return literal(VIEW_MARK + json.dumps({"model": model, "target": attribute.name}))


def _deployed(engine: DuckEngine) -> Iterator[tuple[str, str | None, str]]:
    """Each deployed view, with its model's name and its target."""
    listed = f"""SELECT view_name, comment FROM duckdb_views() WHERE database_name = current_database()
        AND schema_name = current_schema() AND starts_with(comment, {literal(VIEW_MARK)})"""
    for row in engine.fetch(listed).to_pylist():
        with suppress(ValueError, LookupError):
            said = json.loads(row["comment"].removeprefix(VIEW_MARK))
            yield row["view_name"], said["model"], said["target"]


def _dialect(dialect: str) -> Dialect:
    return match(dialect, get_args(Dialect), "dialect")  # type: ignore[return-value]


def _portable(engine: DuckEngine, fitted: Fitted, dialect: Dialect) -> Fitted:
    """The model over names that leave out the database, which may be attached or renamed. DuckDB needs the
    schema: a bare name in an attached view would read the caller's table.
    """
    database = engine.row("SELECT current_database()")[0]
    relations = {
        table: relation.removeprefix(name(database) + ".") if dialect == "duckdb" else name(table)
        for table, relation in fitted.layout.relations.items()
    }
    return replace(fitted, layout=replace(fitted.layout, relations=relations))


def _from_table(
    fitted: Fitted, attribute: Attribute, source: str, dialect: Dialect, parts: list[Weights]
) -> str:
    """The query over weights in `source`, numbered as in `parts`. Those that `parts` lacks are added to it."""
    pipeline = Pipeline()

    def stored(weights: Weights) -> str:
        if weights not in parts:
            parts.append(weights)
        rows = f"SELECT {key_column(weights)}, weights FROM {source} AS w WHERE part = {parts.index(weights)}"
        return pipeline.add("weights", rows)

    return _written(prediction_query(fitted, attribute, pipeline, stored), dialect)


def _written(query: str, dialect: Dialect) -> str:
    return translate(fenced(query) if dialect == "postgres" else query, dialect, pretty=True)


def _stored_weights(engine: DuckEngine, fitted: Fitted, model: str) -> str | None:
    """A relation with the stored weights, if they are this model's. It fails once the model is saved again."""
    if model not in tables.listing(engine)["name"].to_pylist():
        return None
    ours, theirs = (tables.encode(one)[1] for one in (fitted, tables.load(engine, model)))
    if not tables.weight_rows(ours).equals(tables.weight_rows(theirs)):
        return None
    is_ambiguous = engine.row("SELECT current_database()")[0].lower() == "prmdb"
    weights, models = (
        engine.own(table) if is_ambiguous else name("prmdb", table) for table in ("weights", "models")
    )
    saved = engine.row(f"SELECT CAST(saved AS VARCHAR) FROM {models} WHERE name = {literal(model)}")[0]
    stale = literal(f"The model {model} has changed. Print its query again, or use prmdb deploy.")
    check = f"""SELECT CASE WHEN count(*) = 1 THEN {literal(model)} ELSE error({stale}) END FROM {models}
        WHERE name = {literal(model)} AND saved = {literal(saved)}"""
    return f"(SELECT * FROM {weights} WHERE model = ({check}))"


def _rows(weights: Weights, dialect: Dialect) -> Iterator[tuple[str, str]]:
    """Each key and its list of weights, as SQL."""
    for key, values in zip(weights.keys.to_pylist(), weights.values, strict=True):
        text = literal(key)
        if dialect == "spark" and weights.by_text:
            text = translate(text, dialect)
        yield text, _list_sql(",".join(map("{:.9g}".format, values.tolist())), dialect)


def _list_sql(numbers: str, dialect: Dialect) -> str:
    """A list is written as one string, which databases parse far faster than that many numbers."""
    return {
        "duckdb": f"CAST('[{numbers}]' AS FLOAT[])",
        "postgres": f"CAST('{{{numbers}}}' AS REAL[])",
        "spark": f"CAST(split('{numbers}', ',') AS ARRAY<FLOAT>)",
    }[dialect]
