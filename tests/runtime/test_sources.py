import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import index_shown, numbered_scenes, write_video

from boxtrail import InputError
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.video_pictures import Orientation, VideoPicture

CONTAINERS = [
    ("mp4", "libx264"),
    ("mkv", "libx264"),
    ("webm", "libvpx-vp9"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("ts", "libx264"),
    ("flv", "libx264"),
]


def read(path, start=0.0):
    source = open_source(path)
    frames = [(f.number, f.time, index_shown(f.picture.bgr(source.shape))) for f in source.frames(start)]
    source.close()
    return frames, source.damage


@pytest.fixture(scope="module", params=CONTAINERS, ids="-".join)
def video(request, tmp_path_factory):
    suffix, codec = request.param
    container = {"mp4": {"movflags": "faststart"}, "mkv": {"cluster_time_limit": "300"}}.get(suffix)
    options = {"g": "10", "crf": "12", "b": "2M", "cpu-used": "8"}
    path = tmp_path_factory.mktemp("video") / f"clip.{suffix}"
    return write_video(path, numbered_scenes(60), codec, options, container)


@pytest.mark.parametrize("start", [0, 0.04, 0.4, 0.77, 1.6, 2.36])
def test_frames_keep_their_numbers_and_times_from_any_start(video, start):
    frames, damage = read(video, start)
    expected = [(index + 1, index / 25, index) for index in range(60) if index / 25 >= start]
    np.testing.assert_allclose(frames, expected, atol=1e-3)
    assert damage is None


@pytest.mark.parametrize("start", [0.3, 0.38, 0.4, 1.15, 1.25])
def test_a_start_inside_an_open_group_of_pictures(tmp_path, start):
    options = {"x264-params": "open-gop=1:keyint=10:bframes=3:b-adapt=0:scenecut=0", "crf": "12"}
    video = write_video(tmp_path / "open.mp4", numbered_scenes(40), options=options)
    assert read(video, start) == ([frame for frame in read(video)[0] if frame[1] >= start], None)


def test_a_cut_off_file_is_read_up_to_the_cut(video, tmp_path):
    data = video.read_bytes()
    cut = tmp_path / video.name
    cut.write_bytes(data[: len(data) * 9 // 10])
    frames, damage = read(cut)
    assert 45 < len(frames) < 60
    assert damage.startswith(f"{cut} is damaged")


def test_reading_goes_on_past_a_hole(video, tmp_path):
    data = bytearray(video.read_bytes())
    middle, length = len(data) // 2, len(data) // 15
    data[middle : middle + length] = bytes(length)
    holed = tmp_path / video.name
    holed.write_bytes(data)
    frames, damage = read(holed)
    assert frames[-1][2] == 59
    assert (np.diff([time for _, time, _ in frames]) > 0).all()
    assert "damaged" in damage


def test_time_goes_on_when_recordings_are_joined(tmp_path):
    video = write_video(tmp_path / "part.ts", numbered_scenes(40))
    video.write_bytes(video.read_bytes() * 2)
    np.testing.assert_allclose([time for _, time, _ in read(video)[0]], np.arange(80) / 25, atol=1e-3)


@given(
    st.tuples(*[st.integers(0, 255)] * 3),
    st.sampled_from(["yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "nv12"]),
    st.sampled_from(["ITU601", "ITU709"]),
    st.sampled_from(["MPEG", "JPEG"]),
)
def test_colour_matrix_and_range_are_honoured(colour, pixel_format, matrix, colour_range):
    frame = av.VideoFrame.from_ndarray(np.full((34, 50, 3), colour, np.uint8), "bgr24").reformat(
        format=pixel_format, dst_colorspace=matrix, dst_color_range=colour_range, threads=1
    )
    picture = VideoPicture(frame, Orientation())
    rgb = np.zeros((20, 30, 3), np.uint8)
    picture.scale_into(rgb, 2, 3, (17, 25))
    assert np.abs(rgb[2:19, 3:28, ::-1] - np.array(colour)).max() <= 4
    assert np.abs(picture.bgr((34, 50)) - np.array(colour)).max() <= 5
    rgb[2:19, 3:28] = 0
    assert not rgb.any()


def test_a_bad_image_keeps_its_number_and_seqinfo_gives_the_rate(tmp_path):
    (folder := tmp_path / "img1").mkdir()
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
    for index, image in enumerate(numbered_scenes(11)):
        cv2.imwrite(folder / f"frame{index + 1}.png", image)
    (folder / "frame2.png").write_bytes(b"")
    (folder / "._frame1.png").write_bytes(b"a macOS resource fork")
    frames, damage = read(folder)
    assert frames == [(index + 1, index / 10, index) for index in range(11) if index != 1]
    assert "frame2.png" in damage


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no frames"),
        (np.zeros((8, 8, 3), np.uint8), "single image"),
        (None, "path or an iterable"),
        ("missing.mp4", "missing.mp4: No such file"),
        ("rtsp://user:secret@127.0.0.1/live", "^[^@]*not a URL$"),
    ],
)
def test_sources_that_cannot_be_used(source, message):
    with pytest.raises(InputError, match=message):
        open_source(source)


def test_a_text_file_is_not_drawn_as_video(tmp_path):
    (path := tmp_path / "tracks.txt").write_text("1,1,10,10,20,20,1,-1,-1,-1\n" * 500)
    with pytest.raises(InputError, match="video"):
        open_source(path)
