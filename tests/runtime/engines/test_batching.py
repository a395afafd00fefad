"""Batching and ordering, on runners that the tests hold back, and on ONNX Runtime's CPU provider."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import assert_both_outputs, two_output_model
from toys import BLUE, RED, SIDE, scene

import boxtrail
from boxtrail import BoxtrailError
from boxtrail.runtime.engines import ENGINES
from boxtrail.runtime.engines.batched_engine import BatchedEngine, spread_best
from boxtrail.runtime.engines.batching import share_runners
from boxtrail.runtime.engines.onnx_runtime_cuda import BoundRunner
from boxtrail.runtime.models.loading import load_model

PATIENCE = 60


class BatchRunner:
    """Gives back its pixels once it is let go, and lists what each batch held. 255 is a fault."""

    def __init__(self, size, batches, go):
        self.pixels, self._batches, self._go = np.zeros((size, 1, 1, 3), np.uint8), batches, go

    def run(self):
        held = self.pixels[:, 0, 0, 0].tolist()
        self._batches.append([value for value in held if value])
        assert self._go.wait(PATIENCE)
        output, self.pixels[:] = self.pixels.copy(), 0
        if 255 in held:
            raise BoxtrailError("the device failed")
        return [output]


def unpack(rows):
    return {"pixels": rows[0].copy()}


def submit(session, value):
    session.pixels[:] = value
    return session.infer()["pixels"].flat[0]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture
def device():
    batches, go = [], threading.Event()
    return share_runners([BatchRunner(3, batches, go) for _ in range(2)], 6, unpack), batches, go


def test_a_lone_frame_does_not_wait_for_others(device):
    sessions, batches, go = device
    go.set()
    assert [submit(sessions[4], 7), submit(sessions[0], 9)] == [7, 9] and batches == [[7], [9]]


def test_a_busy_device_takes_a_full_batch_at_once_and_the_rest_when_it_is_free(device):
    sessions, batches, go = device
    waiting, results = sessions[0].batcher._waiting, []
    with ThreadPoolExecutor(6) as pool:
        for value, session in enumerate(sessions, 1):
            results.append(pool.submit(submit, session, value))
            wait_until(lambda value=value: sum(map(len, batches)) + len(waiting) == value)
        assert batches == [[1], [2, 3, 4]]
        go.set()
    assert [result.result() for result in results] == [1, 2, 3, 4, 5, 6] and batches[2:] == [[5, 6]]


def test_a_fault_reaches_every_frame_of_its_batch_and_no_other(device):
    sessions, batches, go = device
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(submit, sessions[0], 1)
        wait_until(lambda: batches)
        failing = [pool.submit(submit, *pair) for pair in zip(sessions[1:4], (2, 255, 3), strict=True)]
        wait_until(lambda: len(batches) == 2)
        go.set()
    assert all(isinstance(result.exception(), BoxtrailError) for result in failing)
    assert first.result() == 1 and submit(sessions[2], 4) == 4


@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 8))
def test_every_caller_gets_its_own_answer(size, runner_count, more):
    go = threading.Event()
    go.set()
    sessions = share_runners(
        [BatchRunner(size, [], go) for _ in range(runner_count)], runner_count + more, unpack
    )
    values = [list(range(20 * number + 1, 20 * number + 11)) for number in range(len(sessions))]
    with ThreadPoolExecutor(len(sessions)) as pool:
        answers = pool.map(lambda session, own: [submit(session, value) for value in own], sessions, values)
    assert list(answers) == values


@given(st.integers(0, 1000), st.integers(1, 9))
def test_the_best_rows_spread_to_the_raw_layout(seed, classes):
    random = np.random.default_rng(seed)
    best = random.random((6, 40), np.float32)
    best[5] = random.integers(0, classes, 40)
    best[4, 0] = best[5, 1] = np.nan
    kept = best[:, 2:][:, best[4, 2:] > 0.5]
    expected = np.vstack([kept[:4], kept[4] * (np.arange(classes)[:, None] == kept[5])])
    np.testing.assert_array_equal(spread_best(best, np.float32(0.5), classes), expected)


class BoundOnTheCpu(BatchedEngine):
    """The CUDA engine's graph, I/O binding and batches."""

    name = package = "onnxruntime"

    def _runners(self, spec, count):
        ort_session = onnxruntime.InferenceSession(
            self._graph(spec.shape), providers=["CPUExecutionProvider"]
        )
        return [BoundRunner(onnxruntime, ort_session, spec, "cpu", 0) for _ in range(count)]


@pytest.mark.parametrize("classes", [None, "blue"])
def test_batches_give_the_results_of_single_frames_in_order(toy_model, tmp_path, monkeypatch, classes):
    model = onnx.load(toy_model)
    (boxes,) = (tensor for tensor in model.graph.initializer if tensor.name == "boxes")
    (flat,) = (tensor for tensor in model.graph.initializer if tensor.name == "flat")
    boxes.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(boxes).repeat(4, 0), "boxes"))
    flat.CopyFrom(onnx.numpy_helper.from_array(np.int64([4, 2, -1]), "flat"))
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_value = 4
    onnx.save(model, tmp_path / "four.onnx")
    purple = (160, 0, 255)
    frames = [scene((index % 4, 0, RED), (index // 4 % 4, 2, BLUE), (1, 3, purple)) for index in range(50)]

    def rows(model):
        results = boxtrail.track(frames, model, engine="onnxruntime", precision="fp32", classes=classes)
        return [(one.frame, one.detections.xyxy.tolist(), one.detections.classes.tolist()) for one in results]

    expected = rows(toy_model)
    monkeypatch.setitem(ENGINES, "onnxruntime", BoundOnTheCpu)
    assert rows(tmp_path / "four.onnx") == expected
    assert expected[0][1][-1] == [SIDE / 4, SIDE * 3 / 4, SIDE / 2, SIDE]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_bound_batches_give_every_output_by_name(tmp_path, precision):
    assert_both_outputs(BoundOnTheCpu(load_model(two_output_model(tmp_path / "m.onnx")), precision))
