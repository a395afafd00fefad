"""Stops glibc from hoarding memory.

glibc keeps the memory that a thread frees in that thread's arena. Each connection and each recording brings
new threads and new frame buffers, so over many of them a process grows although it uses no more.
"""

import ctypes
import platform

from boxtrail.host import usable_cores

_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc" else None


def limit_arenas() -> None:
    """Affects the whole process, so only the command calls it, before any thread starts."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, max(2, usable_cores()))


def give_back() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
