import ast
from pathlib import Path

import boxtrail

LAYERS = ["formats", "scenes", "export", "trackers", "runtime", "eval", "training", "cli"]
PACKAGE = Path(boxtrail.__file__).parent


def rank(name):
    return LAYERS.index(name) if name in LAYERS else -1


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_folder_imports_only_from_those_above_it():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)
    upward = [
        (str(path.relative_to(PACKAGE)), name)
        for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}
        for name in imported(path)
        if name.startswith("boxtrail.")
        and rank(name.split(".")[1]) > rank(path.relative_to(PACKAGE).parts[0])
    ]
    assert upward == []
