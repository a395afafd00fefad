"""A model and videos small enough to reason about: the model finds red and blue cells of a 4x4 grid."""

from fractions import Fraction

import av
import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE, CELL = 128, 32
RED, BLUE = (0, 0, 255), (255, 0, 0)


def write_model(path, names=("red", "blue")):
    rows, columns = np.mgrid[: SIDE // CELL, : SIDE // CELL].reshape(2, -1)
    sizes = np.full(len(rows), CELL)
    constants = {
        "boxes": np.float32([[(columns + 0.5) * CELL, (rows + 0.5) * CELL, sizes, sizes]]),
        "mix": np.float32([[1, -1, 0], [0, -1, 1]]).reshape(2, 3, 1, 1),
        "flat": np.int64([1, 2, -1]),
    }
    nodes = [
        helper.make_node("AveragePool", ["images"], ["means"], kernel_shape=[CELL] * 2, strides=[CELL] * 2),
        helper.make_node("Conv", ["means", "mix"], ["tints"]),
        helper.make_node("Relu", ["tints"], ["maps"]),
        helper.make_node("Reshape", ["maps", "flat"], ["scores"]),
        helper.make_node("Concat", ["boxes", "scores"], ["output0"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("output0", onnx.TensorProto.FLOAT, [1, 6, len(rows)])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"task": "detect", "names": repr(dict(enumerate(names)))})
    onnx.save(model, path)
    return path


def scene(*cells):
    """A grey image with (column, row, colour) cells."""
    image = np.full((SIDE, SIDE, 3), 114, np.uint8)
    for column, row, colour in cells:
        image[row * CELL : (row + 1) * CELL, column * CELL : (column + 1) * CELL] = colour
    return image


def numbered_scenes(count):
    """A red and a blue cell, between the frame's index in binary and a strip of noise."""
    random = np.random.default_rng(0)
    for index in range(count):
        image = scene((1, 1, RED), (3, 2, BLUE))
        image[:16] = np.repeat(255 * (index >> np.arange(8) & 1), SIDE // 8)[:, None]
        image[-16:] = random.integers(0, 255, (16, SIDE, 1))
        yield image


def index_shown(image):
    return int((image[8, SIDE // 16 :: SIDE // 8, 1] > 127) @ 2 ** np.arange(8))


def write_video(path, images, codec="libx264", options=None, container_options=None, **codec_settings):
    with av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, 25, options or {"g": "10"})
        for index, image in enumerate(images):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                for name, value in {"pix_fmt": "yuv420p", **codec_settings}.items():
                    setattr(stream.codec_context, name, value)
            frame = av.VideoFrame.from_ndarray(image, "bgr24") if isinstance(image, np.ndarray) else image
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
