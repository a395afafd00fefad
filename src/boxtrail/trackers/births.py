"""Which boxes start a track in trail, and how a new track earns its id."""

import numpy as np

from boxtrail.boxes import Box, box_at, iou
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.assignment import NONE
from boxtrail.trackers.overlaps import BinLayout, find_near
from boxtrail.trackers.state import Struct, Workspace

_AT_ONCE_STRENGTH = 0.75
_MIN_EVIDENCE = 0.17  # for each match, so the weakest track is confirmed in six frames
_SPARSE_EVIDENCE = 0.34  # the most for a match beside a miss, so it takes three of those
_COMPANY_EVIDENCE = 2.0  # in a second, for a box that overlaps a better one
_STRONG_WAIT, _WEAK_WAIT = 1.2, 0.4  # seconds, of a tentative track
_STRONG = 0.6
_DOUBLE_IOU = 0.7
_NESTED = 0.75  # a box with this share of it inside another shows a part of the same object

# How a box stands to the boxes that outrank it.
_CLEAR, _IN_COMPANY, _DUPLICATE = range(3)


@inlined
def is_strong(track: Struct, scene: Struct) -> bool:
    return track.last_score * scene.strength_per_score > _STRONG


@inlined
def mark_doubles(work: Workspace, layout: BinLayout) -> None:
    """Of two boxes with different labels in one place, mark the weaker."""
    detections = work.detections
    for column in range(work.scene[0].detection_count):
        box = box_at(work.boxes, column)
        for place in range(find_near(work.bit_sets, layout, box, work.near)):
            other = work.near[place]
            is_rival = detections[other].label != detections[column].label
            is_rival &= _outscores(detections, other, column)
            if is_rival and iou(box, box_at(work.boxes, other)) > _DOUBLE_IOU:
                detections[column].is_double = True


@inlined
def _outscores(detections: np.ndarray, one: int, other: int) -> bool:
    score, other_score = detections[one].score, detections[other].score
    return score > other_score or (score == other_score and one < other)


@no_alloc_kernel
def _standing(work: Workspace, layout: BinLayout, column: int) -> int:
    """The worst that a tracked or higher-scoring box makes of this one."""
    detections, box, settings = work.detections, box_at(work.boxes, column), work.settings[0]
    own, standing = detections[column], _CLEAR
    for place in range(find_near(work.bit_sets, layout, box, work.near)):
        index = work.near[place]
        other, other_box = detections[index], box_at(work.boxes, index)
        is_tracked = other.track != NONE and work.tracks[other.track].id > 0
        if index == column or not (is_tracked or _outscores(detections, index, column)):
            continue
        overlap = iou(box, other_box)
        if other.label != own.label:
            # A detector that wavers between two classes gives nearly the same box, and is not sure of both.
            if overlap > _DOUBLE_IOU:
                is_one = overlap > (1 + min(own.score, other.score, 0.9)) / 2
                standing = max(standing, _DUPLICATE if is_one else _IN_COMPANY)
        elif overlap > settings.birth_iou * min(own.strength, 1.0):
            is_beside = overlap <= settings.birth_iou and _nesting(box, other_box) < _NESTED
            standing = max(standing, _IN_COMPANY if is_beside else _DUPLICATE)
    return standing


@inlined
def _nesting(a: Box, b: Box) -> float:
    """The share of the smaller of two overlapping boxes that lies in the other."""
    shared = (min(a[2], b[2]) - max(a[0], b[0])) * (min(a[3], b[3]) - max(a[1], b[1]))
    return shared / min((a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1]))


@inlined
def may_start(work: Workspace, layout: BinLayout, column: int) -> bool:
    return _standing(work, layout, column) != _DUPLICATE


@inlined
def is_confirmed_at_once(work: Workspace, layout: BinLayout, column: int) -> bool:
    """Whether one box is enough: in a source's first frame, or if the frame before was skipped."""
    scene = work.scene[0]
    is_after_skip = work.settings[0].confirms_after_skip and scene.step > 1.5 * scene.period
    is_strong = work.detections[column].strength > _AT_ONCE_STRENGTH
    return (scene.updates == 1 or is_after_skip) and is_strong and _standing(work, layout, column) == _CLEAR


@inlined
def first_evidence(detection: Struct) -> float:
    return _MIN_EVIDENCE if detection.is_double else max(detection.strength**4, _MIN_EVIDENCE)


@inlined
def add_evidence(work: Workspace, layout: BinLayout, track: Struct, was_lost: bool) -> bool:
    """Add a tentative track's new match to its evidence, and say whether that confirms it."""
    standing = _standing(work, layout, track.column)
    if standing == _DUPLICATE:
        track.evidence = min(track.evidence, 1.0) - _MIN_EVIDENCE
        track.ended = track.evidence < 0
        return False
    if standing == _IN_COMPANY:
        track.evidence += min(_MIN_EVIDENCE, _COMPANY_EVIDENCE * work.scene[0].step)
    else:
        evidence = first_evidence(work.detections[track.column])
        track.evidence += min(evidence, _SPARSE_EVIDENCE) if was_lost else evidence
    return track.evidence >= work.settings[0].evidence_needed


@inlined
def miss(track: Struct, scene: Struct, settings: Struct) -> None:
    """A tentative track waits a little, as a detector finds some objects only now and then."""
    if track.hits == 1:
        track.evidence = min(track.evidence, _SPARSE_EVIDENCE)
    track.lifetime = min(settings.lifetime, _STRONG_WAIT if is_strong(track, scene) else _WEAK_WAIT)
