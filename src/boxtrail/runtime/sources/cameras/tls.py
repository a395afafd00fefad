"""Which certificates are trusted, and what to tell the user about one that is not.

A server is trusted if a trusted authority signed its certificate for that host name. It is also trusted if
its own certificate is in SSL_CERT_FILE ("pinned"), whatever name and dates that certificate has.
"""

import os
import re
import socket
import ssl
import sys
from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import Any

from boxtrail.runtime.sources.address import CameraAddress

# On Linux, PyAV's FFmpeg looks for trusted certificates only where Red Hat keeps them.
FFMPEG_BUNDLE = Path("/etc/pki/tls/cert.pem")
DEFAULT_PORTS = {"rtsps": 322, "rtmps": 443, "https": 443}

_BUNDLES = (Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/ssl/ca-bundle.pem"))  # Debian, SUSE
_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", re.DOTALL)
# OpenSSL's X509_V_ERR codes.
_WRONG_DATE, _WRONG_NAME = (9, 10), (62, 64)


def ffmpeg_options() -> dict[str, str]:
    """Pass these for a plain URL too, since it may redirect to a secure one."""
    bundle = os.environ.get("SSL_CERT_FILE") or next(filter(Path.exists, _BUNDLES), None)
    return {"ca_file": str(bundle)} if bundle else {}


def needs_own_hls_client(address: CameraAddress) -> bool:
    """FFmpeg does not use `ca_file` for an HLS stream's playlists and segments."""
    lacks_bundle = sys.platform == "linux" and not FFMPEG_BUNDLE.exists()
    is_secure_hls = address.scheme == "https" and ".m3u8" in address.target
    return is_secure_hls and (lacks_bundle or bool(os.environ.get("SSL_CERT_FILE")))


class _PinningContext(ssl.SSLContext):
    def wrap_socket(self, sock: socket.socket, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        peer, timeout = sock.getpeername()[:2], sock.gettimeout()
        try:
            return super().wrap_socket(sock, *args, **kwargs)
        except ssl.SSLCertVerificationError:
            # A failed handshake closes its socket, so the pinned certificates need a new one.
            with suppress(OSError):
                return connect_pinned(peer, kwargs["server_hostname"], timeout)
            raise


def context() -> ssl.SSLContext:
    """A context that trusts what FFmpeg trusts with `ffmpeg_options`, and pinned certificates."""
    trusting = _PinningContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(OSError):  # then no authority is trusted, and `explain` says why
        trusting.load_verify_locations(ffmpeg_options().get("ca_file", FFMPEG_BUNDLE))
    return trusting


def connect_pinned(peer: tuple[str, int], host: str, timeout: float | None) -> ssl.SSLSocket:
    """The handshake proves that the server holds the certificate's key. Nothing is sent before the check."""
    if pinned := _pinned_certificates():
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        unchecked.set_ciphers("DEFAULT:!aNULL")  # Python's own list lacks the only ones that old cameras have
        connection = unchecked.wrap_socket(socket.create_connection(peer, timeout), server_hostname=host)
        if connection.getpeercert(binary_form=True) in pinned:
            return connection
        connection.close()
    raise ssl.SSLError("the server's certificate is not pinned")


def has_pinned_certificate(peer: tuple[str, int], timeout: float) -> bool:
    """False if the server is trusted for another reason. Raises OSError if it is not trusted."""
    with suppress(OSError), connect_pinned(peer, peer[0], timeout):
        return True
    with context().wrap_socket(socket.create_connection(peer, timeout), server_hostname=peer[0]):
        return False


def explain(error: ssl.SSLError) -> str:
    """Why the server is not trusted, and what the user can do."""
    if not isinstance(error, ssl.SSLCertVerificationError):
        return "the secure connection failed before any certificate was checked; is this its port for TLS?"
    if not (path := os.environ.get("SSL_CERT_FILE")):
        remedy = "save its certificate in a file, and name that in SSL_CERT_FILE"
    elif _pinned_certificates():
        remedy = "add its own certificate to the file that SSL_CERT_FILE names"
    else:
        return f"SSL_CERT_FILE names {path}, which cannot be read or holds no certificate in PEM format"
    if error.verify_code in _WRONG_NAME:
        return f"its certificate is for another host name; use that name in the URL, or {remedy}"
    if error.verify_code in _WRONG_DATE:
        return f"its certificate has expired or is not valid yet; renew it, or {remedy}"
    return f"its certificate is not trusted; {remedy}"


def _pinned_certificates() -> set[bytes]:
    try:
        text = Path(os.environ["SSL_CERT_FILE"]).read_bytes()
        return set(map(b64decode, _PEM_CERTIFICATE.findall(text)))
    except (KeyError, OSError, ValueError):
        return set()
