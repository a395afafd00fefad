"""Seeded clips of shoes among other objects, and their exact ground truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from boxtrail.files import reporting_write_errors
from boxtrail.scenes.motion import CAMERAS, CameraPose, camera_path, object_paths, rotation
from boxtrail.scenes.painting import paint_ground, paint_sprite
from boxtrail.scenes.shapes import KINDS, SHOE

SIDE = 256
FRAMES = 24
FRAME_RATE = 12
OBJECTS = 16
_MOST_SHOES = 7
_LENGTHS = (36, 72)  # pixels
_SHADOW_OFFSET = 2
_OTHER_KINDS = [kind for kind in KINDS if kind != SHOE]


@dataclass(frozen=True)
class SceneFrame:
    image: np.ndarray  # (SIDE, SIDE, 3) uint8 BGR
    id_map: np.ndarray  # (SIDE, SIDE) uint8: the id of the object seen at each pixel, or 0
    ids: np.ndarray  # (n,) int64, of the shoes that show at least one pixel
    xyxy: np.ndarray  # (n, 4) float32, around each shoe's visible pixels
    visibility: np.ndarray  # (n,) the share of each shoe that is neither hidden nor out of frame


def camera_of(seed: int) -> str:
    return CAMERAS[seed % len(CAMERAS)]


def generate_clip(seed: int, frames: int = FRAMES) -> Iterator[SceneFrame]:
    """Frames are drawn as they are asked for. A longer clip starts with the shorter one of its seed."""
    rng = np.random.default_rng(seed)
    is_shoe = rng.permutation(OBJECTS) < rng.integers(_MOST_SHOES + 1)
    kinds = np.where(is_shoe, SHOE, rng.choice(_OTHER_KINDS, OBJECTS))
    lengths = rng.uniform(*_LENGTHS, OBJECTS)
    sprites = [paint_sprite(rng, kind, length) for kind, length in zip(kinds, lengths, strict=True)]
    ground = paint_ground(rng)
    paths = zip(camera_path(rng, camera_of(seed)), object_paths(rng, lengths), strict=True)
    for pose, (centres, angles) in islice(paths, frames):
        yield _render(ground, sprites, is_shoe, pose, centres, angles)


def _render(
    ground: np.ndarray,
    sprites: list[np.ndarray],
    is_shoe: np.ndarray,
    pose: CameraPose,
    centres: np.ndarray,
    angles: np.ndarray,
) -> SceneFrame:
    # The margin holds the whole of an object that the frame cuts, so that its full area can be counted.
    margin = SIDE // 2
    in_frame = np.s_[margin:-margin, margin:-margin]
    canvas = np.zeros((SIDE + 2 * margin, SIDE + 2 * margin, 3), np.uint8)
    id_map = np.zeros(canvas.shape[:2], np.uint8)
    to_frame = pose.ground_to_frame(SIDE)
    canvas[in_frame] = cv2.warpAffine(ground, to_frame, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)

    places = centres @ to_frame[:, :2].T + to_frame[:, 2] + margin
    areas = np.empty(len(sprites))
    for index, sprite in enumerate(sprites):
        corner = places[index].astype(int) - len(sprite) // 2
        linear = pose.zoom * rotation(angles[index] + pose.heading)
        shift = places[index] - corner - linear.sum(axis=1) * (len(sprite) // 2)
        patch = cv2.warpAffine(sprite, np.column_stack([linear, shift]), sprite.shape[:2])
        areas[index] = _paste(patch, corner, index + 1, canvas, id_map)

    id_map = id_map[in_frame].copy()
    masks = {
        index + 1: cv2.inRange(id_map, index + 1, index + 1) for index in np.flatnonzero(is_shoe).tolist()
    }
    seen = {id_: pixels for id_, mask in masks.items() if (pixels := cv2.countNonZero(mask))}
    ids = np.array(list(seen), np.int64)
    xyxy = np.array([cv2.boundingRect(masks[id_]) for id_ in seen], np.float32).reshape(-1, 4)
    xyxy[:, 2:] += xyxy[:, :2]
    return SceneFrame(
        canvas[in_frame].copy(), id_map, ids, xyxy, np.array(list(seen.values())) / areas[ids - 1]
    )


def _paste(patch: np.ndarray, corner: np.ndarray, id_: int, canvas: np.ndarray, id_map: np.ndarray) -> int:
    """Lay an object and its shadow over what is there. Returns its area in pixels."""
    (left, top), side = corner.tolist(), len(patch)
    alpha = cv2.extractChannel(patch, 3)
    clear = cv2.cvtColor(255 - alpha, cv2.COLOR_GRAY2BGR)
    shaded = canvas[top + _SHADOW_OFFSET :, left + _SHADOW_OFFSET :][:side, :side]
    shaded[:] = cv2.multiply(shaded, cv2.blur(clear // 4 + 192, (3, 3)), scale=1 / 255)
    below = canvas[top:, left:][:side, :side]
    below[:] = cv2.add(cv2.multiply(below, clear, scale=1 / 255), cv2.cvtColor(patch, cv2.COLOR_BGRA2BGR))
    covered = alpha > 127
    id_map[top:, left:][:side, :side][covered] = id_
    return int(np.count_nonzero(covered))


def write_clip(folder: Path, seed: int, frames: int = FRAMES) -> None:
    """Write a MOTChallenge sequence: img1/, gt/gt.txt with the shoes as class 1, and seqinfo.ini."""
    rows = []
    with reporting_write_errors(folder):
        (folder / "img1").mkdir(parents=True)
        for number, frame in enumerate(generate_clip(seed, frames), 1):
            (folder / "img1" / f"{number:06d}.jpg").write_bytes(cv2.imencode(".jpg", frame.image)[1].data)
            rows += [
                f"{number},{id_},{x1:g},{y1:g},{x2 - x1:g},{y2 - y1:g},1,1,{visibility:.4f}\n"
                for id_, (x1, y1, x2, y2), visibility in zip(
                    frame.ids, frame.xyxy, frame.visibility, strict=True
                )
            ]
        (folder / "gt").mkdir()
        (folder / "gt" / "gt.txt").write_text("".join(rows))
        (folder / "gt" / "labels.txt").write_text(f"{SHOE}\n")
        (folder / "seqinfo.ini").write_text(
            f"[Sequence]\nname={camera_of(seed)}-{seed}\nimDir=img1\nframeRate={FRAME_RATE}\n"
            f"seqLength={frames}\nimWidth={SIDE}\nimHeight={SIDE}\nimExt=.jpg\n"
        )
