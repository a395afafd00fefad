import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOUBLE = Path(__file__).parents[1] / "gpu_double"


@pytest.fixture(scope="session")
def double(unavailable, tmp_path_factory):
    """The variables that give a process the doubles of the driver and of TensorRT."""
    if sys.platform != "linux" or not shutil.which("gcc"):
        unavailable("the double of NVIDIA's driver needs Linux and gcc")
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    options = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    subprocess.run(["gcc", *options, "-o", library, DOUBLE / "libcuda.c"], check=True)
    return {"LD_LIBRARY_PATH": str(library.parent), "PYTHONPATH": str(DOUBLE)}


@pytest.fixture(scope="session")
def package(unavailable):
    """The folder of one of NVIDIA's real packages."""

    def find(name):
        folder = Path(sys.prefix, "gpu-packages", name)
        if not folder.is_dir():
            unavailable(f"{name} is not installed: run tests/install-gpu-packages")
        return str(folder)

    return find
