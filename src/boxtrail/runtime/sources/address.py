"""Parses a camera's address. Only a URL's scheme, host and port are shown: the rest may be secret."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from boxtrail.errors import InputError

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_URL = re.compile(r"([A-Za-z][\w+-]+)://(.*)", re.DOTALL)
_HOST = re.compile(r"(?P<name>[\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
_URL_LIKE = re.compile(r"\w\w:[/\\]|:.*@|\?.*=|(rtsp|rtmp|http)s?\W*/", re.IGNORECASE)
_BARE_HOST = re.compile(r"([\w.-]+:\d+|\d+(\.\d+){3})/")
_DEVICE_PREFIXES = ("/dev/video", "/dev/v4l/", "@device_")  # the last is DirectShow's


@dataclass(frozen=True)
class CameraAddress:
    target: str = field(repr=False)  # what FFmpeg opens
    label: str  # for messages
    name: str  # the source's default name
    scheme: str = ""  # none for a webcam

    @property
    def is_webcam(self) -> bool:
        return not self.scheme


def parse_address(text: str) -> CameraAddress | None:
    """None if `text` is no camera. `${NAME}` in a URL, or in place of one, is read from the environment."""
    text = text.strip()
    if opening := _VARIABLE.match(text):
        text = _variable(opening[1]).strip() + text[opening.end() :]
        if not _URL.fullmatch(text):
            raise InputError(f"{opening[0]} does not hold a URL")
    if url := _URL.fullmatch(text):
        return _parse_url(url[1].lower(), url[2])
    if text.startswith(_DEVICE_PREFIXES):
        return CameraAddress(text, text, "webcam" if text.startswith("@") else text.rpartition("/")[2])
    if re.fullmatch(r"[0-9]{1,3}", text) and not os.path.lexists(text):
        return CameraAddress(str(int(text)), f"webcam {int(text)}", f"webcam{int(text)}")
    return None


def _parse_url(scheme: str, rest: str) -> CameraAddress:
    if scheme not in SCHEMES:
        raise InputError(f"a camera's URL starts with one of {', '.join(SCHEMES)}, not {scheme}")
    login, host, tail = _split(rest)
    host = _expand(host)
    if not (parts := _HOST.fullmatch(host)):
        raise InputError(f"cannot read the host in a URL; write {scheme}://USER:PASSWORD@HOST:PORT/PATH")
    if login:
        # A password is taken as typed, or percent-encoded. One from the environment is always as typed.
        pieces = _VARIABLE.split(login)
        pieces[::2] = [quote(piece, ":%", errors="surrogateescape") for piece in pieces[::2]]
        pieces[1::2] = [quote(_variable(name), "", errors="surrogateescape") for name in pieces[1::2]]
        login = "".join(pieces) + "@"
    name = parts["name"].strip("[]")
    return CameraAddress(f"{scheme}://{login}{host}{_expand(tail)}", f"{scheme}://{host}", name, scheme)


def _split(rest: str) -> tuple[str, str, str]:
    """Splits a URL without its scheme into the login, the host with its port, and the rest."""
    authority, tail = _cut_at_path(rest)
    login, _, host = authority.rpartition("@")
    if "@" not in tail:
        return login, host, tail
    if not _HOST.fullmatch(_expand(host)):  # so the password has a / ? or # in it
        login, _, after = rest.rpartition("@")
        return login, *_cut_at_path(after)
    if ":" not in authority or "=" in tail.rpartition("@")[0]:
        return login, host, tail
    raise InputError("a URL has an @ after a /; write a / in the password as %2F, or an @ in the path as %40")


def _cut_at_path(text: str) -> tuple[str, str]:
    authority = re.split(r"[/?#]", text, maxsplit=1)[0]
    return authority, text[len(authority) :]


def _expand(text: str) -> str:
    return _VARIABLE.sub(lambda match: _variable(match[1]), text)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"a source names the environment variable {name}, which is not set")
    return os.environ[name]


def may_be_url(text: str) -> bool:
    """Whether text that names no file may be a mistyped URL, with a password that must not be repeated."""
    return bool(_URL_LIKE.search(text) or _BARE_HOST.match(text))
