"""Opens a network camera with FFmpeg, and helps where FFmpeg cannot check a certificate."""

import errno
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from boxtrail.runtime.sources.address import CameraAddress
from boxtrail.runtime.sources.cameras import tls
from boxtrail.runtime.sources.cameras.tls_tunnel import TlsTunnel

if TYPE_CHECKING:
    from boxtrail.runtime.sources.cameras.secure_hls import HlsDownloader

_HTTP_READ_TIMEOUT = 120.0  # seconds; HLS waits for its next segment inside one read
# FFmpeg reads up to 30 frames to open a stream. With these it reads two or three, and may not learn the rate.
_BRIEF_PROBE = {"probesize": "4096", "max_ts_probe": "0"}
# Time limits for the usual and the brief probe, as multiples of the longest silence that is allowed.
_USUAL_LIMIT, _BRIEF_LIMIT = 1.1, 4
LONGEST_OPENING = 2 * (_USUAL_LIMIT + _BRIEF_LIMIT)  # PyAV times connecting and probing separately


class NetworkOpener:
    """`timeout` is the longest silence that is allowed, in seconds. Close it after the container."""

    def __init__(self, address: CameraAddress, timeout: float, is_stopped: Callable[[], bool]) -> None:
        self.downloader: HlsDownloader | None = None
        self._address, self._timeout, self._is_stopped = address, timeout, is_stopped
        self._read_timeout = max(timeout, _HTTP_READ_TIMEOUT if address.scheme.startswith("http") else 0)
        self._tunnel: TlsTunnel | None = None

    def open(self, options: dict[str, str]) -> InputContainer:
        url, scheme = self._address.target, self._address.scheme
        # This option limits each silence. PyAV's timeouts limit a whole call, which may need several frames.
        silence = {"timeout" if scheme.startswith("rtsp") else "rw_timeout": str(round(1e6 * self._timeout))}
        options = options | silence | tls.ffmpeg_options()
        if tls.needs_own_hls_client(self._address):
            return self._open_secure_hls(url, options)
        try:
            return self._open_url(url, options)
        except OSError as error:
            # FFmpeg reports an untrusted certificate as a plain I/O error.
            if error.errno != errno.EIO or scheme not in tls.DEFAULT_PORTS:
                raise
        server = urlsplit(self._address.label)
        peer = server.hostname or "", server.port or tls.DEFAULT_PORTS[scheme]
        if not tls.has_pinned_certificate(peer, self._timeout):
            raise OSError(errno.EIO, "it closed the connection, or redirects to a server that is not trusted")
        self._tunnel = TlsTunnel(peer, self._timeout)
        return self._open_url(self._tunnel.url_for(url), options)

    def close(self) -> None:
        if self._tunnel:
            self._tunnel.close()

    def _open_secure_hls(self, url: str, options: dict[str, str]) -> InputContainer:
        from boxtrail.runtime.sources.cameras.secure_hls import HlsDownloader  # keeps httpx2 out of start-up

        self.downloader = HlsDownloader(url, self._timeout, self._is_stopped)
        options = options | {"http_persistent": "0"}  # FFmpeg can reuse only its own connections
        timeouts = self._timeout, self._read_timeout
        return av.open(url, "r", "hls", options, timeout=timeouts, io_open=self.downloader)

    def _open_url(self, url: str, options: dict[str, str]) -> InputContainer:
        started, limit = perf_counter(), _USUAL_LIMIT * self._timeout
        try:
            container = av.open(url, "r", None, options, timeout=(limit, self._read_timeout))
            if perf_counter() - started < limit:
                return container
            container.close()  # FFmpeg was interrupted, and its next read would fail
        except av.ExitError:
            pass
        except (av.InvalidDataError, OSError):  # RTSP and TLS also report a timeout in this way
            if perf_counter() - started < self._timeout:
                raise
            raise TimeoutError from None
        if self._is_stopped():
            raise TimeoutError
        # The server was never silent for long, so this is a camera with a low frame rate.
        timeouts = _BRIEF_LIMIT * self._timeout, self._read_timeout
        return av.open(url, "r", None, options | _BRIEF_PROBE, timeout=timeouts)
