"""What users should see of the default tracker, with exact boxes and with noisy ones."""

from dataclasses import replace

import numpy as np
import pytest

from boxtrail import Tracker
from boxtrail.trackers.settings import NAMED

CAR, TRUCK, PERSON, BICYCLE = 2, 7, 0, 1
WIDTH = 640


def box(x, y=200, width=40, height=40, score=0.85, label=0):
    return [x, y, x + width, y + height, score, label]


@pytest.fixture(params=[(0, 0), (0.02, 1), (0.02, 2), (0.02, 3)], ids=["exact", "noisy1", "noisy2", "noisy3"])
def follow(request):
    """From {name: row} for each frame to {name: {frame: (id, label)}}."""
    noise, seed = request.param
    random = np.random.default_rng(seed)

    def run(frames, times=None, frame_rate=30):
        tracker, seen = Tracker(frame_rate=frame_rate), {}
        for frame, objects in enumerate(frames):
            rows = np.array(list(objects.values()), float).reshape(-1, 6)
            rows[:, :4] += random.normal(0, noise, (len(rows), 4)) * np.tile(rows[:, 2:4] - rows[:, :2], 2)
            rows[:, 4] += random.normal(0, noise, len(rows))
            rows[:, :4] = rows[:, :4].clip(0, None)
            tracks = tracker.update(rows, None if times is None else times[frame])
            for row, identity, label in zip(
                tracks.detection_indices, tracks.ids, tracks.classes, strict=True
            ):
                seen.setdefault(list(objects)[row], {})[frame] = (identity, label)
        return seen

    return run


def ids(sightings):
    return {identity for identity, _ in sightings.values()}


@pytest.mark.parametrize("speed", [60, 300, 600])
def test_ids_survive_dropped_frames_and_uneven_steps(follow, speed):
    times = np.cumsum([1, 1, 1, 1, 4, 1, 7, 2, 1, 10, 1, 0.5, 3, 1, 12, 1, 1, 6]) / 30
    seen = follow([{"a": box(speed * time), "b": box(speed * time + 70)} for time in times], times)
    assert (ids(seen["a"]), ids(seen["b"])) == ({1}, {2})
    assert len(seen["a"]) == len(seen["b"]) == len(times)


@pytest.mark.parametrize("first", [0, 40])
@pytest.mark.parametrize("step", [(25, 0), (-25, 0), (0, 25), (18, 18), (15, 0), (10, 0), (5, 0)])
def test_small_fast_box_keeps_its_id(follow, first, step):
    frames = [{"still": box(10, 10)} for _ in range(first + 30)]
    for frame in range(30):
        frames[first + frame]["fast"] = box(900 + step[0] * frame, 100 + step[1] * frame, 20, 20)
    seen = follow(frames)["fast"]
    assert ids(seen) == {2}
    assert len(seen) >= 27


def test_small_fast_box_is_picked_up_while_frames_are_dropped(follow):
    steps = np.cumsum([0, 2, 3, 1, 2, 3, 3, 1])
    seen = follow([{"a": box(100 + 25 * step, width=20, height=20)} for step in steps], steps / 30)["a"]
    assert (ids(seen), len(seen)) == ({1}, len(steps))


@pytest.mark.parametrize("frame_rate", [10, 30, 60])
@pytest.mark.parametrize("speed", [0, 90, 300, 600])
def test_object_hidden_for_half_a_second_keeps_its_id(follow, frame_rate, speed):
    times = np.arange(2 * frame_rate) / frame_rate
    frames = [{} if 0.8 <= time < 1.3 else {"a": box(50 + speed * time)} for time in times]
    seen = follow(frames, frame_rate=frame_rate)["a"]
    assert ids(seen) == {1}
    assert len(seen) == sum(map(len, frames))


@pytest.mark.parametrize("pace", [0.6, 1.3])
@pytest.mark.parametrize("course", [(1, 0), (-1, 0), (0, 1), (0.8, -0.6)])
def test_lone_object_that_changes_pace_while_hidden_has_not_left(follow, pace, course):
    def at(frame):
        distance = 5 * (min(frame, 30) + pace * max(0, frame - 30))
        return box(500 + course[0] * distance, 500 + course[1] * distance)

    seen = follow([{} if 30 <= frame < 45 else {"a": at(frame)} for frame in range(60)])["a"]
    assert (ids(seen), len(seen)) == ({1}, 45)


@pytest.mark.parametrize("speed", [2, 6])
def test_object_missed_on_its_way_out_keeps_its_id(follow, speed):
    lefts = range(WIDTH - 200, WIDTH - 10, speed)
    frames = [{"a": box(x, width=min(60, WIDTH - x), height=100)} for x in lefts]
    cut = next(frame for frame, x in enumerate(lefts) if x > WIDTH - 50)
    frames[cut : cut + 2] = [{}, {}]
    assert ids(follow(frames)["a"]) == {1}


@pytest.mark.parametrize("pause", [3, 10, 25])
@pytest.mark.parametrize("speed", [3, 8])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("last_seen", [8, 40], ids=["sliver", "whole"])
def test_newcomer_where_another_left_gets_a_new_id(follow, pause, speed, side, last_seen):
    def walker(inside):  # pixels from the picture's edge to the box's far side
        near, far = max(0, inside - 40), inside
        return box(near if side == "left" else WIDTH - far, width=far - near, height=100)

    path = range(last_seen, 200, speed)
    frames = [{"leaver": walker(at)} for at in reversed(path)] + [{}] * pause
    seen = follow(frames + [{"newcomer": walker(at)} for at in path])
    assert (ids(seen["leaver"]), ids(seen["newcomer"])) == ({1}, {2})


@pytest.mark.parametrize("hides", [False, True])
@pytest.mark.parametrize("speed", [4, 12, 30])
def test_no_swap_when_a_car_passes_a_parked_one(follow, hides, speed):
    frames = []
    for x in range(20, 800, speed):
        frames.append({"parked": box(400, 200, 100, 50), "passing": box(x, 205, 100, 50)})
        if hides and abs(x - 400) < 45:
            del frames[-1]["parked"]
    seen = follow(frames)
    assert (ids(seen["parked"]), ids(seen["passing"])) == ({1}, {2})


@pytest.mark.parametrize("labels", [[CAR, TRUCK], [CAR, CAR, CAR, TRUCK, TRUCK], [CAR] * 9 + [TRUCK] * 4])
def test_flipping_label_settles(follow, labels):
    seen = follow([{"a": box(50 + 3 * frame, label=labels[frame % len(labels)])} for frame in range(60)])["a"]
    assert len(seen) == 60
    assert set(seen.values()) == {(1, CAR)}


def test_wrong_first_label_gives_way(follow):
    seen = follow([{"a": box(50, label=TRUCK if frame < 2 else CAR)} for frame in range(20)])["a"]
    assert {seen[frame] for frame in range(8, 20)} == {(1, CAR)}


def test_object_reported_under_two_labels_is_one_track(follow):
    frames = []
    for frame in range(40):
        x, lead = 50 + 3 * frame, -0.05 if frame % 3 == 2 else 0.1
        frames.append(
            {"car": box(x, score=0.6 + lead, label=CAR), "truck": box(x + 1, score=0.6, label=TRUCK)}
        )
    sightings = [each for seen in follow(frames).values() for each in seen.values()]
    assert sightings == [(1, CAR)] * 40


def test_rider_and_bicycle_are_two_tracks(follow):
    frames = [
        {"rider": box(x, 100, 50, 110, label=PERSON), "bicycle": box(x - 5, 130, 60, 100, 0.5, BICYCLE)}
        for x in range(50, 200, 5)
    ]
    seen = follow(frames)
    assert (set(seen["rider"].values()), set(seen["bicycle"].values())) == ({(1, PERSON)}, {(2, BICYCLE)})


@pytest.mark.parametrize("company", [{}, {"strong": box(400, score=0.95)}])
def test_steady_weak_detection_is_tracked(follow, company):
    seen = follow([{**company, "weak": box(50 + 2 * frame, score=0.3)} for frame in range(80)])["weak"]
    assert len(ids(seen)) == 1
    assert set(range(6, 80)) <= set(seen)


def test_weak_detection_that_is_often_missed_is_tracked(follow):
    frames = [{"weak": box(50 + 2 * frame, score=0.3)} if frame % 4 < 3 else {} for frame in range(40)]
    seen = follow(frames)["weak"]
    assert ids(seen) == {1}
    assert len(seen) >= 24


def test_object_is_followed_while_its_score_dips(follow):
    frames = [{"a": box(50 + 2 * frame, score=0.17 if 15 <= frame < 45 else 0.95)} for frame in range(60)]
    seen = follow(frames)["a"]
    assert (ids(seen), len(seen)) == ({1}, 60)


@pytest.mark.parametrize("score", [0.3, 0.6, 0.99])
def test_one_frame_false_alarm_is_not_tracked_and_takes_no_id(follow, score):
    frames = [{"a": box(50)} for _ in range(20)]
    frames[5]["alarm"] = frames[9]["alarm"] = box(300, score=score)
    for frame in frames[15:]:
        frame["b"] = box(500)
    seen = follow(frames)
    assert "alarm" not in seen
    assert ids(seen["b"]) == {2}


def test_ball_keeps_its_id_through_bounces(follow):
    seen = follow(
        [{"ball": box(50 + abs(12 * frame % 600 - 300), width=30, height=30)} for frame in range(150)]
    )
    assert ids(seen["ball"]) == {1}
    assert len(seen["ball"]) == 150


@pytest.mark.parametrize(
    ("is_on", "frames", "score", "expected"),
    [(True, 4, 0.85, 2), (True, 1, 0.85, 1), (True, 4, 0.5, 1), (False, 4, 0.85, 1)],
)
def test_one_strong_box_can_confirm_a_track_after_skipped_frames(is_on, frames, score, expected):
    tracker = Tracker(replace(NAMED["trail"], confirms_after_skip=is_on), frame_rate=30)
    tracker.update([box(0)], 0)
    assert len(tracker.update([box(0), box(400, score=score)], frames / 30)) == expected
