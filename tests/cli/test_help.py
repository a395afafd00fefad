import re
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from boxtrail.cli.app import app


@pytest.mark.parametrize("command", ["", *get_command(app).commands])
def test_help_shows_no_python_types(command):
    text = CliRunner().invoke(app, [*command.split(), "--help"]).output
    assert "--help" in text and not re.findall(r"<\w+|x[<>]=", text)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "boxtrail", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "cv2", "av", "matplotlib", "yaml", "boxtrail.eval"}
