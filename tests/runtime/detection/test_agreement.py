import numpy as np
import pytest
from planted import SIDE, planted_model, raw_output

from boxtrail import BoxtrailError, Detections
from boxtrail.runtime.detection.agreement import Prediction, compare
from boxtrail.runtime.detection.engine_check import checked_engine
from boxtrail.runtime.engines import ENGINES
from boxtrail.runtime.models.inspection import inspect_model
from boxtrail.runtime.models.model_file import OutputLayout

PIXELS = np.zeros((SIDE, SIDE, 3), np.uint8)


def answer(score=0.75, shift=0.0, label=1, raw_score=None):
    raw = raw_output(2, score if raw_score is None else raw_score)[0]
    raw[0] += shift
    box = np.float32([[10 + shift, 20, 30 + shift, 60]])
    return Prediction(raw, Detections(box, np.float32([score]), np.int64([label]))[np.array([score > 0.1])])


@pytest.mark.parametrize(
    ("expected", "actual", "precision", "verdict"),
    [
        (answer(), answer(), "fp32", "agrees"),
        (answer(0.0), answer(0.0), "fp32", "unverified"),
        (answer(0.2), answer(0.2), "fp32", "unverified"),
        (answer(), answer(0.0), "bf16", "disagrees"),
        (answer(0.0), answer(), "bf16", "disagrees"),
        (answer(), answer(0.74), "fp32", "disagrees"),
        (answer(), answer(0.74), "fp16", "agrees"),
        (answer(0.255), answer(0.245), "fp16", "agrees"),
        (answer(), answer(shift=0.5), "fp16", "disagrees"),
        (answer(), answer(shift=0.5), "bf16", "agrees"),
        (answer(), answer(label=0), "bf16", "disagrees"),
        (answer(), answer(raw_score=np.nan), "bf16", "disagrees"),
        (answer(0.0), answer(0.0, raw_score=np.nan), "bf16", "disagrees"),
    ],
)
def test_verdicts(expected, actual, precision, verdict):
    assert compare([expected], [actual], OutputLayout.RAW, precision).verdict == verdict


def reference(engine):
    return ENGINES["openvino"](engine.model, "fp32")


@pytest.fixture
def engine_giving(tmp_path, monkeypatch):
    """An engine that finds its box with one score, for a model that has another. It counts its uses."""
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path))

    def make(true_score, score):
        model = inspect_model(planted_model(tmp_path / "true.onnx", raw_output(2, true_score)))
        actual = inspect_model(planted_model(tmp_path / "actual.onnx", raw_output(2, score)))

        class Counting(ENGINES["onnxruntime"]):
            uses = 0

            def open(self, *arguments):
                self.uses += 1
                return ENGINES["onnxruntime"](actual, "auto").open(*arguments)

        return Counting(model, "auto")

    return make


def test_an_engine_that_agrees_is_checked_once_for_each_model(engine_giving):
    engine = engine_giving(0.75, 0.75)
    assert checked_engine([engine], PIXELS) is engine
    assert checked_engine([engine], PIXELS + 1) is engine
    assert engine.uses == 1
    with pytest.raises(BoxtrailError, match="disagrees"):
        checked_engine([engine_giving(0.75, 0.5)], PIXELS)


def test_an_engine_that_disagrees_is_replaced_or_refused_on_every_run(engine_giving, caplog):
    engine = engine_giving(0.75, 0.5)
    for _ in range(2):
        replacement = checked_engine([engine, reference(engine)], PIXELS)
        assert (replacement.name, replacement.precision) == ("openvino", "fp32")
    assert caplog.text.count("using openvino in fp32") == 2
    with pytest.raises(BoxtrailError, match="pass engine openvino precision fp32"):
        checked_engine([engine], PIXELS)
    assert engine.uses == 1


def test_an_empty_frame_is_not_remembered_as_a_pass(engine_giving):
    engine = engine_giving(0.0, 0.0)
    for pixels in (PIXELS, PIXELS, PIXELS + 1):
        assert checked_engine([engine], pixels) is engine
    assert engine.uses == 2


@pytest.mark.parametrize(("score", "precision"), [(0.0, "fp32"), (0.75, "int8")])
def test_auto_takes_int8_only_on_proof(engine_giving, score, precision):
    engine = engine_giving(score, score)
    engine.precision = "int8"
    assert checked_engine([engine, reference(engine)], PIXELS).precision == precision


def test_a_cache_that_cannot_be_written_does_not_stop_a_run(engine_giving, tmp_path):
    (tmp_path / "checks").touch()
    engine = engine_giving(0.75, 0.75)
    assert checked_engine([engine], PIXELS) is engine
