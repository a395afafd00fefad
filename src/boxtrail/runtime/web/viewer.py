"""The server, on a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Self

import uvicorn

from boxtrail.errors import InputError
from boxtrail.runtime.pipeline.result import Sink, Status
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.web.address import DEFAULT_ADDRESS, ServerAddress
from boxtrail.runtime.web.guard import RESPONSE_HEADERS, Guard
from boxtrail.runtime.web.monitors import FrameLog, SourceMonitor
from boxtrail.runtime.web.routes import application

MOST_CONNECTIONS = 128
_FAREWELL = 0.3  # seconds that viewers get to read what is left


class Viewer:
    """The web server, which runs inside a `with` block. If there is a token, every request needs it."""

    url: str

    def __init__(self, address: str = DEFAULT_ADDRESS, token: str | None = None) -> None:
        self._address, self._token = ServerAddress.from_option(address), (token or "").strip()
        if not (self._address.is_loopback or self._token):
            raise InputError(
                f"--listen {address.strip()} may be reached from other machines; "
                "set BOXTRAIL_TOKEN to a long password first"
            )
        self._monitors: list[SourceMonitor] = []
        self._frame_log = FrameLog()
        self._stopping = threading.Event()

    @property
    def invitation(self) -> str:
        return f"Watch at {self.url}" + (" with BOXTRAIL_TOKEN as the password" if self._token else "")

    def watch(self, run: Run) -> None:
        for name in run.sources:
            run.send_to(self.add_source(name, partial(run.status, name)))

    def add_source(self, name: str, status: Callable[[], Status]) -> Sink:
        """`status` is called on the server's thread, and must not block."""
        monitor = SourceMonitor(name, status, self._frame_log)
        self._monitors.append(monitor)
        return monitor

    def __enter__(self) -> Self:
        config = uvicorn.Config(
            Guard(application(self._monitors, self._frame_log, self._stopping), self._token),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=RESPONSE_HEADERS,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        config.load()
        listener = self._address.listen()
        self.url = self._address.url(listener.getsockname()[1])
        self._server = _Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="boxtrail-web", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._server.should_exit = True
        self._thread.join()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_FAREWELL, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        """uvicorn would wait for a viewer that has stopped reading."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
