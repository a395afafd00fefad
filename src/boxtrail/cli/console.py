"""Messages and progress, on standard error."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

if TYPE_CHECKING:
    from rich.console import Console

_URL_WITH_SECRETS = re.compile(r"((?:rtsp|rtmp|http)s?):/+[^/].*[@/?].+", re.IGNORECASE | re.DOTALL)


class _StandardError:
    """A closed pipe or a full disk loses the message, and not the run. Each message is tried anew."""

    has_failed = False

    def write(self, text: str) -> None:
        try:
            sys.stderr.write(text)
            sys.stderr.flush()
        except (OSError, AttributeError):  # the stream is None if it was closed before the start
            _StandardError.has_failed = True

    def flush(self) -> None:
        """`write` has."""

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def has_failed() -> bool:
    """Whether a message could not be written."""
    return _StandardError.has_failed


def _is_terminal() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty()


@cache
def stderr() -> "Console":
    from rich.console import Console

    # File and class names are the user's text, never markup.
    return Console(file=cast(TextIO, _StandardError()), markup=False, emoji=False, highlight=False)


def without_secrets(text: str) -> str:
    """A camera's URL that was typed in the wrong place comes back as a command or a file's name."""
    urls = filter(None, map(_URL_WITH_SECRETS.search, sys.argv[1:]))
    for url in sorted(urls, key=lambda url: -len(url[0])):  # one may be the start of another
        for form in (url[0], str(Path(url[0]))):
            for spelling in (form, repr(form)[1:-1]):
                text = text.replace(spelling, f"{url[1]}://...")
    return re.sub(r"(?<=\w\w:)(/+)\S*:\S*@", r"\1", text)


def say(line: str) -> None:
    """Print one line, with any control characters in it spelt out, and no URL's secrets."""
    line = without_secrets(line)
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
    if _is_terminal():  # where a progress bar may be in the way
        stderr().print(text, soft_wrap=True)
    else:
        _StandardError().write(f"{text}\n")


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and nothing in a log. Call what it gives once for each step."""
    if not _is_terminal():
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=stderr(), transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())
