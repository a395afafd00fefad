import itertools

import av
import cv2
import numpy as np
import pytest
from toys import index_shown, numbered_scenes, write_video

import boxtrail
from boxtrail import InputError
from boxtrail.runtime.archive.records import ResultRecord, write_record
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.files.samples import sample_pictures
from boxtrail.runtime.sources.files.video import VideoSource
from boxtrail.runtime.sources.finding.joining import join_sources


def record(folder, suffix="mp4", length=30):
    """Three parts, whose names sort wrongly as text."""
    folder.mkdir()
    scenes, options = numbered_scenes(3 * length), {"movflags": "faststart"} if suffix == "mp4" else None
    return [
        write_video(folder / f"{name}.{suffix}", itertools.islice(scenes, length), container_options=options)
        for name in (8, 9, 10)
    ]


def joined(given, frame_rate=None):
    (place,) = join_sources(given).values()
    return open_source(place, frame_rate)


def read(source, start=0.0):
    return [(f.number, f.time, index_shown(f.picture.bgr(source.shape))) for f in source.frames(start)]


def assert_are(frames, indices, rate=25):
    np.testing.assert_allclose(frames, [(index + 1, index / rate, index) for index in indices], atol=1e-3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "h264"])
def test_numbers_and_times_run_on_from_any_start(tmp_path, suffix):
    record(tmp_path / "door", suffix)
    for rate, first in itertools.product([None, 10], [0, 29, 30, 73]):
        source = joined(tmp_path / "door", rate)
        assert_are(read(source, first / (rate or 25)), range(first, 90), rate or 25)
        assert (source.length, source.damage) == (None if suffix == "h264" else 90, None)


def test_folders_globs_lists_and_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b, c = paths = tuple(path.relative_to(tmp_path) for path in record(tmp_path / "cam", length=1))
    for result in ("tracked.mp4", "other.partial.mp4"):
        (tmp_path / "cam" / result).write_bytes(a.read_bytes())
    write_record(tmp_path / "cam/tracked.mp4", ResultRecord())
    for given, expected in [
        ("cam", {"cam": paths}),
        ("cam/*.mp4", {"cam": paths}),
        ([c, "cam/[89].mp4"], {"cam": (c, a, b)}),
        (["door=cam/", "yard=cam/9.mp4", "cam/8.mp4"], {"door": paths, "yard": (b, a)}),
        ({"door": "cam", "yard": [c, a]}, {"door": paths, "yard": (c, a)}),
    ]:
        assert {name: parts.paths for name, parts in join_sources(given).items()} == expected
    assert join_sources(a) == {"8": a}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no source"),
        (0, "not cameras"),
        ([np.zeros((8, 8, 3), np.uint8)], "or arrays"),
        (["a.mp4", "typo.mp4"], "typo.mp4: there is no such file"),
        (["a.mp4", "."], "no part can be read: a.mp4 is empty"),
        (["a.mp4", "a.jpg"], "is for videos"),
        ("*.avi", "no video matches"),
    ],
)
def test_what_cannot_be_joined(tmp_path, monkeypatch, given, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mp4").touch(), (tmp_path / "a.jpg").touch()
    with pytest.raises(InputError, match=message):
        joined(given)


def test_bad_parts_are_reported_and_shift_nothing(tmp_path):
    _, cut, _ = record(folder := tmp_path / "door")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    (folder / "1.mp4").touch()
    (folder / "9b.mp4").write_text("not a video")
    source = joined(folder)
    frames = read(source)
    assert len(frames) < 90
    assert_are(frames[:35] + frames[-30:], [*range(35), *range(60, 90)])
    assert all(name in source.damage for name in ("1.mp4 is empty", "9.mp4 is damaged", "9b.mp4 is not"))
    assert_are(read(joined(folder), start=3), range(75, 90))
    assert list(sample_pictures(source))


def test_one_file_is_open_at_a_time_and_a_late_start_decodes_little(tmp_path, monkeypatch):
    record(tmp_path / "door", length=80)
    open_now, decoded = set(), []
    real_open, real_close, real_decode = av.open, VideoSource.close, VideoSource._decode

    def open_alone(path, **options):
        assert not open_now
        open_now.add(path)
        return real_open(path, **options)

    monkeypatch.setattr(av, "open", open_alone)
    monkeypatch.setattr(VideoSource, "close", lambda self: (open_now.clear(), real_close(self)))
    monkeypatch.setattr(
        VideoSource, "_decode", lambda self: (decoded.append(1) or f for f in real_decode(self))
    )
    assert_are(read(joined(tmp_path / "door"), start=235 / 25), range(235, 240))
    assert len(decoded) < 50 and not open_now


def test_calibration_samples_every_part(tmp_path):
    record(tmp_path / "door")
    shown = [
        index_shown(picture.bgr(picture.shape)) for picture in sample_pictures(joined(tmp_path / "door"))
    ]
    assert {index // 30 for index in shown} == {0, 1, 2}
    assert 8 <= len(set(shown)) <= 16


def test_ids_and_boxes_survive_a_part_of_another_size(tmp_path, toy_model):
    scenes = list(numbered_scenes(10))
    write_video(tmp_path / "1.mp4", scenes)
    write_video(tmp_path / "2.mp4", [cv2.resize(image, (256, 256)) for image in scenes])
    results = list(boxtrail.track(join_sources(tmp_path), toy_model))
    assert [result.frame for result in results] == list(range(1, 21))
    assert len(results[9].tracks) == 2
    assert results[19].tracks.ids.tolist() == results[9].tracks.ids.tolist()
    np.testing.assert_allclose(results[19].tracks.xyxy, results[9].tracks.xyxy, atol=1)
