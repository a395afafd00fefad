"""Tiny ONNX models whose output is given."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from onnx import helper, numpy_helper

from boxtrail.runtime.engines.base import OutputFilter

SIDE = 64
ANCHORS = 84  # of strides 8, 16 and 32 at that side


def planted_model(path, output, *, metadata=None, inputs=(1, 3, SIDE, SIDE), stated=None, selects=False):
    """`stated` is the output's shape as declared. `selects` adds a TopK, as NMS-free heads have."""
    kind = helper.np_dtype_to_tensor_dtype(output.dtype)
    constants = {"planted": output, "zero": np.zeros(1, output.dtype), "one": np.ones(1, np.int64)}
    nodes = [
        helper.make_node("Flatten", ["images"], ["row"]),
        helper.make_node("TopK", ["row", "one"], ["peak", "where"])
        if selects
        else helper.make_node("ReduceMax", ["row"], ["peak"]),
        helper.make_node("Mul", ["peak", "zero"], ["nothing"]),
        helper.make_node("Add", ["planted", "nothing"], ["output0"]),
    ]
    graph = helper.make_graph(
        nodes,
        "planted",
        [helper.make_tensor_value_info("images", kind, inputs)],
        [helper.make_tensor_value_info("output0", kind, stated or output.shape)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def raw_output(classes, score=0.75):
    """One box, (10, 20) to (30, 60), of the last class."""
    output = np.zeros((1, 4 + classes, ANCHORS), np.float32)
    output[0, :4, 7], output[0, -1, 7] = (20, 40, 20, 40), score
    return output


def grey_model(path, gain=1.0):
    """It takes one channel, and gives the box of `raw_output`, scored by the brightest pixel."""
    text = f"""
    <ir_version: 10, opset_import: ["" : 18], metadata_props: ["names": "['thing']"]>
    grey (float[1, 1, {SIDE}, {SIDE}] images) => (float[1, 5, 1] output0)
    <float[1, 4, 1] box = {{20, 40, 20, 40}}, float zero = {{0}}, float gain = {{{gain}}},
     int64[3] row = {{1, 1, -1}}, int64[1] last = {{2}}> {{
        pixels = Reshape(images, row)
        peak = ReduceMax(pixels, last)
        nothing = Mul(peak, zero)
        boxes = Add(box, nothing)
        scores = Mul(peak, gain)
        output0 = Concat<axis = 1>(boxes, scores)
    }}
    """
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def two_output_model(path):
    """Every value of both outputs is the mean of a pixel's channels. The first is made from the second."""
    text = f"""
    <ir_version: 10, opset_import: ["" : 18], metadata_props: ["names": "['thing']", "task": "detect"]>
    two (float[batch, 3, {SIDE}, {SIDE}] images)
     => (float[batch, 5, {SIDE**2}] boxes, float[batch, 5, {SIDE}, {SIDE}] maps)
    <float[5, 3, 1, 1] weights = {{{", ".join([str(1 / 3)] * 15)}}}, float[5] bias = {{0, 0, 0, 0, 0}},
     int64[3] rows = {{0, 5, -1}}> {{
        maps = Conv(images, weights, bias)
        boxes = Reshape(maps, rows)
    }}
    """
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def assert_both_outputs(engine):
    """For an engine on `two_output_model`: alone, and with several frames at once as when tracking."""

    def check(session, grey):
        session.pixels[:] = grey
        outputs = session.infer()
        assert tuple(outputs) == engine.model.outputs
        for output, shape in zip(outputs.values(), [(5, SIDE**2), (5, SIDE, SIDE)], strict=True):
            assert (output.shape, output.dtype) == (shape, np.float32)
            np.testing.assert_allclose(output, grey / 255, atol=0.01)

    assert engine.model.outputs[1] == "maps"
    check(engine.open((SIDE, SIDE), 1, 1)[0], 255)
    sessions = engine.open((SIDE, SIDE), 6, 1, OutputFilter(np.zeros(1, np.int64), 0.1))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, sessions, range(40, 256, 40)))
