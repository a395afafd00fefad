"""Black text on an image, in any script. What OpenCV's own font lacks is taken from the system's fonts."""

import itertools
import logging
import os
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

logger = logging.getLogger(__name__)

INK = (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("${WINDIR}/Fonts", "${LOCALAPPDATA}/Microsoft/Windows/Fonts"),
)
_FONT_SUFFIXES = (".ttf", ".ttc", ".otf", ".otc")
_FANCY = re.compile("bold|black|light|thin|italic|oblique|condensed|mono|serif")
_PHRASE = re.compile(r"([^\x00-\x7f]+(?: +[^\x00-\x7f]+)*)")  # whole, since it may run from right to left
_NO_LETTER = "\U0010ffff"
_SMALLEST_EM = 12  # pixels; below it, the strokes of a Chinese character merge
_TRIAL_EM = 16

_Piece = str | tuple[np.ndarray, int]  # for OpenCV; or ink from 0 to 255, and its height above the baseline


def text_size(text: str, size: float) -> tuple[int, int, int]:
    """The text's width, its height above the baseline, and its depth below."""
    if text.isascii():
        return _piece_size(text, size)
    widths, heights, depths = zip(*(_piece_size(piece, size) for piece in _pieces(text, size)), strict=True)
    return sum(widths), max(heights), max(depths)


def write_text(image: np.ndarray, text: str, x: int, y: int, size: float) -> None:
    """The point is the left end of the baseline."""
    if text.isascii():
        cv2.putText(image, text, (x, y), _FONT, size, INK, 1, cv2.LINE_AA)
        return
    for piece in _pieces(text, size):
        if isinstance(piece, str):
            cv2.putText(image, piece, (x, y), _FONT, size, INK, 1, cv2.LINE_AA)
        else:
            _stamp(image, piece[0], x, y - piece[1])
        x += _piece_size(piece, size)[0]


def _piece_size(piece: _Piece, size: float) -> tuple[int, int, int]:
    if isinstance(piece, str):
        (width, height), depth = cv2.getTextSize(piece, _FONT, size, 1)
        return width, height, depth
    ink, height = piece
    return ink.shape[1], height, ink.shape[0] - height


def _stamp(image: np.ndarray, ink: np.ndarray, left: int, top: int) -> None:
    ink = ink[max(0, -top) :, max(0, -left) :]
    place = image[max(0, top) :, max(0, left) :][: ink.shape[0], : ink.shape[1]]
    place[:] = place * (1 - ink[: place.shape[0], : place.shape[1], None] / 255)


def _pieces(text: str, size: float) -> list[_Piece]:
    return [piece for phrase in _PHRASE.split(text) if phrase for piece in _set_phrase(phrase, size)]


@lru_cache(maxsize=1024)
def _set_phrase(phrase: str, size: float) -> list[_Piece]:
    if all(map(_is_built_in, phrase)):
        return [phrase]
    whole = _font_with(phrase)
    em = max(_SMALLEST_EM, _piece_size("H", size)[1])
    pieces: list[_Piece] = []
    for path, letters in itertools.groupby(phrase, lambda letter: whole or _font_with(letter)):
        run = "".join(letters)
        if path is None and not all(map(_is_built_in, run)):
            _warn_of_missing_font(run)
        pieces.append(run if path is None else _ink(_load(path, em), run))
    return pieces


@cache
def _warn_of_missing_font(letters: str) -> None:
    logger.warning("no font on this computer has the letters %s; install one, such as Noto Sans", letters)


@cache
def _is_built_in(letter: str) -> bool:
    """In place of a letter that it lacks, OpenCV 5 draws a question mark, and OpenCV 4 one for each byte."""

    def drawn(text: str) -> bytes:
        return cv2.putText(np.zeros((48, 96), np.uint8), text, (8, 32), _FONT, 1, (255,)).tobytes()

    return letter.isascii() or drawn(letter) not in (drawn("?"), drawn("?" * len(letter.encode())))


@cache
def _font_with(letters: str) -> Path | None:
    for path in _system_fonts():
        try:
            font = _load(path, _TRIAL_EM)
            missing = _ink(font, _NO_LETTER)[0]
            if not any(np.array_equal(_ink(font, letter)[0], missing) for letter in letters.replace(" ", "")):
                return path
        except OSError:  # it is damaged, or has pictures of one size only
            continue
    return None


@cache
def _system_fonts() -> list[Path]:
    """Font files, plainest first. macOS's LastResort is left out: it has a placeholder for every letter."""
    folders = (Path(os.path.expandvars(os.path.expanduser(folder))) for folder in _FONT_FOLDERS)  # noqa: PTH111
    paths = (path for folder in folders for path in folder.rglob("*") if path.stem != "LastResort")
    fonts = (path for path in paths if path.suffix.lower() in _FONT_SUFFIXES)
    return sorted(fonts, key=lambda path: (len(_FANCY.findall(path.stem.lower())), path))


def _load(path: Path, em: int) -> "FreeTypeFont":
    from PIL.ImageFont import FreeTypeFont

    return FreeTypeFont(path, em)


def _ink(font: "FreeTypeFont", text: str) -> tuple[np.ndarray, int]:
    from PIL import Image, ImageDraw

    left, top, right, bottom = map(int, font.getbbox(text, anchor="ls"))
    canvas = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(canvas).text((-left, -top), text, 255, font, anchor="ls")
    return np.asarray(canvas), -top
