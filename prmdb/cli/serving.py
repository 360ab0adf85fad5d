"""The commands that take a model out of Python: as SQL, as a view, or as a page."""

import sys
from pathlib import Path
from typing import Any

import click

from prmdb.cli.options import FILE, open_model, stored_model
from prmdb.errors import printable
from prmdb.progress import log

target_option = click.option("--target", metavar="T.C", help="With a joint model, the column to predict.")


@click.command()
@stored_model
@target_option
@click.option(
    "--dialect",
    type=click.Choice(["duckdb", "postgres", "spark"], case_sensitive=False),
    default="duckdb",
    show_default=True,
)
@click.option("--view", metavar="NAME", help="Print a script that makes this view and its table of weights.")
def sql(db: Path, dialect: str, target: str | None, view: str | None, **options: Any) -> None:
    """Print SQL that predicts every row of the target's table."""
    with open_model(db, options) as model:
        text = model.sql(dialect, target=target, view=view)
    # Escapes in a label are data, so they are shown safely on a terminal and left alone in a pipe.
    is_terminal = sys.stdout.isatty()
    click.echo((printable(text, keep="\n") if is_terminal else text).encode())


@click.command()
@stored_model
@target_option
@click.option("--view", metavar="NAME", required=True, help="The view to make.")
@click.option("--to", metavar="URL", help="Make it in this PostgreSQL database, over its own tables.")
@click.option("--replace", is_flag=True, help="Let it replace a view that deploy did not make.")
def deploy(db: Path, view: str, target: str | None, to: str | None, replace: bool, **options: Any) -> None:
    """Make a view of predictions that needs no Python."""
    with open_model(db, options, write=not to) as model:
        model.deploy(view, target=target, to=to, replace=replace)
    log.info("Made the view %s%s.", view, " in PostgreSQL" if to else "")


@click.command()
@stored_model
@target_option
@click.option("--output", "-o", type=FILE, required=True, help="The .html file to write.")
def report(db: Path, output: Path, target: str | None, **options: Any) -> None:
    """Write one self-contained page about a model."""
    with open_model(db, options) as model:
        model.report(output, target=target)
    log.info("Wrote %s.", output)
