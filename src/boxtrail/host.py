"""This machine's cache folder, processor and usable cores."""

import math
import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_granted_cores = sys.maxsize


def cache_folder() -> Path:
    return Path(os.environ.get("BOXTRAIL_CACHE") or platformdirs.user_cache_dir("boxtrail")).absolute()


def processor_name() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1]
    return platform.processor() or platform.machine()


def limit_cores(count: int) -> None:
    """Use at most `count` cores. Ray grants a task its share of a node, but does not enforce it."""
    global _granted_cores
    _granted_cores = count


def usable_cores() -> int:
    """The cores left by the affinity mask and by a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = _CPU_QUOTA.read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return min(cores, _granted_cores)
