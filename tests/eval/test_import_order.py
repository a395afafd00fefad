import re
from pathlib import Path

import boxtrail.eval

FOLDERS = ["metrics", "report", "tracking", "detection", "speed"]
PACKAGE = Path(boxtrail.eval.__file__).parent


def test_a_folder_of_eval_imports_only_from_earlier_ones():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(FOLDERS)
    for path in PACKAGE.rglob("*.py"):
        later = FOLDERS if path.parent == PACKAGE else FOLDERS[FOLDERS.index(path.parent.name) + 1 :]
        assert not set(re.findall(r"boxtrail\.eval\.(\w+)", path.read_text("utf-8"))) & set(later), path
