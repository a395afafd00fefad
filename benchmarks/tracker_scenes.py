"""Everyday scenes that trackers get wrong, each drawn at many sizes, speeds, directions and frame rates.

python benchmarks/tracker_scenes.py
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from recorded import print_header, print_row

from boxtrail import Tracker
from boxtrail.trackers.settings import NAMED

RUNS = 200
JITTER = 0.02  # the most that a run's boxes wobble: the standard deviation of an edge, as a share of the size

Random = np.random.Generator
Row = list[float]  # x1, y1, x2, y2, score, class
Frame = dict[Any, Row]  # by the object's name
Report = dict[Any, list[tuple[int, int, int]]]  # by the object's name: frame, id, class


@dataclass
class Scene:
    """Objects move to the right in a picture that is `length` wide. Each has a box of about 1 x 1."""

    frame_rate: float
    length: float
    frames: list[Frame]
    least_share: float = 0.8  # of an object's boxes, that must be reported
    copies: int = 1  # of each picture
    check: Callable[[Report], bool] | None = None  # in place of "one id each"
    shapes: tuple[float, ...] = field(default=(0.4, 0.6, 1, 1.7))  # width over height


def row(x: float, y: float = 2, score: float = 0.85, label: int = 0, size: tuple = (1, 1)) -> Row:
    return [x, y, x + size[0], y + size[1], score, label]


def showing(box: Row, low: float, high: float, least: float = 0.25) -> Row | None:
    """The part of a box between two values of x, if it is enough to be found. It scores less."""
    left, right = max(box[0], low), min(box[2], high)
    share = (right - left) / (box[2] - box[0])
    return [left, box[1], right, box[3], box[4] * (0.55 + 0.45 * share), box[5]] if share >= least else None


def frame_of(boxes: dict[Any, Row | None]) -> Frame:
    return {name: box for name, box in boxes.items() if box}


def times(seconds: float, frame_rate: float) -> np.ndarray:
    return np.arange(round(seconds * frame_rate)) / frame_rate


def pillar(random: Random) -> Scene:
    """A walker's box shrinks behind a pillar, is gone for 0.1 to 2 s, and grows on the other side."""
    rate, speed = random.choice([5, 10, 15, 25, 30, 60]), random.uniform(0.5, 3)
    near = 1 + max(2, 1.2 * speed)
    far = near + 0.5 + speed * random.uniform(0.1, 2)
    boxes = [row(speed * time) for time in times((far + near) / speed, rate)]
    frames = [frame_of({"walker": showing(box, 0, near) or showing(box, far, np.inf)}) for box in boxes]
    return Scene(rate, far + near + 1, frames, least_share=0.7)


def parked(random: Random) -> Scene:
    """A still object is hidden for 1 to 8 s, at once or by something that slides across it."""
    rate, hidden, sliding = random.choice([2, 5, 10, 30]), random.uniform(1, 8), random.choice([1e-6, 0.5, 1])
    frames = []
    for time in times(hidden + 9, rate):
        front, back = 3 + (time - 4) / sliding, 3 + (time - 4 - hidden) / sliding
        frames.append(frame_of({"car": showing(row(3), front, np.inf) or showing(row(3), 0, back)}))
    return Scene(rate, 8, frames)


def side_by_side(random: Random) -> Scene:
    """Two people overlap at an IoU of 0.3 to 0.5, and one scores far lower."""
    rate, speed, overlap = random.choice([5, 10, 15, 30, 60]), random.uniform(0, 2), random.uniform(0.3, 0.5)
    apart, weak = random.choice([-1, 1]) * (1 - overlap) / (1 + overlap), random.uniform(0.33, 0.6)
    places = 1 + speed * times(8, rate)
    frames = [{"strong": row(x, score=0.9), "weak": row(x + apart, score=weak)} for x in places]
    return Scene(rate, 20, frames, least_share=0.7)


def coverall(random: Random) -> Scene:
    """A person and what they wear are two classes, with boxes at an IoU of 0.7 to 0.85."""
    rate, speed, share = random.choice([5, 10, 15, 30]), random.uniform(0, 2), random.uniform(0.7, 0.85)
    score, places = random.uniform(0.7, 0.95), 1 + speed * times(8, rate)
    frames = [
        {"person": row(x, score=0.9), "coverall": row(x, 3 - share, score, 1, (1, share))} for x in places
    ]
    return Scene(rate, 20, frames, least_share=0.7)


def car_or_truck(random: Random) -> Scene:
    """One vehicle has two boxes, of two classes, that nearly coincide. Either may score higher."""
    rate, speed = random.choice([5, 10, 15, 30]), random.uniform(0, 2)
    car, truck = random.uniform(0.45, 0.85), random.uniform(0.3, 0.7)
    frames = [
        {"car": row(x, score=car), "truck": row(x + 0.01, score=truck + random.normal(0, 0.05), label=1)}
        for x in 1 + speed * times(8, rate)
    ]
    return Scene(rate, 20, frames, check=lambda report: len(set().union(*map(ids, report.values()))) == 1)


def helmet_off(random: Random) -> Scene:
    """A label changes for 4 s, and must show for about as long. A single wrong frame must not show."""
    rate, speed, score = (
        random.choice([2, 5, 10, 15, 30, 60]),
        random.uniform(0, 1),
        random.uniform(0.6, 0.95),
    )
    start = random.uniform(5, 20)
    frames = [
        {"head": row(1 + speed * time, score=score, label=start <= time < start + 4 or time == 3)}
        for time in times(start + 8, rate)
    ]

    def check(report: Report) -> bool:
        changed = [frame / rate for frame, _, label in report["head"] if label]
        return len(ids(report["head"])) == 1 and 3 <= len(changed) / rate <= 5 and changed[0] >= start

    return Scene(rate, 32, frames, check=check)


def ball(random: Random) -> Scene:
    """A lone object moves 1 to 3.5 times its size in a frame, at any slant."""
    speed, slant = random.uniform(1, 3.5), random.uniform(0, np.pi / 4)
    steps = speed * np.arange(20)
    frames = [{"ball": row(step * np.cos(slant), step * np.sin(slant))} for step in steps]
    return Scene(random.choice([5, 15, 30, 60]), 72, [{}] * random.integers(3) + frames, shapes=(1,))


def queue(random: Random, step: float, gaps: np.ndarray, length: float, y: float) -> Iterator[Frame]:
    """Objects that come in by the left edge, one after another. A few boxes are missed."""
    starts = -1 - random.uniform(0, step) - np.cumsum(gaps) + gaps[0]
    for number in range(int((length - starts[-1]) / step) + 1):
        boxes = {(y, name): showing(row(x, y), 0, length) for name, x in enumerate(starts + number * step)}
        yield {name: box for name, box in frame_of(boxes).items() if random.random() > 0.02}


def counts_right(scene_frames: list[Frame], length: float) -> Callable[[Report], bool]:
    """The ids that cross the middle must come within 5% of the objects, and none may cross backwards."""

    def check(report: Report) -> bool:
        paths: dict[int, list] = {}
        for name, seen in report.items():
            for frame, identity, _ in seen:
                box = scene_frames[frame][name]
                paths.setdefault(identity, []).append((frame, name[0], int(box[0] + box[2] > length)))
        crossed = Counter((min(path)[1], max(path)[2] - min(path)[2]) for path in paths.values())
        lanes = Counter(name[0] for name in set().union(*scene_frames))
        ways = {lane: 1 if lane == min(lanes) else -1 for lane in lanes}
        return all(
            abs(crossed[lane, way] - lanes[lane]) <= 0.05 * lanes[lane] and not crossed[lane, -way]
            for lane, way in ways.items()
        )

    return check


def belt(random: Random) -> Scene:
    """Items at nearly even gaps move 0.3 to 0.8 of a gap in a frame."""
    spacing, length = random.uniform(1.1, 2.5), random.uniform(10, 20)
    gaps = spacing + random.normal(0, random.choice([0, 0.02, 0.05]), 40)
    frames = list(queue(random, spacing * random.uniform(0.3, 0.8), gaps, length, 2))
    return Scene(random.choice([5, 15, 30]), length, frames, check=counts_right(frames, length))


def road(random: Random) -> Scene:
    """Cars in two opposite lanes move 1 to 2.5 lengths in a frame, at uneven gaps."""
    length, step = random.uniform(14, 24), random.uniform(1, 2.5)
    there, back = (queue(random, step, random.uniform(2.5, 6, 20), length, y) for y in (2, 3.5))
    frames = [{} for _ in range(200)]
    for frame, boxes in zip(frames, there, strict=False):
        frame |= boxes
    for frame, boxes in zip(frames, back, strict=False):
        frame |= {name: [length - b[2], b[1], length - b[0], *b[3:]] for name, b in boxes.items()}
    return Scene(random.choice([1, 2, 3, 5]), length, frames, check=counts_right(frames, length))


def repeated_pictures(random: Random) -> Scene:
    """A slow camera is exported at a higher rate, with each picture two to six times."""
    rate, speeds = random.choice([5, 7, 10, 15]), random.uniform(0.5, 5, 4)
    starts = random.uniform(0, 2, 4)
    frames = [
        frame_of(
            {
                lane: showing(row(speeds[lane] * (time - starts[lane]) - 1, 2 * lane), 0, 16)
                for lane in range(4)
            }
        )
        for time in times(7, rate)
    ]
    return Scene(rate, 16, frames, copies=random.integers(2, 7), least_share=0.7)


def now_and_then(random: Random) -> Scene:
    """The detector finds an object in one frame of two to ten, evenly or by chance."""
    rate, speed, score = random.choice([15, 25, 30, 60]), random.uniform(0, 2), random.uniform(0.4, 0.9)
    every, is_even = random.integers(2, min(10, rate // 3) + 1), random.random() < 0.5
    frames = [
        {"object": row(1 + speed * time, score=score)}
        if (number % every == 1 if is_even else random.random() < 1 / every)
        else {}
        for number, time in enumerate(times(10, rate))
    ]
    return Scene(rate, 22, frames, least_share=0.6)


KINDS = [
    *(pillar, parked, side_by_side, coverall, car_or_truck, helmet_off),
    *(ball, belt, road, repeated_pictures, now_and_then),
]


def film(scene: Scene, random: Random) -> Iterator[tuple[list, np.ndarray]]:
    """Each frame's names and detections in pixels, at a random size and direction, with jitter."""
    size = random.uniform(12, 150) * np.array([random.choice(scene.shapes), 1])
    is_mirrored, is_upright, jitter = random.random() < 0.5, random.random() < 0.3, random.uniform(0, JITTER)
    for frame in scene.frames:
        rows = np.array(list(frame.values()), float).reshape(-1, 6)
        rows[:, :5] += random.normal(0, jitter, (len(rows), 5))
        if is_mirrored:
            rows[:, [0, 2]] = scene.length - rows[:, [2, 0]]
        if is_upright:
            rows[:, :4] = rows[:, [1, 0, 3, 2]]
        rows[:, :4] *= np.tile(size, 2)
        for _ in range(scene.copies):  # compression makes each copy differ a little
            yield list(frame), rows + random.normal(0, 0.001, rows.shape) * [*size, *size, 1, 0]


def ids(seen: list[tuple[int, int, int]]) -> set[int]:
    return {identity for _, identity, _ in seen}


def has_one_id_each(scene: Scene, report: Report) -> bool:
    boxes = Counter(name for frame in scene.frames for name in frame)
    is_followed = all(
        len(ids(report[name])) == 1 and len(report[name]) >= scene.least_share * scene.copies * count
        for name, count in boxes.items()
    )
    return is_followed and len(set().union(*map(ids, report.values()))) == len(boxes)


def is_right(kind: Callable[[Random], Scene], seed: int, name: Any = "trail") -> bool:
    random = np.random.default_rng(seed)
    scene = kind(random)
    tracker = Tracker(name, scene.frame_rate * scene.copies)
    report: Report = {name: [] for frame in scene.frames for name in frame}
    for number, (names, rows) in enumerate(film(scene, random)):
        tracks = tracker.update(rows)
        for index, identity, label in zip(tracks.detection_indices, tracks.ids, tracks.classes, strict=True):
            report[names[index]].append((number, identity, label))
    return scene.check(report) if scene.check else has_one_id_each(scene, report)


if __name__ == "__main__":
    print_header(f"% right of {RUNS} runs", *NAMED)
    for kind in KINDS:
        shares = (np.mean([is_right(kind, seed, name) for seed in range(RUNS)]) for name in NAMED)
        print_row(kind.__name__.replace("_", " "), *(f"{100 * share:.1f}" for share in shares))
