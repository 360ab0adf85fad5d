"""The command that reruns the papers' experiments."""

import sys
from pathlib import Path
from typing import Any

import click

from prmdb.bench import EXPERIMENTS, run
from prmdb.cli.options import FILE, given, options_of
from prmdb.cli.output import output_file
from prmdb.settings.common import Settings

_LISTING = "\b\n" + "\n".join(f"{name:16}{experiment.about}" for name, experiment in EXPERIMENTS.items())


@click.command(epilog=_LISTING)
@click.argument("experiment")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The data set's folder. Default: generated data of the same shape.",
)
@click.option(
    "--draws", type=int, help="How many random splits or folds to average, where there are several."
)
@click.option("--picture", type=FILE, help="Where usps saves its PNG. Default: usps.png.")
@click.option(
    "--method", "methods", multiple=True, help="Run only this method of newton-greiner. Repeatable."
)
@click.option(
    "--given", type=int, help="The known votes of a person in newton-greiner's Table 1. Default: 2."
)
@options_of(Settings, only=("effort", "seed", "threads"))
@click.option(
    "--format", "style", type=click.Choice(["table", "csv", "json"]), default="table", help="What to print."
)
@output_file
def bench(experiment: str, style: str, output: Path | None, **options: Any) -> None:
    """Rerun one of the papers' experiments, beside its published figures."""
    from prmdb.views import export, terminal

    report = run(experiment, **given(options))
    if output:
        export.to_file(report.table, output)
    if style == "table":
        terminal.print_rows(report.table, len(report.table))
    else:
        export.to_stream(report.table, style, sys.stdout)
    for note in report.notes:
        click.echo(note, err=style != "table")
