"""The command that makes tables."""

from pathlib import Path
from typing import Any

import click

from prmdb.cli.options import database, given, options_of
from prmdb.errors import printable
from prmdb.settings.common import Settings
from prmdb.settings.reading import Reading


@click.command()
@database
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--dataset", help="Read a folder as movielens, eachmovie, kinship or usps.")
@click.option("--table", metavar="NAME", help="Put the rows of all the files in one table of this name.")
@click.option("--replace", is_flag=True, help="Let new tables replace existing ones.")
@click.option("--execute", is_flag=True, help="Run a DuckDB script whole, not just its tables and rows.")
@options_of(Reading)
@options_of(Settings, only=("threads", "memory"))
def load(db: Path, sources: tuple[str, ...], **options: Any) -> None:
    """Make tables from files, folders, SQL dumps, SQLite or PostgreSQL."""
    from prmdb.engines.duck import connect
    from prmdb.loading.files import FORMATS
    from prmdb.loading.load import load

    # A URL here may hold a password, so it is not repeated.
    if ":/" in str(db)[2:] or db.suffix.lower() in FORMATS:
        raise click.BadParameter("name the DuckDB file first, and then what to load.", param_hint="DB")
    is_new = not db.exists()
    try:
        with connect(db, create=True) as con:
            counts = load(con, *sources, **given(options))
    except BaseException:
        if is_new:
            db.unlink(missing_ok=True)
        raise
    width = max(map(len, counts), default=0)
    for table, rows in counts.items():
        click.echo(f"{printable(table):<{width}}  {rows:>12,} row{'s' * (rows != 1)}")
