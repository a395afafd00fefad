"""The README and every page in docs/: their examples run, and their links lead somewhere."""

import ast
import inspect
import json
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from example_files import write_example_files
from markdown_it import MarkdownIt

import boxtrail
from boxtrail.cli.app import app
from boxtrail.runtime.models import loading as models

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CLI = typer.main.get_command(app)
# An example that matches one of these is checked against the parser or the signatures, and is not run.
NEEDS = {
    "a camera or a server": r"\w://|track \d|--show|--listen",
    "a GPU or a certain CPU": r"cuda|tensorrt|\.engine|bf16",
    "a download": r"--sizes",
    "minutes of work": r"--generate \d{4}",
    "a cluster": r"cluster",
    "PyTorch, or calibration": r"^(export|train|study|doctor)\b|--untrained|--precision int8|ultralytics",
    "the reader's own data": r"\$",
}
BRIEFLY = {"demo": ["--frames=6"], "bench": ["--repeats=1", "--seconds=0.02"]}


def page_name(page):
    return page.relative_to(ROOT).as_posix()


each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield from (token, *(token.children or []))


def shell_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        for command in filter(None, (shlex.split(part, comments=True) for part in line.split(" && "))):
            yield command[: command.index("|")] if "|" in command else command


def can_run(example):
    return not any(re.search(pattern, example) for pattern in NEEDS.values())


def with_onnx(example):
    """A .pt file would be exported first, which the tests of export cover."""
    return example.replace("best.pt", "best.onnx")


def check_command(program, *arguments):
    program = program.removeprefix(".venv/bin/")
    if program == "boxtrail":
        name, *rest = arguments
        CLI.commands[name].make_context(name, list(rest))
        if can_run(" ".join(arguments)):
            assert not app([name, *map(with_onnx, rest), *BRIEFLY.get(name, [])], standalone_mode=False)
    elif program == "pip":
        extras = re.findall(r"[\w-]+", "".join(re.findall(r"\.\[.*?\]", " ".join(arguments))))
        assert set(extras) <= set(PROJECT["optional-dependencies"])
    for word in (program, *arguments):
        assert not re.match(r"(benchmarks|tests|\.ci)/", word) or (ROOT / word).exists()


def check_python(block):
    if can_run(block):
        exec(with_onnx(block), {})
        return
    for call in ast.walk(ast.parse(block)):
        if isinstance(call, ast.Call) and (name := re.fullmatch(r"boxtrail\.(\w+)", ast.unparse(call.func))):
            keywords = {keyword.arg: None for keyword in call.keywords}
            inspect.signature(getattr(boxtrail, name[1])).bind(*call.args, **keywords)


def check_block(language, block):
    if language == "sh":
        subprocess.run(["bash", "-n"], input=block, text=True, check=True)
        for command in shell_commands(block):
            check_command(*command)
    elif language == "python":
        check_python(block)
    elif language == "json":
        json.loads(block)
    else:
        assert not re.search(r"^(boxtrail|import) ", block, re.MULTILINE), "mark the block as sh or python"


def anchors(page):
    found = list(tokens(page))
    headings = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link or picture that stays inside the repository."""
    for token in tokens(page):
        if (link := token.attrGet("href") or token.attrGet("src")) and not (url := urlsplit(link)).scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    write_example_files(folder := tmp_path_factory.mktemp("examples"))
    return folder


@pytest.fixture
def readers_folder(example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "reader"))
    monkeypatch.setattr(models, "official_weights", lambda name: example_files / "best.onnx")


@each_page
def test_the_examples_work_in_their_order(page, readers_folder):
    for token in tokens(page):
        if token.type == "fence":
            print(f"{page_name(page)}, line {token.map[0] + 1}")
            check_block(token.info, token.content)


@pytest.mark.parametrize(
    ("language", "block", "message"),
    [
        ("sh", "boxtrail track street.mp4 --classes shoe", "shoe"),
        ("sh", "boxtrail track rtsp://cam1/live --watch", "--watch"),
        ("sh", 'pip install ".[export,gpu]"', "gpu"),
        ("python", 'import boxtrail\nboxtrail.track("rtsp://cam1/live", size=256)', "size"),
        ("python", "import boxtrail\nboxtrail.Tracker().step([])", "step"),
    ],
)
def test_a_wrong_example_is_caught(language, block, message, readers_folder):
    with pytest.raises(Exception, match=message):
        check_block(language, block)


@each_page
def test_the_options_named_in_the_text_exist(page):
    known = {
        name
        for command in CLI.commands.values()
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
    }
    for script in (ROOT / "benchmarks").glob("*.py"):
        known.update(re.findall(r'add_argument\(\s*"(--[\w-]+)', script.read_text()))
    spans = [token.content for token in tokens(page) if token.type == "code_inline"]
    ours = " ".join(span for span in spans if span.startswith(("--", "boxtrail ", *CLI.commands)))
    assert set(re.findall(r"--[\w-]+", ours)) - known - {"--help"} == set()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_and_anchors_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_reference_has_a_row_for_every_option_of_track():
    flags = {name for option in CLI.commands["track"].params for name in option.opts if name.startswith("--")}
    page = (ROOT / "docs" / "reference" / "track-options.md").read_text()
    assert set(re.findall(r"^\| `(--[\w-]+)` \|", page, re.MULTILINE)) == flags


def test_the_readme_links_to_every_guide():
    linked = {target for target, _ in links(README)}
    assert set((ROOT / "docs").glob("*.md")) - linked == set()


def test_every_reference_page_is_linked_from_outside_the_reference():
    reference = set((ROOT / "docs" / "reference").glob("*.md"))
    linked = {target for page in set(PAGES) - reference for target, _ in links(page)}
    assert reference - linked == set()


def test_every_dependency_has_its_licence_listed():
    extras = [names for extra, names in PROJECT["optional-dependencies"].items() if extra != "test"]
    names = {re.match(r"[\w-]+", name)[0] for names in (PROJECT["dependencies"], *extras) for name in names}
    listed = {token.content for token in tokens(ROOT / "docs" / "licences.md") if token.type == "code_inline"}
    assert names - listed - {PROJECT["name"]} == set()
