"""Where the server listens."""

import errno
import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from typing import Self

from boxtrail.errors import InputError

DEFAULT_ADDRESS = "127.0.0.1"
DEFAULT_PORT = 8470
_PORTS_TRIED = 20
_SEND_BUFFER = 256 * 1024  # the kernel would hold megabytes for each viewer that has stopped reading
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[a-z0-9._-]*))(?::(?P<port>[0-9]{1,5}))?")


@dataclass(frozen=True)
class ServerAddress:
    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """HOST:PORT or HOST, in the form that a URL has them."""
        match = _HOST_AND_PORT.fullmatch(text.lower())
        if not match or int(match["port"] or 0) > 65535:
            return None
        return cls(match["ipv6"] or match["host"], int(match["port"]) if match["port"] else None)

    @classmethod
    def from_option(cls, text: str) -> Self:
        """Parse --listen, which may also be a bare port, or the URL as it was printed."""
        plain = text.strip().removeprefix("http://").removesuffix("/")
        address = cls.parse(f":{plain}" if plain.isdecimal() else plain)
        if address is None:
            raise InputError(
                f"--listen takes HOST:PORT or PORT, such as 127.0.0.1:8080, [::1]:8080 or 8080, not {text!r}"
            )
        return cls(DEFAULT_ADDRESS, address.port) if address.host in ("", "localhost") else address

    @property
    def is_loopback(self) -> bool:
        """Other names do not count, since whoever owns a name decides where it leads."""
        try:
            return self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def url(self, port: int) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    def listen(self) -> socket.socket:
        """Open the socket. If no port was given and the default is in use, take the next free one."""
        ports = range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TRIED) if self.port is None else [self.port]
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        for port in ports:
            try:
                ip = socket.getaddrinfo(self.host, port, family, socket.SOCK_STREAM)[0][4]
                listener = socket.create_server(ip, family=family)
            except (socket.gaierror, UnicodeError) as error:
                raise InputError(f"cannot listen on {self.host}: no such host") from error
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                reason = os.strerror(error.errno or 0).lower()
                raise InputError(f"cannot listen on port {port} of {self.host}: {reason}") from error
            # Connections inherit these. Keep-alive ends those whose other end has vanished.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            # asyncio sets this only on sockets of its own making; without it a reply's end waits 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
        taken = f"ports {ports[0]} to {ports[-1]} are" if self.port is None else f"port {self.port} is"
        raise InputError(f"{taken} in use on {self.host}; choose another with --listen")
