"""How every Numba kernel is compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled on first use and cached on disk. It releases the GIL."""
    return _compile(function, nogil=True)


def inlined(function: Function) -> Function:
    """For a small helper of kernels, where a call would cost more than the work."""
    return _compile(function, forceinline=True)


def summing(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, which lets them vectorise. NaN is still NaN."""
    return _compile(function, nogil=True, fastmath={"reassoc", "contract"})


def no_alloc_kernel(function: Function) -> Function:
    """For a kernel that takes microseconds. It keeps the GIL, and neither it nor its helpers can allocate.

    It is compiled without Numba's reference counts, so an array argument costs a tenth as much to pass.
    """
    return _compile(function, _nrt=False)


def _compile(function: Any, **flags: Any) -> Any:
    # Numba's cache misses a change to a callee in another file. The cache is keyed by the function's name,
    # so the name gets a checksum of its file and of the (checksummed) names of the kernels that it imports.
    imported = list(function.__globals__.values())
    for value in function.__globals__.values():
        if isinstance(value, ModuleType) and value.__name__.startswith("boxtrail."):
            imported += vars(value).values()
    callees = sorted(value.__qualname__ for value in imported if is_jitted(value))
    checksum = zlib.crc32(" ".join(callees).encode(), _file_checksum(function.__code__.co_filename))
    function.__qualname__ += f"_{checksum:08x}"
    # No blanket fastmath: it assumes that there is no NaN. Nothing calls from C, so that wrapper is spared.
    flags |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **flags)
    except RuntimeError:  # neither the package nor the home folder is writable
        return numba.njit(function, **flags)


@cache
def _file_checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
