from dataclasses import replace

import pytest
from rival_trackers import ultralytics_file

from boxtrail import InputError, Tracker
from boxtrail.trackers.settings import NAMED, load_settings

ROW = [10, 10, 50, 90]


@pytest.fixture
def write(tmp_path):
    def to_file(text, encoding="utf-8"):
        (tmp_path / "tracker.yaml").write_text(text, encoding)
        return tmp_path / "tracker.yaml"

    return to_file


@pytest.mark.parametrize("name", ["bytetrack", "botsort"])
def test_ultralytics_own_files(name):
    loaded = load_settings(str(ultralytics_file(name)))
    assert loaded.min_similarity == pytest.approx(0.2)
    assert replace(loaded, min_similarity=0.2) == replace(NAMED[name], counts_updates=True, lifetime=30)


@pytest.mark.parametrize(("missed", "expected"), [(5, [1]), (6, [2])])
@pytest.mark.parametrize("seconds", [0.001, 100])
def test_buffer_counts_updates(write, missed, expected, seconds):
    tracker = Tracker(write("tracker_type: bytetrack\ntrack_buffer: 5"))
    seen = [[*ROW, 0.9]]
    for frame, rows in enumerate([seen] * 2 + [[]] * missed + [seen] * 2):
        tracks = tracker.update(rows, frame * seconds)
    assert tracks.ids.tolist() == expected


@pytest.mark.parametrize(
    ("line", "frames"),
    [
        ("new_track_thresh: 0.7", [(0, 0.6), (0, 0.6)]),
        ("track_high_thresh: 0.7", [(0, 0.9), (16, 0.6)]),
        ("track_low_thresh: 0.2", [(0, 0.9), (0, 0.15)]),
        ("match_thresh: 0.5", [(0, 0.9), (16, 0.9)]),
        ("fuse_score: no", [(0, 0.9), (16, 0.3)]),
    ],
)
def test_each_key_has_its_effect(write, line, frames):
    def is_tracked(text):
        tracker = Tracker(write(text))
        return len([tracker.update([[10 + x, 10, 50 + x, 90, score]]) for x, score in frames][-1]) == 1

    assert is_tracked("tracker_type: botsort") != line.startswith("fuse")
    assert is_tracked(f"tracker_type: botsort\n{line}") == line.startswith("fuse")


@pytest.mark.parametrize("typed", ["0.3", ".30", "3e-1", "'0.3'", "0.3  # raised"])
def test_numbers_as_people_type_them(write, typed):
    assert load_settings(write(f"tracker_type: bytetrack\nnew_track_thresh: {typed}")).new_score == 0.3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("none", ["none", "None", "null", ""])
def test_camera_motion_can_be_switched_off(write, encoding, none):
    assert not Tracker(
        write(f"tracker_type: botsort # é\r\ngmc_method: {none}\r\n", encoding)
    ).compensates_motion


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("a: [", "not valid YAML"),
        ("a: !!python/name:os.getcwd", "not valid YAML"),
        ("#" * 70_000, "larger than 64 KiB"),
        ("track_buffer: 3", "tracker_type must be bytetrack or botsort"),
        ("tracker_type: ocsort", "not 'ocsort'"),
        ("tracker_type: bytetrack\ntrack_bufer: 3", "did you mean 'track_buffer'"),
        ("tracker_type: botsort\ncmc_method: none", "did you mean 'gmc_method'"),
        ("tracker_type: bytetrack\nmatch_thresh: 80", "from 0 to 1, not 80"),
        ("tracker_type: bytetrack\nmatch_thresh: 0,8", "from 0 to 1, not '0,8'"),
        ("tracker_type: bytetrack\nmatch_thresh: .nan", "from 0 to 1"),
        ("tracker_type: bytetrack\ntrack_buffer: -1", "a number from 0, not -1"),
        ("tracker_type: bytetrack\nfuse_score: maybe", "true or false"),
        ("tracker_type: botsort\ngmc_method: surf", "one of sparseOptFlow, orb, sift, ecc, none"),
    ],
    ids=lambda value: value[:50],
)
def test_bad_file_is_refused_in_one_line(write, text, message):
    with pytest.raises(InputError, match=message) as caught:
        Tracker(write(text))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sort", "choose trail, botsort, bytetrack"),
        (None, "unknown"),
        ("nowhere/botsort.yaml", "pass botsort"),
    ],
)
def test_unknown_tracker(name, message):
    with pytest.raises(InputError, match=message):
        Tracker(name)


@pytest.mark.parametrize(
    ("name", "lines", "warning"),
    [
        (
            "bytetrack",
            "gmc_method: orb\nappearance_thresh: 0.3",
            "bytetrack: 'gmc_method', 'appearance_thresh'",
        ),
        ("bytetrack", "with_reid: true\nmodel: auto", "no effect on bytetrack: 'with_reid', 'model'"),
        ("bytetrack", "min_box_area: 10\nmot20: no\nframe_rate: 25", "'min_box_area', 'mot20', 'frame_rate'"),
        ("botsort", "match_thresh_second: 0.7\nreid: {weights: [a]}", "'match_thresh_second', 'reid'"),
        ("botsort", "with_reid: true\nmodel: osnet.pt", "with_reid and model have no effect"),
        ("botsort", "gmc_method: orb", "orb runs as sparseOptFlow"),
        ("botsort", "gmc_method: ecc", "ecc runs as sparseOptFlow"),
        ("botsort", "fuse_score: 1\ntrack_buffer: 30.5", ""),
    ],
)
def test_what_ultralytics_accepts_runs_and_idle_keys_are_named_once(write, caplog, name, lines, warning):
    path = write(f"{ultralytics_file(name).read_text('utf-8')}\n{lines}")
    assert load_settings(path) == load_settings(ultralytics_file(name))
    assert Tracker(path).update([[*ROW, 0.9]]).ids.tolist() == [1]
    assert len(caplog.messages) == bool(warning)
    assert warning in caplog.text
