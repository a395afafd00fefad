"""Random runs that are interrupted, killed, segmented and replayed. Every way to a count gives the same."""

import csv
import json
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import toys
from prometheus_client import generate_latest
from recording import Recorder

import boxtrail
from boxtrail.formats.tables import FocusNote, read_boxes
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.web.metrics import registry_of
from boxtrail.runtime.web.monitors import FrameLog, SourceMonitor

FRAMES, RATE = 1200, 25
REGIONS = {"lines": ["door=200,0,200,400"], "zones": ["bay=120,120,280,120,280,280,120,280"]}
ENDINGS = [None, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGHUP]
TOTALS = {"enter": "entries", "exit": "exits"}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    blank = np.zeros((32, 32, 3), np.uint8)
    return toys.write_video(tmp_path_factory.mktemp("blank") / "blank.mp4", [blank] * FRAMES)


def write_detections(path, random, is_focused=False):
    """Walkers that wander, vanish for a while, and are at first taken for another class."""
    rows = []
    for _ in range(45):
        first, length = random.integers(1, FRAMES - 60), random.integers(5, 200)
        steps = random.normal(0, 2, 2) + random.normal(0, 1, (length, 2))
        places = random.uniform(110, 290, 2) + steps.cumsum(axis=0)
        is_hidden = (random.random(length) < 0.03).cumsum() % 4 == 3
        mistaken, (wrong, right) = random.integers(0, 30), random.permutation(["car", "truck"])
        for age in np.flatnonzero(~is_hidden[: FRAMES - first - 30]):
            (x, y), label = places[age], wrong if age < mistaken else right
            rows.append(f"{first + age},{x - 20:.1f},{y - 50:.1f},{x + 20:.1f},{y:.1f},0.9,{label}\n")
    path.write_text("frame,x1,y1,x2,y2,score,class\n" + "".join(rows))
    return with_uneven_looks(path, random) if is_focused else path


def with_uneven_looks(path, random):
    """The same boxes, as focus would have recorded them."""
    table, form = read_boxes(path), TEXT_FORMATS[".csv"]
    looks, lines = {1, *(1 + random.integers(1, 5, FRAMES).cumsum()).tolist()}, []
    for frame in range(1, FRAMES + 1):
        boxes, time = table.in_frame(frame), (frame - 1) / RATE
        found = boxtrail.Detections(boxes.xyxy, boxes.scores, boxes.classes)
        is_seen = frame in looks
        lines.append(
            form.lines(frame, time, found, table.names) if is_seen else form.skipped(frame, time, None, None)
        )
    path.write_text(
        form.header + form.with_focus("".join(lines), 1, 0, None, FocusNote((0, 0, 32, 32), True))
    )
    return path


def joined(folder, stem, suffix):
    """One file from the segments."""
    texts = [path.read_text().splitlines(True) for path in sorted(folder.glob(f"{stem}*{suffix}"))]
    header = texts[0][:1] if suffix == ".csv" else []
    whole = folder / f"whole-{stem}{suffix}"
    whole.write_text("".join(header + [line for lines in texts for line in lines[len(header) :]]))
    return whole


def written_events(folder, segment):
    events = []
    for number, path in enumerate(sorted(folder.glob("events*"))):
        assert '""' not in path.read_text()  # an empty cell stays empty when the file is sorted
        for row in csv.DictReader(path.read_text().splitlines()):
            assert (float(row["time"]) + 1e-6) // (segment or FRAMES) == number
            events.append((int(row["frame"]), int(row["id"]), row["name"], row["direction"], row["class"]))
    return events


def described(events, names):
    return [(event.frame, event.id, event.name, event.direction, names[event.class_id]) for event in events]


def by_class(totals):
    return {
        (name, way, label): count
        for name, ways in totals.items()
        for way, labels in ways.items()
        for label, count in labels.items()
    }


@pytest.mark.parametrize("seed", range(20))
def test_events_the_summary_count_python_and_the_page_agree(tmp_path, video, seed):
    is_focused = seed >= 15
    random, ending = np.random.default_rng(seed), ENDINGS[seed % len(ENDINGS)]
    detections = write_detections(tmp_path / "walkers.csv", random, is_focused)
    segment, suffix = random.choice([0, 2, 7]), random.choice([".csv", ".jsonl", ".txt"])
    min_duration, fill_gaps = random.choice([0, 0, 0.6]), bool(random.integers(2))
    every = None if is_focused else int(random.choice([1, 3, 5]))
    command = [
        *(sys.executable, "-m", "boxtrail", "track", video, "--detections", detections),
        *(f"--detect-every={every}" if every else "--focus=auto", f"--min-duration={min_duration}"),
        *(["--fill-gaps"] * fill_gaps + [f"--segment={segment}"] * bool(segment)),
        *("--line", *REGIONS["lines"], "--zone", *REGIONS["zones"], "--events=events.csv", "--out=-"),
        *("--out=tracks.csv", "--out=tracks.jsonl", "--out=tracks.txt", f"--save-detections=saved{suffix}"),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": 4096}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        shown = [process.stdout.readline() for _ in range(random.integers(300, 900))]
        if ending:
            process.send_signal(ending)
        shown += process.stdout.readlines()
        summary = process.stderr.read()
    assert process.returncode == {None: 0, signal.SIGKILL: -9}.get(ending, 130), summary
    events, frames = written_events(tmp_path, segment), len(shown)
    options = {"fill_gaps": fill_gaps, "min_duration": min_duration, **REGIONS}

    if ending == signal.SIGKILL:
        whole = list(boxtrail.track(video, detections=detections, detect_every=every, **options))
        due = [event for result in whole[: frames - 1] for event in described(result.events, result.names)]
        every_event = [event for result in whole for event in described(result.events, result.names)]
        assert set() < set(due) <= set(events) < set(every_event)
        return

    # The replay is not told how often the detector looked.
    saved = joined(tmp_path, "saved", suffix)
    run = boxtrail.track({"a": video}, detections=saved, max_frames=frames, **options)
    page = SourceMonitor("a", lambda: run.status("a"), FrameLog())
    results = list(Recorder([tmp_path / "again.jsonl"]).record(run, page))
    names = {0: "car", 1: "truck"}
    counts, totals = (
        run.summary().counts,
        Counter((name, TOTALS.get(way, way), label) for *_, name, way, label in events),
    )
    assert len(events) > 5
    assert sorted(events) == sorted(event for result in results for event in described(result.events, names))
    assert ending or events == sorted(events, key=lambda event: event[:3])
    assert results[-1].counts == page.counts == counts
    if suffix != ".txt":  # which has no names
        assert by_class(run.summary().counts_by_class) == totals
        assert (tmp_path / "again.jsonl").read_text() == "".join(shown)
    metrics = generate_latest(registry_of([page])).decode()
    for way, count in counts["door"].items():
        assert f"{way} {count}" in next(line for line in summary.splitlines() if line.startswith("door"))
        assert f'crossings_total{{direction="{way}",name="door",source="a"}} {count}.0' in metrics
    assert f"{counts['bay']['occupancy']} inside at the end" in summary

    for form in (".csv", ".jsonl"):
        counted = boxtrail.count(joined(tmp_path, "tracks", form), **REGIONS, min_duration=min_duration)
        assert sorted(described(counted.events, counted.names)) == sorted(events)
        assert (counted.counts, by_class(counted.counts_by_class)) == (counts, totals)
    text = boxtrail.count(joined(tmp_path, "tracks", ".txt"), **REGIONS, frame_rate=RATE)
    assert [event.order for event in text.events] == [event[:3] for event in sorted(events)]
    assert json.loads(shown[-1])["frame"] == frames


@pytest.mark.parametrize("seed", range(3))
def test_an_event_comes_within_three_seconds_unless_its_track_lingers_on_the_line(tmp_path, video, seed):
    detections = write_detections(tmp_path / "walkers.csv", np.random.default_rng(seed))
    results = list(boxtrail.track(video, detections=detections, lines=REGIONS["lines"]))
    assert results[-1].counts["door"]["left"] > 2
    for result in results:
        for event in result.events:
            if result.time - event.time > 3:
                later = results[event.frame + 3 * RATE - 20 : event.frame + 3 * RATE]
                assert any(event.id in each.tracks.ids for each in later)
