"""Messages and progress, on standard error."""

import logging
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


@cache
def stderr() -> "Console":
    from rich.console import Console

    # File and class names are the user's text, never markup.
    return Console(stderr=True, markup=False, emoji=False, highlight=False)


def say(line: str) -> None:
    """Print one line, with any control characters in it spelt out."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
    stderr().print(text, soft_wrap=True)


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())
