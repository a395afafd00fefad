"""A decoded video frame as a picture: upright, in its true colours, and converted only once it is small."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import av
import numpy as np

from boxtrail.jit import inlined, kernel
from boxtrail.runtime.frames.crop import WHOLE, Part, cut
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.frames.pictures import ArrayPicture, resized

_PLANAR_BITS = {
    **{f"yuv{full}{layout}p": 8 for full in ("", "j") for layout in ("420", "422", "444")},
    **{f"yuv{layout}p{bits}le": bits for bits in (10, 12) for layout in ("420", "422", "444")},
}
# The shares of red and blue in luma, by ITU-T H.273 matrix number. Untagged video is BT.601, as in FFmpeg.
_BT601 = (0.299, 0.114)
_LUMA_SHARES = {1: (0.2126, 0.0722), 2: _BT601, 5: _BT601, 6: _BT601, 9: (0.2627, 0.0593)}
_FULL_RANGE = 2


@dataclass(frozen=True)
class Orientation:
    """How to turn the stored picture upright: a transpose, then mirrors."""

    transpose: bool = False
    x_step: int = 1
    y_step: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        # `frame.rotation` cannot tell a mirror from a half turn.
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        (xx, xy, _), (yx, yy, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
        transpose = abs(xy) > abs(xx)
        x, y = (yx, xy) if transpose else (xx, yy)
        return cls(transpose, -1 if x < 0 else 1, -1 if y < 0 else 1)

    def turn(self, shape: Shape) -> Shape:
        return shape[::-1] if self.transpose else shape

    def stored_part(self, part: Part) -> Part:
        left, top, right, bottom = part
        if self.x_step < 0:
            left, right = 1 - right, 1 - left
        if self.y_step < 0:
            top, bottom = 1 - bottom, 1 - top
        return (top, left, bottom, right) if self.transpose else (left, top, right, bottom)

    def apply(self, image: np.ndarray) -> np.ndarray:
        turned = image.swapaxes(0, 1) if self.transpose else image
        return np.ascontiguousarray(turned[:: self.y_step, :: self.x_step])


class VideoPicture:
    def __init__(self, frame: av.VideoFrame, orientation: Orientation) -> None:
        self._frame, self._orientation = frame, orientation
        self.shape = orientation.turn((frame.height, frame.width))
        self._array: ArrayPicture | None = None

    def scale_into(self, rgb: np.ndarray, top: int, left: int, shape: Shape, part: Part = WHOLE) -> None:
        frame, orientation = self._frame, self._orientation
        bits = _PLANAR_BITS.get(pixel_format := frame.format.name)
        if bits is None or frame.colorspace not in _LUMA_SHARES:
            self._converted.scale_into(rgb, top, left, shape, part)
            return
        stored_shape = orientation.turn(shape)
        planes = [_samples(plane, bits) for plane in frame.planes]
        if part != WHOLE:
            planes = [cut(plane, orientation.stored_part(part)) for plane in planes]
        y, u, v = (orientation.apply(resized(plane, stored_shape)) for plane in planes)
        is_full_range = frame.color_range == _FULL_RANGE or "j" in pixel_format
        _yuv_to_rgb(y, u, v, _conversion(frame.colorspace, is_full_range, bits), rgb, top, left)

    def grey(self, shape: Shape, part: Part = WHOLE) -> np.ndarray:
        frame, orientation = self._frame, self._orientation
        if (bits := _PLANAR_BITS.get(frame.format.name)) is None:
            return self._converted.grey(shape, part)
        luma = cut(_samples(frame.planes[0], bits), orientation.stored_part(part))
        small = orientation.apply(resized(luma, orientation.turn(shape)))
        return small if bits == 8 else (small >> (bits - 8)).astype(np.uint8)

    @property
    def _converted(self) -> ArrayPicture:
        """For formats whose planes cannot be scaled. It is kept, since focus cuts many crops from a frame."""
        self._array = self._array or ArrayPicture(self.bgr(self.shape))
        return self._array

    def bgr(self, shape: Shape) -> np.ndarray:
        frame = self._frame
        stored = frame.to_ndarray(format="bgr24", src_color_range=frame.color_range, threads=1)
        image = resized(self._orientation.apply(stored), shape)
        # A frame that is already BGR is the decoder's own memory, from which it may predict the next.
        return image.copy() if frame.format.name == "bgr24" else image


def _samples(plane: Any, bits: int) -> np.ndarray:
    dtype = np.dtype(np.uint8 if bits == 8 else np.uint16)
    return np.ndarray((plane.height, plane.width), dtype, plane, strides=(plane.line_size, dtype.itemsize))


@cache
def _conversion(matrix: int, is_full_range: bool, bits: int) -> np.ndarray:
    red, blue = _LUMA_SHARES[matrix]
    green = 1 - red - blue
    unit = 1 << (bits - 8)
    black = 0 if is_full_range else 16 * unit
    luma, chroma = (255 / ((1 << bits) - 1 if is_full_range else span * unit) for span in (219, 224))
    v_red, u_blue = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma
    gains = [luma, v_red, u_blue * blue / green, v_red * red / green, u_blue]
    return np.array([black, 128 * unit, *gains], np.float32)


@kernel
def _yuv_to_rgb(
    y: np.ndarray, u: np.ndarray, v: np.ndarray, conversion: np.ndarray, rgb: np.ndarray, top: int, left: int
) -> None:
    black, neutral, luma_gain, v_red, u_green, v_green, u_blue = conversion
    height, width = y.shape
    for row in range(height):
        ys, us, vs = y[row], u[row], v[row]
        out = rgb[top + row].reshape(-1)[3 * left :]
        for x in range(width):
            luma = (np.float32(ys[x]) - black) * luma_gain
            cb, cr = np.float32(us[x]) - neutral, np.float32(vs[x]) - neutral
            out[3 * x] = _byte(luma + v_red * cr)
            out[3 * x + 1] = _byte(luma - u_green * cb - v_green * cr)
            out[3 * x + 2] = _byte(luma + u_blue * cb)


@inlined
def _byte(value: np.float32) -> np.uint8:
    return np.uint8(np.int32(min(max(value + np.float32(0.5), np.float32(0)), np.float32(255))))
