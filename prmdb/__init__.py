"""Calibrated probabilities, with reasons, for any column of a database."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prmdb.api import HPRM, LFL, PRM, Conditional, Model, evaluate, fit, load_model
    from prmdb.errors import PrmdbError
    from prmdb.inference.network import Network
    from prmdb.loading.load import load
    from prmdb.model.fitted import Edge
    from prmdb.schema.statements import Schema

__all__ = [
    "HPRM", "LFL", "PRM", "Conditional", "Edge", "Model", "Network", "PrmdbError", "Schema",
    "evaluate", "fit", "load", "load_model",
]  # fmt: skip

_HOMES = {
    "Edge": "model.fitted",
    "Network": "inference.network",
    "PrmdbError": "errors",
    "Schema": "schema.statements",
    "load": "loading.load",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'prmdb' has no attribute {name!r}")
    return getattr(import_module(f"prmdb.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
