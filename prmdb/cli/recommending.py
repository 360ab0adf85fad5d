"""The commands of a model with latent features."""

from pathlib import Path
from typing import Any

import click

from prmdb.cli.options import Decorator, open_model, stored_model
from prmdb.cli.output import emit, output_options
from prmdb.errors import PrmdbError
from prmdb.progress import log

table_option = click.option(
    "--table", metavar="T", help="The table that --for names rows of. Default: the first."
)
top_option = click.option(
    "--top", type=int, default=10, show_default=True, help="How many to list for each row."
)
where_option = click.option("--where", metavar="SQL", help="A condition on the rows that may be listed.")


def for_option(meaning: str, required: bool = False) -> Decorator:
    return click.option(
        "--for", "ids", metavar="ID", multiple=True, required=required, help=f"{meaning} Repeatable."
    )


@click.command()
@stored_model
@for_option("Recommend for this row only.")
@table_option
@top_option
@where_option
@click.option("--label", help="Rank by this label's probability. Default: by the expected label.")
@output_options()
def recommend(db: Path, ids: tuple[str, ...], **options: Any) -> None:
    """List the best unseen partners for each row."""
    with open_model(db, options) as model:
        asked = {name: options[name] for name in ("top", "table", "label", "where")}
        emit(model.connection, model.recommend(list(ids) or None, **asked), options)


@click.command()
@stored_model
@for_option("The row to compare with.", required=True)
@table_option
@top_option
@where_option
@output_options()
def similar(db: Path, ids: tuple[str, ...], **options: Any) -> None:
    """List the nearest rows in latent space."""
    with open_model(db, options) as model:
        asked = {name: options[name] for name in ("top", "table", "where")}
        emit(model.connection, model.similar(list(ids), **asked), options)


@click.command()
@stored_model
@for_option("Fold in this row, even if the model knows it.")
@table_option
@click.option("--epochs", type=int, help="Go on training the whole model for this many passes.")
def update(db: Path, ids: tuple[str, ...], table: str | None, epochs: int | None, **options: Any) -> None:
    """Fold new rows into a stored LFL model, or go on training it."""
    if epochs is not None and (ids or table):
        raise PrmdbError("Give --epochs to train every row, or --for and --table to fold in some; not both.")
    with open_model(db, options, write=not options["store"]) as model:
        if epochs is None:
            model.fold_in(list(ids) or None, table=table)
        else:
            model.update(epochs)
        model.save(store=options["store"])
        log.info("Updated %s.", model.name)
