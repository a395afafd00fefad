"""How often an id changes behind a bar that is painted across the clips, and hides people for 1 to 4 s.

python benchmarks/tracker_cover.py  # two minutes, nearly all of them the detector's
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from recorded import (
    Contender,
    Sequence,
    boxtrail,
    data,
    images,
    load,
    more_clips,
    print_header,
    print_row,
    replay,
)

from boxtrail import Detector
from boxtrail.boxes import iou_matrix
from boxtrail.formats.tables import BoxTable
from boxtrail.trackers.settings import NAMED

SHORTEST, LONGEST = 1, 4  # seconds hidden
PLACES = (0.35, 0.5, 0.65)  # of the bar's middle, as shares of the picture's width
WIDTHS = (0.08, 0.12, 0.16, 0.2, 0.25, 0.3)  # each bar takes the one that hides most people for that long
LOOK = 1.0  # seconds before and after a passage, in which a person's id is read


@dataclass(frozen=True)
class Painted:
    clip: Sequence
    passages: list[tuple[BoxTable, BoxTable]]  # a person's true boxes before the bar, and after it


def passages(clip: Sequence, left: float, right: float) -> Iterator[tuple[BoxTable, BoxTable]]:
    """A person counts as hidden while the middle of their box is behind the bar."""
    truth = clip.truth.table
    for identity in np.unique(truth.ids):
        person = truth[truth.ids == identity]
        middles = person.xyxy[:, [0, 2]].mean(axis=1)
        is_hidden = (left < middles) & (middles < right)
        shown = np.flatnonzero(~is_hidden)
        for gap in np.flatnonzero(np.diff(shown) > 1):
            went, came = person.frames[shown[gap : gap + 2]]
            if SHORTEST <= (came - went) / clip.frame_rate <= LONGEST:
                look = LOOK * clip.frame_rate
                before = (went - look < person.frames) & (person.frames <= went)
                after = (came <= person.frames) & (person.frames < came + look)
                yield person[before & ~is_hidden], person[after & ~is_hidden]


def paint(clip: Sequence, detector: Detector) -> list[Painted]:
    width, bars = next(images(clip)).shape[1], []
    for place in PLACES:
        choices = [
            (round((place - share / 2) * width), round((place + share / 2) * width)) for share in WIDTHS
        ]
        bar = max(choices, key=lambda bar: len(list(passages(clip, *bar))))
        if found := list(passages(clip, *bar)):
            bars.append((slice(*bar), Painted(replace(clip, detections=[]), found)))
    for image in images(clip) if bars else ():
        for columns, painted in bars:
            covered = image.copy()
            covered[:, columns] = 114
            painted.clip.detections.append(detector(covered))
    return [painted for _, painted in bars]


def painted_clips() -> list[Painted]:
    detector = Detector(data("models", "yolov8n.pt"), classes=["person"], imgsz=256, precision="fp32")
    return [painted for clip in load("clips") + more_clips() for painted in paint(clip, detector)]


def usual_id(person: BoxTable, tracks: BoxTable) -> int | None:
    ids = []
    for frame, box in zip(person.frames, person.xyxy, strict=True):
        present = tracks[tracks.frames == frame]
        if len(present) and (overlaps := iou_matrix(box[None], present.xyxy)[0]).max() > 0.5:
            ids.append(present.ids[overlaps.argmax()])
    return np.bincount(ids).argmax() if ids else None


def count_changes(contender: Contender, clips: list[Painted]) -> tuple[int, int]:
    """How many passages change the id, and how many were tracked on both sides."""
    changes = []
    for painted in clips:
        tracks = replay(contender, painted.clip)
        ids = [(usual_id(before, tracks), usual_id(after, tracks)) for before, after in painted.passages]
        changes += [before != after for before, after in ids if before and after]
    return sum(changes), len(changes)


if __name__ == "__main__":
    clips = painted_clips()
    print_header("tracker", "id changes", "passages tracked on both sides")
    for name in NAMED:
        print_row(name, *count_changes(boxtrail(name), clips))
