"""Counts beside those from Ultralytics' tracks, and their cost beside supervision's LineZone.

python benchmarks/counting.py [scenes] [recorded] [margins] [videos] [speed]
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from recorded import Sequence, load, print_header, print_row, replay
from rival_trackers import RIVALS

import boxtrail
from boxtrail import Counter, Tracker, Tracks, vendors
from boxtrail.counting.totals import Counts
from boxtrail.defaults import MARGIN
from boxtrail.formats.tables import BoxTable
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.names import ClassNames
from boxtrail.scenes.clips import FRAME_RATE, SIDE, generate_clip

SIZES = {"PETS09-S2L1": (768, 576), "TUD-Stadtmitte": (640, 480)}  # the others are, or fit in, 1920x1080
DIVISIONS = 20
FAR = 10_000  # the ground truth goes on outside the frame

Grid = list[tuple[int, float]]  # each line's axis, and its place on it


def grid(width: int, height: int) -> Grid:
    steps = range(1, DIVISIONS)
    return [(axis, side * step / DIVISIONS) for axis, side in enumerate((width, height)) for step in steps]


def grid_of(sequence: Sequence) -> Grid:
    return grid(*SIZES.get(sequence.name, (1920, 1080)))


def ends(lines: Grid) -> list[tuple]:
    return [(-FAR, place, FAR, place) if axis else (place, -FAR, place, FAR) for axis, place in lines]


def as_array(counts: Counts) -> np.ndarray:
    """A row for each line: left and right, or up and down."""
    return np.array([list(figures.values()) for figures in counts.values()])


def side_changes(table: BoxTable, lines: Grid) -> np.ndarray:
    """Every change of side of a box's bottom centre, from one row of its track to the next."""
    table = table[np.argsort(table.ids, kind="stable")]
    anchors = (table.xyxy[:, 0] + table.xyxy[:, 2]) / 2, table.xyxy[:, 3]
    counts = []
    for axis, place in lines:
        sides = np.sign(anchors[axis] - place)
        changes = np.diff(sides[sides != 0])[np.diff(table.ids[sides != 0]) == 0]
        counts.append([(changes < 0).sum(), (changes > 0).sum()])
    return np.array(counts)


def true_crossings(
    table: BoxTable, lines: Grid, margin: float = MARGIN, rest: int | None = None
) -> np.ndarray:
    """The rule of docs/reference/counting.md, written apart from the counter.

    A track is spelt with L and R for the sides, in lower case within the margin. If `rest` is given,
    that many frames on the far side make a crossing too.
    """
    table = table[np.argsort(table.ids, kind="stable")]
    anchors = (table.xyxy[:, 0] + table.xyxy[:, 2]) / 2, table.xyxy[:, 3]
    margins = margin * (table.xyxy[:, 2:] - table.xyxy[:, :2]).min(axis=1)
    crossing = r"(?={0}[lr]*{1})|^{2}+{3}*{1}|{0}{2}*{3}+$"
    patterns = [re.compile(crossing.format(*letters), re.MULTILINE) for letters in ("RLrl", "LRlr")]
    counts = []
    for axis, place in lines:
        offsets = anchors[axis] - place
        letters = np.array(list("lrLR"))[(offsets > 0) + 2 * (abs(offsets) > margins)][offsets != 0]
        text = "".join(np.insert(letters, np.flatnonzero(np.diff(table.ids[offsets != 0])) + 1, "\n"))
        if rest:  # spelt as a step clear of the margin, and then jitter
            resting = rf"L[lr]*?r{{{rest}}}|R[lr]*?l{{{rest}}}"
            text = re.sub(resting, lambda found: "LRlr" if found[0][0] == "L" else "RLrl", text)
        counts.append([len(pattern.findall(text)) for pattern in patterns])
    return np.array(counts)


def count_table(table: BoxTable, lines: Grid, frame_rate: float, margin: float = MARGIN) -> np.ndarray:
    counter = Counter(ends(lines), margin=margin, frame_rate=frame_rate)
    counter.replay(table)
    return as_array(counter.finish().counts)


def track_and_count(sequence: Sequence, lines: list[tuple], margin: float = MARGIN) -> np.ndarray:
    tracker = Tracker(frame_rate=sequence.frame_rate)
    counter = Counter(lines, margin=margin, frame_rate=sequence.frame_rate)
    for found, motion in zip(sequence.detections, sequence.motions, strict=True):
        counter.update(tracker.update(found, motion=motion))
    return as_array(counter.finish().counts)


def as_table(frames: np.ndarray, ids: np.ndarray, xyxy: np.ndarray) -> BoxTable:
    table = BoxTable(frames, ids, xyxy.astype(float), np.ones(len(ids)), np.zeros(len(ids), np.int64))
    return table[np.lexsort((ids, frames))]


def generate_walks(seed: int, walkers: int = 200) -> tuple[BoxTable, list[int]]:
    """People who pass x=500 a known number of times, to the left and to the right.

    They turn back, wait on the line, jitter by up to 3 px, and go unseen for up to two seconds.
    """
    random, parts, truth = np.random.default_rng(seed), [], [0, 0]
    for id_ in range(1, walkers + 1):
        sides = random.choice([-1, 1], random.integers(2, 6))
        truth = [truth[0] + (np.diff(sides) < 0).sum(), truth[1] + (np.diff(sides) > 0).sum()]
        stops = np.zeros((len(sides), 3))  # away from the line, then twice on it
        stops[:, 0] = sides * random.uniform(20, 300, len(sides))
        arrivals = np.cumsum(random.integers(5, 60, stops.size - 2))
        frames = np.arange(arrivals[0], arrivals[-1] + 1)
        x = 500 + np.interp(frames, arrivals, stops.ravel()[:-2]) + random.uniform(-3, 3, len(frames))
        hidden_from = random.choice(frames)
        is_seen = (frames < hidden_from) | (frames > hidden_from + random.integers(60))
        is_seen |= np.isin(frames, arrivals[::3])
        boxes = np.column_stack([x, 0 * x] * 2) + np.array([-20, 200, 20, 300])
        parts.append((frames[is_seen] + 10 * id_, np.full(is_seen.sum(), id_), boxes[is_seen]))
    return as_table(*map(np.concatenate, zip(*parts, strict=True))), truth


def scene_truth(seed: int, length: int) -> BoxTable:
    frames = [(frame.ids, frame.xyxy) for frame in generate_clip(seed, length)]
    numbers = np.repeat(np.arange(1, length + 1), [len(ids) for ids, _ in frames])
    return as_table(numbers, *map(np.concatenate, zip(*frames, strict=True)))


def scenes() -> None:
    print_header("ground truth of", "crossings", "error")
    walks = [generate_walks(seed) for seed in range(20)]
    error = sum(abs(count_table(table, [(0, 500)], 30) - truth).sum() for table, truth in walks)
    print_row("generated walks", sum(sum(truth) for _, truth in walks), error)
    lines, tables = grid(SIDE, SIDE), [scene_truth(seed, 120) for seed in range(12)]
    by_the_rule = partial(true_crossings, rest=2 * FRAME_RATE + 1)
    for name, margin, truth_of in (("", MARGIN, by_the_rule), (", --margin 0", 0, side_changes)):
        truth = np.array([truth_of(table, lines) for table in tables])
        counts = np.array([count_table(table, lines, FRAME_RATE, margin) for table in tables])
        print_row(f"generated clips{name}", truth.sum(), abs(counts - truth).sum())


def errors(sequence: Sequence, ours: np.ndarray, theirs: BoxTable, margin: float = MARGIN) -> np.ndarray:
    """The crossings, our error and theirs: where jitter counts nothing, and then by side changes."""
    lines, table = grid_of(sequence), sequence.truth.table[sequence.truth.counted]
    rival = side_changes(theirs, lines)
    truths = true_crossings(table, lines, margin), side_changes(table, lines)
    return np.ravel([(truth.sum(), abs(ours - truth).sum(), abs(rival - truth).sum()) for truth in truths])


def recorded_errors(sequence: Sequence, theirs: BoxTable, margin: float = MARGIN) -> np.ndarray:
    return errors(sequence, track_and_count(sequence, ends(grid_of(sequence)), margin), theirs, margin)


def print_errors(title: str, rows: dict[str, np.ndarray], with_total: bool = True) -> None:
    sides = "Boxtrail's error", "Ultralytics' error", "lower by"
    print_header(title, "crossings", *sides, "side changes", *sides)
    for name, row in (rows | {"all": sum(rows.values())} if with_total else rows).items():
        halves = ((*half, f"{1 - half[1] / half[2]:.0%}") for half in row.reshape(2, 3))
        print_row(name, *(cell for half in halves for cell in half))


def _rival_tracks(name: str) -> list[tuple[Sequence, BoxTable]]:
    return [(sequence, replay(RIVALS["ultralytics-bytetrack"], sequence)) for sequence in load(name)]


def recorded() -> None:
    print_errors(
        "recorded detections", {pair[0].name: recorded_errors(*pair) for pair in _rival_tracks("clips")}
    )


def margins() -> None:
    for name in ("clips", "MOT17", "MOT20", "DanceTrack"):
        pairs = _rival_tracks(name)
        rows = {
            f"--margin {margin}": sum(recorded_errors(*pair, margin) for pair in pairs)
            for margin in (0, 0.05, 0.1, 0.15, 0.2)
        }
        print_errors(name, rows, with_total=False)


def videos() -> None:
    """Each side runs its own detector on every frame of the video, at 256 px."""
    data, rows = Path(os.environ["BOXTRAIL_TEST_DATA"]), {}
    weights = data / "models" / "yolov8n-coco.pt"
    for sequence in load("clips"):
        video = data / "clips" / sequence.name / "video.mp4"
        *_, last = boxtrail.track(
            video, weights, classes="person", focus="off", lines=ends(grid_of(sequence))
        )
        model = vendors.load("ultralytics", "benchmarking").YOLO(weights)
        results = model.track(
            video, stream=True, imgsz=256, classes=[0], tracker="bytetrack.yaml", verbose=False
        )
        tracked = [(n, result.boxes.numpy()) for n, result in enumerate(results, 1) if result.boxes.is_track]
        parts = [(np.full(len(boxes), n), boxes.id.astype(np.int64), boxes.xyxy) for n, boxes in tracked]
        theirs = as_table(*map(np.concatenate, zip(*parts, strict=True)))
        rows[sequence.name] = errors(sequence, as_array(last.counts), theirs)
    print_errors("videos", rows)


def _microseconds(make, inputs: list) -> str:
    times = []
    for _ in range(3):
        update, started = make(), perf_counter()
        for given in inputs:
            update(given)
        times.append(perf_counter() - started)
    return f"{1e6 * min(times) / len(inputs):.1f}"


def _tracks(sequence: Sequence) -> list[Tracks]:
    return list(map(Tracker(frame_rate=sequence.frame_rate).update, sequence.detections))


def speed() -> None:
    import supervision as sv

    line, zone = (384, 0, 384, 1080), (400, 200, 700, 200, 700, 400, 400, 400)
    print_header("us a frame", "tracks a frame", "a line", "a line and a zone", "supervision's LineZone")
    for sequence in (load("clips")[1], load("MOT20")[0]):
        frames = _tracks(sequence)
        theirs = [sv.Detections(each.xyxy, class_id=each.classes, tracker_id=each.ids) for each in frames]
        rival = sv.Point(*line[:2]), sv.Point(*line[2:]), [sv.Position.BOTTOM_CENTER]
        print_row(
            sequence.name,
            f"{np.mean(list(map(len, frames))):.0f}",
            _microseconds(lambda: Counter(line).update, frames),
            _microseconds(lambda: Counter(line, zone).update, frames),
            _microseconds(lambda rival=rival: sv.LineZone(*rival).trigger, theirs),
        )
    print_header("`boxtrail count`, with a line and a zone", "rows", "seconds")
    for sequence, rows in ((load("clips")[1], 1), (load("clips")[1], 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "tracks.csv"
            written = _write_repeated(path, _tracks(sequence), rows)
            regions = "--line", ",".join(map(str, line)), "--zone", ",".join(map(str, zone))
            started = perf_counter()
            subprocess.run(
                [sys.executable, "-m", "boxtrail", "count", path, *regions], check=True, capture_output=True
            )
            print_row("CSV, from start to exit", written, f"{perf_counter() - started:.2f}")


def _write_repeated(path: Path, frames: list[Tracks], rows: int) -> int:
    """The frames as CSV, over and over with new ids, until there are that many rows."""
    text, names, written, number = TEXT_FORMATS[".csv"], ClassNames({0: "person"}), 0, 0
    with path.open("w") as file:
        file.write(text.header)
        while written < rows:
            offset = written
            for tracks in frames:
                number, written = number + 1, written + len(tracks)
                file.write(text.lines(number, number / 7, replace(tracks, ids=tracks.ids + offset), names))
    return written


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scenes, recorded, margins, videos, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
