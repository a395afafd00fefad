"""Frames that repeat the picture before them, as when a 7 FPS camera is exported at 28 FPS.

To trail they are no new sighting: it would learn that everything stands still and then jumps.
"""

from boxtrail.boxes import box_at
from boxtrail.jit import inlined
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.overlaps import BinLayout, find_near
from boxtrail.trackers.state import Struct, Workspace, last_box

_LONGEST_RUN = 0.45  # seconds; boxes that stay the same for longer are standing still
_MEMORY = 2.0  # seconds
_SAME_PLACE = 0.012  # of a box's size, for each edge: compression makes a repeated picture differ a little
_FLICKERING = 0.4  # a box that scores less may come or go for the same reason
_SAME_TOTAL = 0.4  # the change in the sum of the scores


@inlined
def match_repeated(work: Workspace, layout: BinLayout) -> bool:
    """Whether this frame repeats the last. If so, `work.matches` has the box that each track had then."""
    scene = work.scene[0]
    total = 0.0
    for column in range(scene.detection_count):
        total += work.detections[column].score
    last_total, scene.total_score = scene.total_score, total
    is_alike, scene.since_jump = abs(total - last_total) < _SAME_TOTAL, scene.since_jump + scene.step
    if not (is_alike or scene.repeated):
        return False
    has_moved = not _find_same_boxes(work, layout)
    is_soon = scene.repeated + scene.step <= _LONGEST_RUN
    if has_moved or not is_alike:
        if scene.repeated and has_moved and is_soon and total > last_total / 2:
            scene.since_jump = 0.0
        scene.repeated = 0.0
        return False
    scene.repeated += scene.step
    if not is_soon:
        _stand_still(work)
    return is_soon


@inlined
def is_stuttering(scene: Struct) -> bool:
    """Whether the source is known to repeat its pictures. Until then, equal boxes may be still objects."""
    return scene.since_jump < _MEMORY


@inlined
def _find_same_boxes(work: Workspace, layout: BinLayout) -> bool:
    found = 0
    for index in range(work.scene[0].track_count):
        track, same = work.tracks[index], NONE
        if track.column != NONE and not track.ended:
            same = _same_box(work, layout, track)
            if same == NONE and track.last_score > _FLICKERING:
                return False
        work.matches[index] = same
        found += 1 if same != NONE else -1 if track.column != NONE else 0
    return found > 0


@inlined
def _same_box(work: Workspace, layout: BinLayout, track: Struct) -> int:
    last = last_box(track)
    across, down = _SAME_PLACE * (last[2] - last[0]), _SAME_PLACE * (last[3] - last[1])
    for place in range(find_near(work.bit_sets, layout, last, work.near)):
        box, detection = box_at(work.boxes, work.near[place]), work.detections[work.near[place]]
        if detection.is_double and detection.label != track.label:
            continue
        is_same = max(abs(box[0] - last[0]), abs(box[2] - last[2])) < across
        if is_same and max(abs(box[1] - last[1]), abs(box[3] - last[3])) < down:
            return work.near[place]
    return NONE


@inlined
def _stand_still(work: Workspace) -> None:
    """Undo the motion that was predicted during what seemed to be repeats."""
    for index in range(work.scene[0].track_count):
        track = work.tracks[index]
        for axis in range(2 if work.matches[index] != NONE else 0):
            track.mean[axis] -= track.velocity[axis] * track.unseen
            track.velocity[axis] = 0.0
