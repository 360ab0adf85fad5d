"""The command line. A command parses, calls and prints, and imports what it calls only when it runs."""

import logging
from importlib import import_module
from typing import Any

import click

from prmdb.errors import PrmdbError, printable
from prmdb.progress import log

# Each module's commands, in the order that the help lists them.
COMMANDS = {
    "demo": ["demo"],
    "loading": ["load"],
    "learning": ["schema", "fit", "evaluate", "show", "models"],
    "predicting": ["predict", "explain", "features"],
    "joint": ["impute", "anomalies", "sample"],
    "recommending": ["recommend", "similar", "update"],
    "serving": ["sql", "deploy", "report"],
    "bench": ["bench"],
}


class Commands(click.Group):
    """Turns a user's mistake into one message and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PrmdbError as error:
            raise click.ClickException(printable(str(error), keep="\n")) from error
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(
                printable(f"{error.filename or 'Writing'}: {error.strerror or error}.")
            ) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage(), keep="\n"), err=True)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="prmdb")
def main() -> None:
    """Calibrated probabilities, with reasons, for any column of a DuckDB database."""
    log.handlers[:] = [Messages()]
    log.setLevel(logging.INFO)


for module, commands in COMMANDS.items():
    for command in commands:
        main.add_command(getattr(import_module(f"prmdb.cli.{module}"), command))
