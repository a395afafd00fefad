"""Downloads HLS over https for FFmpeg, which does not use `ca_file` for playlists and segments."""

import logging
import re
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from io import BytesIO
from urllib.parse import unquote_to_bytes, urljoin

import httpx2

from boxtrail.runtime.sources.cameras import tls

_MOST_BYTES = 256 << 20  # in one segment
_LINK = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"\r\n]+', re.MULTILINE)
_FAULTS = {
    httpx2.TimeoutException: "it does not answer",
    httpx2.UnsupportedProtocol: "it links to something that is not an http or https URL",
    httpx2.ConnectError: "it cannot be reached",
    httpx2.TransportError: "it closed the stream",
}

# The library logs URLs and headers, and a camera's may hold secrets.
_is_camera_thread = ContextVar("is_camera_thread", default=False)
for _name in ("httpx2", "httpcore2.http11"):
    logging.getLogger(_name).addFilter(lambda record: not _is_camera_thread.get())


class HlsDownloader:
    """PyAV's `io_open`. It never raises, since PyAV may print the exception, and its URL with it."""

    def __init__(self, url: str, timeout: float, is_stopped: Callable[[], bool]) -> None:
        self.fault: str | None = None  # why the last download failed
        self.status: int | None = None  # with a fault, the HTTP status if there was one
        self._camera, self._is_stopped = httpx2.URL(url), is_stopped
        limits = httpx2.Limits(max_keepalive_connections=0)  # so there is nothing to close
        self._client = httpx2.Client(
            verify=tls.context(), timeout=timeout, limits=limits, follow_redirects=True
        )

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> BytesIO:
        """A failure gives an empty file. FFmpeg skips an empty segment, and stops at an empty playlist."""
        _is_camera_thread.set(True)
        if url.startswith("crypto"):
            self._fail(f"its segments are encrypted, and need its certificate to be in {tls.FFMPEG_BUNDLE}")
        elif not url.lower().startswith(("http://", "https://")):
            self._fail(_FAULTS[httpx2.UnsupportedProtocol])
        elif not self._is_stopped() and (self.status or not self.fault):
            try:
                start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0))
                return BytesIO(self._download(url, start, end))
            except Exception as error:
                self._fail(_explain(error))
        return BytesIO()

    def _download(self, link: str, start: int, end: int) -> bytes:
        url, body = httpx2.URL(link).copy_with(userinfo=b""), bytearray()
        user, _, password = map(unquote_to_bytes, self._camera.userinfo.partition(b":"))
        # Only the camera's own server gets the password, wherever a playlist points.
        login = (user, password) if self._camera.userinfo and url.origin == self._camera.origin else None
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-{end - 1}"} if end else {})
        with self._client.stream("GET", url, headers=headers, auth=login) as response:
            if not response.is_success:
                return self._fail(f"it answered with status {response.status_code}", response.status_code)
            for piece in response.iter_raw():
                body += piece
                if len(body) > _MOST_BYTES or self._is_stopped():
                    return self._fail("a segment is too large")
        if body.startswith(b"#EXTM3U"):  # make links absolute, since FFmpeg cannot see where a redirect led
            base = str(response.url)
            return _LINK.sub(lambda match: urljoin(base, match[0]), body.decode(errors="replace")).encode()
        self.fault = self.status = None
        has_ignored_range = end and response.status_code != httpx2.codes.PARTIAL_CONTENT
        return bytes(body[start:end] if has_ignored_range else body)

    def _fail(self, fault: str, status: int | None = None) -> bytes:
        self.fault, self.status = fault, status
        return b""


def _explain(error: BaseException) -> str:
    """Never the error's own message, which may hold the URL."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLError) and isinstance(error, httpx2.ConnectError):
        return tls.explain(cause)
    known = (fault for kind, fault in _FAULTS.items() if isinstance(error, kind))
    return next(known, f"it cannot be read ({type(error).__name__})")
