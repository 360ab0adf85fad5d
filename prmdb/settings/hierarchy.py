"""The settings of hierarchical joint models."""

from dataclasses import dataclass

from prmdb.settings.joint import PRMSettings


@dataclass(frozen=True, kw_only=True)
class HPRMSettings(PRMSettings):
    """A PRM whose classes split into subclasses, each with CPDs of its own."""
