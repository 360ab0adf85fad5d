"""The commands that score rows."""

from pathlib import Path
from typing import Any

import click

from prmdb.cli.options import open_model, query_options, stored_model, together
from prmdb.cli.output import emit, output_options

row_options = together(
    stored_model,
    click.option("--target", metavar="T.C", help="With a joint model, the column to predict."),
    click.option("--rows", metavar="FILE|TABLE|QUERY", help="New rows to score."),
    click.option("--where", metavar="SQL", help="Stored rows to score. Default: those whose target is NULL."),
    query_options,
)


@click.command()
@row_options
@click.option(
    "--interval", type=float, help="Add low and high, which hold this much probability between them."
)
@output_options()
def predict(db: Path, rows: str | None, target: str | None, where: str | None, **options: Any) -> None:
    """Give probabilities for a column's unknown cells, or for new rows."""
    with open_model(db, options) as model:
        found = model.predict(rows, target=target, where=where, interval=options["interval"], stream=True)
        emit(model.connection, found, options)
