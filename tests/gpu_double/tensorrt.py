"""Stands in for TensorRT on the double of the driver: a plan is the ONNX graph, and runs on the CPU.

It has only what Boxtrail uses, and test_packages.py holds every public name and signature to the real ones.
"""

import ctypes
import enum
import math
import os
import pickle
import types

import numpy as np
import onnx
import onnxruntime

__version__ = os.environ.get("DOUBLE_TENSORRT", "11.4.0")

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", ["STRONGLY_TYPED"])
BuilderFlag = enum.Enum("BuilderFlag", ["TF32"])
TensorIOMode = enum.Enum("TensorIOMode", ["INPUT", "OUTPUT"])


def _driver():
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.has_context()
    return driver


def _identity():
    return __version__, os.environ.get("DOUBLE_GPU")


def _shape(tensor):
    return tuple(side.dim_value or -1 for side in tensor.type.tensor_type.shape.dim)


def _plan(graph, profile):
    return b"ftrt" + pickle.dumps((_identity(), graph, profile))


def nptype(trt_type):
    return onnx.helper.tensor_dtype_to_np_dtype(trt_type).type


class ILogger:
    Severity = enum.Enum("Severity", ["INTERNAL_ERROR", "ERROR"])

    def log(self, severity, msg, /):
        raise NotImplementedError


class Builder:
    def __init__(self, logger, /):
        _driver()

    def create_network(self, flags, /):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config, /):
        assert config._profile or -1 not in network.get_input(0).shape
        config._timings._blob += b"."  # one for each build
        return memoryview(_plan(network._graph, config._profile))


class ITensor(types.SimpleNamespace):
    name = shape = None


class INetworkDefinition:
    def get_input(self, index, /):
        tensor = onnx.load_from_string(self._graph).graph.input[index]
        return ITensor(name=tensor.name, shape=_shape(tensor))


class OnnxParser:
    def __init__(self, network, logger, /):
        self._network = network

    def parse(self, model, /):
        self._network._graph = model
        return True


class IOptimizationProfile:
    def set_shape(self, input, min, opt, max, /):
        self._shapes = [min, opt, max]


class ITimingCache:
    def serialize(self):
        return memoryview(self._blob)


class IBuilderConfig:
    _profile = None

    def clear_flag(self, flag, /):
        pass

    def add_optimization_profile(self, profile, /):
        self._profile = profile._shapes
        return 0

    def create_timing_cache(self, serialized_timing_cache, /):
        cache = ITimingCache()
        cache._blob = serialized_timing_cache
        return None if cache._blob.strip(b".") else cache

    def set_timing_cache(self, cache, ignore_mismatch, /):
        self._timings = cache
        return True


class Runtime:
    def __init__(self, logger, /):
        _driver()
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine, /):
        try:
            assert serialized_engine.startswith(b"ftrt")
            identity, graph, profile = pickle.loads(serialized_engine[4:])
            assert identity == _identity()
        except (AssertionError, pickle.UnpicklingError, EOFError):
            return self._logger.log(ILogger.Severity.ERROR, "Serialization assertion\nfailed")
        engine = ICudaEngine()
        model = onnx.load_from_string(graph).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        engine._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        engine._tensors = {tensor.name: tensor for tensor in (*model.input, *model.output)}
        engine._inputs = [tensor.name for tensor in model.input]
        engine._profile, engine._logger = profile, self._logger
        engine._waits = any(node.op_type == "TopK" for node in model.node)  # as a plan with NMS does
        return engine


class ICudaEngine:
    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index, /):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name, /):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name, /):
        return self._tensors[name].type.tensor_type.elem_type

    def get_tensor_shape(self, name, /):
        return _shape(self._tensors[name])

    def get_tensor_profile_shape(self, name, profile_index, /):
        return self._profile

    def create_execution_context(self):
        _driver()
        context = IExecutionContext()
        context._engine, context._addresses = self, {}
        context._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(context._infer)
        return context


class IExecutionContext:
    def set_input_shape(self, name, shape, /):
        engine = self._engine
        least, _, most = engine._profile or [engine.get_tensor_shape(name)] * 3
        if not all(low <= side <= high for low, side, high in zip(least, shape, most, strict=True)):
            return False
        self._shapes = {source: engine.get_tensor_shape(source) for source in engine._inputs} | {name: shape}
        zeros = {name: np.zeros(self._shapes[name], self._kind(name)) for name in engine._inputs}
        self._shapes |= {name: output.shape for name, output in self._outputs(zeros)}
        return True

    def get_tensor_shape(self, name, /):
        return self._shapes[name]

    def set_tensor_address(self, name, memory, /):
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle, /):
        stream = ctypes.c_void_p(stream_handle)
        if self._engine._waits and _driver().cuStreamSynchronize(stream):
            return False
        is_bound = self._addresses.keys() == self._shapes.keys()
        return is_bound and not _driver().cuLaunchHostFunc(stream, self._callback, None)

    def _kind(self, name):
        return np.dtype(nptype(self._engine.get_tensor_dtype(name)))

    def _outputs(self, inputs):
        session = self._engine._session
        return zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True)

    def _memory(self, name):
        shape, kind = self._shapes[name], self._kind(name)
        memory = (ctypes.c_byte * (math.prod(shape) * kind.itemsize)).from_address(self._addresses[name])
        return np.frombuffer(memory, kind).reshape(shape)

    def _infer(self, _):
        for name, output in self._outputs({name: self._memory(name) for name in self._engine._inputs}):
            self._memory(name)[:] = output
