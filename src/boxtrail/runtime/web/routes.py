"""The server's paths."""

import threading
from collections.abc import Sequence
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from boxtrail.runtime.web.events import events
from boxtrail.runtime.web.metrics import registry_of
from boxtrail.runtime.web.monitors import FrameLog, SourceMonitor
from boxtrail.runtime.web.views import LONGEST_SIDE, Views

_PAGE = Path(__file__).with_name("page")


def application(
    monitors: Sequence[SourceMonitor], frame_log: FrameLog, stopping: threading.Event
) -> Starlette:
    views, registry = Views(monitors, stopping), registry_of(monitors)

    async def view(request: Request) -> Response:
        height, width = (_number(request, side) or LONGEST_SIDE for side in ("height", "width"))
        seen = request.query_params.get("seen", "")
        return await views.after(seen, (height, width), _number(request, "only"))

    async def tracks(request: Request) -> Response:
        sources, names = request.query_params.getlist("source"), [monitor.name for monitor in monitors]
        # While the model loads there are no names yet, and a browser would not try again after a 404.
        if names and (unknown := [name for name in sources if name not in names]):
            raise HTTPException(404, f"There is no source {unknown[0]!r}; the sources are {names}.\n")
        stream = events(frame_log, frame_log.length, sources, stopping)
        return StreamingResponse(stream, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Starlette(
        routes=[
            _file("/", "index.html", "text/html"),
            _file("/page.css", "page.css", "text/css"),
            _file("/page.js", "page.js", "text/javascript"),
            _file("/icon.svg", "icon.svg", "image/svg+xml"),
            Route("/view", view),
            Route("/events", tracks),
            Route("/metrics", metrics),
        ]
    )


def _file(path: str, name: str, media_type: str) -> Route:
    content = (_PAGE / name).read_bytes()  # now, since an upgrade may replace the files under a long run

    async def send(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return Route(path, send)


def _number(request: Request, key: str) -> int | None:
    if (text := request.query_params.get(key)) is None:
        return None
    if not (text.isdecimal() and len(text) <= 6):
        raise HTTPException(400, f"{key} must be a whole number of up to six digits.\n")
    return int(text)
