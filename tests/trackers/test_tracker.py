"""What holds for every tracker."""

import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import Detections, InputError, Tracker
from boxtrail.trackers.settings import NAMED

ROWS = np.array([[10, 10, 50, 90, 0.9, 2], [200, 10, 250, 90, 0.8, 5]])
every_tracker = pytest.mark.parametrize("name", NAMED)


def shifted(x):
    return ROWS + np.array([x, 0, x, 0, 0, 0])


@every_tracker
def test_tracks_say_where_they_came_from(name):
    tracker = Tracker(name)
    tracker.update(ROWS)
    tracks = tracker.update(np.vstack([np.full(6, np.nan), ROWS[::-1]]))
    assert (tracks.ids.tolist(), tracks.detection_indices.tolist()) == ([1, 2], [2, 1])
    assert (tracks.classes.tolist(), tracks.scores.tolist()) == ([2, 5], pytest.approx([0.9, 0.8]))
    assert tracks.xyxy == pytest.approx(ROWS[:, :4])


@every_tracker
@pytest.mark.parametrize(
    "nothing", [[], np.empty((0, 5)), np.empty(0), SimpleNamespace(xyxy=np.empty((0, 4)))]
)
def test_empty_result_has_the_usual_shapes_and_types(name, nothing):
    tracks = Tracker(name).update(nothing)
    assert (tracks.xyxy.shape, tracks.xyxy.dtype, tracks.ids.dtype) == ((0, 4), np.float32, np.int64)


@every_tracker
@pytest.mark.parametrize("frame_rate", [5, 60])
@pytest.mark.parametrize(("seconds", "expected"), [(1.5, [1, 2]), (2.5, [3, 4])])
def test_empty_frames_age_tracks_in_seconds(name, frame_rate, seconds, expected):
    tracker = Tracker(name, frame_rate, keep_lost=2 if name == "trail" else None)  # it can wait longer
    for rows in [ROWS] * 5 + [[]] * int(seconds * frame_rate) + [ROWS] * 3:
        tracks = tracker.update(rows)
    assert tracks.ids.tolist() == expected


@every_tracker
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 0.1, 0.2, 60, 60.1, 60.2], [3, 4]),  # an outage
        ([0, 0, 0, 0.1, 0.1, 0.2], [1, 2]),
        ([50, 50.1, 0, 50.3, 50.4], [1, 2]),  # one bad time
        ([50, 50.1, 0, 0.1, 0.2], [1, 2]),  # a clock that starts again
        ([None, None, 1e9, None, 1e9 + 0.1], [1, 2]),
    ],
)
def test_awkward_times(name, times, expected):
    tracker = Tracker(name)
    assert [tracker.update(ROWS, time) for time in times][-1].ids.tolist() == expected


@every_tracker
def test_time_lapse_slower_than_the_lifetime_is_tracked(name):
    tracker = Tracker(name)
    results = [tracker.update(ROWS, 10.0 * frame).ids.tolist() for frame in range(8)]
    assert len(results[3]) == 2
    assert results[3:] == [results[3]] * 5


@every_tracker
def test_ids_are_per_tracker_and_numbered_on_confirmation(name):
    for tracker in (Tracker(name), Tracker(name)):
        results = [tracker.update(rows).ids.tolist() for rows in ([], ROWS[:1], [], ROWS[1:], ROWS[1:])]
        assert results == [[], [], [], [], [1]]


@every_tracker
def test_a_pickled_tracker_carries_on(name):
    tracker = Tracker(name)
    tracker.update(ROWS)
    copy = pickle.loads(pickle.dumps(tracker))
    assert copy.update(shifted(3)).xyxy.tolist() == tracker.update(shifted(3)).xyxy.tolist() != []


BAD_ROWS = [
    *(
        [*ROWS[0, :column], bad, *ROWS[0, column + 1 :]]
        for column in range(6)
        for bad in (np.nan, np.inf, -np.inf)
    ),
    [50, 90, 10, 10, 0.99, 0],
    [10, 10, 10, 90, 0.99, 0],
    [10, 10, 50, 10, 0.99, 0],
    [-1e300, -1e300, 1e300, 1e300, 0.99, 0],
]


@every_tracker
def test_bad_boxes_change_nothing(name):
    clean, dirty = Tracker(name), Tracker(name)
    for frame in range(10):
        expected, tracks = clean.update(shifted(frame)), dirty.update(np.vstack([shifted(frame), BAD_ROWS]))
        assert (tracks.ids.tolist(), tracks.xyxy.tolist()) == ([1, 2], expected.xyxy.tolist())


wild = st.one_of(st.floats(), st.floats(0, 100), st.sampled_from([0.0, 1e-300, 1e-20, 0.9, 1.0, 50.0, 1e8]))
wild_frames = st.lists(st.tuples(st.lists(st.tuples(*[wild] * 6), max_size=6), st.integers(1, 4)), max_size=5)


@every_tracker
@given(frames=wild_frames, step=st.sampled_from([1e-300, 1e-9, 0.03, 1e6, 1e200]))
def test_no_input_poisons_the_state(name, frames, step):
    tracker = Tracker(name)
    for frame, rows in enumerate(rows for rows, repeats in frames for _ in range(repeats)):
        tracks = tracker.update(rows, frame * step)
        assert np.isfinite(tracks.xyxy).all()
        assert len(set(tracks.ids)) == len(set(tracks.detection_indices)) == len(tracks)
    for rows in [[]] * 70 + [ROWS] * 4:
        tracks = tracker.update(rows)
    assert tracks.xyxy == pytest.approx(ROWS[:, :4])


@every_tracker
def test_result_does_not_depend_on_the_unit_of_length(name):
    pixels, normalised = Tracker(name), Tracker(name)
    for frame in range(10):
        expected = pixels.update(shifted(4 * frame))
        tracks = normalised.update(shifted(4 * frame) / (1024, 1024, 1024, 1024, 1, 1))
        assert tracks.xyxy * 1024 == pytest.approx(expected.xyxy)


@every_tracker
def test_a_growing_crowd_keeps_its_ids_and_earlier_results(name):
    corners = 50.0 * np.argwhere(np.ones((60, 50)))
    rows = np.column_stack([corners, corners + 40, np.full(len(corners), 0.9)])
    tracker = Tracker(name)
    results = [tracker.update(rows[:count]) for count in (10, 100, 100, 3000, 3000, 3000)]
    for tracks, count in zip(results, (10, 10, 100, 100, 3000, 3000), strict=True):
        assert tracks.ids.tolist() == list(range(1, count + 1))
        assert np.allclose(tracks.xyxy, rows[:count, :4])


@every_tracker
def test_a_track_picks_the_best_of_a_heap_of_boxes(name):
    tracker = Tracker(name)
    tracker.update(ROWS[:1])
    offsets = np.random.default_rng(0).permutation(200)
    tracks = tracker.update([shifted(offset / 20)[0] for offset in offsets])
    assert offsets[tracks.detection_indices].tolist() == [0]


@every_tracker
def test_a_million_frames_leave_memory_and_work_flat(name):
    """An update's work follows the number of tracks held, so that stands in for its time."""
    frames = [shifted(500 * (frame // 20) + frame) for frame in range(200)]
    tracker = Tracker(name)

    def run(count):
        for _ in range(count // len(frames)):
            for rows in frames:
                tracks = tracker.update(rows)
        return tracks

    run(1000)
    held, capacity = tracker._work.scene["track_count"][0], len(tracker._work.tracks)
    run(989_000)
    tracemalloc.start()
    tracks = run(10_000)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert tracks.ids.tolist() == [99_999, 100_000]
    assert (tracker._work.scene["track_count"][0], len(tracker._work.tracks)) == (held, capacity)
    assert grown < 300_000


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


SINGLE = ROWS.astype(np.float32)
FORMS = {
    "list": ROWS.tolist(),
    "float32": SINGLE,
    "big-endian": ROWS.astype(">f8"),
    "column-major": np.asfortranarray(ROWS),
    "read-only": read_only(ROWS),
    "ours, strided": Detections(SINGLE[:, :4], SINGLE[:, 4], ROWS[:, 5].astype(np.int64)),
    "ours, other types": Detections(
        ROWS[:, :4].astype(int), ROWS[:, 4].tolist(), ROWS[:, 5].astype(np.int32)
    ),
}


def assert_is_rows(tracks):
    assert np.column_stack([tracks.xyxy, tracks.scores, tracks.classes]) == pytest.approx(ROWS)


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_detections(form):
    assert_is_rows(Tracker().update(FORMS[form]))


def test_ultralytics_boxes():
    import torch
    from ultralytics.engine.results import Boxes, Results

    for data in (SINGLE, torch.tensor(SINGLE, requires_grad=True)):
        assert_is_rows(Tracker().update(Boxes(data, (480, 640))))
    assert_is_rows(Tracker().update(Boxes(np.insert(SINGLE, 4, 77, axis=1), (480, 640))))  # with its own ids
    with pytest.raises(InputError, match=r"pass its \.boxes"):
        Tracker().update(Results(np.zeros((480, 640, 3), np.uint8), "", {}, torch.tensor(SINGLE)))


def test_supervision_detections():
    import supervision

    assert_is_rows(
        Tracker().update(
            supervision.Detections(ROWS[:, :4], confidence=ROWS[:, 4], class_id=np.array([2, 5]))
        )
    )
    assert len(Tracker().update(supervision.Detections.empty())) == 0
    tracks = Tracker().update(supervision.Detections(ROWS[:, :4]))
    assert (tracks.scores.tolist(), tracks.classes.tolist()) == ([1, 1], [0, 0])


def test_rows_without_classes():
    assert Tracker().update(ROWS[:, :5]).classes.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detections": None}, "array of numbers"),
        ({"detections": [["a"] * 5]}, "array of numbers"),
        ({"detections": [[1, 2, 3, 4, 1], [1, 2]]}, "one length"),
        ({"detections": ROWS[0]}, r"not shape \(6,\)"),
        ({"detections": ROWS[:, :4]}, r"not shape \(2, 4\)"),
        ({"detections": ROWS[None]}, r"not shape \(1, 2, 6\)"),
        ({"detections": Detections(SINGLE[:, :4], SINGLE[:1, 4], np.zeros(2, np.int64))}, "scores of shape"),
        ({"detections": Detections(SINGLE[:, :4], SINGLE[:, 4], np.zeros(1, np.int64))}, "classes of shape"),
        ({"detections": Detections(SINGLE[:, :3], SINGLE[:, 4], np.zeros(2, np.int64))}, r"shape \(n, 4\)"),
        ({"detections": SimpleNamespace(xyxy=ROWS[:, :4], xywhr=None)}, "oriented"),
        ({"time": np.nan}, "finite number of seconds"),
        ({"time": np.zeros((4, 4, 3))}, "finite number of seconds, not ndarray$"),
        ({"motion": np.eye(3)}, "2x3"),
        ({"motion": np.zeros((2, 3))}, "invertible"),
        ({"motion": [[1, 0, np.nan], [0, 1, 0]]}, "finite"),
        ({"image": "frame.jpg"}, "NumPy array"),
        ({"image": np.zeros((8, 8, 3))}, "uint8"),
        ({"image": np.zeros((3, 8, 8), np.uint8)}, "BGR"),
        ({"embeddings": np.ones((3, 4))}, "one row for each"),
        ({"embeddings": np.ones((2, 5))}, "earlier ones had 4"),
    ],
)
def test_bad_argument_is_named_and_harms_nothing(arguments, message):
    tracker = Tracker()
    tracker.update(ROWS, embeddings=np.eye(2, 4))
    with pytest.raises(InputError, match=message):
        tracker.update(**{"detections": ROWS, **arguments})
    assert_is_rows(tracker.update(ROWS))


@pytest.mark.parametrize("frame_rate", [0, -1, np.nan, np.inf, "30", None])
def test_bad_frame_rate(frame_rate):
    with pytest.raises(InputError, match="frame_rate"):
        Tracker(frame_rate=frame_rate)


@pytest.mark.parametrize(("name", "expected"), [("trail", [1, 2]), ("botsort", [1, 2]), ("bytetrack", [])])
def test_given_motion_carries_tracks_along(name, expected):
    tracker = Tracker(name)
    tracker.update(ROWS)
    zoomed = shifted(500) * (2, 2, 2, 2, 1, 1)
    assert tracker.update(zoomed, motion=[[2, 0, 1000], [0, 2, 0]]).ids.tolist() == expected
    assert tracker.compensates_motion == bool(expected)


@pytest.mark.parametrize("name", ["trail", "botsort"])
def test_appearance_tells_apart_two_who_changed_places(name):
    pair = np.array([[100, 0, 200, 200, 0.7], [150, 0, 218, 200, 0.7]])
    embeddings = np.array([[3.0, 0, 0], [0, 0.2, 0]])

    def rows_after_swap(first, then):
        tracker = Tracker(name)
        tracker.update(np.vstack([ROWS[0, :5], pair[0]]), embeddings=np.vstack([[0, 0, 1], first[0]]))
        for _ in range(70):  # the first track ends, so the others move down
            tracker.update(pair, embeddings=first)
        tracks = tracker.update([[122, 0, 222, 200, 0.7], [128, 0, 228, 200, 0.7]], embeddings=then)
        return tracks.detection_indices.tolist()

    assert rows_after_swap(embeddings, embeddings) == [0, 1]
    assert rows_after_swap(embeddings, embeddings[::-1]) == [1, 0]
    assert rows_after_swap(embeddings, np.full((2, 3), np.nan)) == rows_after_swap(embeddings, None) == [0, 1]
