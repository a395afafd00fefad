"""The machine that a timing was taken on, and the process's peak memory."""

import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

from boxtrail import vendors
from boxtrail.host import processor_name, usable_cores

_CPU_FEATURES = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16", "asimddp", "bf16", "sve")


def describe_hardware() -> dict[str, Any]:
    flags = _proc_field("cpuinfo", "flags|Features").split()
    memory_kb = _proc_field("meminfo", "MemTotal").removesuffix(" kB")
    packages = ("boxtrail", "openvino", "onnxruntime", "onnxruntime-gpu", "tensorrt", "torch", "av", "numba")
    return {
        "cpu": processor_name(),
        "cores": usable_cores(),
        "cpu_features": [feature for feature in _CPU_FEATURES if feature in flags],
        "memory_gb": round(int(memory_kb) / 2**20, 1) if memory_kb else None,
        "load_average": os.getloadavg()[0] if hasattr(os, "getloadavg") else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {
            "python": platform.python_version(),
            **{name: vendors.version(name) for name in packages},
        },
    }


def peak_memory_mb() -> float | None:
    # On Linux, getrusage would report the parent's peak if that was higher.
    if peak_kb := _proc_field("self/status", "VmHWM").removesuffix(" kB"):
        return int(peak_kb) / 2**10
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return None


def _proc_field(file: str, name: str) -> str:
    path = Path("/proc", file)
    match = path.exists() and re.search(rf"^(?:{name})\s*:\s*(.*)$", path.read_text(), re.MULTILINE)
    return match[1] if match else ""
