"""What NVIDIA's and ONNX Runtime's real GPU packages can show with no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from boxtrail import Detector, InputError
from boxtrail.cuda import list_gpus
from boxtrail.export.half import to_fp16
from boxtrail.export.int8 import to_int8
from boxtrail.runtime.models.loading import resolve_model

HERE = Path(__file__).parent


def run(task, *arguments, path):
    command = [sys.executable, HERE / "real_packages.py", task, *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


@pytest.fixture
def no_gpu():
    try:
        list_gpus()
    except InputError:
        return
    pytest.skip("this machine has a GPU")


def test_every_precision_parses_and_builds(package, coco_weights, tmp_path):
    graph, frames = resolve_model(coco_weights).read_bytes(), [np.full((64, 64, 3), 114, np.uint8)]
    graphs = {"fp32": graph, "fp16": to_fp16(graph), "int8": to_int8(graph, frames)}
    graphs["int8-fp16"] = to_int8(graphs["fp16"], frames)
    skewed = onnx.load_from_string(graphs["int8"])
    zero = next(tensor for tensor in skewed.graph.initializer if tensor.name.endswith("_zero"))
    zero.CopyFrom(numpy_helper.from_array(np.array(-100, np.int8), zero.name))
    for name, content in (graphs | {"asymmetric": skewed.SerializeToString()}).items():
        (tmp_path / f"{name}.onnx").write_bytes(content)
    built = run("build_with_rtx", *tmp_path.iterdir(), path=[package("tensorrt-rtx")])
    assert built.pop("asymmetric").startswith("TensorRT cannot")
    sizes = {name: int(outcome.split()[0]) for name, outcome in built.items()}
    assert sizes.keys() == graphs.keys() and 3e6 < sizes["fp16"] < sizes["fp32"]


@pytest.mark.parametrize("version", ["10", "11"])
def test_the_double_has_only_real_names_and_signatures(package, version):
    if version == "10" and sys.version_info >= (3, 13):
        pytest.skip("TensorRT 10.3 has no wheel for this Python")
    found = run(
        "compare_double_with_bindings", path=[package(f"tensorrt-{version}"), str(HERE.parent / "gpu_double")]
    )
    ((real_version, names),) = found.items()
    assert real_version.startswith(version) and int(names) > 50


def test_onnxruntime_is_stopped_from_running_on_the_cpu(no_gpu, package, double, cli, toy_model, toy_video):
    """The driver answers, so nothing refuses earlier; CUDA itself cannot start."""
    environment = os.environ | double | {"PYTHONPATH": package("onnxruntime-gpu")}
    options = ["--engine", "onnxruntime", "--device", "cuda", "--precision", "fp32", "--json"]
    result = cli("track", toy_video, "--model", toy_model, *options, env=environment)
    assert (result.returncode, result.stdout) == (2, "")
    assert "onnxruntime cannot start CUDA, and would run on the CPU" in result.stderr


@pytest.mark.parametrize(
    "options",
    [{"device": "cuda"}, {"device": 0}, {"engine": "tensorrt"}, {"engine": "torch", "device": "cuda:0"}],
)
def test_a_gpu_is_never_replaced_by_the_cpu(no_gpu, toy_model, options):
    with pytest.raises(InputError, match="cannot run on cuda:0: there is no usable NVIDIA GPU"):
        Detector(toy_model, **options)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("best.engine", {"device": "cpu"}, "runs only with engine tensorrt"),
        ("best.engine", {"engine": "torch"}, "runs only with engine tensorrt"),
        ("best.pt", {"engine": "tensorrt", "device": "cpu"}, "pass device cuda"),
        ("best.pt", {"engine": "openvino", "device": "cuda"}, "pass device cpu"),
        ("best.pt", {"device": "mps"}, "choose auto, cpu, cuda or cuda:N"),
    ],
)
def test_choices_that_do_not_go_together_are_refused(model, options, cause):
    with pytest.raises(InputError, match=cause):
        Detector(model, **options)
