"""mAP on coco128 beside Ultralytics' `val`, for the same ONNX file.

BOXTRAIL_TEST_DATA=... python benchmarks/detection_map.py [SIZE ...]
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from shutil import copytree

from boxtrail import vendors

TOLERANCE = 0.01


def with_boxtrail(model: Path, data: Path, size: int, precision: str) -> tuple[float, float]:
    from boxtrail.eval.detection.runs import evaluate_detector
    from boxtrail.formats.datasets import read_dataset

    scores = evaluate_detector(read_dataset(data, split="val"), model, imgsz=size, precision=precision).scores
    return scores.map50, scores.map50_95


def with_ultralytics(model: Path, data: Path, size: int, precision: str) -> tuple[float, float]:
    settings = data.parent / "settings"
    (settings / "Ultralytics").mkdir(parents=True, exist_ok=True)
    (settings / "Ultralytics" / "Arial.ttf").touch()  # or it downloads the font, though nothing is drawn
    os.environ.update(YOLO_CONFIG_DIR=str(settings), YOLO_VERBOSE="false")
    yolo = vendors.load("ultralytics", "This benchmark").YOLO
    box = yolo(model, task="detect").val(data=data, imgsz=size, plots=False, project=settings / "runs").box
    return box.map50, box.map


def main() -> int:
    test_data = Path(os.environ["BOXTRAIL_TEST_DATA"])
    worst = 0.0
    print(f"{'size':>4}  {'scored by':<20}{'mAP50':>8}{'mAP50-95':>10}")
    with tempfile.TemporaryDirectory() as scratch:
        # Ultralytics writes a cache beside the labels.
        data = Path(copytree(test_data / "coco128", Path(scratch, "coco128"))) / "coco128.yaml"
        for size in map(int, sys.argv[1:] or (256, 640)):
            model = Path(scratch, f"model-{size}.onnx")
            weights = test_data / "models" / "yolov8n-coco.pt"
            export = ["export", weights, "--imgsz", f"{size}x{size}", "--out", model]
            subprocess.run([sys.executable, "-m", "boxtrail", *export], check=True, capture_output=True)
            results = []
            for name, score, precision in (
                ("Ultralytics, FP32", with_ultralytics, "fp32"),
                ("Boxtrail, FP32", with_boxtrail, "fp32"),
                ("Boxtrail, default", with_boxtrail, "auto"),
            ):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    map50, map50_95 = process.submit(score, model, data, size, precision).result()
                print(f"{size:>4}  {name:<20}{map50:>8.4f}{map50_95:>10.4f}", flush=True)
                results.append((map50, map50_95))
            for ours in results[1:]:
                worst = max(worst, *(abs(a - b) for a, b in zip(ours, results[0], strict=True)))
    print(f"largest difference {worst:.4f}; the limit is {TOLERANCE}")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
