"""The order of numbered files."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

# Three numbers with dots between them are a date, a time of day or a version. A fourth may be a fraction.
_MAYBE_DECIMAL = re.compile(r"(?<![\dv])(?<!\d\.)(?:\d+\.\d+\.)?\d+\.(\d+)(?!\.?\d)")


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """2.jpg comes before 10.jpg, and 0.25.jpg before 0.5.jpg.

    The digits after a dot may be a fraction or a count. All the names of one pattern decide that together.
    """
    names = {path: (path.parent / path.stem).as_posix().casefold() for path in paths}
    found: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name in names.values():
        for match in _MAYBE_DECIMAL.finditer(name):
            found[_pattern(match)][name[: match.start(1)]].add(match[1])
    widths = {
        pattern: max(len(digits) for group in groups.values() for digits in group)
        for pattern, groups in found.items()
        if _are_fractions(list(groups.values()))
    }

    def padded(match: re.Match[str]) -> str:
        return match[0] + "0" * (widths.get(_pattern(match), 0) - len(match[1]))

    return sorted(names, key=lambda path: (_split(_MAYBE_DECIMAL.sub(padded, names[path])), path))


def _split(name: str) -> list[int | str]:
    """Text and numbers alternate, so like is always compared with like."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _pattern(match: re.Match[str]) -> str:
    return re.sub(r"\d+", "0", match.string[: match.start(1)])


def _are_fractions(groups: list[set[str]]) -> bool:
    """Each group holds the digits that follow one whole number. At a fixed width, either answer is right."""
    long = [digits for group in groups for digits in group if len(digits) > 1]
    if any(digits.endswith("0") for digits in long):  # a fraction of free width is 0.1, never 0.10
        return False
    if any(digits.startswith("0") for digits in long):
        return True
    width = max(map(len, long), default=1)
    as_counts = _equal_steps([int(digits) for digits in group] for group in groups)
    as_fractions = _equal_steps([int(digits.ljust(width, "0")) for digits in group] for group in groups)
    return as_counts <= max(as_fractions, sum(map(len, groups)) / 2)  # a count rises evenly


def _equal_steps(groups: Iterable[list[int]]) -> int:
    steps = Counter(b - a for group in groups for a, b in itertools.pairwise(sorted(group)))
    return max(steps.values(), default=0)
