"""Work with NVIDIA's real packages. They clash with each other, so each task is a process of its own."""

import enum
import inspect
import re
import sys
from pathlib import Path

import numpy as np

from boxtrail import InputError
from boxtrail.export.gpu_graph import for_gpu
from boxtrail.export.plan_builder import _error_log, build_plan, last_error


def build_with_rtx(*paths):
    """TensorRT for RTX builds with no GPU, once it is told which one to build for."""
    import tensorrt_rtx_bindings as trt

    create_config = trt.Builder.create_builder_config

    def with_target(builder):
        config = create_config(builder)
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM89, 0)
        return config

    trt.Builder.create_builder_config = with_target
    timings, batches = b"a damaged cache", range(1, 9)
    for path in map(Path, paths):
        try:
            plan, timings = build_plan(
                trt, for_gpu(path.read_bytes(), (160, 256), batches, 80), batches, timings
            )
            print(path.stem, len(plan), len(timings))
        except InputError as error:
            print(path.stem, error)


def compare_double_with_bindings():
    import tensorrt as double
    import tensorrt_bindings as real

    compared = 0
    for name, ours in _public(double):
        if inspect.ismodule(ours):
            continue
        theirs = getattr(real, name)
        compared += _compare(ours, theirs)
    # The double never fails to parse, so it lacks these.
    assert real.OnnxParser.num_errors and real.OnnxParser.get_error and real.ParserError.desc
    assert real.nptype(real.uint8) is np.uint8 and tuple(real.Dims([-1, 3])) == (-1, 3)
    _error_log(real).log(real.ILogger.Severity.ERROR, "a\ncause")
    assert last_error() == "a cause"
    print(real.__version__, compared)


def _public(owner):
    members = owner.__members__ if isinstance(owner, enum.EnumMeta) else vars(owner)
    is_made_by_us = lambda name: name == "__init__" and owner.__module__ == "tensorrt"  # noqa: E731
    return [(name, value) for name, value in members.items() if name[0] != "_" or is_made_by_us(name)]


def _compare(ours, theirs):
    """The number of names that matched."""
    if inspect.isclass(ours):
        return 1 + sum(_compare(member, getattr(theirs, name)) for name, member in _public(ours))
    if inspect.isfunction(ours):
        given = list(inspect.signature(ours).parameters)
        overloads = re.findall(rf"{ours.__name__}\((self.*)\) -> ", theirs.__doc__)
        if inspect.isfunction(theirs):
            overloads = [": ".join([*inspect.signature(theirs).parameters, ""])]
        assert any(_accepts(overload, given) for overload in overloads), (ours, overloads)
    return 1


def _accepts(signature, given):
    parameters = re.findall(r"(?:^|, )(\w+): ([^,]*)", signature)
    names, rest = [name for name, _ in parameters[: len(given)]], parameters[len(given) :]
    return names == given and all(" = " in annotation for _, annotation in rest)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
