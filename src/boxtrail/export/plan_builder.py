"""Building a plan (an .engine file's compiled model) on TensorRT 10 or 11, in the graph's precision."""

from collections import deque
from functools import cache
from typing import Any

from boxtrail import vendors
from boxtrail.errors import InputError

_ERRORS_KEPT = 8
_errors: deque[str] = deque(maxlen=_ERRORS_KEPT)


def tensorrt() -> Any:
    try:
        trt = vendors.load("tensorrt", "The tensorrt engine")
    except ImportError as error:
        raise InputError(f"TensorRT is installed but does not load: {error}") from error
    if trt.__version__.split(".")[0] in ("7", "8", "9"):
        raise InputError(f"Boxtrail needs TensorRT 10 or later, and this is {trt.__version__}")
    return trt


@cache
def _error_log(trt: Any) -> Any:
    """One for the process: TensorRT keeps using the first logger that it is given."""

    class Log(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
                _errors.append(message)

    return Log()


def create(trt: Any, kind: Any) -> Any:
    """Make a TensorRT `Builder` or `Runtime` that logs to our error log."""
    try:
        return kind(_error_log(trt))
    except TypeError as error:  # how its bindings report that CUDA did not start
        raise InputError(f"TensorRT cannot start on this GPU: {last_error()}") from error


def last_error() -> str:
    """Why a call failed, on one line. TensorRT's calls return None or False, and log the cause."""
    text = _errors[0] if _errors else "it gave no reason"
    _errors.clear()
    return " ".join(text.split())


def build_plan(trt: Any, graph: bytes, batches: range, timings: bytes) -> tuple[bytes, bytes]:
    """The plan for the current GPU, and the timing cache after it. Empty `timings` start a new cache."""
    builder = create(trt, trt.Builder)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _error_log(trt))
    if not parser.parse(graph):
        cause = " ".join(parser.get_error(0).desc().split()) if parser.num_errors else last_error()
        _errors.clear()
        raise InputError(f"TensorRT cannot read the model: {cause}")

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # or FP32 would have only the 10 bits of FP16
    if len(batches) > 1:
        frames = network.get_input(0)
        least, most = ((batch, *tuple(frames.shape)[1:]) for batch in (batches[0], batches[-1]))
        profile = builder.create_optimization_profile()
        profile.set_shape(frames.name, least, most, most)
        if config.add_optimization_profile(profile) < 0:
            raise InputError(f"TensorRT refuses batches of up to {batches[-1]}: {last_error()}")
    for blob in (timings, b""):  # a cache that is damaged, or from another driver, costs only time
        timing_cache = config.create_timing_cache(blob)
        if timing_cache is not None and config.set_timing_cache(timing_cache, False):
            break
    else:
        raise InputError(f"TensorRT cannot start a timing cache: {last_error()}")
    _errors.clear()

    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise InputError(f"TensorRT cannot build the model: {last_error()}")
    _errors.clear()  # of tactics that it passed over
    return bytes(plan), bytes(timing_cache.serialize())
