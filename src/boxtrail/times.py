"""Lengths of time, as people type them."""

import re

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600}


def parse_seconds(text: object) -> object:
    """`90`, `1.5m` or `1:30` as seconds. What is not text is left for the caller to check."""
    if not isinstance(text, str):
        return text
    number = r"\d+\.?\d*|\.\d+"
    if match := re.fullmatch(rf"\s*({number})\s*(ms|s|m|h|)\s*", text.lower()):
        return float(match[1]) * _UNITS[match[2]]
    if re.fullmatch(rf"\s*(\d+:){{1,2}}({number})\s*", text):
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
    raise ValueError(text)
