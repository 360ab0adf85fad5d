"""Arrays of dyads that live in a temporary file when they would not fit the memory budget."""

import mmap
import tempfile

import numpy as np

from prmdb.arrays import Ints
from prmdb.errors import PrmdbError
from prmdb.kernels.pool import spans
from prmdb.settings.common import Settings


def too_large(codes: int, settings: Settings) -> bool:
    """Whether so many codes belong on disk. They are held twice: as read, and as shuffled."""
    return 4 * codes > settings.budget // 8


def allocate(rows: int, columns: int, on_disk: bool) -> Ints:
    """An uninitialised array of codes. Its file has no name, and goes with the array."""
    size = 4 * rows * columns
    if not on_disk or not size:
        return np.empty((rows, columns), np.int32)
    try:
        with tempfile.TemporaryFile() as file:
            # Written out now, since a full disk behind a sparse mapping would kill the process later.
            for piece in spans(size, 2**24):
                file.write(bytes(piece.stop - piece.start))
            file.flush()
            return np.ndarray((rows, columns), np.int32, mmap.mmap(file.fileno(), size))
    except OSError as error:
        raise PrmdbError(
            f"The rows do not fit in memory, nor in {tempfile.gettempdir()}: {error.strerror}. "
            "Raise the memory budget, or point TMPDIR at a larger disk."
        ) from error


def release(array: Ints) -> None:
    """Hand back the memory of an array from `allocate` that is on disk. It is read again on demand."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
