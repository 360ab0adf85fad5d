"""The commands that make, judge and list models."""

from pathlib import Path
from typing import Any, get_args

import click

from prmdb.cli.options import (
    check_store,
    cluster_database,
    given,
    model_option,
    open_database,
    open_model,
    options_of,
    schema_option,
    store_option,
    stored_model,
    together,
)
from prmdb.cli.output import emit, is_for_reading, output_options
from prmdb.errors import PrmdbError
from prmdb.progress import log
from prmdb.settings.common import Kind, Settings
from prmdb.settings.kinds import SETTINGS
from prmdb.settings.protocol import Protocol

fit_options = together(
    cluster_database,
    click.option("--target", metavar="T.C", help="The column to predict, or a table whose pairs to predict."),
    click.option("--kind", type=click.Choice(get_args(Kind), case_sensitive=False), help="Default: auto."),
    schema_option,
    model_option,
    store_option,
    options_of(*SETTINGS.values()),
)


@click.command()
@cluster_database
@schema_option
@options_of(Settings, only=("ignore",))
@click.option("--toml", is_flag=True, help="Print it as a schema.toml to edit.")
@output_options()
def schema(db: Path, schema: Path | None, ignore: tuple[str, ...], toml: bool, **options: Any) -> None:
    """Show keys, references, times and each column's role."""
    from prmdb.engines.connections import open_engine
    from prmdb.schema.checks import check_keys, dangling
    from prmdb.schema.profile import profile
    from prmdb.schema.reading import read_layout
    from prmdb.schema.statements import Schema
    from prmdb.views import layout as view
    from prmdb.views.terminal import print_rows

    stated = Schema.of(schema)
    with open_database(db, options["spark"], write=bool(options["into"])) as con, open_engine(con) as engine:
        layout = read_layout(engine, stated, ignore)
        profiles = {table: profile(engine, layout, table) for table in layout.tables}
        columns = view.column_table(layout, profiles)
        if toml:
            click.echo(view.as_schema(layout, profiles, stated).to_toml(), nl=False)
        elif is_for_reading(options):
            print_rows(columns, len(columns))
        else:
            emit(con, columns, options)
        for note in dangling(engine, layout):
            log.warning(note)
        check_keys(engine, layout)


@click.command()
@fit_options
def fit(db: Path, spark: str | None, model: str | None, store: Path | None, **options: Any) -> None:
    """Learn a model and store it."""
    from prmdb import api
    from prmdb.views.summary import print_summary

    check_store(db, spark, store)
    with open_database(db, spark, write=not store) as con:
        fitted = api.fit(con, **given(options))
        fitted.save(model, store=store)
    print_summary(fitted.fitted)
    log.info("\nSaved as %s.", fitted.name)


@click.command()
@fit_options
@options_of(Protocol)
@click.option(
    "--rows", metavar="FILE|TABLE|QUERY", help="Score a stored model on these labelled rows instead."
)
@output_options()
def evaluate(db: Path, spark: str | None, rows: str | None, **options: Any) -> None:
    """Cross-validate, beside the trivial baseline."""
    from prmdb import api
    from prmdb.views.summary import print_scores, score_table

    output = {name: options.pop(name) for name in ("output", "into", "replace", "format")}
    name, store, options = options.pop("model"), options.pop("store"), given(options)
    with open_database(db, spark, write=bool(output["into"])) as con:
        if rows is None:
            if name or store:
                raise PrmdbError("To score a stored model, give it rows that it has not seen, with --rows.")
            scores = api.evaluate(con, **options)
        else:
            if extra := options.keys() - {"target", "threads", "memory"}:
                raise PrmdbError(f"--rows scores a stored model as it is, so --{min(extra)} does not apply.")
            target = options.pop("target", None)
            scores = api.load_model(con, name, store=store, **options).evaluate(rows, target=target)
        if is_for_reading(output):
            print_scores(scores, curve=True)
        else:
            emit(con, score_table(scores), output)


@click.command()
@stored_model
@click.option("--where", metavar="SQL", help="Show a joint model's ground network around these rows.")
@click.option("--table", help="The table that --where is about. Default: the first that it fits.")
@output_options("dot", "mermaid", "bif")
def show(db: Path, where: str | None, table: str | None, **options: Any) -> None:
    """List or draw a model's dependencies, strongest first."""
    from prmdb.views import graph
    from prmdb.views.hierarchy import print_hierarchies
    from prmdb.views.summary import edge_table
    from prmdb.views.terminal import print_rows

    with open_model(db, options) as model:
        if options["format"] == "bif":
            click.echo(model.network(where, table=table).to_bif(), nl=False)
        elif where is not None:
            from prmdb.views import ground

            around = model.neighbourhood(where, table=table)
            if options["format"] in ("dot", "mermaid"):
                click.echo(getattr(ground, options["format"])(around))
            elif is_for_reading(options):
                print_rows(ground.cell_table(around), len(around.cells))
            else:
                emit(model.connection, ground.cell_table(around), options)
        elif options["format"] in ("dot", "mermaid"):
            click.echo(getattr(graph, options["format"])(model.fitted))
        elif is_for_reading(options):
            print_rows(edge_table(model.fitted, for_reading=True), len(model.edges))
            print_hierarchies(model.fitted)
        else:
            emit(model.connection, edge_table(model.fitted), options)


@click.command()
@cluster_database
@store_option
@click.option("--drop", metavar="NAME", help="Remove this model.")
@output_options()
def models(db: Path, spark: str | None, store: Path | None, drop: str | None, **options: Any) -> None:
    """List the stored models."""
    from prmdb.store import tables
    from prmdb.store.places import open_store

    writes = options["into"] or (drop and not store)
    with (
        open_database(db, spark, write=bool(writes)) as con,
        open_store(con, store, write=bool(drop)) as engine,
    ):
        if drop:
            tables.drop(engine, drop)
            log.info("Dropped %s.", drop)
        else:
            emit(con, tables.listing(engine), options)
