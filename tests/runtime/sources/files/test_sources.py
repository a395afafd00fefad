import os

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import index_shown, numbered_scenes, write_video

from boxtrail import InputError
from boxtrail.runtime.frames.video_pictures import Orientation, VideoPicture
from boxtrail.runtime.sources import open_source

CONTAINERS = [
    ("mp4", "libx264"),
    ("mkv", "libx264"),
    ("webm", "libvpx-vp9"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("ts", "libx264"),
    ("flv", "libx264"),
]


def read(path, start=0.0, frame_rate=None):
    source = open_source(path, frame_rate)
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


@pytest.mark.parametrize("start", [0, 0.1, 2.1, 4.5, 5.9])
def test_a_given_frame_rate_replaces_the_timing_of_any_file(video, start):
    expected = [(index + 1, index / 10, index) for index in range(60) if index / 10 >= start]
    assert read(video, start, frame_rate=10) == (expected, None)
    assert open_source(video, 10).length == open_source(video).length


def with_hole(video, folder, start, end):
    """Zeroes that share of the file."""
    data = np.fromfile(video, np.uint8)
    data[int(start * len(data)) : int(end * len(data))] = 0
    data.tofile(holed := folder / f"holed{video.suffix}")
    return holed


@pytest.mark.parametrize("hole", [(0.2, 0.27), (0.3, 0.55), (0.5, 0.57), (0.62, 0.7)])
def test_frames_keep_their_numbers_past_a_hole(video, tmp_path, hole):
    holed = with_hole(video, tmp_path, *hole)
    frames, damage = read(holed)
    assert "damaged" in damage
    assert len(frames) < 60
    np.testing.assert_allclose(frames[-9:], [(n, (n - 1) / 25, n - 1) for n in range(52, 61)], atol=1e-3)
    assert (np.diff(frames, axis=0)[:, :2] > 0).all()
    assert read(holed, start=2.1)[0] == frames[-7:]
    assert read(holed, start=5.3, frame_rate=10)[0] == [(n, (n - 1) / 10, n - 1) for n in range(54, 61)]


def test_frames_keep_their_numbers_when_the_opening_is_lost(tmp_path):
    video = write_video(tmp_path / "a.mov", numbered_scenes(30), "mjpeg", pix_fmt="yuvj420p")
    frames, damage = read(
        with_hole(video, tmp_path, (video.read_bytes().index(b"mdat") + 8) / video.stat().st_size, 0.2)
    )
    assert damage and frames[0][0] > 3
    np.testing.assert_allclose(frames[1:], [(index + 1, index / 25, index) for *_, index in frames[1:]])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_a_pause_skips_no_numbers_even_after_a_hole(tmp_path, suffix):
    whole = write_video(tmp_path / "whole.mp4", numbered_scenes(60), options={"g": "10", "crf": "12"})
    options = {"mp4": {"movflags": "faststart"}, "mkv": {"cluster_time_limit": "300"}}.get(suffix)
    with (
        av.open(whole) as source,
        av.open(paused := tmp_path / f"a.{suffix}", "w", options=options) as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(filter(lambda packet: packet.size, source.demux())):
            pause = round(3 / packet.time_base) * (index >= 50)
            packet.pts, packet.dts, packet.stream = packet.pts + pause, packet.dts + pause, stream
            target.mux(packet)
    frames, damage = read(paused)
    assert ([number for number, *_ in frames], damage) == (list(range(1, 61)), None)
    assert frames[-1][1] == pytest.approx(3 + 59 / 25)
    assert read(with_hole(paused, tmp_path, 0.25, 0.4))[0][-15:] == frames[-15:]


@pytest.mark.parametrize(
    ("suffix", "codec", "options", "is_guess"),
    [
        ("h264", "libx264", None, False),
        ("hevc", "libx265", {"x265-params": "log-level=0:vui-timing-info=0"}, True),
        ("mjpeg", "mjpeg", None, True),
    ],
)
def test_a_bare_stream_says_when_its_rate_is_a_guess(tmp_path, caplog, suffix, codec, options, is_guess):
    video = write_video(tmp_path / f"a.{suffix}", numbered_scenes(8), codec, options, pix_fmt="yuvj420p")
    assert read(video, frame_rate=10)[0] == [(index + 1, index / 10, index) for index in range(8)]
    assert not caplog.text
    read(video), read(video)
    assert caplog.text.count("25 FPS is a guess; set it with --frame-rate") == is_guess


def test_a_hole_that_the_continuity_counter_misses_is_reported(tmp_path):
    video = write_video(tmp_path / "clip.ts", numbered_scenes(60), options={"g": "10", "crf": "12"})
    packets = np.fromfile(video, np.uint8).reshape(-1, 188)
    of_video = np.flatnonzero((packets[:, 1] & 0x1F == 1) & (packets[:, 2] == 0))
    starts = of_video[packets[of_video, 1] & 0x40 > 0]
    counters = packets[starts, 3] & 0xF
    first, last = next((a, b) for a in range(11, 50) for b in range(a + 1, 50) if counters[a] == counters[b])
    packets[starts[first] : starts[last]] = 0
    packets.tofile(video)
    frames, damage = read(video)
    assert len(frames) < 60 and "damaged" in damage


@pytest.mark.parametrize("suffix", ["ts", "m2ts"])
def test_a_pause_in_a_transport_stream_is_no_damage(tmp_path, suffix):
    whole, paused = write_video(tmp_path / "whole.mp4", numbered_scenes(30)), tmp_path / f"paused.{suffix}"
    with av.open(whole) as source, av.open(paused, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.pts, packet.dts, packet.stream = 3 * packet.pts, 3 * packet.dts, stream
            target.mux(packet)
    frames, damage = read(paused)
    assert (len(frames), damage) == (30, None)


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


def frames_and_damage(path):
    source = open_source(path)
    return [
        (index_shown(frame.picture.bgr(source.shape)), frame.time) for frame in source.frames()
    ], source.damage


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.avi", "libx264"),
        ("a.avi", "mjpeg"),
    ],
)
def test_frames_keep_their_numbers_where_bytes_were_removed(tmp_path, name, codec):
    container = None if name == "a.avi" else {"cluster_time_limit": "300"}
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    path = write_video(tmp_path / name, numbered_scenes(150), codec, None, container, pix_fmt=pixels)
    whole, ending, random = path.read_bytes(), read(path)[0][-9:], np.random.default_rng(0)
    for trial in range(20):
        data = bytearray(whole)
        for earliest in (0.55, 0.3)[: 1 + trial % 2]:
            start = int(len(whole) * random.uniform(earliest, earliest + 0.1))
            del data[start : start + int(len(whole) * random.uniform(0.02, 0.08))]
        path.write_bytes(data)
        frames, damage = read(path)
        assert damage
        np.testing.assert_allclose(frames[-9:], ending, atol=1e-3, err_msg=f"trial {trial}")


def test_a_pause_skips_no_numbers_in_a_cut_off_matroska_file_with_sound(tmp_path):
    with av.open(path := tmp_path / "a.mkv", "w", options={"cluster_time_limit": "300"}) as container:
        video = container.add_stream("mpeg4", 25, width=64, height=64)
        sound = container.add_stream("mp2", 32000, layout="mono")
        for index, image in enumerate(numbered_scenes(100)):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = index + 2 * (index // 7)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1280), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 32000, 1280 * index
            container.mux([*video.encode(frame), *sound.encode(silence)])
    os.truncate(path, path.stat().st_size * 9 // 10)
    numbers = [frame.number for frame in open_source(path).frames()]
    assert len(numbers) > 50 and numbers == list(range(1, len(numbers) + 1))


def test_a_hole_in_an_avi_is_reported_and_shifts_no_time(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered_scenes(100), "mjpeg", pix_fmt="yuvj420p")
    data = bytearray(path.read_bytes())
    start, end = (data.index(b"00dc", share * len(data) // 10) for share in (4, 6))
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    frames, damage = frames_and_damage(path)
    assert "cannot be read" in damage
    assert 50 < len(frames) < 90
    assert [time for _, time in frames] == pytest.approx([index / 25 for index, _ in frames])


@pytest.mark.parametrize("second_pid", ["256", "481"])
def test_joined_transport_streams_are_whole_and_a_cut_one_is_not(tmp_path, second_pid):
    first = write_video(tmp_path / "a.ts", numbered_scenes(50))
    second = write_video(
        tmp_path / "b.ts", numbered_scenes(50), container_options={"mpegts_start_pid": second_pid}
    )
    first.write_bytes(first.read_bytes() + second.read_bytes())
    frames, damage = frames_and_damage(first)
    assert (len(frames), damage) == (100, None)
    second.write_bytes(second.read_bytes()[:-100])
    assert frames_and_damage(second)[1]


def test_a_preview_track_is_passed_over(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = {side: container.add_stream("ffv1", 25, width=side, height=side) for side in (32, 128)}
        for stream in streams.values():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(next(numbered_scenes(1)), "bgr24")))
    assert open_source(tmp_path / "a.mkv").shape == (128, 128)


def test_an_animated_image_is_not_taken_for_one_frame(tmp_path):
    first, *others = map(Image.fromarray, numbered_scenes(3))
    first.save(tmp_path / "a.png", save_all=True, append_images=others)
    with pytest.raises(InputError, match="several pictures"):
        open_source(tmp_path / "a.png")
