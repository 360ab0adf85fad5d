"""The decorator that compiles every kernel, and its cache on disk."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math licence but those that assume there is no NaN or infinity.
REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(
    *, reorder: bool = False, inline: bool = False, bare: bool = False, inner: bool = False
) -> Callable[[Function], Function]:
    """Compile a function to run without the GIL. `reorder` lets sums of floats vectorise.

    A `bare` kernel allocates nothing, and so need not count references to its arrays. An `inner` one is
    bare and called by other kernels only: LLVM inlines it, which compiles much faster than `inline`.
    """
    options = {"_nrt": False} if bare or inner else {}
    if inner:
        options |= {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(
            function,
            nogil=True,
            error_model="numpy",
            fastmath=REORDER if reorder else False,
            inline="always" if inline else "never",
            **options,
        )
        _cache_on_disk(compiled, function.__module__.rpartition(".")[2])
        return cast(Function, compiled)

    return compile_lazily


def _cache_on_disk(compiled: Any, module: str) -> None:
    """Numba notices edits to a function's own file only, so the folder's name covers imported ones."""
    users_choice = numba.config.CACHE_DIR
    root = Path(users_choice or platformdirs.user_cache_dir("prmdb"))
    numba.config.CACHE_DIR = str(root / f"{module}-{_fingerprint(module)}")
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # Nowhere is writable: each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = users_choice


@functools.cache
def _fingerprint(module: str) -> str:
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    imported = re.findall(r"^from prmdb\.kernels\.(\w+) import", source, flags=re.MULTILINE)
    parts = [source, str(numba.config.BOUNDSCHECK), *map(_fingerprint, imported)]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:12]
