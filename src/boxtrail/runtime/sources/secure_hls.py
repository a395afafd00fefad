"""Fetches HLS over https for FFmpeg, which does not pass `ca_file` on to playlists and segments."""

import re
import ssl
import string
from base64 import b64encode
from collections.abc import Callable
from http import HTTPStatus
from io import BytesIO
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from boxtrail.runtime.sources import tls

_MOST_BYTES = 256 << 20  # in one segment
_LINK = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"\r\n]+', re.MULTILINE)


class _UnreadableError(Exception):
    """Its message holds no part of a URL."""


class _Login(request.BaseHandler):
    """Only the camera's own server gets the password, wherever a playlist or a redirect points."""

    def __init__(self, url: str) -> None:
        self._login, _, self._host = urlsplit(url).netloc.rpartition("@")

    def https_request(self, asked: request.Request) -> request.Request:
        if self._login and asked.host.lower() == self._host.lower():
            encoded = b64encode(unquote_to_bytes(self._login)).decode()
            asked.add_unredirected_header("Authorization", f"Basic {encoded}")
        return asked


class Fetcher:
    """PyAV's `io_open`. It never raises, since PyAV may print the exception, and its URL with it."""

    def __init__(self, url: str, timeout: float, is_over: Callable[[], bool]) -> None:
        self.fault: str | None = None  # why the last segment did not come
        self.status: int | None = None  # with a fault, the server's answer if there was one
        self._timeout, self._is_over = timeout, is_over
        self._opener = request.OpenerDirector()  # the usual one would open file: and ftp: too
        for handler in (
            _Login(url),
            request.ProxyHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=tls.context()),
            request.UnknownHandler(),
            request.HTTPCookieProcessor(),
            request.HTTPRedirectHandler(),
            request.HTTPErrorProcessor(),
            request.HTTPDefaultErrorHandler(),
        ):
            self._opener.add_handler(handler)

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> BytesIO:
        """FFmpeg passes over an empty segment or variant, and ends at an empty playlist."""
        if self._is_over() or (self.fault and not self.status):
            return BytesIO()
        try:
            return BytesIO(self._fetch(url, options))
        except HTTPError as error:
            error.close()
            self.fault, self.status = f"it answered with status {error.code}", error.code
        except Exception as error:
            self.fault, self.status = _cause(error.reason if isinstance(error, URLError) else error), None
        return BytesIO()

    def _fetch(self, url: str, options: dict[str, str]) -> bytes:
        if url.startswith("crypto"):
            raise _UnreadableError(f"its segments are encrypted; that needs {tls.FFMPEG_BUNDLE} to trust it")
        url = quote(re.sub(r"^(\w+://)[^/?#]*@", r"\1", url), string.punctuation)
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        asked = request.Request(url, headers={"Range": f"bytes={start}-{end - 1}"} if end else {})
        body = bytearray()
        with self._opener.open(asked, timeout=self._timeout) as response:
            while not self._is_over() and (piece := response.read1(1 << 16)):
                body += piece
                if len(body) > _MOST_BYTES:
                    raise _UnreadableError("a segment is too large")
        if body.startswith(b"#EXTM3U"):  # FFmpeg cannot see where a redirect has led
            return _LINK.sub(
                lambda link: urljoin(response.url, link[0]), body.decode(errors="replace")
            ).encode()
        self.fault = self.status = None
        return bytes(body[start:end] if end and response.status != HTTPStatus.PARTIAL_CONTENT else body)


def _cause(error: object) -> str:
    if isinstance(error, _UnreadableError):
        return str(error)
    if isinstance(error, ssl.SSLError):
        return tls.explain(error)
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, OSError):
        return (error.strerror or "it closed the stream").lower()
    if isinstance(error, str):  # from UnknownHandler
        return "it links to something that is not an http or https URL"
    return f"it cannot be read ({type(error).__name__})"
