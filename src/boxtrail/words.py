"""Counts and lists as they are written in messages."""

from collections.abc import Iterable


def plural(count: int, noun: str) -> str:
    """`1 track`, `2 tracks`, `0 boxes`, `3 classes`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}{'es' if noun.endswith(('s', 'x')) else 's'}"


def listed(names: Iterable[str], most: int = 6) -> str:
    """`a, b, c`, or `a, b and 5 more`."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
