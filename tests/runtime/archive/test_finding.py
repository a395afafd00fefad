import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import InputError
from boxtrail.runtime.archive.finding import find_sources
from boxtrail.runtime.sinks.outputs import as_file_name


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def find(files, *sources):
        for path in map(Path, files.split("|")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return {name: place.as_posix() for name, place in find_sources(sources).places.items()}

    return find


@pytest.mark.parametrize(
    ("files", "sources", "expected"),
    [
        (
            "v/a.MP4|v/x/a.mkv|v/notes.txt|v/._a.mp4|v/b.partial.mp4",
            ["v"],
            {"a": "v/a.MP4", "x_a": "v/x/a.mkv"},
        ),
        ("v/a.mp4|v/a.jpg", ["v/"], {"a": "v/a.mp4"}),
        ("v/1.jpg|v/2.jpg|v/3.jpg|v/preview.mp4", ["v"], {"v": "v"}),
        ("v/1.jpg", ["v"], {"v": "v"}),
        ("v/a.mp4|v/b.txt|v/.c.mp4", ["v/*"], {"a": "v/a.mp4"}),
        ("v/a.raw|v/b.mp4", ["v/*.raw"], {"a": "v/a.raw"}),
        ("v/x/y/a.mp4|v/b.mp4", ["v/**/*.mp4"], {"b": "v/b.mp4", "x_y_a": "v/x/y/a.mp4"}),
        ("v/x/img/1.jpg|v/y/img/1.jpg", ["v/*/img"], {"x_img": "v/x/img", "y_img": "v/y/img"}),
        ("Trip [1]/a.mp4", ["Trip [1]/*.mp4"], {"a": "Trip [1]/a.mp4"}),
        ("a[1].mp4|a1.mp4", ["a[1].mp4"], {"a[1]": "a[1].mp4"}),
        ("day=1/a.mp4", ["day=1/*.mp4"], {"a": "day=1/a.mp4"}),
        ("v/a.mp4", ["door=v/*.mp4"], {"door_a": "v/a.mp4"}),
        ("v/a.mp4", ["v", "v/*.mp4", "./v/a.mp4"], {"a": "v/a.mp4"}),
        ("x/a.mp4|y/a.mp4|y/b.mp4", ["x", "y"], {"x_a": "x/a.mp4", "y_a": "y/a.mp4", "b": "y/b.mp4"}),
        ("a.mp4|a.avi", ["a.mp4", "a.avi"], {"a_mp4": "a.mp4", "a_avi": "a.avi"}),
        ("x/a.mp4|b.mp4", ["x/a.mp4", "a=b.mp4"], {"x_a": "x/a.mp4", "a": "b.mp4"}),
    ],
)
def test_what_is_found_and_its_name(found, files, sources, expected):
    assert found(files, *sources) == expected


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (["*.mkv"], "no video matches"),
        (["*.jpg"], "pass the folder"),
        (["1.jpg", "2.jpg"], "pass the folder"),
        (["*.mp4", "0"], "with cameras"),
        (["n=a.mp4", "N=b.mp4"], "two sources are named"),
    ],
)
def test_refusals(found, sources, message):
    with pytest.raises(InputError, match=message):
        found("a.mp4|b.mp4|1.jpg|2.jpg", *sources)


STEPS = st.sampled_from(["a", "A", "a_a", "a_mp4", "a|a", "é", "e\u0301", "x" * 200])
PATHS = st.tuples(st.lists(STEPS, min_size=1, max_size=3), st.sampled_from([".mp4", ".MP4", ".avi"]))


@given(st.lists(PATHS.map(lambda path: "/".join(path[0]) + path[1]), min_size=2, max_size=12, unique=True))
def test_no_two_videos_share_a_name_whatever_their_order(paths):
    places = find_sources(paths).places
    assert len({as_file_name(name).casefold() for name in places}) == len(paths)
    assert max(len(os.fsencode(name)) for name in places) < 200
    assert find_sources(paths[::-1]).places == places
