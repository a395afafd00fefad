"""Carries FFmpeg's connection to a camera whose certificate is pinned.

FFmpeg cannot pin a certificate: it checks the host name or nothing. So it connects without TLS to a port on
loopback, and the tunnel checks the camera's certificate before it passes on a byte.
"""

import selectors
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from boxtrail.runtime.sources.cameras import tls

_CHUNK = 1 << 16  # more than a TLS record, so that a read leaves nothing decrypted behind


class TlsTunnel(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, camera: tuple[str, int], timeout: float) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._camera, self._timeout = camera, timeout
        threading.Thread(target=self.serve_forever, args=[0.1], name="boxtrail", daemon=True).start()

    def url_for(self, url: str) -> str:
        """`rtsps://LOGIN@HOST/PATH` becomes `rtsp://LOGIN@127.0.0.1:PORT/PATH`."""
        parts = urlsplit(url)
        login, at, _ = parts.netloc.rpartition("@")
        tail = url[len(f"{parts.scheme}://{parts.netloc}") :]
        return f"{parts.scheme.removesuffix('s')}://{login}{at}127.0.0.1:{self.server_address[1]}{tail}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, ffmpeg: socket.socket, client_address: object) -> None:  # type: ignore[override]
        with (
            suppress(OSError),  # FFmpeg then sees a closed connection
            tls.connect_pinned(self._camera, self._camera[0], self._timeout) as camera,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(ffmpeg, selectors.EVENT_READ, (ffmpeg, camera))
            selector.register(camera, selectors.EVENT_READ, (camera, ffmpeg))
            while all(self._forward(*key.data) for key, _ in selector.select()):
                pass

    def _forward(self, source: socket.socket, target: socket.socket) -> bool:
        """False once the source has closed."""
        source.setblocking(False)
        try:
            data = source.recv(_CHUNK)
        except ssl.SSLWantReadError:  # part of a record, or one without data
            return True
        target.settimeout(self._timeout)
        target.sendall(data)
        return bool(data)
