"""What only the double of the GPU can show. test_double.py runs these, in a process that has it."""

import ctypes
import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import create_autospec

import numpy as np
import onnx
import pytest
import tensorrt
from planted import SIDE, assert_both_outputs, grey_model, planted_model, raw_output, two_output_model
from toys import BLUE, RED, scene

from boxtrail import BoxtrailError, Detector, InputError, vendors
from boxtrail.runtime.checks.diagnosis import (
    _TEST_MODEL,
    _run_test_model,
    _sums_its_pixels,
    _write_test_model,
)
from boxtrail.runtime.checks.exporting import _plan_file
from boxtrail.runtime.engines import GPU_ENGINES
from boxtrail.runtime.engines.batched_engine import runners_on
from boxtrail.runtime.models import plans

SCENE = scene((1, 1, RED), (3, 2, BLUE))


def counter(name):
    return (ctypes.c_long if name.startswith("bytes") else ctypes.c_int).in_dll(
        ctypes.CDLL("libcuda.so.1"), name
    )


def has_context():
    return bool(ctypes.CDLL("libcuda.so.1").has_context())


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    """Plans are built in this process, which is quicker, into an empty cache. It lists them."""
    built = []
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path))
    monkeypatch.setattr(plans, "run_isolated", lambda task, label: built.append(label) or task())
    return built


def plan_file(path, graph, metadata=None, profile=None):
    """As Ultralytics writes one, or with no metadata as trtexec does."""
    header = json.dumps(metadata).encode()
    prefix = len(header).to_bytes(4, "little") + header if metadata else b""
    path.write_bytes(prefix + tensorrt._plan(graph.read_bytes(), profile))
    return path


def test_a_frame_is_one_graph_launch_with_bytes_up_and_six_rows_down(tmp_path):
    detector = Detector(
        planted_model(tmp_path / "m.onnx", raw_output(80)), engine="tensorrt", precision="fp32"
    )
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    detector(image)
    names = ("graph_launches", "bytes_up", "bytes_down", "live_objects")
    before = [counter(name).value for name in names]
    assert detector(image).classes.tolist() == [79]
    changes = [counter(name).value - value for name, value in zip(names, before, strict=True)]
    assert changes == [1, image.size, 6 * raw_output(80).shape[2] * 4, 0]


def test_a_dropped_detector_gives_everything_back(toy_model):
    gc.collect()
    before = counter("live_objects").value
    detector = Detector(toy_model, engine="tensorrt")
    detector(SCENE)
    assert counter("live_objects").value > before
    del detector
    assert counter("live_objects").value == before


def test_tensorrts_objects_are_freed_on_their_gpu_and_in_order(toy_model):
    detector, freed = Detector(toy_model, engine="tensorrt"), []
    detector(SCENE)
    runner = next(iter(detector._sessions.values()))[0]._runner._runner
    runner._context._callback = None  # the double's contexts refer to themselves
    gc.collect()
    parts = {"context": runner._context, "engine": runner._plan.engine, "runtime": runner._plan.runtime}
    for name in parts:
        weakref.finalize(parts[name], lambda name=name: freed.append((name, has_context())))
    del runner, parts, detector
    assert freed == [("context", True), ("engine", True), ("runtime", True)]


def test_a_runner_has_its_gpu_on_any_thread_and_fails_in_one_line():
    class BatchRunner:
        pixels = None

        def run(self):
            raise RuntimeError(f"out of memory, with a context: {has_context()}\nadvice")

    (runner,) = runners_on(plans.find_gpu(0), lambda: [BatchRunner()])
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(runner.run).exception()
        assert not pool.submit(has_context).result()
    assert isinstance(error, BoxtrailError)
    assert str(error) == "inference failed on cuda:0: out of memory, with a context: True"


def test_two_threads_never_set_up_at_once():
    both, gpu = threading.Barrier(2), plans.find_gpu(0)
    with ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(runners_on, gpu, lambda: both.wait(0.3) * []) for _ in range(2)]
    assert all(isinstance(one.exception(), threading.BrokenBarrierError) for one in tries)


def test_torch_replays_between_the_copies_on_a_stream_that_it_does_not_share(tmp_path, monkeypatch):
    torch = vendors.load("torch", "tests")
    cuda = create_autospec(torch.cuda)  # which holds each call to torch's signature
    monkeypatch.setattr(torch, "cuda", cuda)
    engine = GPU_ENGINES["torch"](_write_test_model(tmp_path), "fp32", plans.find_gpu(0))
    engine.device = "cpu"  # where the double's device memory is
    (session,) = engine.open((32, 32), 1, 1)
    runner = session._runner._runner
    program, inputs = runner._read_by_graph
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: runner._results[0].copy_(program(inputs)[0]))
    stream = ctypes.c_void_p(cuda.ExternalStream.call_args.args[0])
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
    cuda.CUDAGraph.return_value.replay.side_effect = lambda: launch(stream, kernel, None)
    assert _sums_its_pixels(session, 1) and _sums_its_pixels(session, 2)
    assert cuda.stream.call_args.args == (cuda.ExternalStream.return_value,)


def test_a_full_gpu_is_not_taken_for_a_bad_plan(toy_model, builds, monkeypatch):
    def fail(runtime, plan):
        runtime._logger.log(tensorrt.ILogger.Severity.ERROR, "Error Code 1: Cuda Runtime (out of memory)")

    Detector(toy_model, engine="tensorrt", precision="fp32")(SCENE)
    monkeypatch.setattr(tensorrt.Runtime, "deserialize_cuda_engine", fail)
    with pytest.raises(BoxtrailError, match="cuda:0 has too little free memory"):
        Detector(toy_model, engine="tensorrt", precision="fp32")(SCENE)
    assert len(builds) == 1


@pytest.mark.parametrize("kind", ["Builder", "Runtime"])
def test_a_tensorrt_that_cannot_start_says_why(toy_model, tmp_path, monkeypatch, kind):
    def fail(logger):
        logger.log(tensorrt.ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
        raise TypeError("pybind11::init(): factory function returned nullptr")

    model = toy_model if kind == "Builder" else plan_file(tmp_path / "a.engine", toy_model)
    monkeypatch.setattr(tensorrt, kind, fail)
    with pytest.raises(InputError, match="cannot start on this GPU: CUDA initialization failure"):
        Detector(model, engine="tensorrt", precision="fp32")(SCENE)
    monkeypatch.setattr(vendors, "builds", lambda package: {"tensorrt": "12", "tensorrt-cu14": "12"})
    with pytest.raises(InputError, match="built for CUDA 14, and the NVIDIA driver runs only CUDA 13"):
        Detector(model, engine="tensorrt", precision="fp32")(SCENE)


def test_a_build_survives_a_cache_that_cannot_be_written(toy_model, tmp_path):
    (tmp_path / "plans").write_text("not a folder")
    assert plans.build(toy_model.read_bytes(), range(1, 2), plans.find_gpu(0), "toy").startswith(b"ftrt")


def test_weights_that_are_listed_as_inputs_run_in_fp16(tmp_path):
    model = onnx.parser.parse_model(_TEST_MODEL)
    for weight in model.graph.initializer:
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    onnx.save(model, tmp_path / "old.onnx")
    engine = Detector(tmp_path / "old.onnx", engine="tensorrt", precision="fp16").engine
    (session,) = engine.open((32, 32), 1, 1)
    session.pixels[:] = 255
    np.testing.assert_allclose(session.infer()["output"], 3)


@pytest.mark.parametrize("kind", ["fp32", "fp16", "plan"])
def test_tensorrt_gives_every_output_by_name(tmp_path, kind):
    model = two_output_model(tmp_path / "m.onnx")
    if kind == "plan":
        content = _plan_file(model.read_bytes(), (SIDE, SIDE), "fp32", plans.find_gpu(0), "m")
        (model := tmp_path / "m.engine").write_bytes(content)
    engine = Detector(model, engine="tensorrt", precision="auto" if kind == "plan" else kind).engine
    assert_both_outputs(engine)


def test_a_failed_launch_is_an_error_and_not_the_last_result(toy_model):
    detector = Detector(toy_model, engine="tensorrt")
    detector(SCENE)
    counter("launches_fail").value = 1
    try:
        with pytest.raises(BoxtrailError, match="cuGraphLaunch: CUDA_ERROR_LAUNCH_FAILED"):
            detector(SCENE)
    finally:
        counter("launches_fail").value = 0


def test_a_plan_is_built_again_only_when_something_changed(toy_model, builds, tmp_path, monkeypatch):
    def builds_after(**options):
        assert len(Detector(toy_model, engine="tensorrt", precision="fp32", **options)(SCENE))
        return len(builds)

    assert [builds_after(), builds_after(), builds_after(classes="blue", conf=0.3)] == [1, 1, 1]
    (plan,), (timings,) = (list(tmp_path.glob(f"plans/*.{kind}")) for kind in ("engine", "timings"))
    plan.write_bytes(plan.read_bytes()[:-1])
    assert builds_after() == 2 and timings.read_bytes() == b".."
    plan.unlink()
    timings.write_text("damaged")
    assert builds_after() == 3 and timings.read_bytes() == b"."
    monkeypatch.setenv("DOUBLE_GPU", "Another")
    assert builds_after() == 4
    monkeypatch.setattr(tensorrt, "__version__", "10.3.0")
    assert builds_after() == 5


@pytest.mark.parametrize(
    ("metadata", "name", "precision"),
    [
        (None, "1", "unknown"),
        ({"task": "detect", "names": {"0": "rouge", "1": "青"}, "args": {"quantize": 16}}, "青", "fp16"),
        ({"names": {"0": "red", "1": "blue"}, "args": {"half": True, "int8": True}}, "blue", "int8"),
    ],
)
def test_other_programs_plans_load(toy_model, tmp_path, metadata, name, precision):
    detector = Detector(plan_file(tmp_path / "best.engine", toy_model, metadata), classes=[1])
    assert (detector.names[1], detector.engine.precision) == (name, precision)
    np.testing.assert_allclose(detector(SCENE).xyxy, [[96, 64, 128, 96]])
    with pytest.raises(InputError, match="leave out precision"):
        Detector(tmp_path / "best.engine", precision="fp32")


@pytest.mark.parametrize("is_plan", [False, True])
def test_a_grey_model_sees_luma(tmp_path, is_plan):
    model = grey_model(tmp_path / "m.onnx")
    if is_plan:
        model = plan_file(tmp_path / "m.engine", model, {"names": ["thing"]})
    assert Detector(model, engine="tensorrt")(np.uint8([[RED]])).scores == pytest.approx([0.299], abs=1e-3)


def test_a_bare_pose_plan_is_refused(tmp_path):
    output = raw_output(1 + 17 * 3)
    output[0, 5::3], output[0, 6::3] = 20, 40  # keypoints, in pixels
    plan = plan_file(tmp_path / "m.engine", planted_model(tmp_path / "m.onnx", output))
    with pytest.raises(InputError, match="not from 0 to 1; it may be a pose"):
        Detector(plan, classes=[0])(SCENE)


def test_a_dynamic_plan_runs_within_its_profile(tmp_path):
    graph = planted_model(tmp_path / "m.onnx", raw_output(2).astype(np.float16), inputs=(1, 3, "h", "w"))
    profile = [(1, 3, 32, 32), (1, 3, SIDE, SIDE), (1, 3, 128, 128)]
    plan = plan_file(tmp_path / "m.engine", graph, None, profile)
    assert len(Detector(plan, imgsz=96)(SCENE)) == 1
    with pytest.raises(InputError, match="try another imgsz"):
        Detector(plan, imgsz=256)(SCENE)


def test_a_plan_that_cannot_be_captured_runs_without_a_graph(tmp_path, caplog):
    graph = planted_model(tmp_path / "m.onnx", np.float32([[[8, 8, 32, 32, 0.9, 3]]]), selects=True)
    assert Detector(plan_file(tmp_path / "m.engine", graph))(SCENE).classes.tolist() == [3]
    assert "without a CUDA graph" in caplog.text


def test_plans_that_cannot_be_used_say_why(toy_model, tmp_path, monkeypatch):
    def refusal(content):
        (tmp_path / "bad.engine").write_bytes(content)
        with pytest.raises(InputError) as caught:
            Detector(tmp_path / "bad.engine")
        assert "\n" not in str(caught.value)
        return str(caught.value)

    whole = plan_file(tmp_path / "a.engine", toy_model, {"task": "detect"}).read_bytes()
    ours = plans.pack_plan(tensorrt._plan(toy_model.read_bytes(), None), plans.find_gpu(0), {})
    assert all("cut short" in refusal(part) for part in (b"", whole[:12], whole[:-9], ours[:-9]))
    assert "damaged" in refusal(plan_file(tmp_path / "a.engine", toy_model, {"boxtrail": 3}).read_bytes())
    assert "not a TensorRT plan" in refusal(toy_model.read_bytes())
    assert "a pose model" in refusal(
        plan_file(tmp_path / "a.engine", toy_model, {"task": "pose"}).read_bytes()
    )
    segmenter = onnx.load(toy_model)
    segmenter.graph.output.add(name="maps")
    onnx.save(segmenter, tmp_path / "two.onnx")
    assert "one output" in refusal(plan_file(tmp_path / "a.engine", tmp_path / "two.onnx").read_bytes())
    monkeypatch.setenv("DOUBLE_GPU", "Another")
    assert "another TensorRT version or GPU" in refusal(whole)
    assert "was built for TensorRT 11.4.0 on Double" in refusal(ours)


def test_auto_passes_over_engines_that_fail_or_disagree(tmp_path, monkeypatch, caplog):
    model = planted_model(tmp_path / "true.onnx", raw_output(2))
    wrong = Detector(planted_model(tmp_path / "wrong.onnx", raw_output(2, 0.4)), engine="tensorrt").engine

    class Broken(GPU_ENGINES["tensorrt"]):
        name = "broken"

        def _runners(self, spec, count):
            raise RuntimeError("libcudnn is missing")

    class WrongInFp16(GPU_ENGINES["tensorrt"]):
        def _runners(self, spec, count):
            return wrong._runners(spec, count) if self.precision == "fp16" else super()._runners(spec, count)

    monkeypatch.setattr("boxtrail.runtime.engines.GPU_ENGINES", {"broken": Broken, "tensorrt": WrongInFp16})
    detector = Detector(model, device="cuda")
    assert detector(SCENE).scores == pytest.approx([0.75])
    assert str(detector.engine) == "tensorrt in fp32 on cuda:0"
    assert "libcudnn is missing" in caplog.text and "tensorrt in fp16 on cuda:0 disagrees" in caplog.text
    with pytest.raises(BoxtrailError, match=r"disagrees.*pass device cpu"):
        Detector(model, engine="tensorrt", precision="fp16")(SCENE)


def test_a_gpu_that_is_not_there_is_refused(toy_model):
    with pytest.raises(InputError, match="there is no cuda:1; this machine has 1 GPU"):
        Detector(toy_model, device="cuda:1")


def test_the_doctor_runs_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    summary = _run_test_model(GPU_ENGINES["tensorrt"], True)
    assert summary == "works on the GPU in fp32, fp16; auto is fp16"
