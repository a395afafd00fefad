import os
import subprocess
import sys

import pytest
import toys

from boxtrail import Detector, InputError, vendors
from boxtrail.runtime.models import loading as models
from boxtrail.runtime.models.loading import load_model, resolve_model

SCRIPT = """
import logging, sys
from boxtrail.runtime.models.loading import resolve_model
logging.basicConfig(level=logging.INFO)
print(resolve_model(sys.argv[1]), {"torch", "ultralytics"} & set(sys.modules))
"""


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "best.pt").write_bytes(b"first")
    return tmp_path / "best.pt"


@pytest.fixture
def exports(monkeypatch, tmp_path):
    """The exports asked for, in an empty cache."""
    asked = []
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(models, "run_isolated", lambda task, purpose: asked.append(task) or b"graph")
    return asked


def test_two_processes_at_once_export_once_and_import_no_torch(coco_weights, tmp_path):
    options = {"env": os.environ | {"BOXTRAIL_CACHE": str(tmp_path)}, "text": True}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    both = [subprocess.Popen([sys.executable, "-c", SCRIPT, coco_weights], **options) for _ in range(2)]
    printed, logged = zip(*(process.communicate() for process in both), strict=True)
    (exported,) = (tmp_path / "models").glob("*.onnx")
    assert printed == (f"{exported} set()\n",) * 2
    assert "".join(logged).count("exporting") == 1


def test_the_cache_is_keyed_by_content_and_versions(weights, exports, monkeypatch):
    first = resolve_model(weights)
    assert resolve_model(weights.rename(weights.with_name("other.pt"))) == first
    weights.write_bytes(b"later")
    retrained = resolve_model(weights)
    monkeypatch.setattr(vendors, "version", lambda package: "99")
    assert len({first, retrained, resolve_model(weights)}) == len(exports) == 3


def test_without_the_export_extra_only_cached_weights_work(weights, exports, monkeypatch):
    exported = resolve_model(weights)
    monkeypatch.setattr(vendors, "is_installed", lambda package: False)
    assert resolve_model(weights) == exported
    weights.write_bytes(b"later")
    with pytest.raises(InputError, match=r'pip install "\.\[export\]"'):
        resolve_model(weights)


def test_a_damaged_export_is_made_again_and_errors_name_the_weights(weights, exports, toy_model, monkeypatch):
    resolve_model(weights).write_bytes(b"")
    monkeypatch.setattr(models, "run_isolated", lambda *_: toy_model.read_bytes())
    assert load_model(weights).names[0] == "red"
    with pytest.raises(InputError, match=r"cannot run \S*best\.pt in int8"):
        Detector(weights, precision="int8")(toys.scene())


def test_an_official_name_with_its_suffix_is_downloaded_unless_it_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "official_weights", lambda name: f"downloaded {name}")
    assert models.model_path("yolov8n.pt") == "downloaded yolov8n"
    (tmp_path / "yolov8n.pt").touch()
    assert str(models.model_path("yolov8n.pt")) == "yolov8n.pt"


@pytest.mark.parametrize("name", ["missing.pt", "yolov9q", "video.mp4", ".", "~no-one", "x" * 300])
def test_what_is_no_model_is_refused_with_the_choices(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "video.mp4").touch()
    with pytest.raises(InputError, match=r"pass a \.pt, \.onnx or \.engine file, or one of yolov8n"):
        resolve_model(name)
