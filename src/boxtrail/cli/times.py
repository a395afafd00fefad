"""Lengths of time, as people type them."""

import re

from boxtrail.errors import InputError

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600}


def parse_seconds(option: str, text: str) -> float:
    number = r"\d+\.?\d*|\.\d+"
    if match := re.fullmatch(rf"\s*({number})\s*(ms|s|m|h|)\s*", text.lower()):
        return float(match[1]) * _UNITS[match[2]]
    if re.fullmatch(rf"\s*(\d+:){{1,2}}({number})\s*", text):
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
    raise InputError(f"{option} takes a time of zero or more, such as 90, 1.5m or 1:30, not {text!r}")
