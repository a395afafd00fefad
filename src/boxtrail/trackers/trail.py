"""The rules of trail. Its filter counts time in seconds, and every length is a share of the box's size."""

import numpy as np

from boxtrail.boxes import Box, box_at, iou, widen
from boxtrail.jit import inlined
from boxtrail.trackers import kalman
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.kalman import Four, measure
from boxtrail.trackers.overlaps import Grid, find_near
from boxtrail.trackers.state import Record, Workspace

_CONFIRMED, _TENTATIVE, _LEAP = range(3)  # the rounds of matching

# Standard deviations of centre x, centre y, width and height. Things move sideways more than up and down.
_MEASURED = (0.036, 0.036, 0.045, 0.045)
_DRIFT = (0.1, 0.1, 0.1, 0.1)  # in a second
_ACCELERATION = (0.3, 0.15, 0.01, 0.01)  # the change of velocity in a second
_FIRST_VELOCITY = (2.0, 1.0, 0.1, 0.1)
_MANOEUVRE = 0.25  # the change of velocity in a second, as a share of the velocity
_WEAK_NOISE = 4.0  # how much more a box of no strength errs than a strong one

_BASE_GAIN = 0.1
_TAILS = 10.0  # the degrees of freedom of Student's t, which prediction errors follow
_OUTLIER = 9.0  # a squared error of three standard deviations
_OTHER_LABEL_COST = 0.15

_LEAP_MIN_SHAPE_IOU, _LEAP_MIN_SCORE_SHARE = 0.75, 0.7
_LEAP_MOST_FRAMES = 3.0
_TURN_REACH = 0.75  # as a share of a new track's
_ON_PATH = 0.3  # box sizes

_FIXED_USUAL_SCORE = 0.8
_LEAST_USUAL_SCORE = 0.6  # or a scene of false alarms would make them look strong
_MOST_STRENGTH, _INSTANT_STRENGTH = 1.2, 0.75
_SCORE_RATE = 0.3
_LEAST_EVIDENCE = 0.17  # so the weakest track takes six frames
_DUPLICATE_IOU = 0.7
_SCENE_MEMORY = 500.0  # matches
_LEAST_UNREST, _MOST_UNREST = 0.08, 10.0
_FIRST_LABEL_PATIENCE, _LABEL_PATIENCE_PER_HIT, _MOST_LABEL_LEAD = 1.5, 0.15, 10.0  # sums of scores


@inlined
def _variances(deviations: Four, width: float, height: float) -> Four:
    x, y, across, down = deviations
    return (x * width) ** 2, (y * height) ** 2, (across * width) ** 2, (down * height) ** 2


@inlined
def _noise(width: float, height: float, detection: Record) -> Four:
    doubt = 1 + _WEAK_NOISE * max(0.0, 1 - detection.strength)
    return _variances(_MEASURED, doubt * width, doubt * height)


@inlined
def _strength(score: float, scene: Record) -> float:
    return min(score * scene.strength_per_score, _MOST_STRENGTH)


@inlined
def survey(work: Workspace, grid: Grid) -> None:
    """Rate this frame's detections, and strike out the weaker of two that give one object two labels."""
    scene, settings, found = work.scene[0], work.settings[0], work.found
    if not scene.matches:
        scene.usual_score = 0.0
        for column in range(scene.detection_count):
            scene.usual_score = max(scene.usual_score, 0.9 * min(found[column].score, 1.0))
    usual_score = max(scene.usual_score, _LEAST_USUAL_SCORE) if settings.learns_scores else _FIXED_USUAL_SCORE
    scene.strength_per_score = 1 / usual_score
    has_two_labels = False
    for column in range(scene.detection_count):
        found[column].strength = _strength(found[column].score, scene)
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
    width, height, velocity, unrest = track.mean[2], track.mean[3], track.velocity, scene.unrest
    drift, calm = _variances(_DRIFT, width, height), _variances(_ACCELERATION, width, height)
    drift = drift[0] * unrest[0], drift[1] * unrest[1], drift[2] * unrest[2], drift[3] * unrest[3]
    acceleration = (
        calm[0] * unrest[0] + (_MANOEUVRE * velocity[0]) ** 2,
        calm[1] * unrest[1] + (_MANOEUVRE * velocity[1]) ** 2,
        calm[2] * unrest[2] + (_MANOEUVRE * velocity[2]) ** 2,
        calm[3] * unrest[3] + (_MANOEUVRE * velocity[3]) ** 2,
    )
    kalman.predict(track, seconds, drift, acceleration, 1.0)


@inlined
def _is_newcomer(track: Record, expected: Box, box: Box, scene: Record, settings: Record) -> bool:
    """Whether a lost track has crossed the picture's edge, and the box is too far behind to be it.

    The edge is only as far out as boxes have been seen. A box beyond it shows that the picture goes on.
    The sides that face the picture are compared, since the edge may cut the others.
    """
    is_behind = is_beyond = False
    for axis in range(2):
        low, high = scene.extent[axis], scene.extent[axis + 2]
        slack = settings.edge_slack * (box[axis + 2] - box[axis])
        lag = max(
            box[axis + 2] - expected[axis + 2] if expected[axis] < low else 0.0,
            expected[axis] - box[axis] if expected[axis + 2] > high else 0.0,
        )
        is_behind |= lag > slack and lag**2 > track.variance[axis]
        is_beyond |= max(low - box[axis], box[axis + 2] - high) > slack
    return is_behind and not is_beyond


@inlined
def _reach(track: Record, scene: Record, settings: Record) -> float:
    """How many box sizes a track may leap. A new one does not know its velocity."""
    seconds = scene.step if track.lost else track.unseen
    frames = min(max(seconds / scene.period, 1.0), _LEAP_MOST_FRAMES)
    return settings.leap * (frames if track.hits == 1 else _TURN_REACH)


@inlined
def search_area(track: Record, expected: Box, scene: Record, settings: Record) -> Box:
    share = max(settings.margin, _reach(track, scene, settings) - 1) if track.hits == 1 else settings.margin
    return widen(expected, share)


@inlined
def weigh(
    track: Record,
    expected: Box,
    detection: Record,
    box: Box,
    likeness: float,
    nearby: int,
    scene: Record,
    settings: Record,
) -> tuple[int, float]:
    """The round in which a pair competes, and its gain.

    `likeness` is of their embeddings, or NaN. `nearby` counts the boxes in the track's search area.
    """
    level = min(expected[3], box[3]) - max(expected[1], box[1])
    level /= max(expected[3], box[3]) - min(expected[1], box[1])  # boxes at one distance share top and bottom
    overlap = iou(widen(expected, settings.margin), widen(box, settings.margin))
    gain = _BASE_GAIN + overlap * (1 - settings.level_weight * (1 - max(0.0, level)))
    gain -= settings.weakness_cost * (1 - detection.strength)
    gain -= settings.score_change_cost * abs(detection.strength - _strength(track.usual_score, scene))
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
        round_, gain = _LEAP, 0.0
        if not track.lost and (nearby == 1 or track.hits <= 2):  # in a crowd, the box is someone else's
            gain = _leap_gain(track, detection, measured, _reach(track, scene, settings))
    elif track.lost and _is_newcomer(track, expected, box, scene, settings):
        gain = 0.0
    if likeness >= 0:  # appearance ranks the candidates, and rules none out: embedders differ in their range
        gain *= (0.1 + likeness) ** 2
    return round_, gain if detection.strength else 0.0


@inlined
def _leap_gain(track: Record, detection: Record, measured: Four, reach: float) -> float:
    """A track that would be lost may jump to a spare box of its shape: it is fast, has turned, or fades."""
    x, y, width, height = track.mean[0], track.mean[1], track.mean[2], track.mean[3]
    if detection.score < _LEAP_MIN_SCORE_SHARE * track.usual_score:
        reach = min(reach, _ON_PATH) if track.id else 0.0
    distance = ((measured[0] - x) / width) ** 2 + ((measured[1] - y) / height) ** 2
    if not distance < reach**2:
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
        patience = _FIRST_LABEL_PATIENCE + _LABEL_PATIENCE_PER_HIT * track.hits
        if track.label_lead < -min(patience, _MOST_LABEL_LEAD):
            track.label, track.label_lead = detection.label, -track.label_lead


@inlined
def _evidence(detection: Record) -> float:
    return max(detection.strength**4, _LEAST_EVIDENCE)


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
def survives_miss(track: Record) -> bool:
    """Whether a tentative track waits a frame. A weak object is often missed before it is proven."""
    return track.hits > 1 and not track.lost


@inlined
def is_instant(detection: Record) -> bool:
    """Whether a box in a source's first frame is a track at once."""
    return detection.strength > _INSTANT_STRENGTH
