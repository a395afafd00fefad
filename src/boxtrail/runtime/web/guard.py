"""Who may read the server: this machine's users or the token's holders, and no other site in a browser."""

import base64
import hmac

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from boxtrail.runtime.web.address import ServerAddress

RESPONSE_HEADERS = [
    ("Cache-Control", "no-store"),
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(Headers(scope=scope)) or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        if _is_from_another_site(headers):
            return PlainTextResponse("Other sites may not read this server.\n", 403)
        if self._token:
            if any(hmac.compare_digest(offer, self._token) for offer in _offered_tokens(headers)):
                return None
            challenge = {"WWW-Authenticate": 'Basic realm="Boxtrail", charset="UTF-8"'}
            return PlainTextResponse("Give BOXTRAIL_TOKEN as the password, with any name.\n", 401, challenge)
        # A site can point its own name at 127.0.0.1, and is then this server's origin to the browser.
        host = ServerAddress.parse(headers.get("host", ""))
        if not (host and host.is_loopback):
            return PlainTextResponse("Use 127.0.0.1 or localhost, or set BOXTRAIL_TOKEN.\n", 403)
        return None


def _is_from_another_site(headers: Headers) -> bool:
    host = headers.get("host", "").lower()
    if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
        return True
    # Images, scripts and frames are fetched with no Origin. A link that the user follows is harmless.
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return is_foreign and headers.get("sec-fetch-dest") != "document"


def _offered_tokens(headers: Headers) -> list[bytes]:
    scheme, _, credentials = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return [credentials.strip()]
    if scheme.lower() != b"basic":
        return []
    try:
        name, _, password = base64.b64decode(credentials).partition(b":")
    except ValueError:
        return []
    return [password.strip(), name.strip()]  # a browser's prompt does not say which field is meant
