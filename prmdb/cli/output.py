"""Where a command's rows go: the terminal, standard output, a file or a table."""

import sys
from typing import TYPE_CHECKING, Any

import click

from prmdb.cli.options import FILE, Decorator, together
from prmdb.errors import PrmdbError
from prmdb.progress import log

if TYPE_CHECKING:
    import pyarrow as pa

    from prmdb.engines.connections import Database


def _check_suffix(ctx: click.Context, parameter: click.Parameter, path: Any) -> Any:
    if path and path.suffix.lower() not in (".parquet", ".csv", ".json"):
        raise click.BadParameter(f"{path} must end in .parquet, .csv or .json.")
    return path


output_file = click.option(
    "--output", "-o", type=FILE, callback=_check_suffix, help="Write a .parquet, .csv or .json file."
)


def output_options(*formats: str) -> Decorator:
    return together(
        output_file,
        click.option("--into", metavar="TABLE", help="Write a new table in DB."),
        click.option("--replace", is_flag=True, help="Let --into replace a table."),
        click.option(
            "--format",
            type=click.Choice(["table", "csv", "json", *formats], case_sensitive=False),
            help="What to print. Default: a table on a terminal, and CSV in a pipe.",
        ),
    )


def is_for_reading(options: dict[str, Any]) -> bool:
    """Whether nothing asks for data, so that a command whose result is a report can print it as one."""
    return not (options["output"] or options["into"]) and options["format"] in (None, "table")


def emit(con: "Database", rows: "pa.Table | pa.RecordBatchReader", options: dict[str, Any]) -> None:
    """Send rows where `output_options` say. On Spark, those for `--into` may be a Spark DataFrame."""
    from prmdb.engines.connections import is_spark
    from prmdb.engines.sessions import write_table
    from prmdb.views import export, terminal

    if options["output"] and options["into"]:
        raise PrmdbError("Give --output or --into, not both.")
    if options["output"]:
        log.info("Wrote %s rows to %s.", f"{export.to_file(rows, options['output']):,}", options["output"])
    elif options["into"]:
        write: Any = write_table if is_spark(con) else export.to_table
        count = write(con, rows, options["into"], replace=options["replace"])
        log.info("Wrote %s rows to the table %s.", f"{count:,}", options["into"])
    elif (chosen := options["format"] or ("table" if sys.stdout.isatty() else "csv")) == "table":
        terminal.print_rows(rows)
    else:
        export.to_stream(rows, chosen, sys.stdout)
