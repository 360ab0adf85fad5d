"""The commands that score rows."""

from pathlib import Path
from typing import Any

import click

from prmdb.cli.options import open_model, query_options, stored_model, together
from prmdb.cli.output import emit, is_for_reading, output_options

_ROWS = ("target", "rows", "where")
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
@click.option(
    "--collective/--no-collective",
    default=None,
    help="Predict the unknown targets together. Default: as fitted.",
)
@output_options()
def predict(db: Path, **options: Any) -> None:
    """Give probabilities for a column's unknown cells, or for new rows."""
    with open_model(db, options) as model:
        asked = {name: options[name] for name in (*_ROWS, "interval", "collective")}
        emit(
            model.connection,
            model.predict(**asked, stream=not (options["spark"] and options["into"])),
            options,
        )


@click.command()
@row_options
@click.option("--label", help="Explain the odds of this label. Default: each row's prediction.")
@click.option(
    "--top", type=int, help="List this many terms, and sum the rest. Default: 8 on a terminal, else all."
)
@output_options()
def explain(db: Path, label: str | None, top: int | None, **options: Any) -> None:
    """Show what moved each row's prediction, and by how much."""
    from prmdb.views.explanation import print_explanations

    with open_model(db, options) as model:
        asked = {name: options[name] for name in _ROWS}
        if is_for_reading(options):
            lines = model.explain(**asked, label=label, top=8 if top is None else top)
            print_explanations(lines, model.fitted.attribute(options["target"]).name)
        else:
            emit(model.connection, model.explain(**asked, label=label, top=top), options)


@click.command()
@row_options
@click.option("--sql", is_flag=True, help="Print the query for every stored row instead.")
@output_options()
def features(db: Path, sql: bool, **options: Any) -> None:
    """Give the features that a model chose, as a table."""
    with open_model(db, options) as model:
        if sql:
            click.echo(model.features_sql(target=options["target"]))
        else:
            emit(model.connection, model.features(**{name: options[name] for name in _ROWS}), options)
