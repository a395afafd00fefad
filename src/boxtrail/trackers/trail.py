"""The rules of trail, the default tracker, which docs/reference/trackers.md explains.

Its filter counts time in seconds, and every length is a share of the box's size.
"""

import numpy as np

from boxtrail.boxes import Box, box_at, iou, widen
from boxtrail.jit import inlined
from boxtrail.trackers import kalman
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.kalman import PerAxis, measure
from boxtrail.trackers.overlaps import BinLayout, find_near
from boxtrail.trackers.state import Struct, Workspace

_CONFIRMED, _TENTATIVE, _LEAP = range(3)  # the rounds of matching

# Standard deviations of centre x, centre y, width and height. Things move sideways more than up and down.
_MEASUREMENT = (0.036, 0.036, 0.045, 0.045)
_DRIFT = (0.1, 0.1, 0.1, 0.1)  # in a second
_ACCELERATION = (0.3, 0.15, 0.01, 0.01)  # the change of velocity in a second
_FIRST_VELOCITY = (2.0, 1.0, 0.1, 0.1)
_MANOEUVRE = 0.25  # the change of velocity in a second, as a share of the velocity
_WEAK_NOISE = 4.0  # the extra measurement noise of the weakest box, as a multiple of a strong one's

_BASE_GAIN = 0.1  # what any match is worth, before its overlap and its costs
_STUDENT_DEGREES = 10.0  # the degrees of freedom of Student's t, which prediction errors follow
_OUTLIER = 9.0  # a squared error of three standard deviations
_OTHER_LABEL_COST = 0.15

# A leap is a last-resort match, by shape and distance alone. Distances are in box sizes.
_LEAP_MIN_SHAPE_IOU, _LEAP_MIN_SCORE_SHARE = 0.75, 0.7
_LEAP_MAX_FRAMES = 3.0  # a new track's reach grows with the frames skipped, up to this many
_TURN_REACH = 0.75  # an older track's reach, as a share of a new one's
_WEAK_BOX_REACH = 0.3  # to a box that scores well below the track's usual score

# A box's strength is its score as a share of the scene's usual score.
_FIXED_USUAL_SCORE = 0.8  # used only if the settings switch learning off
_MIN_USUAL_SCORE = 0.6  # or a scene of false alarms would make them look strong
_MAX_STRENGTH, _AT_ONCE_STRENGTH = 1.2, 0.75
_SCORE_RATE = 0.3  # the weight of the newest score in a track's usual score
_MIN_EVIDENCE = 0.17  # for each match, so the weakest track is confirmed in six frames
_DUPLICATE_IOU = 0.7
_SCENE_MEMORY = 500.0  # how many matches the scene's running means span
_MIN_NOISE_SCALE, _MAX_NOISE_SCALE = 0.08, 10.0
_FIRST_LABEL_PATIENCE, _LABEL_PATIENCE_PER_HIT, _MAX_LABEL_LEAD = 1.5, 0.15, 10.0  # sums of scores


@inlined
def _variances(deviations: PerAxis, width: float, height: float) -> PerAxis:
    x, y, across, down = deviations
    return (x * width) ** 2, (y * height) ** 2, (across * width) ** 2, (down * height) ** 2


@inlined
def _measurement_noise(width: float, height: float, detection: Struct) -> PerAxis:
    factor = 1 + _WEAK_NOISE * max(0.0, 1 - detection.strength)
    return _variances(_MEASUREMENT, factor * width, factor * height)


@inlined
def _strength(score: float, scene: Struct) -> float:
    return min(score * scene.strength_per_score, _MAX_STRENGTH)


@inlined
def rate_detections(work: Workspace, layout: BinLayout) -> None:
    """Set each detection's strength. Of two boxes with different labels on one object, the weaker gets 0."""
    scene, settings, detections = work.scene[0], work.settings[0], work.detections
    if not scene.learnt_matches:
        scene.usual_score = 0.0
        for column in range(scene.detection_count):
            scene.usual_score = max(scene.usual_score, 0.9 * min(detections[column].score, 1.0))
    usual_score = max(scene.usual_score, _MIN_USUAL_SCORE) if settings.learns_scores else _FIXED_USUAL_SCORE
    scene.strength_per_score = 1 / usual_score
    has_two_labels = False
    for column in range(scene.detection_count):
        detections[column].strength = _strength(detections[column].score, scene)
        has_two_labels |= detections[column].label != detections[0].label
    for column in range(scene.detection_count if has_two_labels else 0):
        box = box_at(work.boxes, column)
        for place in range(find_near(work.bit_sets, layout, box, work.near)):
            other = work.near[place]
            is_rival = detections[other].label != detections[column].label
            is_rival &= _outscores(detections, other, column)
            if is_rival and iou(box, box_at(work.boxes, other)) > _DUPLICATE_IOU:
                detections[column].strength = 0.0


@inlined
def _outscores(detections: np.ndarray, one: int, other: int) -> bool:
    score, other_score = detections[one].score, detections[other].score
    return score > other_score or (score == other_score and one < other)


@inlined
def start(track: Struct, detection: Struct, box: Box) -> None:
    measured = measure(box, False)
    _, _, width, height = measured
    noise = _measurement_noise(width, height, detection)
    kalman.start(track, measured, noise, _variances(_FIRST_VELOCITY, width, height))
    track.label, track.label_lead = detection.label, detection.score
    track.usual_score, track.evidence = detection.score, _evidence(detection)


@inlined
def predict(track: Struct, seconds: float, scene: Struct) -> None:
    width, height, velocity, scale = track.mean[2], track.mean[3], track.velocity, scene.noise_scale
    drift, base = _variances(_DRIFT, width, height), _variances(_ACCELERATION, width, height)
    drift = drift[0] * scale[0], drift[1] * scale[1], drift[2] * scale[2], drift[3] * scale[3]
    acceleration = (
        base[0] * scale[0] + (_MANOEUVRE * velocity[0]) ** 2,
        base[1] * scale[1] + (_MANOEUVRE * velocity[1]) ** 2,
        base[2] * scale[2] + (_MANOEUVRE * velocity[2]) ** 2,
        base[3] * scale[3] + (_MANOEUVRE * velocity[3]) ** 2,
    )
    kalman.predict(track, seconds, drift, acceleration, 1.0)


@inlined
def _is_newcomer(track: Struct, expected: Box, box: Box, scene: Struct, settings: Struct) -> bool:
    """Whether a box is a new object that came in where a lost track left the picture.

    It is if the track is predicted past the picture's edge, and the box lags far behind it. Only their inner
    sides are compared, since the edge may cut the outer ones. The edge is a guess from earlier boxes, so a
    box beyond it proves the guess wrong.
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
def _reach(track: Struct, scene: Struct, settings: Struct) -> float:
    """How many box sizes a track may leap. A new track may leap farther, as its velocity is unknown."""
    seconds = scene.step if track.lost else track.unseen
    frames = min(max(seconds / scene.period, 1.0), _LEAP_MAX_FRAMES)
    return settings.leap * (frames if track.hits == 1 else _TURN_REACH)


@inlined
def search_area(track: Struct, expected: Box, scene: Struct, settings: Struct) -> Box:
    share = max(settings.margin, _reach(track, scene, settings) - 1) if track.hits == 1 else settings.margin
    return widen(expected, share)


@inlined
def match_gain(
    track: Struct,
    expected: Box,
    detection: Struct,
    box: Box,
    appearance: float,
    nearby: int,
    scene: Struct,
    settings: Struct,
) -> tuple[int, float]:
    """The round in which a pair competes, and its gain.

    `appearance` is the similarity of their embeddings, or NaN. `nearby` counts the boxes that the spatial
    index returned for the track's search area, near misses included.
    """
    # Two boxes at the same distance from the camera have the same top and bottom.
    vertical_iou = min(expected[3], box[3]) - max(expected[1], box[1])
    vertical_iou /= max(expected[3], box[3]) - min(expected[1], box[1])
    overlap = iou(widen(expected, settings.margin), widen(box, settings.margin))
    gain = _BASE_GAIN + overlap * (1 - settings.level_weight * (1 - max(0.0, vertical_iou)))
    gain -= settings.weakness_cost * (1 - detection.strength)
    gain -= settings.score_change_cost * abs(detection.strength - _strength(track.usual_score, scene))
    gain -= _OTHER_LABEL_COST * (detection.label != track.label)
    measured = measure(box, False)
    if gain > 0:
        noise, surprise = _measurement_noise(track.mean[2], track.mean[3], detection), 1.0
        for axis in range(4):
            spread = _STUDENT_DEGREES * scene.noise_scale[axis] * (track.variance[axis] + noise[axis])
            surprise *= 1 + (measured[axis] - track.mean[axis]) ** 2 / spread
        gain -= settings.surprise_cost * np.log(surprise)
    round_ = _CONFIRMED if track.id else _TENTATIVE
    if not (gain > 0 and overlap > 0):
        round_, gain = _LEAP, 0.0
        if not track.lost and (nearby == 1 or track.hits <= 2):  # in a crowd, it is another object's box
            gain = _leap_gain(track, detection, measured, _reach(track, scene, settings))
    elif track.lost and _is_newcomer(track, expected, box, scene, settings):
        gain = 0.0
    if appearance >= 0:  # it only ranks the candidates, as no threshold suits every embedding model
        gain *= (0.1 + appearance) ** 2
    return round_, gain if detection.strength else 0.0


@inlined
def _leap_gain(track: Struct, detection: Struct, measured: PerAxis, reach: float) -> float:
    """A track may jump to an unmatched box of its shape, in case it is fast, has turned or scores low."""
    x, y, width, height = track.mean[0], track.mean[1], track.mean[2], track.mean[3]
    if detection.score < _LEAP_MIN_SCORE_SHARE * track.usual_score:
        reach = min(reach, _WEAK_BOX_REACH) if track.id else 0.0
    distance = ((measured[0] - x) / width) ** 2 + ((measured[1] - y) / height) ** 2
    if not distance < reach**2:
        return 0.0
    shape = iou((0.0, 0.0, width, height), (0.0, 0.0, measured[2], measured[3]))
    return shape / (1 + distance) if shape > _LEAP_MIN_SHAPE_IOU else 0.0


@inlined
def correct(track: Struct, detection: Struct, box: Box, round_: int, scene: Struct, settings: Struct) -> None:
    measured, noise = measure(box, False), _measurement_noise(track.mean[2], track.mean[3], detection)
    if track.hits == 1 or round_ == _LEAP:
        for axis in range(2):  # an error too large to be noise means that the velocity was wrong
            error = measured[axis] - track.mean[axis]
            excess = error**2 - _OUTLIER * (track.variance[axis] + noise[axis])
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
    scene: Struct, track: Struct, detection: Struct, measured: PerAxis, noise: PerAxis, settings: Struct
) -> None:
    """Update the scene's usual score and noise scale, which are running means over its matches."""
    scene.learnt_matches = min(scene.learnt_matches + 1, _SCENE_MEMORY)
    rate = 1 / (scene.learnt_matches + 20)
    scene.usual_score += rate * (min(detection.score, 1.0) - scene.usual_score)
    if settings.learns_unrest:
        for axis in range(4):
            noise_scale = scene.noise_scale[axis]
            error = (measured[axis] - track.mean[axis]) ** 2 / (track.variance[axis] + noise[axis])
            noise_scale += rate * (min(error, _OUTLIER * noise_scale) - noise_scale)
            scene.noise_scale[axis] = min(max(noise_scale, _MIN_NOISE_SCALE), _MAX_NOISE_SCALE)


@inlined
def _vote(track: Struct, detection: Struct) -> None:
    """A track changes its label once other labels have outscored it for long enough."""
    if detection.label == track.label:
        track.label_lead = min(track.label_lead + detection.score, _MAX_LABEL_LEAD)
    else:
        track.label_lead -= detection.score
        patience = _FIRST_LABEL_PATIENCE + _LABEL_PATIENCE_PER_HIT * track.hits
        if track.label_lead < -min(patience, _MAX_LABEL_LEAD):
            track.label, track.label_lead = detection.label, -track.label_lead


@inlined
def _evidence(detection: Struct) -> float:
    return max(detection.strength**4, _MIN_EVIDENCE)


@inlined
def is_separate(work: Workspace, layout: BinLayout, column: int) -> bool:
    """Whether a box is clear of tracked and higher-scoring boxes. A weak box is allowed less overlap."""
    detections, box = work.detections, box_at(work.boxes, column)
    allowed = work.settings[0].birth_iou * min(detections[column].strength, 1.0)
    clear = allowed > 0
    for place in range(find_near(work.bit_sets, layout, box, work.near)):
        other = work.near[place]
        is_tracked = detections[other].track != NONE and work.tracks[detections[other].track].id > 0
        if other != column and detections[other].label == detections[column].label:
            outranks = is_tracked or _outscores(detections, other, column)
            clear &= not (outranks and iou(box, box_at(work.boxes, other)) > allowed)
    return clear


@inlined
def add_evidence(work: Workspace, layout: BinLayout, track: Struct, round_: int) -> bool:
    """Add a tentative track's new match to its evidence, and say whether that confirms it."""
    if round_ == _LEAP:
        return False
    if is_separate(work, layout, track.column):
        track.evidence += _evidence(work.detections[track.column])
    return track.evidence >= work.settings[0].evidence_needed


@inlined
def survives_miss(track: Struct) -> bool:
    """Whether a tentative track is kept after one miss. Weak objects are often missed early on."""
    return track.hits > 1 and not track.lost


@inlined
def is_confirmed_at_once(detection: Struct, scene: Struct, settings: Struct) -> bool:
    """Whether one box is enough: in a source's first frame, or if the frame before was skipped."""
    is_after_skip = settings.confirms_after_skip and scene.step > 1.5 * scene.period
    return (scene.updates == 1 or is_after_skip) and detection.strength > _AT_ONCE_STRENGTH
