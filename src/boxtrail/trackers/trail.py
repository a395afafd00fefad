"""The rules of trail, the default tracker, which docs/reference/trackers.md explains.

Its filter counts time in seconds, and every length is a share of the box's size.
"""

import numpy as np

from boxtrail.boxes import Box, iou, widen
from boxtrail.jit import inlined
from boxtrail.trackers import births, cover, kalman
from boxtrail.trackers.kalman import PerAxis, measure
from boxtrail.trackers.overlaps import BinLayout
from boxtrail.trackers.state import Struct, Workspace

_CONFIRMED, _TENTATIVE, LEAP = range(3)  # the rounds of matching

# Standard deviations of centre x, centre y, width and height. Things move sideways more than up and down.
_MEASUREMENT = (0.036, 0.036, 0.045, 0.045)
_DRIFT = (0.1, 0.1, 0.1, 0.1)  # in a second
_ACCELERATION = (0.42, 0.12, 0.01, 0.01)  # the change of velocity in a second
_FIRST_VELOCITY = (2.0, 1.0, 0.1, 0.1)
_MANOEUVRE = 0.28  # the change of velocity in a second, as a share of the velocity
_WEAK_NOISE = 4.0  # the extra measurement noise of the weakest box, as a multiple of a strong one's

_CROWD, _MOMENT = 16, 0.08  # boxes in a frame, and seconds
_BASE_GAIN = 0.1  # what any match is worth, before its overlap and its costs
_STUDENT_DEGREES = 10.0  # the degrees of freedom of Student's t, which prediction errors follow
_OUTLIER = 9.0  # a squared error of three standard deviations
_OTHER_LABEL_COST = 0.15
_WEAK_RETURN_COST = 0.1  # on top of the usual cost of a weak box, for a lost track
_LARGEST_SLIP = 0.3  # of the bottom edge, in heights; a larger one costs no more

# A leap is a last-resort match, by shape and distance alone. Distances are in box sizes.
_LEAP_MIN_SHAPE_IOU, _LEAP_MIN_SCORE_SHARE = 0.75, 0.7
_LEAP_MAX_FRAMES = 3.0  # a new track's reach grows with the frames skipped, up to this many
_TURN_REACH = 0.75  # an older track's reach, as a share of a new one's
_SPARSE = 4  # with no more boxes than this around it, a strong new track reaches a frame farther
_ENTERING_HITS = 4
_WEAK_BOX_REACH = 0.3  # to a box that scores well below the track's usual score

# A box's strength is its score as a share of the scene's usual score.
_FIXED_USUAL_SCORE = 0.8  # used only if the settings switch learning off
_MIN_USUAL_SCORE = 0.6  # or a scene of false alarms would make them look strong
_MAX_STRENGTH = 1.2
_SCORE_RATE = 0.3  # the weight of the newest score in a track's usual score
_SCENE_MEMORY = 500.0  # how many matches the scene's running means span
_MIN_NOISE_SCALE, _MAX_NOISE_SCALE = 0.08, 10.0

# A vote for a label is a box's score times the seconds that it stands for.
_LONGEST_VOTE = 0.2  # seconds, so that one box never decides
_FIRST_LABEL_PATIENCE, _LABEL_PATIENCE_PER_SECOND, _MAX_LABEL_LEAD = 0.05, 0.15, 0.33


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
    """Set each detection's strength."""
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
        detections[column].is_double = False
    if has_two_labels:
        births.mark_doubles(work, layout)


@inlined
def start(track: Struct, detection: Struct, box: Box, scene: Struct) -> None:
    measured = measure(box, False)
    _, _, width, height = measured
    noise = _measurement_noise(width, height, detection)
    kalman.start(track, measured, noise, _variances(_FIRST_VELOCITY, width, height))
    track.label, track.label_lead = detection.label, detection.score * min(scene.step, _LONGEST_VOTE)
    track.usual_score, track.evidence = detection.score, births.first_evidence(detection)
    track.is_guided = track.is_dormant = False
    track.total_score = 0.0
    cover.begin(track)
    _remember_box(track, detection, box)


@inlined
def _remember_box(track: Struct, detection: Struct, box: Box) -> None:
    track.last_score, track.total_score = detection.score, track.total_score + detection.score
    for edge in range(4):
        track.last_box[edge] = box[edge]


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
def _reach(track: Struct, is_sparse: bool, scene: Struct, settings: Struct) -> float:
    """How many box sizes a track may leap. A new track may leap farther, as its velocity is unknown."""
    if track.hits > 1 or track.lost:
        return _TURN_REACH * settings.leap
    frames = min(max(track.unseen / scene.period, 1.0), _LEAP_MAX_FRAMES)
    return settings.leap * (frames + (is_sparse and births.is_strong(track, scene)))


@inlined
def search_area(track: Struct, expected: Box, scene: Struct, settings: Struct) -> Box:
    if scene.detection_count > _CROWD and track.unseen < _MOMENT and track.hits > _ENTERING_HITS:
        return expected  # it cannot have strayed, and its neighbours' boxes would take most of the time
    leap = _reach(track, True, scene, settings) - 1 if track.hits == 1 else 0.0
    return widen(expected, max(settings.margin, leap))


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
    if detection.is_double and detection.label != track.label:
        return LEAP, 0.0
    # Two boxes at the same distance from the camera have the same top and bottom.
    vertical_iou = min(expected[3], box[3]) - max(expected[1], box[1])
    vertical_iou /= max(expected[3], box[3]) - min(expected[1], box[1])
    overlap = iou(widen(expected, settings.margin), widen(box, settings.margin))
    gain = _BASE_GAIN + overlap * (1 - settings.vertical_iou_weight * (1 - max(0.0, vertical_iou)))
    gain -= settings.weakness_cost * (1 - detection.strength)
    gain -= settings.score_change_cost * abs(detection.strength - _strength(track.usual_score, scene))
    gain -= _OTHER_LABEL_COST * (detection.label != track.label)
    gain -= _WEAK_RETURN_COST * track.lost * max(0.0, 1 - detection.strength)
    gain += settings.age_gain * min(track.age, 1.0)
    gain -= settings.footing_cost * min(abs(box[3] - expected[3]) / track.mean[3], _LARGEST_SLIP)
    measured = measure(box, False)
    if gain > 0 and overlap > 0:
        gain -= settings.surprise_cost * _surprise(track, detection, measured, scene)
    round_ = _CONFIRMED if track.id else _TENTATIVE
    if not (gain > 0 and overlap > 0):
        round_, gain = LEAP, 0.0
        is_free = nearby == 1 or track.hits <= 2  # in a crowd, it is another object's box
        if is_free and not (track.lost and track.id):
            gain = _leap_gain(track, detection, measured, _reach(track, nearby <= _SPARSE, scene, settings))
    elif track.lost and cover.is_newcomer(track, expected, box, scene, settings):
        gain = 0.0
    if appearance >= 0:  # it only ranks the candidates, as no threshold suits every embedding model
        gain *= (0.1 + appearance) ** 2
    return round_, gain


@inlined
def _surprise(track: Struct, detection: Struct, measured: PerAxis, scene: Struct) -> float:
    """How unlikely the filter finds a box, by Student's t. The four axes share one division."""
    noise, found, usual = _measurement_noise(track.mean[2], track.mean[3], detection), 1.0, 1.0
    for axis in range(4):
        spread = _STUDENT_DEGREES * scene.noise_scale[axis] * (track.variance[axis] + noise[axis])
        found, usual = found * (spread + (measured[axis] - track.mean[axis]) ** 2), usual * spread
    return np.log(found / usual)


@inlined
def _leap_gain(track: Struct, detection: Struct, measured: PerAxis, reach: float) -> float:
    """A track may jump to an unmatched box of its shape, in case it is fast, has turned or scores low."""
    x, y, width, height = track.mean[0], track.mean[1], track.mean[2], track.mean[3]
    if detection.score < _LEAP_MIN_SCORE_SHARE * track.usual_score:
        reach = min(reach, _WEAK_BOX_REACH) if track.id else 0.0
    wider, taller = max(width, measured[2]), max(height, measured[3])
    distance = ((measured[0] - x) / wider) ** 2 + ((measured[1] - y) / taller) ** 2
    if not distance < reach**2:
        return 0.0
    across, down = min(width, measured[2]) / wider, min(height, measured[3]) / taller
    if across * down > _LEAP_MIN_SHAPE_IOU:
        return across * down / (1 + distance)
    # A box that comes in by the edge grows on one side, faster than the filter expects.
    is_growing = track.hits <= _ENTERING_HITS and measured[2] * measured[3] > width * height
    sideways = (measured[1] - y) / taller if across < down else (measured[0] - x) / wider
    is_entering = is_growing and max(across, down) > 0.85 and abs(sideways) < 0.2 and distance < 1
    return 0.5 / (1 + distance) if is_entering else 0.0


@inlined
def correct(track: Struct, detection: Struct, box: Box, round_: int, scene: Struct, settings: Struct) -> None:
    _remember_box(track, detection, box)
    measured, noise = measure(box, False), _measurement_noise(track.mean[2], track.mean[3], detection)
    if track.hits == 1 or round_ == LEAP:
        for axis in range(4):  # an error too large to be noise means that the velocity or size was wrong
            error = measured[axis] - track.mean[axis]
            excess = error**2 - _OUTLIER * (track.variance[axis] + noise[axis])
            if excess > 0:
                track.variance[axis] += excess
            if excess > 0 and axis < 2:
                track.covariance[axis] += excess / track.unseen
                track.velocity_variance[axis] += excess / track.unseen**2
    elif track.id and not track.lost:
        _learn(scene, track, detection, measured, noise, settings)
    kalman.correct(track, measured, noise)
    track.usual_score += _SCORE_RATE * (detection.score - track.usual_score)
    cover.observe(track, measured)
    vote(track, detection, max(scene.step, track.unseen - track.unwatched))


@inlined
def _learn(
    scene: Struct, track: Struct, detection: Struct, measured: PerAxis, noise: PerAxis, settings: Struct
) -> None:
    """Update the scene's usual score and noise scale, which are running means over its matches."""
    scene.learnt_matches = min(scene.learnt_matches + 1, _SCENE_MEMORY)
    rate = 1 / (scene.learnt_matches + 20)
    scene.usual_score += rate * (min(detection.score, 1.0) - scene.usual_score)
    if settings.learns_noise_scale:
        for axis in range(4):
            noise_scale = scene.noise_scale[axis]
            error = (measured[axis] - track.mean[axis]) ** 2 / (track.variance[axis] + noise[axis])
            noise_scale += rate * (min(error, _OUTLIER * noise_scale) - noise_scale)
            scene.noise_scale[axis] = min(max(noise_scale, _MIN_NOISE_SCALE), _MAX_NOISE_SCALE)


@inlined
def vote(track: Struct, detection: Struct, seconds: float) -> None:
    """A track changes its label once other labels have outscored it for long enough."""
    weight = detection.score * min(seconds, _LONGEST_VOTE)
    if detection.label == track.label:
        track.label_lead = min(track.label_lead + weight, _MAX_LABEL_LEAD)
    else:
        track.label_lead -= weight
        patience = _FIRST_LABEL_PATIENCE + _LABEL_PATIENCE_PER_SECOND * track.age
        if track.label_lead < -min(patience, _MAX_LABEL_LEAD):
            track.label, track.label_lead = detection.label, -track.label_lead


@inlined
def is_shown(track: Struct, settings: Struct) -> bool:
    """A box too weak to start a track is reported only for a track that is usually stronger."""
    return (
        track.last_score >= np.float32(settings.high_score)
        or track.total_score >= settings.least_usual_score * track.hits
    )
