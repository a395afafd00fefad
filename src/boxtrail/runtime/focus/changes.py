"""Which parts of the picture changed since they were last looked at, from small grey thumbnails."""

import numpy as np

from boxtrail.jit import inlined, kernel, summing
from boxtrail.runtime.frames.letterbox import Shape

CELL = 4  # the side of a cell, in thumbnail pixels
_LOWEST_THRESHOLD, _HIGHEST_THRESHOLD = 5.0, 20.0  # for a cell's mean difference, in grey levels
_NOISE_MULTIPLE = 3.0
_SHAKE = 0.08  # of a cell's contrast: what an edge changes by when it trembles by a third of a pixel
# A change is sudden if it is well over both the threshold, and the recent changes within some cells of it.
_SUDDEN_MULTIPLE, _PEAK_MULTIPLE, _SUDDEN_DISTANCE = 2.0, 2.5, 2
_PEAK_DECAY = 0.9  # in a frame
_MOST_FALSE_ALARMS = 6  # after these, a cell's changes are ignored
_MOST_GAIN = 1.33  # past this the detector may see other things, as when the lights go on
_PEDESTAL = 16.0  # added to grey levels, so that the ratio of two dark pixels is steady
_BINS = 512


def thumbnail_shape(overview_shape: Shape) -> Shape:
    """Half the size at which the detector sees the whole frame, in whole cells."""
    height, width = (CELL * max(1, round(side / 2 / CELL)) for side in overview_shape)
    return height, width


class ChangeMap:
    """Each cell is compared with how it was when it was last accepted, so slow changes add up."""

    def __init__(self, shape: Shape) -> None:
        """Every cell starts as changed: `accept` the first thumbnail, and `compare` the others."""
        self.changed = np.ones((shape[0] // CELL, shape[1] // CELL), np.bool_)
        self._reference = np.empty(shape, np.float32)
        self._contrasts, self._peaks = np.zeros((2, *self.changed.shape), np.float32)
        self._gain = 1.0
        self._false_alarms = np.zeros(self.changed.shape, np.int64)

    def compare(self, thumbnail: np.ndarray) -> tuple[bool, bool]:
        """Set `changed`. Returns whether any cell changed, and whether one did so suddenly."""
        self._gain, has_changed, is_sudden = _compare(
            thumbnail, self._reference, self._contrasts, self._false_alarms, self.changed, self._peaks
        )
        return has_changed, is_sudden

    def accept(self, thumbnail: np.ndarray) -> None:
        """Make the changed cells of the thumbnail that was just compared the new reference."""
        _copy_cells(thumbnail, self._gain, self.changed, self._reference, self._contrasts)

    def count_false_alarms(self, cells: np.ndarray, objects: np.ndarray) -> None:
        """These cells changed with no object in them. Those under `objects`, xyxy in cells, start afresh."""
        self._false_alarms += cells & self.changed
        clear_under(self._false_alarms, objects)

    def relent(self) -> None:
        """Forget one false alarm in every cell, so that the ignored ones get another look if they change."""
        self._false_alarms -= self._false_alarms > 0


@kernel
def _compare(
    thumbnail: np.ndarray,
    reference: np.ndarray,
    contrasts: np.ndarray,
    false_alarms: np.ndarray,
    changed: np.ndarray,
    peaks: np.ndarray,
) -> tuple[float, bool, bool]:
    rows, columns = changed.shape
    gain = _exposure_gain(thumbnail, reference)
    differences = _cell_differences(thumbnail, reference, np.float32(gain))
    # Noise raises every cell alike. Movement, even the camera's, leaves the plain cells low.
    noise = _quantile(differences, 0.25, 1 / 8)
    threshold = min(max(_NOISE_MULTIPLE * noise, _LOWEST_THRESHOLD), _HIGHEST_THRESHOLD)
    has_changed = is_sudden = False
    for row in range(rows):
        for column in range(columns):
            difference = differences[row, column]
            changed[row, column] = difference > max(threshold, _SHAKE * contrasts[row, column])
            changed[row, column] &= false_alarms[row, column] < _MOST_FALSE_ALARMS
            has_changed |= changed[row, column]
            if changed[row, column] and difference > _SUDDEN_MULTIPLE * threshold and not is_sudden:
                is_sudden = difference > _PEAK_MULTIPLE * _peak_near(peaks, row, column)
    for row in range(rows):
        for column in range(columns):
            # The floor of 1 keeps the decay out of subnormal numbers, which are slow.
            peaks[row, column] = max(_PEAK_DECAY * peaks[row, column], differences[row, column], 1.0)
    return gain, has_changed, is_sudden


@inlined
def _peak_near(peaks: np.ndarray, row: int, column: int) -> float:
    rows, columns = peaks.shape
    peak = 0.0
    for y in range(max(0, row - _SUDDEN_DISTANCE), min(rows, row + _SUDDEN_DISTANCE + 1)):
        for x in range(max(0, column - _SUDDEN_DISTANCE), min(columns, column + _SUDDEN_DISTANCE + 1)):
            peak = max(peak, peaks[y, x])
    return peak


@inlined
def _quantile(values: np.ndarray, share: float, step: float) -> float:
    """To the nearest `step`. A histogram is quicker than a sort."""
    counts = np.zeros(_BINS, np.int64)
    for value in values.flat:
        counts[min(int(value / step + 0.5), _BINS - 1)] += 1
    index, total = 0, counts[0]
    while total < share * values.size:
        index += 1
        total += counts[index]
    return index * step


@inlined
def _exposure_gain(thumbnail: np.ndarray, reference: np.ndarray) -> float:
    """How much brighter the whole picture is. Flicker and automatic exposure are not movement."""
    ratios = np.empty((thumbnail.shape[0] // CELL, thumbnail.shape[1] // CELL), np.float32)
    for row in range(ratios.shape[0]):
        for column in range(ratios.shape[1]):
            y, x = row * CELL + 1, column * CELL + 1
            ratios[row, column] = (thumbnail[y, x] + _PEDESTAL) / reference[y, x]
    gain = _quantile(ratios, 0.5, 2 / _BINS)
    return gain if 1 / _MOST_GAIN < gain < _MOST_GAIN else 1.0


@summing
def _cell_differences(thumbnail: np.ndarray, reference: np.ndarray, gain: np.float32) -> np.ndarray:
    height, width = thumbnail.shape
    differences = np.empty((height // CELL, width // CELL), np.float32)
    for row in range(height // CELL):
        sums = np.zeros(width, np.float32)
        for y in range(row * CELL, (row + 1) * CELL):
            for x in range(width):
                sums[x] += abs(np.float32(thumbnail[y, x]) + np.float32(_PEDESTAL) - gain * reference[y, x])
        for column in range(width // CELL):
            total = np.float32(0)
            for x in range(CELL):
                total += sums[column * CELL + x]
            differences[row, column] = total / CELL**2
    return differences


@kernel
def _copy_cells(
    thumbnail: np.ndarray, gain: float, cells: np.ndarray, reference: np.ndarray, contrasts: np.ndarray
) -> None:
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            if not cells[row, column]:
                continue
            darkest, brightest = 255.0, 0.0
            for y in range(row * CELL, (row + 1) * CELL):
                for x in range(column * CELL, (column + 1) * CELL):
                    level = float(thumbnail[y, x])
                    reference[y, x] = (level + _PEDESTAL) / gain
                    darkest, brightest = min(darkest, level), max(brightest, level)
            contrasts[row, column] = brightest - darkest


@inlined
def _span(boxes: np.ndarray, index: int, axis: int, length: int) -> tuple[int, int]:
    return max(0, int(boxes[index, axis])), min(length, int(np.ceil(boxes[index, axis + 2])))


@kernel
def count_under(cells: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How many true cells each xyxy box overlaps. The boxes are measured in cells."""
    counts = np.zeros(len(boxes), np.int64)
    for index in range(len(boxes)):
        for row in range(*_span(boxes, index, 1, cells.shape[0])):
            for column in range(*_span(boxes, index, 0, cells.shape[1])):
                counts[index] += cells[row, column]
    return counts


@kernel
def clear_under(cells: np.ndarray, boxes: np.ndarray) -> None:
    """Zero every cell that an xyxy box overlaps. The boxes are measured in cells."""
    for index in range(len(boxes)):
        for row in range(*_span(boxes, index, 1, cells.shape[0])):
            for column in range(*_span(boxes, index, 0, cells.shape[1])):
                cells[row, column] = False
