"""Certificates. On Linux, PyAV's FFmpeg looks for the trusted ones only where Red Hat keeps them."""

import errno
import os
import ssl
import sys
from contextlib import suppress
from pathlib import Path

from boxtrail.runtime.sources.address import Address

DISTRUST = "the secure connection failed; if it has a certificate of its own, name that in SSL_CERT_FILE"
FFMPEG_BUNDLE = Path("/etc/pki/tls/cert.pem")

_SCHEMES = ("rtsps", "rtmps", "https")
_BUNDLES = (Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/ssl/ca-bundle.pem"))  # Debian, SUSE


def options() -> dict[str, str]:
    """Also for a plain URL, which may redirect to a secure one."""
    bundle = os.environ.get("SSL_CERT_FILE") or next(filter(Path.exists, _BUNDLES), None)
    return {"ca_file": str(bundle)} if bundle else {}


def context() -> ssl.SSLContext:
    """It trusts what FFmpeg trusts with `options`."""
    checking = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(OSError):  # then nothing is trusted, and the fault names SSL_CERT_FILE
        checking.load_verify_locations(options().get("ca_file", FFMPEG_BUNDLE))
    return checking


def is_beyond_ffmpeg(address: Address) -> bool:
    """Whether it is HLS that needs `ca_file`, which does not reach playlists and segments."""
    lacks_bundle = sys.platform == "linux" and not FFMPEG_BUNDLE.exists()
    is_secure_hls = address.scheme == "https" and ".m3u8" in address.target
    return is_secure_hls and (lacks_bundle or bool(os.environ.get("SSL_CERT_FILE")))


def opening_fault(address: Address, error: Exception) -> str | None:
    """FFmpeg reports a certificate that it does not trust as any other failure to read."""
    is_unreadable = isinstance(error, OSError) and error.errno == errno.EIO
    return DISTRUST if is_unreadable and address.scheme in _SCHEMES else None
