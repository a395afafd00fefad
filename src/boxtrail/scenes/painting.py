"""Random pictures of objects and of the ground."""

import cv2
import numpy as np

from boxtrail.scenes.shapes import KINDS

GROUND_SIDE = 256
_SUBPIXEL_BITS = 4
_SPRITE_REACH = 68  # grid units from a sprite's centre to its edge: room for any stretched outline


def _colours(rng: np.random.Generator, count: int, saturation: float = 255) -> np.ndarray:
    """(count, 3) uint8 BGR."""
    hsv = rng.uniform((0, 0, 40), (180, saturation, 256), (1, count, 3)).astype(np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0]


def paint_sprite(rng: np.random.Generator, kind: str, length: float) -> np.ndarray:
    """One object about `length` pixels long, centred in a square of premultiplied BGRA."""
    parts = KINDS[kind][rng.integers(len(KINDS[kind]))]
    colours = _colours(rng, 3).astype(float)
    mirror, stretch, slant, taper = rng.uniform((-1, 0.85, -0.12, -0.15), (1, 1.15, 0.12, 0.15))
    scale = length / 100
    half = round(_SPRITE_REACH * scale)

    grid = np.concatenate([part.points for part in parts])
    x = np.copysign(1, mirror) * (grid[:, 0] + slant * grid[:, 1])
    y = grid[:, 1] * (stretch + taper * grid[:, 0] / 50)
    fixed = ((np.column_stack([x, y]) * scale + half) * 2**_SUBPIXEL_BITS).astype(np.int32)

    sprite = np.zeros((2 * half + 1, 2 * half + 1, 4), np.uint8)
    fills = [(*colour, 255) for colour in colours.tolist()]
    edges = [(*colour, 255) for colour in (colours * rng.uniform(0.3, 0.8)).tolist()]
    start = 0
    for part in parts:
        outline = [fixed[start : start + len(part.points)]]
        start += len(part.points)
        if part.width:
            width = max(1, int(part.width * scale))
            cv2.polylines(sprite, outline, False, fills[part.colour], width, cv2.LINE_AA, _SUBPIXEL_BITS)
        else:
            cv2.fillPoly(sprite, outline, fills[part.colour], cv2.LINE_8, _SUBPIXEL_BITS)
            cv2.polylines(sprite, outline, True, edges[part.colour], 1, cv2.LINE_AA, _SUBPIXEL_BITS)

    light = np.full((3, 3, 4), 255, np.uint8)
    light[..., :3] = rng.integers(185, 256, (3, 3, 1))
    return cv2.multiply(sprite, cv2.resize(light, sprite.shape[:2]), scale=1 / 255)


def _noise(rng: np.random.Generator, columns: int, rows: int, interpolation: int) -> np.ndarray:
    cells = rng.integers(0, 256, (rows, columns), np.uint8)
    return cv2.resize(cells, (GROUND_SIDE, GROUND_SIDE), interpolation=interpolation)


def _pattern(rng: np.random.Generator) -> np.ndarray:
    cells = int(rng.integers(4, 14))
    match rng.integers(5):
        case 0:  # tiles
            return _noise(rng, cells, cells, cv2.INTER_NEAREST)
        case 1:  # planks with a grain
            planks, grain = _noise(rng, 2, cells, cv2.INTER_NEAREST), _noise(rng, 6, 128, cv2.INTER_LINEAR)
            return cv2.addWeighted(planks, 0.6, grain, 0.4, 0)
        case 2:  # gravel
            return _noise(rng, 6 * cells, 6 * cells, cv2.INTER_CUBIC)
        case 3:  # patches with hard edges, about as large as the objects
            return _noise(rng, cells, cells, cv2.INTER_CUBIC) // 86 * np.uint8(127)
        case _:  # clouds
            return _noise(rng, cells, cells, cv2.INTER_CUBIC)


def paint_ground(rng: np.random.Generator) -> np.ndarray:
    """A square BGR texture, which is mirrored at its edges to cover the frame."""
    first, second = _colours(rng, 2, saturation=170).astype(float)
    palette = np.linspace(first, first + (second - first) * rng.uniform(0.3, 0.9), 256).astype(np.uint8)
    pattern = cv2.addWeighted(_pattern(rng), 0.85, _noise(rng, 128, 128, cv2.INTER_LINEAR), 0.15, 0)
    return cv2.applyColorMap(pattern, palette[:, None])
