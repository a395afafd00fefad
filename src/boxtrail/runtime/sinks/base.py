"""What every output offers."""

from typing import Protocol

from boxtrail.runtime.result import Result


class Sink(Protocol):
    """At any moment, even if the process is killed, what it has written so far opens."""

    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...
