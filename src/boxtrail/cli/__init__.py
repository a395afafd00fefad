"""The `boxtrail` command."""

import os
import sys
import threading
from contextlib import suppress

from boxtrail.cli import signals

INTERRUPTED = 130


def main() -> None:
    signals.install()  # before any library is imported
    try:
        from boxtrail.cli.app import run

        exit_code = run()
    except KeyboardInterrupt:
        exit_code = INTERRUPTED
    signals.uninstall()
    # The outputs are closed by now. Python would wait for a thread that is compiling, or crash under it.
    if exit_code == INTERRUPTED and any(thread.name == "boxtrail" for thread in threading.enumerate()):
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(INTERRUPTED)
    sys.exit(exit_code)
