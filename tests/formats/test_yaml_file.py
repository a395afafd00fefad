import random
import re
import tracemalloc
from pathlib import Path

import pytest
import yaml

import boxtrail
from boxtrail.errors import InputError
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.yaml_file import read_yaml
from boxtrail.trackers.settings import load_settings


def doubling(first, later, levels=20):
    """Each line holds the one before it twice. Unchecked, 20 lines fail the test but not the machine."""
    lines = [f"a{n}: &a{n} {later.replace('*', f'*a{n - 1}')}\n" for n in range(1, levels)]
    return f"a0: &a0 {first}\n{''.join(lines)}path: *a{levels - 1}\n"


@pytest.fixture
def write(tmp_path):
    def to_file(text):
        (tmp_path / "data.yaml").write_text(text, "utf-8")
        return tmp_path / "data.yaml"

    return to_file


@pytest.mark.parametrize("read", [read_dataset, load_settings])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (doubling("[x, x]", "[*, *]"), "200,000 values"),
        (doubling("{x: y}", "{<<: [*, *]}"), "200,000 values"),
        (doubling("x" * 10_000, "[*, *]", levels=13), "16 MiB"),
        ("path:\n" + "- " * 30_000, "more than 50 deep"),
        (
            "path: " + "[" * 30_000 + "]" * 30_000,
            "more than 50 deep|nesting depth",
        ),  # libyaml's own limit
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "limit for YAML"),
        ("path: &a [*a]", "must come after"),
        ("path: *a", "must come after"),
    ],
    ids=["aliases", "merges", "long text", "depth", "brackets", "chain", "cycle", "no anchor"],
)
def test_a_small_file_cannot_grow_without_bound(write, read, text, message):
    path = write(f"{text}\nval: images\nnames: [a]\ntracker_type: bytetrack\n")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_anchors_and_merges_work(write):
    path = write("base: &base {val: &folder images, names: [no, 007]}\n<<: *base\ntrain: *folder")
    for as_text, names in ((True, ["no", "007"]), (False, [False, 7])):
        content = read_yaml(path, as_text=as_text)
        assert (content["train"], content["val"], content["names"]) == ("images", "images", names)


def test_random_files_give_what_pyyaml_gives_or_a_one_line_error(write):
    pieces = ["a: ", "b: ", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", "&x ", "*x", "<<: ", "1", "no"]
    pieces += ["!!bool ", "!!int ", "!!timestamp ", "2024-13-01", "\0"]
    generator, loaded = random.Random(0), 0
    for _ in range(500):
        text = "".join(generator.choices(pieces, k=generator.randint(1, 8)))
        try:
            content = read_yaml(write(text))
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert content == yaml.load(text, yaml.CSafeLoader)
            loaded += 1
    assert loaded > 20


def test_no_other_module_loads_yaml():
    loading = re.compile(r"yaml\.\w*(load|compose)|from yaml import|YAML\.load")
    sources = Path(boxtrail.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if loading.search(path.read_text("utf-8"))] == ["yaml_file.py"]
