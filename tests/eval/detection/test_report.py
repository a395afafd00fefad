import base64
import json
import re

import pytest

from boxtrail.eval.detection.report import detection_report
from boxtrail.eval.detection.runs import MAP_OPTIONS
from boxtrail.eval.report.page import render
from boxtrail.eval.setups import combinations
from boxtrail.formats.datasets import read_dataset

HOSTILE = r"<b>$\nope$"


@pytest.fixture
def as_coco(data, tmp_path):
    """Twelve images of coco128 in both formats, the COCO one with other class numbers."""
    yolo = read_dataset(data / "coco128")
    images = yolo.images[:12]
    (tmp_path / "val.txt").write_text("".join(f"{image.path}\n" for image in images))
    (tmp_path / "data.yaml").write_text(json.dumps({"val": "val.txt", "names": list(yolo.names.values())}))
    for image in images:
        (tmp_path / image.path.name).symlink_to(image.path)
    content = {
        "images": [{"id": i, "file_name": image.path.name} for i, image in enumerate(images)],
        "categories": [{"id": 500 - 3 * number, "name": name.title()} for number, name in yolo.names.items()],
        "annotations": [
            {"image_id": i, "category_id": 500 - 3 * number, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for i, image in enumerate(images)
            for number, (x1, y1, x2, y2) in zip(image.classes.tolist(), image.xyxy.tolist(), strict=True)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(content))
    return tmp_path / "coco.json"


def report_on(path, model, **options):
    return detection_report(path, combinations(model=[model], **MAP_OPTIONS | options))


def test_the_command_gives_a_row_for_each_size_whatever_the_format(cli, as_coco, coco_weights, tmp_path):
    options = ["--model", coco_weights, "--imgsz", 256, "--imgsz", 96, "--out", "page.html", "--json"]
    done = cli("eval", "--data", as_coco, *options)
    assert done.returncode == 0, done.stderr
    large, small = json.loads(done.stdout)["rows"]
    assert (large["input_shape"], small["input_shape"]) == ([256, 256], [96, 96])
    assert large["map50"] > small["map50"] > 0
    assert large["map50"] == pytest.approx(report_on(tmp_path / "data.yaml", coco_weights).summary["map50"])
    assert (tmp_path / "page.html").read_text().count("data:image/svg+xml") == 5


def test_a_class_name_stays_text_on_the_page(as_coco, coco_weights):
    page = render(report_on(as_coco, coco_weights, classes=[f"{HOSTILE}=giraffe", "bowl"]))
    plots = [base64.b64decode(svg).decode() for svg in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    escaped = r"&lt;b&gt;$\nope$"
    assert "<b>" not in page
    assert escaped in page
    assert escaped in plots[0]
    assert escaped in plots[-1]
