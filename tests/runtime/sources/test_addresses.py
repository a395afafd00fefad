from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import InputError
from boxtrail.runtime.sources.address import parse_address
from boxtrail.runtime.sources.finding.naming import name_sources


@pytest.mark.parametrize(
    ("typed", "opened"),
    [
        (" RTSP://cam:554/live\n", "rtsp://cam:554/live"),
        ("rtsp://me:p@ss@cam/live", "rtsp://me:p%40ss@cam/live"),
        ("rtsp://me:p%40ss@cam/live", "rtsp://me:p%40ss@cam/live"),
        ("rtsp://me:a/b#c?@cam/live", "rtsp://me:a%2Fb%23c%3F@cam/live"),
        ("http://cam:88/video?user=me&pwd=p@ss", "http://cam:88/video?user=me&pwd=p@ss"),
        ("rtsp://[::1]:554", "rtsp://[::1]:554"),
        ("rtsp://me:${SECRET}@${HOST}/live", "rtsp://me:a%2F%2540%40@cam:554/live"),
        ("${WHOLE}", "rtmp://cam/app/key"),
        ("${WHOLE}/2?via=${HOST}", "rtmp://cam/app/key/2?via=cam:554"),
    ],
)
def test_urls_as_people_type_them(monkeypatch, typed, opened):
    for name, value in {"SECRET": "a/%40@", "HOST": "cam:554", "WHOLE": "rtmp://cam/app/key"}.items():
        monkeypatch.setenv(name, value)
    address = parse_address(typed)
    assert (address.target, address.is_webcam) == (opened, False)
    assert address.label == f"{urlsplit(opened).scheme}://{urlsplit(opened).netloc.rpartition('@')[2]}"


@given(st.text("Zq7:/?#@ é[]&", min_size=1, max_size=8))
def test_any_password_is_understood_or_refused_and_never_shown(password):
    try:
        ((name, address),) = name_sources(f"rtsp://me:{password}@cam/live?token=Zq").items()
    except InputError as error:
        assert "%2F" in str(error)
        return
    assert (name, address.label) == ("cam", "rtsp://cam")
    assert unquote(urlsplit(address.target).password) == password
    assert "Zq" not in repr(address)


@pytest.mark.parametrize(
    "typed",
    [
        "rtps://me:hunter2@cam/live",
        "rtsp:/me:hunter2@cam/live",
        "rtsp//cam/hunter2",
        "me:hunter2@cam/live",
        "cam/video?pwd=hunter2",
        "cam:7447/hunter2",
        "127.0.0.1/live/hunter2",
        "rtsp://me:hunter2",
        "rtsp://me:x@hunter2/y@cam/live",
        "rtsp://me:hunter2@${NOT_SET_ANYWHERE}/live",
        "door=rtsp:me:hunter2@cam",
    ],
)
def test_a_mistyped_url_is_not_repeated(typed):
    with pytest.raises(InputError) as error:
        name_sources(typed)
    assert "hunter2" not in str(error.value)


def test_default_names_never_collide():
    sources = ["a/video.mp4", "b/Video.mp4", "video-2=c.mp4", "rtsp://cam/1", "rtsp://cam/2?a=b", "0", 1]
    assert list(name_sources(sources)) == [
        "video",
        "Video-3",
        "video-2",
        "cam",
        "cam-2",
        "webcam0",
        "webcam1",
    ]
    with pytest.raises(InputError, match="two sources are named"):
        name_sources(["door=0", "Door=1"])


def test_a_file_that_exists_is_no_webcam_and_has_no_name_in_front(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("001", "fps=30.mp4"):
        Path(name).touch()
    assert list(name_sources(["001", "fps=30.mp4"]).values()) == [Path("001"), Path("fps=30.mp4")]
