"""The base of every value that a stored model holds."""

from typing import dataclass_transform

import msgspec
from msgspec.structs import replace

__all__ = ["Frozen", "replace"]


@dataclass_transform(frozen_default=True)
class Frozen(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True):
    """A frozen dataclass that remembers its hash, and whose types are checked when it is read from JSON."""
