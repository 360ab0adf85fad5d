"""Progress bars and messages, both on standard error."""

import logging
from typing import NoReturn

from tqdm import tqdm

log = logging.getLogger("prmdb")
tqdm.monitor_interval = 0  # its watcher thread would not survive a fork


def progress(description: str, total: int | None = None, unit: str = "step") -> "tqdm[NoReturn]":
    """A bar to use in `with`. It appears only on a terminal, and only once the work has taken a second."""
    return tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, disable=None)
