"""The rules of trail. Its filter counts time in seconds, and every length is a share of the box's size."""

import numpy as np

from boxtrail.boxes import Box, box_at, iou
from boxtrail.jit import inlined
from boxtrail.trackers import kalman
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.kalman import Four, measure
from boxtrail.trackers.overlaps import Grid, find_near
from boxtrail.trackers.state import Record, Workspace

_CONFIRMED, _TENTATIVE, _LEAP = range(3)  # the rounds of matching

# Standard deviations of centre x, centre y, width and height. Things move sideways more than up and down.
_MEASURED = (0.03, 0.03, 0.045, 0.045)
_DRIFT = (0.1, 0.1, 0.1, 0.1)  # in a second
_ACCELERATION = (0.3, 0.15, 0.02, 0.02)  # the change of velocity in a second
_FIRST_VELOCITY = (1.5, 0.75, 0.07, 0.07)
_MANOEUVRE = 0.4  # the change of velocity in a second, as a share of the velocity
_WEAK_NOISE = 3.0  # how much more a box of no strength errs than a strong one

_BASE_GAIN = 0.1
_TAILS = 10.0  # the degrees of freedom of Student's t, which prediction errors follow
_OUTLIER = 9.0  # a squared error of three standard deviations
_OTHER_LABEL_COST = 0.15
_LEAP_MIN_SHAPE_IOU, _LEAP_MIN_SCORE_SHARE = 0.75, 0.7

_MOST_STRENGTH = 1.2
_SHOWN_STRENGTH, _INSTANT_STRENGTH = 0.25, 0.75
_SCORE_RATE = 0.3
_MOST_FRAMES_TO_CONFIRM = 8
_DUPLICATE_IOU = 0.7
_SCENE_MEMORY = 500.0  # matches
_LEAST_UNREST, _MOST_UNREST = 0.08, 10.0
_MOST_LABEL_LEAD, _LABEL_PATIENCE = 10.0, 2.0  # sums of scores


@inlined
def _variances(deviations: Four, width: float, height: float) -> Four:
    x, y, across, down = deviations
    return (x * width) ** 2, (y * height) ** 2, (across * width) ** 2, (down * height) ** 2


@inlined
def _noise(width: float, height: float, detection: Record) -> Four:
    doubt = 1 + _WEAK_NOISE * max(0.0, 1 - detection.strength)
    return _variances(_MEASURED, doubt * width, doubt * height)


@inlined
def _widen(box: Box, share: float) -> Box:
    across, down = share * (box[2] - box[0]), share * (box[3] - box[1])
    return box[0] - across, box[1] - down, box[2] + across, box[3] + down


@inlined
def _strength(score: float, scene: Record, settings: Record) -> float:
    usual = min(max(scene.usual_score, settings.least_usual_score), settings.most_usual_score)
    return min(score / usual, _MOST_STRENGTH)


@inlined
def survey(work: Workspace, grid: Grid, extent: Box) -> None:
    """Rate this frame's detections, and strike out the weaker of two that give one object two labels."""
    scene, settings, found = work.scene[0], work.settings[0], work.found
    for axis in range(2):
        scene.extent[axis] = min(scene.extent[axis], extent[axis])
        scene.extent[axis + 2] = max(scene.extent[axis + 2], extent[axis + 2])
    if not scene.matches:
        scene.usual_score = 0.0
        for column in range(scene.detection_count):
            scene.usual_score = max(scene.usual_score, 0.9 * min(found[column].score, 1.0))
    has_two_labels = False
    for column in range(scene.detection_count):
        found[column].strength = _strength(found[column].score, scene, settings)
        has_two_labels |= found[column].label != found[0].label
    for column in range(scene.detection_count if has_two_labels else 0):
        box = box_at(work.boxes, column)
        for place in range(find_near(work.sets, grid, box, work.near)):
            other = work.near[place]
            is_rival = found[other].label != found[column].label and _outscores(found, other, column)
            if is_rival and iou(box, box_at(work.boxes, other)) > _DUPLICATE_IOU:
                found[column].strength = 0.0


@inlined
def _outscores(found: np.ndarray, one: int, other: int) -> bool:
    return found[one].score > found[other].score or (found[one].score == found[other].score and one < other)


@inlined
def start(track: Record, detection: Record, box: Box) -> None:
    measured = measure(box, False)
    _, _, width, height = measured
    kalman.start(
        track, measured, _noise(width, height, detection), _variances(_FIRST_VELOCITY, width, height)
    )
    track.label, track.label_lead = detection.label, detection.score
    track.usual_score, track.evidence = detection.score, _evidence(detection)


@inlined
def predict(track: Record, seconds: float, scene: Record) -> None:
    width, height = track.mean[2], track.mean[3]
    calm, velocity = _variances(_ACCELERATION, width, height), track.velocity
    acceleration = (
        calm[0] * scene.unrest[0] + (_MANOEUVRE * velocity[0]) ** 2,
        calm[1] * scene.unrest[1] + (_MANOEUVRE * velocity[1]) ** 2,
        calm[2] * scene.unrest[2] + (_MANOEUVRE * velocity[2]) ** 2,
        calm[3] * scene.unrest[3] + (_MANOEUVRE * velocity[3]) ** 2,
    )
    kalman.predict(track, seconds, _variances(_DRIFT, width, height), acceleration, 1.0)


@inlined
def has_left(track: Record, scene: Record) -> bool:
    """Whether a lost track is out of the picture. A detection further out would have moved the extent."""
    x, y, extent = track.mean[0], track.mean[1], scene.extent
    return track.lost and not (extent[0] < x < extent[2] and extent[1] < y < extent[3])


@inlined
def search_area(track: Record, expected: Box, settings: Record) -> Box:
    return _widen(
        expected, max(settings.margin, 2 * settings.leap - 1) if track.hits == 1 else settings.margin
    )


@inlined
def weigh(
    track: Record,
    expected: Box,
    detection: Record,
    box: Box,
    likeness: float,
    scene: Record,
    settings: Record,
) -> tuple[int, float]:
    """The round in which a pair competes, and its gain. `likeness` is of their embeddings, or NaN."""
    level = min(expected[3], box[3]) - max(expected[1], box[1])
    level /= max(expected[3], box[3]) - min(expected[1], box[1])  # boxes at one distance share top and bottom
    overlap = iou(_widen(expected, settings.margin), _widen(box, settings.margin))
    gain = _BASE_GAIN + overlap * (1 - settings.level_weight * (1 - max(0.0, level)))
    gain -= settings.weakness_cost * (1 - detection.strength)
    gain -= settings.lost_weakness_cost * max(0.0, 1 - detection.strength) * track.lost
    gain -= settings.score_change_cost * abs(
        detection.strength - _strength(track.usual_score, scene, settings)
    )
    gain -= _OTHER_LABEL_COST * (detection.label != track.label)
    measured = measure(box, False)
    if gain > 0:
        noise, surprise = _noise(track.mean[2], track.mean[3], detection), 1.0
        for axis in range(4):
            spread = _TAILS * scene.unrest[axis] * (track.variance[axis] + noise[axis])
            surprise *= 1 + (measured[axis] - track.mean[axis]) ** 2 / spread
        gain -= settings.surprise_cost * np.log(surprise)
    round_ = _CONFIRMED if track.id else _TENTATIVE
    if not (gain > 0 and overlap > 0):
        round_, gain = _LEAP, _leap_gain(track, detection, measured, settings)
    if likeness >= 0:  # appearance ranks the candidates, and rules none out: embedders differ in their range
        gain *= (0.1 + likeness) ** 2
    return round_, gain if detection.strength else 0.0


@inlined
def _leap_gain(track: Record, detection: Record, measured: Four, settings: Record) -> float:
    """A track that would be lost may jump to a spare box of its shape: it is fast, or it has turned."""
    x, y, width, height = track.mean[0], track.mean[1], track.mean[2], track.mean[3]
    reach = settings.leap * (2 if track.hits == 1 else 1)  # a new track does not know its velocity
    distance = ((measured[0] - x) / width) ** 2 + ((measured[1] - y) / height) ** 2
    if track.lost or not distance < reach**2 or detection.score < _LEAP_MIN_SCORE_SHARE * track.usual_score:
        return 0.0
    shape = iou((0.0, 0.0, width, height), (0.0, 0.0, measured[2], measured[3]))
    return shape / (1 + distance) if shape > _LEAP_MIN_SHAPE_IOU else 0.0


@inlined
def correct(track: Record, detection: Record, box: Box, round_: int, scene: Record, settings: Record) -> None:
    measured, noise = measure(box, False), _noise(track.mean[2], track.mean[3], detection)
    if track.hits == 1 or round_ == _LEAP:
        for axis in range(2):  # put down to velocity what noise cannot explain
            excess = (measured[axis] - track.mean[axis]) ** 2 - _OUTLIER * (
                track.variance[axis] + noise[axis]
            )
            if excess > 0:
                track.variance[axis] += excess
                track.covariance[axis] += excess / track.unseen
                track.velocity_variance[axis] += excess / track.unseen**2
    elif track.id and not track.lost:
        _learn(scene, track, detection, measured, noise, settings)
    kalman.correct(track, measured, noise)
    track.usual_score += _SCORE_RATE * (detection.score - track.usual_score)
    _vote(track, detection)


@inlined
def _learn(
    scene: Record, track: Record, detection: Record, measured: Four, noise: Four, settings: Record
) -> None:
    """Running means over the scene's matches, which soon forget the first guess."""
    scene.matches = min(scene.matches + 1, _SCENE_MEMORY)
    rate = 1 / (scene.matches + 20)
    scene.usual_score += rate * (min(detection.score, 1.0) - scene.usual_score)
    if settings.learns_unrest:
        for axis in range(4):
            unrest = scene.unrest[axis]
            error = (measured[axis] - track.mean[axis]) ** 2 / (track.variance[axis] + noise[axis])
            unrest += rate * (min(error, _OUTLIER * unrest) - unrest)
            scene.unrest[axis] = min(max(unrest, _LEAST_UNREST), _MOST_UNREST)


@inlined
def _vote(track: Record, detection: Record) -> None:
    if detection.label == track.label:
        track.label_lead = min(track.label_lead + detection.score, _MOST_LABEL_LEAD)
    else:
        track.label_lead -= detection.score
        if track.label_lead < -_LABEL_PATIENCE:
            track.label, track.label_lead = detection.label, -track.label_lead


@inlined
def _evidence(detection: Record) -> float:
    return max(detection.strength**4, 1 / _MOST_FRAMES_TO_CONFIRM)


@inlined
def stands_clear(work: Workspace, grid: Grid, column: int) -> bool:
    """Whether a box is more than a second look at a tracked or stronger one. A weak box needs more room."""
    found, box = work.found, box_at(work.boxes, column)
    allowed = work.settings[0].birth_iou * min(found[column].strength, 1.0)
    clear = allowed > 0
    for place in range(find_near(work.sets, grid, box, work.near)):
        other = work.near[place]
        is_tracked = found[other].track != NONE and work.tracks[found[other].track].id > 0
        if other != column and found[other].label == found[column].label:
            outranks = is_tracked or _outscores(found, other, column)
            clear &= not (outranks and iou(box, box_at(work.boxes, other)) > allowed)
    return clear


@inlined
def is_proven(work: Workspace, grid: Grid, track: Record, round_: int) -> bool:
    """Add a tentative track's new match to its evidence, and say whether that confirms it."""
    if round_ == _LEAP:
        return False
    if stands_clear(work, grid, track.column):
        track.evidence += _evidence(work.found[track.column])
    return track.evidence >= work.settings[0].evidence_needed


@inlined
def is_instant(detection: Record) -> bool:
    """Whether a box in a source's first frame is a track at once."""
    return detection.strength > _INSTANT_STRENGTH


@inlined
def is_shown(track: Record, scene: Record, settings: Record) -> bool:
    """A track that lives on scraps keeps its id, but its boxes are more often wrong than right."""
    return _strength(track.usual_score, scene, settings) > _SHOWN_STRENGTH
