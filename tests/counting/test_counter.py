import gc
import tracemalloc
from dataclasses import astuple

import counting
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorded import load

from boxtrail import Counter, InputError, Tracker, Tracks
from boxtrail.counting.borders import outside, pack
from boxtrail.counting.regions import CountingRules
from boxtrail.formats.tables import BoxTable

LINE, SQUARE = "100,0,100,200", "100,100,200,100,200,200,100,200"
UNSEEN = None


def tracks_at(points, label=0):
    """Boxes of 40x80, so the margin is 6 px, whose bottom centres are the points. `points` is by id."""
    xyxy = np.float32([(x - 20, y - 80, x + 20, y) for x, y in points.values()]).reshape(-1, 4)
    ids = np.array(list(points), np.int64)
    return Tracks(xyxy, ids, np.ones(len(ids), np.float32), np.full(len(ids), label), ids)


def walk(counter, path, labels=None):
    """One track at ten frames a second. A bare number is an x at y=150. Returns its events and object."""
    updates = []
    for index, point in enumerate(path):
        points = {} if point is UNSEEN else {1: point if isinstance(point, tuple) else (point, 150)}
        updates.append(counter.update(tracks_at(points, labels[index] if labels else 0), index / 10))
    updates.append(counter.finish())
    return [event for each in updates for event in each.events], [
        seen for each in updates for seen in each.objects
    ]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([80, 120], [(2, "right")]),
        ([120, 80, 120], [(2, "left"), (3, "right")]),
        ([80, 100, 100, 120], [(4, "right")]),
        ([80, 103, 97, 104, 80], []),
        ([80, 103, 97, 104, 120], [(4, "right")]),
        ([97, 103, 96, 104], []),
        ([97, 103, 96, 104, 120], []),
        ([80, 103, 97, 104], []),
        ([98, 102, 120], [(2, "right")]),
        ([80, 98, 102], [(3, "right")]),
        ([100, 120], []),
        ([80, *[UNSEEN] * 50, 120], [(52, "right")]),
        ([(80, 250), (120, 250)], []),
        ([(80, 250), (120, 250), (120, 150), (80, 150)], [(4, "left")]),
        ([(80, 150), (120, 450)], []),
        ([(80, 201), (120, 201)], [(2, "right")]),
        ([(80, 205), (120, 205)], []),
        ([80, 101, 99, *[103] * 20], []),
        ([80, 101, 99, *[103] * 21], [(4, "right")]),
        ([80, *[103] * 21, 80], [(2, "right"), (23, "left")]),
        ([80, *([103] * 30 + [97] * 30) * 3], [(2, "right")]),
        ([*([103] * 30 + [97] * 30) * 3], []),
        ([80, 103, *[UNSEEN] * 25, 103, 80], []),
        ([80, 103, *[UNSEEN] * 40, 97, *[UNSEEN] * 40, 103], [(2, "right")]),
        ([80, np.nan, 120], [(3, "right")]),
    ],
)
def test_crossings_of_a_line(path, expected):
    for line in (LINE, "100,200,100,0"):
        counter = Counter(line)
        events, _ = walk(counter, path)
        assert [(event.frame, event.direction) for event in events] == expected
        directions = [direction for _, direction in expected]
        assert counter.counts == {"line1": {way: directions.count(way) for way in ("left", "right")}}


@pytest.mark.parametrize(
    ("line", "anchor", "expected"),
    [
        ("0,140,200,160", "bottom", {"up": 0, "down": 1}),
        ("200,140,0,160", "bottom", {"up": 0, "down": 1}),
        ("0,150,200,150", "center", {"up": 0, "down": 0}),
        ("0,110,200,110", "centre", {"up": 0, "down": 1}),
        ("0,70,200,70", "top-center", {"up": 0, "down": 1}),
        ("0,50,200,250", "bottom", {"left": 1, "right": 0}),
    ],
)
def test_directions_and_anchors(line, anchor, expected):
    counter = Counter(line, anchor=anchor)
    walk(counter, [(100, 130), (100, 170)])
    assert counter.counts["line1"] == expected


def test_a_zone_has_entries_exits_and_dwell():
    counter = Counter(zones=SQUARE)
    events, (seen,) = walk(counter, [80, 103, 97, 110, 150, 150, 190, 220, 150, 150])
    assert [(event.frame, event.direction) for event in events] == [(4, "enter"), (8, "exit"), (9, "enter")]
    assert [event.dwell for event in events] == [None, pytest.approx(0.4), None]
    figures = {"entries": 2, "exits": 1, "occupancy": 1, "peak": 1, "visits": 2, "mean_dwell": 0.25}
    assert counter.counts == {"zone1": figures}
    assert seen.dwell == {"zone1": pytest.approx(0.5)}


def test_a_track_that_appears_in_a_zone_is_a_visit_and_occupies_it_until_it_is_gone():
    counter = Counter(zones=SQUARE)
    frames = [{1: (150, 150)}] * 5 + [{1: (150, 150), 2: (120, 120)}] + [{}] * 40
    snapshots = [counter.update(tracks_at(points), index / 10).counts for index, points in enumerate(frames)]
    assert [counts["zone1"]["occupancy"] for counts in snapshots[3:13]] == [1, 1, 2, 2, 2, 2, 2, 2, 0, 0]
    figures = {"entries": 0, "exits": 0, "occupancy": 0, "peak": 2, "visits": 2, "mean_dwell": 0.25}
    assert snapshots[-1] == {"zone1": figures}


@pytest.mark.parametrize(("start", "stop", "occupancy"), [(50, 104, 1), (150, 96, 0)])
def test_a_track_that_stops_beside_a_border_occupies_the_side_that_it_is_on(start, stop, occupancy):
    counter = Counter(zones=SQUARE)
    walk(counter, [start, *[stop] * 25])
    assert counter.counts["zone1"]["occupancy"] == occupancy


NOTCHED = "0,0,300,0,300,300,200,300,200,100,100,100,100,300,0,300"


@pytest.mark.parametrize(
    ("zone", "path", "expected"),
    [
        (SQUARE, [50, 250], [("enter", None), ("exit", 0.05)]),
        (SQUARE, [50, *[UNSEEN] * 19, 250], [("enter", None), ("exit", 1)]),
        (SQUARE, [(50, 50), (250, 250)], [("enter", None), ("exit", 0.05)]),
        (SQUARE, [(50, 90), (250, 90)], []),
        (SQUARE, [(50, 153), (153, 50)], []),
        (SQUARE, [-200, 80], []),
        (SQUARE, [220, 500], []),
        (NOTCHED, [50, 250], [("exit", 0.1), ("enter", None)]),
        (NOTCHED, [(150, 400), 150], []),
    ],
)
def test_a_step_right_through_a_zone_enters_and_leaves_it(zone, path, expected):
    events, _ = walk(Counter(zones=zone), path)
    assert [(event.direction, event.dwell and round(event.dwell, 6)) for event in events] == expected


@given(st.integers(0, 10_000))
def test_a_long_step_past_a_convex_zone_counts_as_its_short_steps_do(seed):
    start, end = np.random.default_rng(seed).uniform(0, 300, (2, 2)).round()
    long, short = (Counter(zones="100.3,90.1,210.7,120.2,140.9,220.4", margin=0) for _ in "12")
    events, _ = walk(long, [tuple(start), tuple(end)])
    expected, _ = walk(short, list(map(tuple, np.linspace(start, end, 200))))
    is_graze = len(events) == 2 and events[1].dwell < 0.1 / 100
    assert is_graze or [event.direction for event in events] == [event.direction for event in expected]


def test_lines_that_meet_share_no_crossing():
    counter = Counter({"near": "100,0,100,149", "far": "100,149,100,300"})
    events, _ = walk(counter, [80, 120])
    assert [event.name for event in events] == ["far"]


def test_a_zone_narrower_than_the_margin_can_be_entered():
    events, _ = walk(Counter(zones="100,0,108,0,108,200,100,200"), [80, 104, 130])
    assert [event.direction for event in events] == ["enter", "exit"]


@given(st.integers(0, 10_000))
def test_inside_means_what_it_does_to_opencv(seed):
    random = np.random.default_rng(seed)
    angles = (np.arange(9) + random.random(9)) * 2 * np.pi / 9
    corners = np.rint(random.uniform(8, 20, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)]))
    points = random.integers(-20, 20, (200, 2)).astype(float)
    expected = [
        cv2.pointPolygonTest(corners.astype(np.float32), point, False) < 0 for point in points.tolist()
    ]
    assert (
        outside(
            np.hstack([points, points]), (0.5, 1.0), pack(CountingRules.read(zones=corners).regions)
        ).tolist()
        == expected
    )


@pytest.mark.parametrize("labels", [[7, 7, 7, 2, 2, 2, 2], [2, 2, 7, 7, 2, 2, 7], [1, 3, 4, 5, 2, 2, 6]])
def test_the_class_is_the_one_seen_most_often(labels):
    counter = Counter(LINE, names={2: "car", 7: "truck"})
    (event,), (seen,) = walk(counter, [70, 80, 120, 130, 140, 150, 160], labels)
    assert event.class_id == seen.class_id == 2
    assert counter.counts_by_class == {"line1": {"left": {}, "right": {"car": 1}}}


@pytest.mark.parametrize("name", ["trail", "bytetrack"])
@pytest.mark.parametrize(("trucks", "cars", "expected"), [(11, 39, 2), (3, 12, 2), (90, 110, 2), (39, 11, 7)])
def test_the_class_is_the_detectors_usual_one_though_trail_is_slow_to_accept_it(name, trucks, cars, expected):
    tracker, counter = Tracker(name), Counter()
    for label in [7] * trucks + [2] * cars:
        counter.update(tracker.update(np.array([[0, 0, 40, 80, 0.9, label]])))
    assert [seen.class_id for seen in counter.finish().objects] == [expected]


def test_labels_that_flicker_are_judged_by_their_frames_alone():
    (event,), (seen,) = walk(Counter(LINE), [80] + [120] * 10, [2, 2, 2, 7, 7, 2, 2, 2, 7, 7, 7])
    assert event.class_id == seen.class_id == 2


def test_an_object_has_its_ends_and_the_frames_seen():
    _, (seen,) = walk(Counter(), [UNSEEN, (10, 20), UNSEEN, (30, 40), (50, 60), UNSEEN])
    assert astuple(seen) == (1, 0, 2, 5, 0.1, 0.4, 10, 20, 50, 60, 3, {})


@pytest.mark.parametrize(("min_duration", "kept"), [(0.3, 1), (0.31, 0)])
def test_a_short_track_counts_for_nothing(min_duration, kept):
    counter = Counter(LINE, SQUARE, min_duration=min_duration)
    events, objects = walk(counter, [80, 120, 130, 140])
    assert (len(events), len(objects), counter.short_tracks) == (2 * kept, kept, 1 - kept)
    assert counter.counts["line1"]["right"] == counter.counts["zone1"]["visits"] == kept
    assert counter.counts["zone1"]["peak"] == kept


@pytest.mark.parametrize("name", ["trail", "bytetrack"])
@pytest.mark.parametrize(("places", "expected"), [(range(96, 200, 8), 1), (range(101, 200, 8), 0), ([96], 0)])
def test_a_crossing_before_confirmation_counts_once_the_track_is_known(name, places, expected):
    tracker, counter, first_reported = Tracker(name), Counter(LINE), []
    for rows in [[], *([[x - 20, 70, x + 20, 150, 0.5]] for x in places), []]:
        tracks = tracker.update(np.array(rows))
        first_reported = first_reported or tracks.xyxy[:, 0].tolist()
        counter.update(tracks)
    assert all(left + 20 > 100 for left in first_reported)
    assert counter.finish().counts == {"line1": {"left": 0, "right": expected}}


def test_generated_scenes_are_counted_exactly():
    table, truth = counting.generate_walks(0, walkers=60)
    assert counting.count_table(table, [(0, 500)], 30).tolist() == [truth]
    assert counting.side_changes(table, [(0, 500)]).sum() > 2 * sum(truth)
    table, lines = counting.scene_truth(1, 36), counting.grid(256, 256)
    assert counting.true_crossings(table, lines).sum() > 20
    assert (counting.count_table(table, lines, 12) == counting.true_crossings(table, lines, rest=25)).all()
    assert (counting.count_table(table, lines, 12, margin=0) == counting.side_changes(table, lines)).all()


@given(st.integers(0, 10_000), st.sampled_from([0, 1.5]))
def test_a_file_gives_what_its_frames_gave_one_by_one(seed, min_duration):
    random = np.random.default_rng(seed)
    places = 150 + np.cumsum(random.normal(0, 12, (60, 5, 2)), axis=0)
    is_seen = np.cumsum(random.random((60, 5)) < 0.15, axis=0) % 2 == 0
    is_seen[-1, 0] = True
    frames = [
        tracks_at({id_: tuple(row[id_]) for id_ in np.flatnonzero(seen)}, random.integers(3))
        for row, seen in zip(places, is_seen, strict=True)
    ]
    live, saved = (Counter("150,90,160,200", SQUARE, min_duration=min_duration, frame_rate=2) for _ in "12")
    updates = [*map(live.update, frames), live.finish()]
    table = BoxTable.stack(enumerate(frames, 1))
    whole = saved.replay(table)

    def described(events):
        return sorted((*event.order, event.direction, event.class_id, event.dwell) for event in events)

    assert (saved.counts, saved.counts_by_class) == (live.counts, live.counts_by_class)
    assert described(whole.events) == described(event for each in updates for event in each.events)
    assert whole.objects == [seen for each in updates for seen in each.objects]


def test_memory_stays_flat_on_an_endless_stream():
    counter, objects, sizes = Counter(LINE, SQUARE), 0, []
    tracemalloc.start()
    for second in range(3000):
        points = {second + 1: (80, 150), second: (120, 150)}
        objects += len(counter.update(tracks_at(points), second).objects)
        if second in (500, 2999):
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000
    assert counter.counts["line1"] == {"left": 0, "right": 2999}
    assert objects + len(counter.finish().objects) == 3001


def test_a_crowd_that_crosses_at_once_is_counted_whole():
    counter = Counter(LINE)
    for x in (80, 120):
        counter.update(tracks_at(dict.fromkeys(range(3000), (x, 150))))
    assert counter.counts["line1"]["right"] == 3000


def test_arrays_of_unequal_length_are_refused():
    tracks = tracks_at({1: (0, 0), 2: (5, 5)})
    tracks.xyxy = tracks.xyxy[:1]
    with pytest.raises(InputError, match="2 ids came with"):
        Counter(LINE).update(tracks)


@pytest.mark.usefixtures("data")
def test_the_recorded_detections_of_pets_give_the_true_count_within_two():
    (pets,) = (sequence for sequence in load("clips") if sequence.name == "PETS09-S2L1")
    line = (384, 0, 384, 576)
    truth = Counter(line, frame_rate=pets.frame_rate).replay(pets.truth.table).counts
    assert truth == {"line1": {"left": 18, "right": 14}}
    assert abs(counting.track_and_count(pets, [line]) - [18, 14]).max() <= 2


def test_each_id_is_one_track_of_its_voted_class_even_if_it_is_short():
    counter = Counter(min_duration=2, names={0: "car", 1: "truck"})
    # Id 1 ends on a stray label. Id 2 is dropped as too short, and comes back. Id 3 outlives the others.
    sightings = [(time, 1, time in (1, 4)) for time in range(5)] + [(5, 2, 1), (20, 2, 1), (100, 3, 0)]
    for time in range(101):
        rows = np.array([row[1:] for row in sightings if row[0] == time], np.int64).reshape(-1, 2)
        ids, boxes = rows[:, 0], np.tile(np.float32([0, 0, 9, 9]), (len(rows), 1))
        counter.update(
            Tracks(xyxy=boxes, scores=boxes[:, 0], classes=rows[:, 1], ids=ids, detection_indices=ids), time
        )
    assert counter.tracks_by_class == {"car": 2, "truck": 1}
    counter.finish()
    assert counter.tracks_by_class == {"car": 2, "truck": 1}
