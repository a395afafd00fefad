"""An NVIDIA GPU, through its driver. Every call's return code is checked."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.words import plural

_NAME_LENGTH = 256


@cache
def _driver() -> Any:
    vendors.require("cuda.bindings", "An NVIDIA GPU")
    return vendors.load("cuda.bindings.driver", "An NVIDIA GPU")


def _call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(_driver(), function)(*arguments)
    if status != _driver().CUresult.CUDA_SUCCESS:
        raise BoxtrailError(f"the GPU's driver failed in {function}: {status.name}")
    return results[0] if results else None


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: str  # as in "9.0"

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability})"

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this the thread's current GPU for the block."""
        _call("cuCtxPushCurrent", _primary_context(self.index))
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def release_with(self, owner: object) -> None:
        """Free `owner`'s attributes with this GPU current. Otherwise a library would start GPU 0 for it."""
        _free_with(owner, self, vars(owner).clear)


@cache
def _primary_context(index: int) -> Any:
    """The CUDA context that TensorRT, torch and ONNX Runtime share. It is kept until the process ends."""
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", index))


def list_gpus() -> list[Gpu]:
    """This machine's GPUs. If it has none, an InputError says why."""
    attributes = _driver().CUdevice_attribute
    try:
        _call("cuInit", 0)
    except RuntimeError as error:  # the bindings found no libcuda
        raise InputError("there is no usable NVIDIA GPU: its driver is not installed") from error
    except BoxtrailError as error:
        raise InputError(f"there is no usable NVIDIA GPU: {error}") from error
    gpus = []
    for index in range(_call("cuDeviceGetCount")):
        device = _call("cuDeviceGet", index)
        name = _call("cuDeviceGetName", _NAME_LENGTH, device).partition(b"\0")[0].decode()
        major = _call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = _call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        gpus.append(Gpu(index, name, f"{major}.{minor}"))
    if not gpus:
        raise InputError("there is no usable NVIDIA GPU: the driver lists none")
    return gpus


def find_gpu(index: int) -> Gpu:
    """Call it before making any TensorRT object: with no driver, those crash the process."""
    try:
        gpus = list_gpus()
    except InputError as error:
        raise InputError(f"cannot run on cuda:{index}: {error}") from error
    if index >= len(gpus):
        raise InputError(
            f"there is no cuda:{index}; this machine has {plural(len(gpus), 'GPU')}, numbered from 0"
        )
    return gpus[index]


def driver_cuda_major() -> int:
    """The newest CUDA that the driver runs."""
    return _call("cuDriverGetVersion") // 1000


def _free_with(owner: object, gpu: Gpu, free: Callable[[], None]) -> None:
    def release() -> None:
        with suppress(BoxtrailError), gpu.current():  # after a fault every call fails, and that was reported
            free()

    weakref.finalize(owner, release).atexit = False


class CudaStream:
    """A queue of work and the memory for it, all freed when it is dropped. Use it within `gpu.current()`."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, driver = gpu, _driver()
        self._stream = self._create(
            "cuStreamCreate", "cuStreamDestroy", driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        )
        # A plain wait would spin, and take a core from the decoder.
        flags = driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC | driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        self._done = self._create("cuEventCreate", "cuEventDestroy", flags)
        self.handle = int(self._stream)

    def allocate(self, size: int) -> int:
        return int(self._create("cuMemAlloc", "cuMemFree", size))

    def pinned_array(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Zeros in page-locked memory, which stays for as long as any view of it does."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        address = _call("cuMemHostAlloc", size, 0)
        memory = (ctypes.c_byte * size).from_address(int(address))
        _free_with(memory, self._gpu, partial(_call, "cuMemFreeHost", address))
        array = np.frombuffer(memory, dtype).reshape(shape)
        array.fill(0)
        return array

    def upload(self, array: np.ndarray, address: int) -> None:
        _call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self._stream)

    def download(self, address: int, array: np.ndarray) -> None:
        _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._stream)

    def wait(self) -> None:
        _call("cuEventRecord", self._done, self._stream)
        _call("cuEventSynchronize", self._done)

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """What `enqueue` puts on this stream, as a CUDA graph. Nothing runs."""
        # Relaxed, so that other threads' work, and memory freed by the garbage collector, do not spoil it.
        relaxed = _driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _call("cuStreamBeginCapture", self._stream, relaxed)
        try:
            enqueue()
        finally:
            graph = self._create("cuStreamEndCapture", "cuGraphDestroy", self._stream)
        return self._create("cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)

    def replay(self, graph: Any) -> None:
        _call("cuGraphLaunch", graph, self._stream)

    def _create(self, function: str, destructor: str, *arguments: Any) -> Any:
        handle = _call(function, *arguments)
        _free_with(self, self._gpu, partial(_call, destructor, handle))
        return handle
