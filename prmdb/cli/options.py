"""The arguments and options that several commands share."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import Field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

from prmdb.errors import PrmdbError
from prmdb.settings.common import Effort, Settings

if TYPE_CHECKING:
    from prmdb.api import Model
    from prmdb.engines.connections import Database

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def options_of(*classes: type, only: tuple[str, ...] = ()) -> Decorator:
    """An option for each field of these settings. One that is not given is passed as None, or as ()."""
    unique = {field.name: field for cls in classes for field in fields(cls) if "help" in field.metadata}
    return together(*(_option(field) for name, field in unique.items() if name in only or not only))


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _option(field: Field[Any]) -> Decorator:
    flag, kind = "--" + field.name.replace("_", "-"), field.type
    default = (
        f" Default: {field.default}." if field.default not in (None, (), False) and kind is not bool else ""
    )
    details: dict[str, Any] = {"help": field.metadata["help"] + default}
    if kind is bool:
        negation = f"/--no-{flag[2:]}" if field.default else ""
        return click.option(flag + negation, is_flag=True, default=None, **details)
    if get_origin(kind) is Literal:
        return click.option(flag, type=click.Choice(get_args(kind), case_sensitive=False), **details)
    return click.option(
        flag, type=(get_args(kind) or [kind])[0], multiple=get_origin(kind) is tuple, **details
    )


FILE = click.Path(dir_okay=False, path_type=Path)

database = click.argument("db", type=FILE)
cluster_database = together(
    click.argument("db", type=click.Path(path_type=Path)),
    click.option(
        "--spark",
        metavar="URL",
        help="Run on this Spark master. DB is then a folder of Parquet tables, or a schema of its catalog.",
    ),
)
store_option = click.option("--store", type=FILE, help="Keep models in this file, not in DB.")
model_option = click.option("--model", help="The stored model's name.")
schema_option = click.option(
    "--schema", type=FILE, help="A schema.toml, which overrides keys, times and roles."
)
stored_model = together(
    cluster_database, model_option, store_option, options_of(Settings, only=("threads", "memory"))
)

query_options = together(
    click.option(
        "--set",
        metavar="'T.C = VALUE [WHERE SQL]'",
        multiple=True,
        help="Suppose these cells held this value.",
    ),
    click.option(
        "--hide", metavar="'T.C [WHERE SQL]'", multiple=True, help="Suppose these cells were unknown."
    ),
    click.option(
        "--effort",
        type=click.Choice(get_args(Effort), case_sensitive=False),
        help="How long a joint model may sample. Default: the fit's effort.",
    ),
)


def _changes(options: dict[str, Any]) -> Iterator[tuple[str, str | None, str | None]]:
    """The column, value and condition of each `--set`, and then of each `--hide`."""
    where = r"(?:\s+where\s+(?P<where>.+))?"
    for text in options.get("set", ()):
        pattern = rf"(?P<column>[^=]+?)\s*=\s*(?:'(?P<quoted>(?:[^']|'')*)'|(?P<bare>[^'\s].*?)){where}"
        if not (found := re.fullmatch(pattern, text.strip(), flags=re.IGNORECASE | re.DOTALL)):
            raise click.BadParameter("write it as 'person.age = 30 WHERE person_id = 7'.", param_hint="--set")
        value = found["bare"] or found["quoted"].replace("''", "'")
        yield found["column"], None if (found["bare"] or "").upper() == "NULL" else value, found["where"]
    for text in options.get("hide", ()):
        column, *condition = re.split(r"\s+where\s+", text.strip(), maxsplit=1, flags=re.IGNORECASE)
        yield column, None, condition[0] if condition else None


def open_database(db: Path, spark: str | None, *, write: bool) -> AbstractContextManager["Database"]:
    """DB as a DuckDB file or, with `--spark`, as a session's tables."""
    if spark:
        from prmdb.engines import sessions

        return sessions.connect(spark, db)
    from prmdb.engines import duck

    if db.is_dir():
        raise PrmdbError(f"{db} is a folder. Make a database of it with prmdb load, or add --spark URL.")
    return duck.connect(db, read_only=not write)


def check_store(db: Path, spark: str | None, store: Path | None) -> None:
    if spark and db.is_dir() and not store:
        raise PrmdbError(f"{db}: a folder of tables holds no models. Name a file for them with --store.")


@contextmanager
def open_model(db: Path, options: dict[str, Any], *, write: bool = False) -> Iterator["Model"]:
    """The model that `stored_model`'s options name. DB is opened for writing only if `write` or `--into` asks."""
    from prmdb.api import load_model

    check_store(db, options["spark"], options["store"])
    with open_database(db, options["spark"], write=bool(write or options.get("into"))) as con:
        model = load_model(
            con,
            options["model"],
            store=options["store"],
            threads=options["threads"],
            memory=options["memory"],
            effort=options.get("effort"),
        )
        for column, value, where in _changes(options):
            model = model.what_if(column, value, where=where)
        yield model
