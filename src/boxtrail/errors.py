"""The errors that Boxtrail raises on purpose. Each message is one line that names its cause."""

import re

_FLAG = re.compile(r"(?<![\w/'\"-])--([a-z]+(?:-[a-z]+)*)(?![\w./])")
# A camera's URL that was passed in the wrong place comes back as a file's name, where `//` is `/`.
# The example that a message gives is left alone.
_URL_WITH_SECRETS = re.compile(
    r"""\b((?:rt[sm]p|http)s?):(?!//USER:PASSWORD@)/+\S*[@?]\S*[^\s;:,'")]""", re.IGNORECASE
)
_KEYWORDS = {"line": "lines", "zone": "zones", "gt-first-frame": "first_frame"}


class BoxtrailError(Exception):
    """Something failed while running.

    Messages are written with the command line's flags. A Python caller reads `min_score` for `--min-score`.
    """

    exit_code = 1
    shows_flags = False  # the command sets it

    def __str__(self) -> str:
        message = super().__str__()
        if self.shows_flags:
            return message  # the console knows what was typed, and hides its secrets
        message = _URL_WITH_SECRETS.sub(r"\1://...", message)
        return _FLAG.sub(lambda flag: _KEYWORDS.get(flag[1], flag[1].replace("-", "_")), message)


class InputError(BoxtrailError, ValueError):
    """A file, option or argument cannot be used as given."""

    exit_code = 2


class OutputError(BoxtrailError):
    """Raised at the end of a run in which an output failed. The other outputs are whole."""


class DamagedSourceError(BoxtrailError):
    """Raised after the last result of a source that could be read only in part."""
