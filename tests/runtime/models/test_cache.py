import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from boxtrail import BoxtrailError, InputError
from boxtrail.runtime.models import cache


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path))
    return cache.entry("things", ("model", 1), ".bin")


def load(path):
    if (content := path.read_bytes()) != b"whole":
        raise InputError("damaged")
    return content


def test_a_name_follows_the_key_and_is_that_of_earlier_releases(path, tmp_path):
    assert path == cache.entry("things", ("model", 1), ".bin") != cache.entry("things", ("model", 2), ".bin")
    (tmp_path / "abc").write_bytes(b"abc")
    assert cache.file_digest(tmp_path / "abc") == cache.digest(b"abc") == "ba7816bf8f01cfea414140de"


def test_callers_at_once_build_once_and_a_damaged_file_is_built_again(path):
    builds, everyone = [], threading.Barrier(4)

    def get(_):
        everyone.wait()
        return cache.load_or_build(path, load, lambda: builds.append(1) or b"whole")

    for expected in (1, 2):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(get, range(4))) == [b"whole"] * 4
        assert len(builds) == expected
        path.write_bytes(b"who")


def test_an_unwritable_cache_fails_only_what_needs_the_file(path):
    path.parent.write_text("not a folder")
    cache.try_write(path, b"whole")
    assert cache.read(path) == b""
    with pytest.raises(BoxtrailError, match="cannot write"):
        cache.load_or_build(path, load, lambda: b"whole")
