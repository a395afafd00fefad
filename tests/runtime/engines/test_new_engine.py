"""An engine is one new file and one entry in ENGINES, as docs/architecture.md says."""

import pytest
from reference_engine import ReferenceEngine
from toys import BLUE, RED, scene

import boxtrail
from boxtrail.runtime.checks import diagnosis
from boxtrail.runtime.engines import ENGINES


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path))
    monkeypatch.setitem(ENGINES, "reference", ReferenceEngine)


def test_it_tracks_and_gets_the_first_run_check(toy_model, tmp_path):
    def boxes(engine):
        with boxtrail.track([scene((1, 1, RED), (3, 2, BLUE))] * 2, toy_model, engine=engine) as run:
            found = [result.detections.xyxy.tolist() for result in run]
        assert run.summary().engine == engine
        return found

    found = boxes("reference")
    assert len(found[0]) == 2 and found == boxes("onnxruntime")
    assert [path.read_text() for path in tmp_path.glob("checks/*-reference-fp32.txt")] == ["agrees"]


def test_a_mistyped_engine_lists_it(toy_model):
    with pytest.raises(boxtrail.InputError, match=r"choose from .*reference"):
        boxtrail.Detector(toy_model, engine="nonesuch")


def test_the_doctor_runs_it(monkeypatch):
    for others in ("openvino", "onnxruntime", "torch"):  # each would take seconds
        monkeypatch.delitem(ENGINES, others)
    monkeypatch.setattr(diagnosis, "_start_exporter", lambda: "not tried")
    found = diagnosis.diagnose()
    assert found.engines["reference"].summary == "works on the CPU in fp32; auto is fp32"
    assert found.problems == []
