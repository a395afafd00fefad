import json
from collections import namedtuple

import numpy as np
import pytest

import boxtrail
from boxtrail.boxes import iou_matrix
from boxtrail.runtime.detection.frame_detector import ModelDetector
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.files.samples import footage_of

Detected = namedtuple("Detected", "frame detections")


@pytest.fixture(scope="module")
def expectations(data):
    return json.loads((data / "awkward/expected.json").read_text())


def test_each_readable_file_gives_the_boxes_of_the_clean_one(
    data, expectations, coco_weights, subtests, monkeypatch
):
    monkeypatch.chdir(data / "awkward")
    detector = boxtrail.Detector(coco_weights, classes="person")

    def detect(source):
        model = ModelDetector(detector, footage_of(source), crop=None, with_grey=False, workers=1)
        return [
            Detected(frame, model.detect(frame.number, frame.picture, 0).detections)
            for frame in source.frames()
        ]

    clean = [found.detections for found in detect(open_source("clean.mp4"))]
    for name, expected in expectations.items():
        if expected["outcome"] == "error":
            continue
        with subtests.test(name):
            source = open_source(name)
            results = detect(source)
            assert (source.damage is not None) == (expected["outcome"] == "partial")
            assert len(results) == expected["frames"] or len(results) >= expected["min_frames"]
            assert [found.frame.number for found in results] == list(range(1, len(results) + 1))
            assert list(source.shape[::-1]) == expected["size"]
            assert results[-1].frame.picture.bgr(source.shape).shape == (*source.shape, 3)
            if times := expected["times"]:
                seen = [found.frame.time for found in results[:3] + results[3:][-1:]]
                assert seen == pytest.approx(times, abs=0.002)
            black = 0 if expected["same_boxes_as"] else 6
            assert not any(len(found.detections) for found in results[:black])
            overlaps = np.concatenate(
                [
                    iou_matrix(
                        truth.xyxy[truth.scores >= 0.5] * np.tile(expected["scale"], 2), found.detections.xyxy
                    ).max(axis=1, initial=0)
                    for truth, found in zip(
                        clean[black:], results[black : expected["min_frames"]], strict=False
                    )
                ]
            )
            assert (overlaps >= 0.7).mean() >= 0.85
            assert np.median(overlaps) >= 0.9


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no-moov.mp4", "incomplete"),
        ("empty.mp4", "empty"),
        ("audio-only.mp4", "no video"),
        ("text.mp4", "not a readable video"),
    ],
)
def test_each_unreadable_file_is_named_with_its_cause(data, name, cause):
    with pytest.raises(boxtrail.InputError, match=f"{name}.*{cause}"):
        boxtrail.track(data / "awkward" / name)
