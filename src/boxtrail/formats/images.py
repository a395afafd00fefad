"""Image files of a dataset: finding them, and their size and pixels as a viewer shows them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from boxtrail.errors import InputError
from boxtrail.formats.levels import Levels
from boxtrail.limits import check_frame_size, frame_too_large

IMAGE_SUFFIXES = frozenset({".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
# EXIF orientation: what makes the stored picture upright, as (transpose, then mirror x, then mirror y).
_TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
Turn = tuple[bool, bool, bool]


def walk_files(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Every visible file below a folder, in order. Datasets often link to their images, so links count."""
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def images_below(folder: Path) -> list[Path]:
    return [path for path in walk_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def written_parts(written: str) -> tuple[str, ...]:
    """The steps of a path that was written on any system."""
    path = PureWindowsPath(written.strip())
    return path.parts[1:] if path.anchor else path.parts


class ImageIndex:
    """Finds images by the end of a path, because label files outlive the folders that they name."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in images_below(root):
            parts = path.relative_to(root).with_suffix("").parts
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(path)

    def candidates(self, written: str) -> list[Path]:
        """The images that share the longest ending with `written`, whatever their extension."""
        *folders, name = written_parts(written) or ("",)
        stem, _, suffix = name.rpartition(".")
        parts = (*folders, stem if f".{suffix.lower()}" in IMAGE_SUFFIXES else name)
        endings = (parts[start:] for start in range(len(parts)))
        return next((self._by_ending[ending] for ending in endings if ending in self._by_ending), [])


@contextmanager
def open_header(path: Path) -> Iterator[Image.Image]:
    """Refuses an image that is too large, before any of it is decoded."""
    try:
        with Image.open(path) as image:
            check_frame_size(path, image.height, image.width)
            yield image
    except Image.DecompressionBombError:  # Pillow's own limit, which is above ours
        raise frame_too_large(path) from None
    except ImportError:  # once imported, Ultralytics retries an unreadable image with a plug-in that it lacks
        raise UnidentifiedImageError(f"cannot identify {path.name} as an image") from None


def upright_size(path: Path) -> tuple[int, int, Turn]:
    """Width and height after the EXIF turn, and that turn, from the file's header alone."""
    try:
        with open_header(path) as image:
            exif = Image.Exif()
            exif.load(image.info.get("exif", b""))  # getexif() would decode a whole PNG
            width, height = image.size
            turn = _TURNS.get(exif.get(ExifTags.Base.Orientation, 1), (False, False, False))
    except (OSError, SyntaxError) as error:
        raise InputError(
            f"cannot read the image {path}: {getattr(error, 'strerror', '') or error}"
        ) from error
    return (height, width, turn) if turn[0] else (width, height, turn)


def turn_boxes(xyxy: np.ndarray, turn: Turn, width: int, height: int) -> np.ndarray:
    """Boxes drawn on the stored pixels, moved to the upright picture of this width and height."""
    transpose, mirror_x, mirror_y = turn
    x1, y1, x2, y2 = xyxy.T[[1, 0, 3, 2]] if transpose else xyxy.T
    if mirror_x:
        x1, x2 = width - x2, width - x1
    if mirror_y:
        y1, y2 = height - y2, height - y1
    return np.stack([x1, y1, x2, y2], axis=1)


def read_upright(path: Path) -> np.ndarray:
    """8-bit BGR pixels, of an image that stands alone."""
    pixels = read_samples(path)
    pixels = pixels if pixels.dtype == np.uint8 else Levels.of([pixels]).apply(pixels)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def read_samples(path: Path) -> np.ndarray:
    """Grey or BGR, as deep as they are stored. OpenCV applies the EXIF turn."""
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise InputError(f"cannot read the image {path}: {error.strerror}") from error
    except cv2.error:  # an empty file, or a header with an impossible size
        pixels = None
    if pixels is None:
        raise InputError(f"cannot read the image {path}: it is damaged")
    return pixels
