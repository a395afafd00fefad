"""The first velocity of a new track, from the objects in its lane.

On a belt or a road at a low frame rate, the nearest box in the next frame is often the object behind. But
everything in a lane moves alike, so the right step is the one that also brings the others onto boxes.
"""

import numpy as np

from boxtrail.boxes import box_at, widen
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.births import is_strong
from boxtrail.trackers.kalman import PerAxis, measure
from boxtrail.trackers.overlaps import BinLayout, find_near
from boxtrail.trackers.state import Struct, Workspace, last_box

Step = tuple[float, float]  # pixels in one update

# Lengths are in box sizes.
_FAST, _SLOW = 0.3, 0.1  # a step that a leader must exceed, and one that needs no vote
_LANE_WIDTH, _LANE_LENGTH = 0.5, 12.0  # to either side, and ahead or behind
_STEP_NOISE = 0.05
_FIT = 0.35  # how far from a box a step may end
_SAME_SIZE = 0.6  # the least IoU of two shapes
_LEADER_HITS, _SURE_HITS = 3, 10
_LATEST_STEP = 3.5  # a new track that is missed goes on looking for a leader for this many updates

# A step's support is counted in the objects that it explains.
_MISS_COST, _LENGTH_COST = 0.5, 0.02
_CLEAR_LEAD, _LEAD_SHARE = 0.3, 1.15
_SHORT_QUEUE = 2.5
_TIE, _LEAST_TIED = 0.8, 3.0  # two steps tie if one has this share of the other's support, and that much

# So that thousands of new boxes cannot stall an update.
_MOST_STEPS, _MOST_WORK = 16, 100_000  # steps tried for a track, and tracks looked at for them all


@no_alloc_kernel
def guide_new_tracks(work: Workspace, layout: BinLayout) -> None:
    scene, budget = work.scene[0], _MOST_WORK
    for index in range(scene.track_count):
        track = work.tracks[index]
        is_new = track.hits == 1 and track.unseen < _LATEST_STEP * scene.step
        if is_new and is_strong(track, scene) and not (track.ended or track.is_guided) and budget > 0:
            budget -= scene.track_count
            leader = _find_leader(work, track)
            if leader != NONE:
                _follow(work, layout, track, work.tracks[leader])
            elif track.column != NONE:
                count = _list_candidates(work, layout, track)
                budget -= scene.track_count * count
                _vote(work, layout, track, count)


@inlined
def _last_seen(track: Struct) -> PerAxis:
    return measure(last_box(track), False)


@inlined
def _length(step: Step, size: PerAxis) -> float:
    return np.sqrt((step[0] / size[2]) ** 2 + (step[1] / size[3]) ** 2)


@inlined
def _lane_distance(one: PerAxis, other: PerAxis, step: Step) -> float:
    """How far apart two boxes are, or infinity unless they are in line along the step."""
    x, y = (other[0] - one[0]) / other[2], (other[1] - one[1]) / other[3]
    along_x, along_y, squared = step[0] / other[2], step[1] / other[3], x**2 + y**2
    # Noise makes the direction of a short step unsure, so its lane widens with distance.
    slack = _LANE_WIDTH**2 * (along_x**2 + along_y**2) + _STEP_NOISE**2 * squared
    is_in_lane = (x * along_y - y * along_x) ** 2 <= slack
    return np.sqrt(squared) if is_in_lane and squared < _LANE_LENGTH**2 else np.inf


@inlined
def _find_leader(work: Workspace, track: Struct) -> int:
    """A fast track in the lane: a near one, and above all one that has been followed for long."""
    seen, seconds = _last_seen(track), work.scene[0].step
    least, best = np.inf, NONE
    for index in range(work.scene[0].track_count):
        other = work.tracks[index]
        step = other.velocity[0] * seconds, other.velocity[1] * seconds
        width, height = other.mean[2], other.mean[3]
        is_fast = (step[0] * height) ** 2 + (step[1] * width) ** 2 > (_FAST * width * height) ** 2
        if is_fast and other.hits >= _LEADER_HITS and other.column != NONE:
            doubt = (1 + _lane_distance(seen, _last_seen(other), step)) / min(other.hits, _SURE_HITS) ** 2
            if doubt < least:
                least, best = doubt, index
    return best


@inlined
def _follow(work: Workspace, layout: BinLayout, track: Struct, leader: Struct) -> None:
    """Take the leader's velocity. If the object stands still after all, a leap can find it."""
    x, y, seconds = leader.velocity[0], leader.velocity[1], work.scene[0].step
    _turn_round(work, layout, track, (x * seconds, y * seconds), min(leader.hits, _SURE_HITS))
    _guide(track, (x * track.unseen, y * track.unseen))
    for axis in range(2):  # the picture's edge may have cut its box, so the velocity is surer than the place
        track.variance[axis], track.covariance[axis] = (leader.mean[axis + 2] / 4) ** 2, 0.0
        track.velocity_variance[axis] = leader.velocity_variance[axis] + (leader.velocity[axis] / 10) ** 2


@inlined
def _list_candidates(work: Workspace, layout: BinLayout, track: Struct) -> int:
    """List the boxes of its size within a leap, the nearest first, unless there is nothing to decide."""
    seen, area = _last_seen(track), widen(last_box(track), 2 * work.settings[0].leap - 1)
    candidates, count, shortest = work.candidates, 0, np.inf
    for place in range(find_near(work.bit_sets, layout, area, work.near)):
        found = measure(box_at(work.boxes, work.near[place]), False)
        if _is_same_size(seen, found):
            candidates[count] = work.near[place]
            length = _length((found[0] - seen[0], found[1] - seen[1]), seen)
            if length < shortest:
                shortest, candidates[0], candidates[count] = length, candidates[count], candidates[0]
            count += 1
    return count if shortest > _SLOW and 1 < count <= _MOST_STEPS else 0


@inlined
def _vote(work: Workspace, layout: BinLayout, track: Struct, count: int) -> None:
    """Try the step to each candidate on the rest of the lane. Take one that clearly beats the shortest."""
    scene, seen = work.scene[0], _last_seen(track)
    best = shortest = 0.0, 0.0
    best_support, shortest_support, has_rival = 0.0, 0.0, False
    for place in range(count):
        found = measure(box_at(work.boxes, work.candidates[place]), False)
        step = found[0] - seen[0], found[1] - seen[1]
        support = _support(work, layout, track, step) - _LENGTH_COST * _length(step, seen)
        if support < _SHORT_QUEUE:
            support += _frontier_bonus(scene, found)
        if place == 0:
            shortest, shortest_support = step, support
        is_tied = min(support, shortest_support) > max(_TIE * max(support, shortest_support), _LEAST_TIED)
        has_rival |= is_tied and _is_about_opposite(step, shortest)
        if support > best_support:
            best, best_support = step, support
    # In a long queue, one object that leaves the picture or is missed must not decide.
    if best_support > max(shortest_support, 0.0) * _LEAD_SHARE + _CLEAR_LEAD:
        _turn_round(work, layout, track, best, _SURE_HITS)
        _guide(track, best)
        scene.doubts_direction &= best_support < _LEAST_TIED  # a whole lane has shown its direction
    elif has_rival:
        scene.doubts_direction = True


@inlined
def _is_about_opposite(one: Step, other: Step) -> bool:
    """Whether two steps go opposite ways, and neither is so much shorter that it must be the true one."""
    longer = max(one[0] ** 2 + one[1] ** 2, other[0] ** 2 + other[1] ** 2)
    return one[0] * other[0] + one[1] * other[1] < -0.4 * longer


@inlined
def _frontier_bonus(scene: Struct, found: PerAxis) -> float:
    """A box beyond all earlier ones is more likely the head of the queue than a new object."""
    extent = scene.extent
    beyond = max(
        (extent[0] - found[0]) / found[2] + 0.5,
        (extent[1] - found[1]) / found[3] + 0.5,
        (found[0] - extent[2]) / found[2] + 0.5,
        (found[1] - extent[3]) / found[3] + 0.5,
    )
    return min(max(2 * beyond, 0.0), 1.0)


@inlined
def _is_same_size(one: PerAxis, other: PerAxis) -> bool:
    shared = min(one[2], other[2]) * min(one[3], other[3])
    return shared > _SAME_SIZE * max(one[2], other[2]) * max(one[3], other[3])


@inlined
def _is_witness(other: Struct, track: Struct, step: Step) -> bool:
    if other.column == NONE or other.ended:
        return False
    return 0 < _lane_distance(_last_seen(track), _last_seen(other), step) < np.inf


@inlined
def _support(work: Workspace, layout: BinLayout, track: Struct, step: Step) -> float:
    """How many others in the lane this step brings onto a box, less a cost for those that it does not."""
    support = 0.0
    for index in range(work.scene[0].track_count):
        other = work.tracks[index]
        if _is_witness(other, track, step):
            seen = _last_seen(other)
            if other.hits >= _SURE_HITS or _fit(work, layout, seen, (0.0, 0.0)) > 0.7:
                support -= 1 + _MISS_COST  # it is known to be slow, or there would be a leader
            else:
                support += (1 + _MISS_COST) * _fit(work, layout, seen, step) - _MISS_COST
    return support


@no_alloc_kernel
def _fit(work: Workspace, layout: BinLayout, seen: PerAxis, step: Step) -> float:
    """1 if the step ends exactly on a box of the same size, falling to 0 with the distance."""
    x, y, fit = seen[0] + step[0], seen[1] + step[1], 0.0
    for place in range(find_near(work.bit_sets, layout, (x, y, x, y), work.near)):
        found = measure(box_at(work.boxes, work.near[place]), False)
        if _is_same_size(seen, found):
            fit = max(fit, 1 - (_length((found[0] - x, found[1] - y), seen) / _FIT) ** 2)
    return fit


@no_alloc_kernel
def _turn_round(work: Workspace, layout: BinLayout, track: Struct, step: Step, hits: int) -> None:
    """The others in the lane may have begun to follow the wrong boxes, so they take the step too."""
    for index in range(work.scene[0].track_count):
        other = work.tracks[index]
        is_astray = other.hits < hits and other.velocity[0] * step[0] + other.velocity[1] * step[1] <= 0
        if is_astray and _is_witness(other, track, step) and _fit(work, layout, _last_seen(other), step) > 0:
            _guide(other, step)


@inlined
def _guide(track: Struct, step: Step) -> None:
    seen = _last_seen(track)
    for axis in range(2):
        track.mean[axis] = seen[axis] + step[axis]
        track.velocity[axis] = track.pace[axis] = step[axis] / track.unseen
    track.is_guided = True
