"""The outlines of the objects, on a grid from -50 to 50 with y pointing down."""

from dataclasses import dataclass

import numpy as np

# An object's three colours are random, whatever its kind, so a model must learn shapes.
BODY, TRIM, DETAIL = range(3)


@dataclass(frozen=True)
class ShapePart:
    colour: int
    points: np.ndarray  # (n, 2)
    width: float = 0  # the line's width, or 0 for a filled polygon


def _points(text: str) -> np.ndarray:
    return np.array([pair.split(",") for pair in text.split()], float)


def _block(colour: int, text: str) -> ShapePart:
    return ShapePart(colour, _points(text))


def _rounded(colour: int, text: str) -> ShapePart:
    """Corners are cut twice (Chaikin's method). A point given twice stays sharp."""
    points = _points(text)
    for _ in range(2):
        step = np.roll(points, -1, axis=0) - points
        points = np.stack([points + step / 4, points + step * 3 / 4], axis=1).reshape(-1, 2)
    return ShapePart(colour, points)


def _lines(colour: int, width: float, *texts: str) -> list[ShapePart]:
    return [ShapePart(colour, _points(text), width) for text in texts]


def _oval(colour: int, x: float, y: float, rx: float, ry: float, width: float = 0) -> ShapePart:
    angles = np.linspace(0, 2 * np.pi, 25)
    return ShapePart(colour, np.column_stack([x + rx * np.cos(angles), y + ry * np.sin(angles)]), width)


_SNEAKER = [
    _rounded(BODY, "-47,18 -50,-2 -45,-23 -38,-21 -28,-9 -14,-13 -8,-26 -2,-22 22,-4 47,1 50,18"),
    _rounded(TRIM, "30,0 47,2 50,16 26,16"),
    _rounded(TRIM, "-49,12 -49,12 -10,15 50,12 50,12 48,24 10,25 -48,24 -48,24"),
    *_lines(DETAIL, 3, "-3,-20 -8,-12", "4,-15 -1,-7", "11,-10 6,-2", "18,-6 14,1"),
    *_lines(DETAIL, 4, "-38,0 -26,7 -6,4"),
]
_HIGH_TOP = [
    _rounded(BODY, "-44,28 -46,2 -41,-33 -41,-33 -24,-29 -8,-36 -8,-36 -2,-8 22,6 45,9 48,28"),
    _rounded(TRIM, "26,8 45,9 49,26 22,26"),
    _rounded(TRIM, "-46,22 -46,22 49,22 49,22 47,34 0,34 -45,34 -45,34"),
    _oval(TRIM, -27, -10, 7, 7),
    *_lines(DETAIL, 3, "-7,-26 -15,-24", "-4,-16 -13,-13", "1,-7 -7,-2", "9,-1 3,6", "17,4 13,10"),
]
_BOOT = [
    _rounded(BODY, "-37,34 -40,10 -33,-8 -37,-42 -37,-42 0,-42 0,-42 -2,-4 14,9 41,13 43,34"),
    _block(TRIM, "-38,-44 1,-44 0,-35 -37,-35"),
    _block(TRIM, "-39,30 44,30 42,39 2,39 -14,35 -15,44 -38,44"),
    *_lines(DETAIL, 3, "-2,-27 -11,-26", "-2,-17 -11,-15", "0,-7 -8,-3", "7,3 0,9"),
]
_HIGH_HEEL = [
    _block(TRIM, "-43,-10 -26,-5 -32,12 -32,35 -39,35 -39,12"),
    _rounded(BODY, "-35,-36 -35,-36 -22,-19 -4,4 10,14 22,10 22,10 49,27 46,35 0,36 -12,8 -28,-4 -48,-8"),
    *_lines(TRIM, 3.5, "-28,-4 -15,8 -4,27 6,34 44,34"),
    _oval(DETAIL, 22, 14, 6, 5),
]
_DRESS_SHOE = [
    _rounded(BODY, "-47,12 -50,-4 -45,-18 -45,-18 -28,-9 -12,-12 -3,-22 -3,-22 20,-5 48,0 51,14 5,16"),
    _block(TRIM, "-48,9 -16,9 8,13 50,11 48,18 6,20 -22,15 -23,23 -47,23"),
    *_lines(DETAIL, 3, "-1,-19 -6,-12", "6,-14 1,-7", "13,-9 8,-3"),
    *_lines(TRIM, 2, "30,-2 27,11", "-16,-10 -8,2 8,10"),
]

SHOE = "shoe"
KINDS: dict[str, list[list[ShapePart]]] = {
    SHOE: [_SNEAKER, _HIGH_TOP, _BOOT, _HIGH_HEEL, _DRESS_SHOE],
    "ball": [
        [
            _oval(BODY, 0, 0, 34, 34),
            _oval(TRIM, 0, 0, 14, 32, width=7),
            *_lines(DETAIL, 3, "-33,0 33,0"),
        ]
    ],
    "banana": [
        [
            _rounded(BODY, "-48,-14 -48,-14 -20,2 16,2 40,-20 48,-12 30,22 -8,28 -38,14"),
            *_lines(TRIM, 6, "42,-14 47,-25"),
            *_lines(DETAIL, 2.5, "-40,-3 -18,13 12,14 34,-2"),
        ]
    ],
    "book": [
        [
            _block(BODY, "-36,-27 36,-27 36,27 -36,27"),
            _block(TRIM, "-36,17 36,17 36,27 -36,27"),
            *_lines(DETAIL, 3, "-14,-17 -14,6", "-4,-17 -4,6", "6,-13 6,2"),
        ]
    ],
    "bottle": [
        [
            _rounded(BODY, "-48,-17 -48,-17 16,-18 26,-6 44,-6 44,6 26,6 16,18 -48,17 -48,17"),
            _block(TRIM, "-30,-17 0,-17 0,17 -30,17"),
            _block(DETAIL, "39,-8 49,-8 49,8 39,8"),
            *_lines(DETAIL, 3, "-20,-9 -20,9", "-11,-9 -11,9"),
        ]
    ],
    "cap": [
        [
            _rounded(BODY, "-44,16 -44,16 -42,-18 -12,-28 16,-16 20,16 20,16"),
            _rounded(TRIM, "-44,10 -44,10 20,7 46,12 50,24 16,18 -44,18 -44,18"),
            *_lines(DETAIL, 2.5, "-12,-24 -24,-10 -26,8", "-12,-24 0,-10 3,7"),
        ]
    ],
    "car": [
        [
            _rounded(BODY, "-49,15 -49,-4 -34,-5 -24,-23 10,-23 22,-6 48,-3 50,15"),
            _block(TRIM, "-27,-6 -20,-17 7,-17 15,-6"),
            _oval(DETAIL, -28, 14, 10, 10),
            _oval(DETAIL, 28, 14, 10, 10),
        ]
    ],
    "fish": [
        [
            _block(TRIM, "-24,0 -48,-19 -42,0 -48,19"),
            _block(TRIM, "-8,-14 -4,-28 20,-14"),
            _rounded(BODY, "-36,0 0,-23 34,-16 53,2 30,18 0,22"),
            _oval(DETAIL, 33, -4, 3.5, 3.5),
            *_lines(DETAIL, 3, "16,-11 13,11", "5,-12 2,12", "-6,-10 -9,10"),
        ]
    ],
    "hair dryer": [
        [
            _rounded(TRIM, "-28,-8 -8,-8 -13,42 -32,40"),
            _rounded(BODY, "-44,-36 0,-36 42,-27 42,-27 42,-7 42,-7 0,2 -44,2"),
            _block(TRIM, "34,-29 44,-29 44,-5 34,-5"),
            _oval(DETAIL, -22, -17, 9, 9, width=3),
        ]
    ],
    "hammer": [
        [
            _block(BODY, "-48,-7 30,-5 30,5 -48,7"),
            _block(TRIM, "23,-25 43,-25 43,10 33,29 23,10"),
            *_lines(DETAIL, 3, "-40,-5 -40,5", "-31,-5 -31,5", "-22,-5 -22,5"),
        ]
    ],
    "iron": [
        [
            *_lines(DETAIL, 8, "-36,0 -34,-21 4,-20 18,-2"),
            _rounded(BODY, "-45,18 -45,18 -42,-6 10,-8 36,2 48,18 48,18"),
            _block(TRIM, "-46,16 47,16 49,24 -46,24"),
        ]
    ],
    "mug": [
        [
            _oval(TRIM, 20, 0, 17, 16, width=8),
            _rounded(BODY, "-34,-30 -34,-30 18,-30 18,-30 18,22 12,31 -28,31 -34,22"),
            _block(TRIM, "-34,-30 18,-30 18,-21 -34,-21"),
            _oval(DETAIL, -8, 4, 9, 9),
        ]
    ],
}
