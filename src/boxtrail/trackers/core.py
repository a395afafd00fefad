"""One tracker update, as one kernel."""

import numpy as np

from boxtrail.boxes import box_at, iou
from boxtrail.jit import inlined, kernel
from boxtrail.trackers.assignment import NONE, assign
from boxtrail.trackers.kalman import box_of, correct, predict, start, warp
from boxtrail.trackers.overlaps import find_pairs
from boxtrail.trackers.state import Record

_FOUND = np.dtype([("row", np.int64), ("score", np.float64), ("track", np.int64)], align=True)
_FARTHEST = 1e9  # pixels
_STRONG, _WEAK, _TENTATIVE = range(3)  # ByteTrack's rounds
_WEAK_MIN_IOU, _TENTATIVE_MIN_SIMILARITY, _DUPLICATE_IOU = 0.5, 0.3, 0.85


@kernel
def step(
    tracks: np.ndarray,
    scenes: np.ndarray,
    setting_records: np.ndarray,
    xyxy: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    time: float,
    motion: np.ndarray,
) -> tuple:
    """`tracks` must have room for a new track from every detection. `time` is NaN if unknown."""
    scene, settings = scenes[0], setting_records[0]
    seconds, grace = _advance_clock(scene, time)
    found, boxes = _usable(xyxy, scores, settings)
    expected = np.empty((scene.track_count, 4))
    for index in range(scene.track_count):
        track = tracks[index]
        track.detection = NONE
        track.unseen += seconds
        track.ended = track.unseen > settings.lifetime + grace
        if track.id:
            predict(track, seconds / scene.period, settings)
        if len(motion):
            warp(track, motion)
        box = box_of(track, settings)
        for edge in range(4):
            expected[index, edge] = box[edge]

    starts, pairs = find_pairs(expected, boxes)
    for round_ in range(3):
        if _weigh(round_, tracks, expected, found, boxes, starts, pairs, settings):
            matches = assign(starts, pairs, len(found))
            for index in range(len(matches)):
                if matches[index] != NONE:
                    tracks[index].detection, found[matches[index]].track = matches[index], index

    for index in range(scene.track_count):
        track = tracks[index]
        track.lost = track.detection == NONE
        if not track.lost:
            correct(track, box_at(boxes, track.detection), settings)
            track.age += track.unseen
            _note_match(track, found[track.detection], classes)
        elif not track.id:
            track.ended = True
    count = scene.track_count
    for column in range(len(found)):
        if found[column].track == NONE and found[column].score >= max(
            settings.high_score, settings.new_score
        ):
            track = tracks[count]
            start(track, box_at(boxes, column), settings)
            track.id, track.age, track.lost, track.ended = 0, 0.0, False, False
            _note_match(track, found[column], classes)
            found[column].track = count
            count += 1
    _end_duplicates(tracks, found, starts, pairs, settings)

    kept = shown = 0
    for index in range(count):
        track = tracks[index]
        if track.ended:
            continue
        if not track.id and (track.age > 0 or scene.updates == 1):
            scene.last_id += 1
            track.id = scene.last_id
        shown += track.id > 0 and not track.lost
        if kept != index:
            tracks[kept] = track
        kept += 1
    scene.track_count = kept
    return _report(tracks, kept, shown, settings)


@inlined
def _advance_clock(scene: Record, time: float) -> tuple[float, float]:
    """Seconds since the last update, and how much of that is the usual wait for a frame."""
    seconds = time - scene.time
    if not seconds > 0:  # unknown, repeated or backwards
        seconds = scene.period
    usual = max(scene.period, min(seconds, scene.step))
    scene.time = scene.time + seconds if np.isnan(time) else time
    scene.step = seconds
    scene.updates += 1
    return seconds, 1.5 * usual


@inlined
def _usable(xyxy: np.ndarray, scores: np.ndarray, settings: Record) -> tuple[np.ndarray, np.ndarray]:
    found, boxes = np.empty(len(scores), _FOUND), np.empty((len(scores), 4))
    count = 0
    for row in range(len(scores)):
        box, score = box_at(xyxy, row), np.float64(scores[row])
        found[count].row, found[count].score, found[count].track = row, score, NONE
        for edge in range(4):
            boxes[count, edge] = box[edge]
        count += (
            (-_FARTHEST < box[0] < box[2] < _FARTHEST)
            and (-_FARTHEST < box[1] < box[3] < _FARTHEST)
            and np.float32(settings.low_score) < score < np.inf
        )
    return found[:count], boxes[:count]


@inlined
def _weigh(
    round_: int,
    tracks: np.ndarray,
    expected: np.ndarray,
    found: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    settings: Record,
) -> bool:
    """Give each pair its gain in this round. False if none could match."""
    floor = (settings.min_similarity, _WEAK_MIN_IOU, _TENTATIVE_MIN_SIMILARITY)[round_]
    any_gain = False
    for index in range(len(expected)):
        track, box = tracks[index], box_at(expected, index)
        takes_part = track.detection == NONE and not track.ended and (track.id == 0) == (round_ == _TENTATIVE)
        takes_part &= not (round_ == _WEAK and track.lost)
        for place in range(starts[index], starts[index + 1]):
            pair = pairs[place]
            pair.gain = 0.0
            if not takes_part:
                continue
            detection = found[pair.column]
            if detection.track == NONE and (detection.score < settings.high_score) == (round_ == _WEAK):
                similarity = iou(box, box_at(boxes, pair.column))
                if settings.fuses_score and round_ != _WEAK:
                    similarity *= detection.score
                pair.gain = similarity - floor
                any_gain |= pair.gain > 0
    return any_gain


@inlined
def _note_match(track: Record, detection: Record, classes: np.ndarray) -> None:
    track.detection, track.score, track.label = detection.row, detection.score, classes[detection.row]
    track.unseen = 0.0


@inlined
def _end_duplicates(
    tracks: np.ndarray, found: np.ndarray, starts: np.ndarray, pairs: np.ndarray, settings: Record
) -> None:
    """Of a lost track and a live one in the same place, keep the one that was followed longer."""
    for index in range(len(starts) - 1):
        lost = tracks[index]
        if not lost.lost or lost.ended:
            continue
        for place in range(starts[index], starts[index + 1]):
            other = found[pairs[place].column].track
            if (
                other != NONE
                and iou(box_of(lost, settings), box_of(tracks[other], settings)) > _DUPLICATE_IOU
            ):
                younger = lost if tracks[other].age > lost.age else tracks[other]
                younger.ended = True


@inlined
def _report(tracks: np.ndarray, count: int, shown: int, settings: Record) -> tuple:
    xyxy, scores = np.empty((shown, 4), np.float32), np.empty(shown, np.float32)
    ids, classes, rows = np.empty(shown, np.int64), np.empty(shown, np.int64), np.empty(shown, np.int64)
    row = 0
    for index in range(count):
        track = tracks[index]
        if track.id and not track.lost:
            box = box_of(track, settings)
            for edge in range(4):
                xyxy[row, edge] = box[edge]
            ids[row], scores[row], classes[row], rows[row] = (
                track.id,
                track.score,
                track.label,
                track.detection,
            )
            row += 1
    return xyxy, ids, scores, classes, rows
