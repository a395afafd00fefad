"""The errors that Boxtrail raises on purpose. Each message is one line that names its cause."""


class BoxtrailError(Exception):
    """Something failed while running."""

    exit_code = 1


class InputError(BoxtrailError, ValueError):
    """A file, option or argument cannot be used as given."""

    exit_code = 2


class OutputError(BoxtrailError):
    """Raised at the end of a run in which an output failed. The other outputs are whole."""


class DamagedSourceError(BoxtrailError):
    """Raised after the last result of a source that could be read only in part."""
