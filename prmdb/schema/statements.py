"""`schema.toml`: what the user states about a database. It overrides the catalog and every guess."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any, get_args

import msgspec
import tomli_w

from prmdb.errors import PrmdbError, match
from prmdb.schema.classes import Role
from prmdb.values import Frozen


class TableStatement(Frozen):
    """One `[tables.NAME]` section. A composite reference is written `"a, b" = "table"`."""

    primary_key: str | list[str] | None = None
    references: dict[str, str | bool] = {}
    time: str | bool | None = None
    outcomes: list[str] = []
    roles: dict[str, str] = {}
    subclasses: str | dict[str, dict[str, Any]] | None = None


@dataclasses.dataclass(frozen=True, init=False)
class Schema:
    """Statements about tables, as `Schema({"loan": {"time": "date"}})` or `Schema.read("schema.toml")`."""

    tables: dict[str, TableStatement]

    def __init__(self, tables: dict[str, Any] | None = None) -> None:
        if not isinstance(tables, dict | None):
            raise PrmdbError("The schema's tables must be sections such as [tables.loan].")
        checked = {table: _checked(table, section) for table, section in (tables or {}).items()}
        object.__setattr__(self, "tables", checked)

    @classmethod
    def read(cls, path: str | Path) -> "Schema":
        try:
            document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise PrmdbError(f"{path}: {error.strerror}.") from error
        except UnicodeError as error:
            raise PrmdbError(f"{path}: a TOML file must be saved as UTF-8.") from error
        except (ValueError, RecursionError) as error:
            raise PrmdbError(f"{path}: not valid TOML. {error}") from error
        sections = {match(key, ["tables"], "section", f"{path}: "): value for key, value in document.items()}
        return cls(sections.get("tables"))

    @classmethod
    def of(cls, schema: "Schema | str | Path | None") -> "Schema":
        """What `schema=` was given, as a Schema."""
        if isinstance(schema, str | Path):
            return cls.read(schema)
        if not isinstance(schema, Schema | None):
            raise PrmdbError(f"schema: expected a path or a prmdb.Schema, not a {type(schema).__name__}.")
        return schema or cls()

    def to_toml(self) -> str:
        return tomli_w.dumps({"tables": msgspec.to_builtins(self.tables)})


def _checked(table: str, section: Any) -> TableStatement:
    if isinstance(section, dict):
        known = TableStatement.__struct_fields__
        section = {match(str(key), known, "setting", f"tables.{table}."): v for key, v in section.items()}
    try:
        statement = msgspec.convert(section, TableStatement)
    except msgspec.ValidationError as error:
        raise PrmdbError(f"tables.{table} in the schema: {error}.") from error
    for role in statement.roles.values():
        match(role, get_args(Role), "role")
    named = {"time": statement.time, "primary_key": statement.primary_key, "subclasses": statement.subclasses}
    for setting, value in [*named.items(), *statement.references.items()]:
        if value in (True, ""):
            way_out = "leave the line out" if setting in ("primary_key", "subclasses") else "false for none"
            raise PrmdbError(f"tables.{table} in the schema: {setting} has no name. Write one, or {way_out}.")
    return statement
