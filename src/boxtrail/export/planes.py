"""From RGB pixels to the planes that a model takes."""

import numpy as np

CHANNELS = (1, 3)  # grey or RGB
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601, as in OpenCV, which Ultralytics trains with


def fill_planes(pixels: np.ndarray, planes: np.ndarray) -> None:
    """From uint8 (..., height, width, 3) into floats from 0 to 1 of (..., channels, height, width)."""
    if planes.shape[-3] == 1:
        pixels = pixels @ LUMA[:, None]
    np.divide(pixels.swapaxes(-1, -2).swapaxes(-2, -3), np.float32(255), out=planes)
