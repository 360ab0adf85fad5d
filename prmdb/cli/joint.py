"""The commands that put a joint model to work."""

from pathlib import Path
from typing import Any

import click

from prmdb.cli.options import FILE, open_model, query_options, stored_model
from prmdb.cli.output import emit, output_options
from prmdb.progress import log


@click.command()
@stored_model
@query_options
@click.option("--into", metavar="SCHEMA", required=True, help="The schema in DB that gets the copies.")
@click.option("--replace", is_flag=True, help="Let the copies replace tables in that schema.")
def impute(db: Path, **options: Any) -> None:
    """Copy the tables with every NULL attribute filled."""
    with open_model(db, options) as model:
        tables = model.impute(options["into"], replace=options["replace"])
    log.info("Wrote %s to the schema %s.", ", ".join(tables), options["into"])


@click.command()
@stored_model
@query_options
@click.option("--top", type=int, default=20, show_default=True, help="How many cells to list.")
@click.option("--only", metavar="T[.C]", multiple=True, help="Look in this table or column. Repeatable.")
@output_options()
def anomalies(db: Path, top: int, only: tuple[str, ...], **options: Any) -> None:
    """List the cells that are least likely given all else."""
    with open_model(db, options) as model:
        emit(model.connection, model.anomalies(top, only=only), options)


@click.command()
@stored_model
@click.argument("out_db", type=FILE)
@click.option("--scale", type=float, default=1.0, show_default=True, help="Its size, as a multiple of DB's.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same rows.")
@click.option("--replace", is_flag=True, help="Let it replace the file OUT_DB.")
def sample(db: Path, out_db: Path, scale: float, seed: int, replace: bool, **options: Any) -> None:
    """Write a synthetic database. It gives no privacy guarantee."""
    with open_model(db, options) as model:
        if replace and options["store"] and out_db.resolve() == options["store"].resolve():
            raise click.BadParameter("it is the file that holds the model.", param_hint="OUT_DB")
        tables = model.sample(out_db, scale=scale, seed=seed, replace=replace)
    log.info("Wrote %s rows in %s tables to %s.", f"{sum(tables.values()):,}", len(tables), out_db)
