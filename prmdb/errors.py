"""The error that users see, and the lookups that raise it."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class PrmdbError(Exception):
    """A mistake that the user can correct. Its message names the thing, the cause and the way out."""


class BudgetError(PrmdbError):
    """The memory budget is too small for the work. Its message says how much would do."""


def suggest(wanted: str, names: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest of `names`, or lists them when none is near."""
    folded = {name.casefold(): prefix + name for name in names}
    if near := difflib.get_close_matches(wanted.casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]}?"
    if not folded:
        return "There are none."
    choices = list(folded.values())
    return f"Choose from: {', '.join(choices[:12])}{', ...' if len(choices) > 12 else '.'}"


def match(wanted: str, names: Iterable[str], what: str, prefix: str = "") -> str:
    """The one of `names` that `wanted` spells, in any letter case. `what` names the kind in the error."""
    names = list(names)
    if wanted in names:
        return wanted
    for name in names:
        if name.casefold() == wanted.casefold():
            return name
    raise PrmdbError(f"{prefix}{wanted}: no such {what}. {suggest(wanted, names, prefix)}")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        way = f"In prmdb's folder, run: pip install '.[{extra}]'"
        raise PrmdbError(f"{purpose} needs {module}. {way}") from error


def printable(text: str, keep: str = "") -> str:
    """Text that cannot steer a terminal: control characters, but for those in `keep`, are spelled out."""
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)
