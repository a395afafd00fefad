"""Imports run one way. Imports inside functions, and those only for type checking, count too."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

import boxtrail

PACKAGE = Path(boxtrail.__file__).parent
# Each folder's subfolders, lowest first. Its own loose modules lie below them all.
LAYERS = {
    "": "formats scenes export trackers counting runtime eval training cli",
    "runtime": "frames focus sources models engines detection pipeline sinks web archive checks",
    "runtime.sources": "files cameras finding",
    "eval": "metrics report tracking detection speed",
}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("__")
}


def imports_of(module):
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name.removeprefix("boxtrail.") in MODULES else node.module for name in names}
    return {name.removeprefix("boxtrail.") for name in found if name.startswith("boxtrail.")}


GRAPH = {module: imports_of(module) for module in MODULES}


@pytest.mark.parametrize("folder", LAYERS)
def test_a_folder_imports_only_from_those_below_it(folder):
    layers, prefix = LAYERS[folder].split(), f"{folder}." * bool(folder)
    assert {path.parent.name for path in (PACKAGE / folder.replace(".", "/")).glob("*/__init__.py")} == set(
        layers
    )

    def rank(module):
        name = module.removeprefix(prefix).partition(".")[0]
        return layers.index(name) if module.startswith(prefix) and name in layers else -1

    inside = (module for module in GRAPH if module.startswith(prefix))
    assert [
        (module, other) for module in inside for other in GRAPH[module] if rank(other) > rank(module)
    ] == []


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


@pytest.mark.parametrize(
    ("folder", "unknown"),
    [("runtime.detection", "runtime.sources"), ("runtime.sinks", "runtime.pipeline.run")],
)
def test_what_a_folder_must_not_know(folder, unknown):
    inside = [module for module in GRAPH if module.startswith(folder)]
    assert (
        inside
        and [
            module
            for module in inside
            if any(f"{other}.".startswith(f"{unknown}.") for other in GRAPH[module])
        ]
        == []
    )


def test_a_class_name_means_one_thing():
    names = Counter(
        name for path in MODULES.values() for name in re.findall(r"(?m)^class _?(\w+)", path.read_text())
    )
    assert [name for name, count in names.items() if count > 1] == []
