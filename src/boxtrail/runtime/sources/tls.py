"""Certificates. On Linux, PyAV's FFmpeg looks for the trusted ones only where Red Hat keeps them."""

import errno
import os
import sys
from pathlib import Path

import av

from boxtrail.runtime.sources.address import Address

_SCHEMES = ("rtsps", "rtmps", "https")
_HLS_BUNDLE = "/etc/pki/tls/cert.pem"
_BUNDLES = (Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/ssl/ca-bundle.pem"))  # Debian, SUSE


def options() -> dict[str, str]:
    """Also for a plain URL, which may redirect to a secure one."""
    bundle = os.environ.get("SSL_CERT_FILE") or next(filter(Path.exists, _BUNDLES), None)
    return {"ca_file": str(bundle)} if bundle else {}


def opening_fault(address: Address, error: Exception) -> str | None:
    """FFmpeg reports a certificate that it does not trust as any other failure to read."""
    if address.scheme not in _SCHEMES:
        return None
    is_unreadable = isinstance(error, OSError) and error.errno == errno.EIO
    if sys.platform == "linux" and ".m3u8" in address.target:  # `ca_file` does not reach its segments
        if not (is_unreadable or isinstance(error, av.InvalidDataError)):
            return None
        return f"it cannot be read, or its certificate is not trusted by {_HLS_BUNDLE}, which HLS needs"
    if is_unreadable:
        return "the secure connection failed; if it has a certificate of its own, name that in SSL_CERT_FILE"
    return None
