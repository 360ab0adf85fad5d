"""Compressed files in any encoding, as the plain UTF-8 that DuckDB reads."""

import bz2
import gzip
import io
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import charset_normalizer
import pyarrow as pa

from prmdb.errors import PrmdbError
from prmdb.progress import log

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
}
_BLOCK = 1 << 16


def uncompressed_name(path: Path) -> Path:
    """`sales.csv` for `sales.csv.gz`."""
    return Path(path.stem if path.suffix.lower() in DECOMPRESSORS else path.name)


def open_bytes(path: Path) -> io.BufferedReader:
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    return io.BufferedReader(decompress(path)) if decompress else path.open("rb")


@contextmanager
def utf8_file(path: Path, encoding: str | None = None, errors: str = "strict") -> Iterator[Path]:
    """The file itself where DuckDB can read it as it is, and otherwise a copy that lasts for the block."""
    with TemporaryDirectory(prefix="prmdb") as folder:
        copy = Path(folder, "text")
        try:
            encoding = encoding or _encoding(path)
            # DuckDB would take brackets and stars in a name for a pattern.
            if encoding == "utf_8" and uncompressed_name(path).name == path.name and not has_wildcard(path):
                copy = path.absolute()
            else:
                with (
                    io.TextIOWrapper(open_bytes(path), encoding, errors, newline="") as source,
                    copy.open("w", encoding="utf-8", errors=errors, newline="") as target,
                ):
                    shutil.copyfileobj(source, target)
        except UnicodeError as error:
            raise PrmdbError(f"{path}: not {encoding} text. Name its encoding with --encoding.") from error
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise PrmdbError(f"{path}: cannot be read: {error}") from error
        yield copy


def has_wildcard(path: Path) -> bool:
    return any(character in str(path.absolute()) for character in "*?[")


def _encoding(path: Path) -> str:
    """The first of ENCODINGS that fits the file's first stretch of text that is not ASCII."""
    with open_bytes(path) as stream:
        while (block := stream.read(_BLOCK)) and block.isascii():
            pass
        block += stream.readline(_BLOCK)
        if block[:2] == b"\xff\xfe":  # The line ended in the middle of a UTF-16 character.
            block += stream.read(len(block) % 2)
    fitting = charset_normalizer.from_bytes(
        block, cp_isolation=ENCODINGS, threshold=1e9, enable_fallback=False
    )
    if not fitting:
        raise PrmdbError(
            f"{path}: not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding."
        )
    best = min(fitting, key=lambda found: ENCODINGS.index(found.encoding))
    encoding = "utf_8_sig" if best.bom and best.encoding == "utf_8" else best.encoding
    if encoding == "cp1252":
        log.info(f"{path.name}: read as Windows-1252. If letters look wrong, use --encoding.")
    return encoding
