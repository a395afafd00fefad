"""What trail does when something hides an object: in part, for a moment, or for seconds.

A box that shrinks on one side is being hidden, and has not slowed down. So a track remembers when it was last
whole. Once it is lost, that box moves on at its old pace, and a new track that appears there gets its id.
"""

import numpy as np

from boxtrail.boxes import Box
from boxtrail.jit import inlined
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.kalman import PerAxis, box_of
from boxtrail.trackers.state import Struct, Workspace, last_box

DORMANT_AFTER = 2.0  # seconds lost; its filter is then too unsure to be matched with single boxes

_USUAL_SHRINKING = 0.15  # the share of its area that a box may lose in a second, and still be whole
_CUT = 0.75  # a box is cut if one of its sides is below this share of the whole, and the other is not
_PACE_MEMORY = 1.2  # seconds
_PACE_WEIGHT = 0.2  # seconds: what the earlier pace counts for, beside the motion of the edge that shows
_STILL = 0.15  # box sizes in a second
_WAIT_PER_SECOND = 2.0  # that it was followed, so that a false alarm is soon forgotten
_EXIT_STEPS = 2.5  # a track that is missed only once has not had time to leave

# How far a hidden object strays from its course: standard deviations, across and down.
_PLACE = 0.3  # box sizes
_WANDER, _PACE_CHANGE = (0.13, 0.07), 0.3  # box sizes in a second, and a share of its pace
_SIZE, _SIZE_PER_SECOND = (0.3, 0.12), 0.2  # of the logarithm, and the share by which that grows
_MOST_DOUBT = 5.0  # what a size or a velocity can add, as the first boxes after cover are poor


@inlined
def begin(track: Struct) -> None:
    track.pace[0] = track.pace[1] = 0.0
    _remember_whole(track)


@inlined
def observe(track: Struct, measured: PerAxis) -> None:
    """Call once the filter has been corrected, while `unseen` is still the time since the match before."""
    rate = min(1.0, track.unseen / min(track.age + track.unseen, _PACE_MEMORY))
    for axis in range(2):
        track.pace[axis] += rate * (track.velocity[axis] - track.pace[axis])
    track.since_whole += track.unseen
    least_area = track.whole[2] * track.whole[3] * (1 - _USUAL_SHRINKING * track.since_whole)
    # The filter is slow to follow a sudden cut, so the box itself is tested too.
    if track.mean[2] * track.mean[3] >= least_area and measured[2] * measured[3] >= 0.9 * least_area:
        _remember_whole(track)


@inlined
def _remember_whole(track: Struct) -> None:
    for axis in range(4):
        track.whole[axis] = track.mean[axis]
    track.whole_pace[0], track.whole_pace[1], track.since_whole = track.pace[0], track.pace[1], 0.0


@inlined
def shift(track: Struct, x: float, y: float) -> None:
    """Move the boxes that a track remembers, as the camera has moved it."""
    whole, last = track.whole, track.last_box
    whole[0], last[0], last[2] = whole[0] + x, last[0] + x, last[2] + x
    whole[1], last[1], last[3] = whole[1] + y, last[1] + y, last[3] + y


@inlined
def _cut_axis(box: Box, width: float, height: float) -> int:
    """0 if the box is a narrow part of a box of this size, 1 if it is a low part, and otherwise NONE."""
    across, down = (box[2] - box[0]) / width, (box[3] - box[1]) / height
    if min(across, down) < _CUT < max(across, down) < 1 / _CUT:
        return 0 if across < down else 1
    return NONE


@inlined
def _complete(box: Box, expected: Box) -> Box:
    """The whole box that this one is a part of, as near as can be to the expected one."""
    width, height = expected[2] - expected[0], expected[3] - expected[1]
    axis = _cut_axis(box, width, height)
    if axis == 0:
        left = min(max(expected[0], box[2] - width), box[0])
        return left, box[1], left + width, box[3]
    if axis == 1:
        top = min(max(expected[1], box[3] - height), box[1])
        return box[0], top, box[2], top + height
    return box


@inlined
def lose(track: Struct, settings: Struct) -> None:
    """At a confirmed track's first miss, work out its whole box and its pace, and how long it waits."""
    pace, whole = track.whole_pace, track.whole
    axis = _cut_axis(last_box(track), whole[2], whole[3])
    if axis == NONE:
        _remember_whole(track)
    else:
        _make_whole(track, axis)
    is_still = (pace[0] / whole[2]) ** 2 + (pace[1] / whole[3]) ** 2 < _STILL**2
    if is_still:
        pace[0] = pace[1] = 0.0
    longest = settings.still_lifetime if is_still else settings.hidden_lifetime
    track.lifetime = min(settings.lifetime + _WAIT_PER_SECOND * track.age, longest)


@inlined
def _make_whole(track: Struct, axis: int) -> None:
    """One edge of the last box is the cover's. The object's own is the one that kept its pace."""
    size, pace, seconds = track.whole[axis + 2], track.whole_pace[axis], track.since_whole
    by_low, by_high = track.last_box[axis] + size / 2, track.last_box[axis + 2] - size / 2
    expected = track.whole[axis] + pace * seconds
    centre = by_low if abs(by_low - expected) < abs(by_high - expected) else by_high
    track.whole_pace[axis] = (centre - track.whole[axis] + _PACE_WEIGHT * pace) / (seconds + _PACE_WEIGHT)
    track.whole[axis], track.whole[1 - axis], track.since_whole = centre, track.mean[1 - axis], 0.0


@inlined
def _hidden_box(track: Struct) -> Box:
    x = track.whole[0] + track.whole_pace[0] * track.unseen
    y = track.whole[1] + track.whole_pace[1] * track.unseen
    return x - track.whole[2] / 2, y - track.whole[3] / 2, x + track.whole[2] / 2, y + track.whole[3] / 2


@inlined
def coast(track: Struct) -> None:
    """Put a lost track's filter where its whole box has got to."""
    for axis in range(2):
        track.mean[axis] = track.whole[axis] + track.whole_pace[axis] * track.unseen
        track.mean[axis + 2] = track.whole[axis + 2]
        track.velocity[axis], track.velocity[axis + 2] = track.whole_pace[axis], 0.0


@inlined
def is_newcomer(track: Struct, expected: Box, box: Box, scene: Struct, settings: Struct) -> bool:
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
        is_behind |= lag > slack and (
            lag**2 > track.variance[axis] or lag > expected[axis + 2] - expected[axis]
        )
        is_beyond |= max(low - box[axis], box[axis + 2] - high) > slack
    return is_behind and not is_beyond and track.unseen > _EXIT_STEPS * scene.step


@inlined
def find_hidden(work: Workspace, new: Struct) -> int:
    """The index of the lost track that a newly confirmed one most likely continues, or NONE."""
    scene, settings = work.scene[0], work.settings[0]
    best, least = NONE, settings.rejoin_reach**2
    for index in range(scene.track_count):
        old = work.tracks[index]
        if old.id and old.lost and work.matches[index] == NONE and not old.ended and old.unseen > new.age:
            distance = _distance(old, new)
            if distance < least and not is_newcomer(
                old, _hidden_box(old), box_of(new, False), scene, settings
            ):
                best, least = index, distance
    return best


@inlined
def _distance(old: Struct, new: Struct) -> float:
    """Squared, in standard deviations of place, size and velocity."""
    if old.label != new.label:
        return np.inf
    box, seconds = _complete(box_of(new, False), _hidden_box(old)), old.unseen
    total, area = 0.0, old.whole[2] * old.whole[3]
    for axis in range(2):
        pace = old.whole_pace[axis]
        wander = (_PACE_CHANGE * pace) ** 2 + _WANDER[axis] ** 2 * area
        error = (box[axis] + box[axis + 2]) / 2 - old.whole[axis] - pace * seconds
        total += error**2 / (_PLACE**2 * area + wander * seconds**2)
        growth = np.log((box[axis + 2] - box[axis]) / old.whole[axis + 2])
        total += min((growth / (_SIZE[axis] * (1 + _SIZE_PER_SECOND * seconds))) ** 2, _MOST_DOUBT)
        total += min(
            (new.velocity[axis] - pace) ** 2 / (2 * wander + new.velocity_variance[axis]), _MOST_DOUBT
        )
    return total
