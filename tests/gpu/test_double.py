"""The TensorRT engine from end to end with no GPU: the real cuda-bindings, on doubles of what lies below."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("selection", ["on_the_double.py", "test_engines.py -k tensorrt"])
def test_on_the_double(double, data, selection, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [*command, *selection.split()],
        cwd=Path(__file__).parent,
        env=os.environ | double | {"BOXTRAIL_TEST_DATA": str(data)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout + result.stderr
