"""/events: each frame's tracks as a server-sent event."""

import asyncio
import threading
from collections.abc import AsyncIterator, Collection
from time import monotonic

from boxtrail.runtime.web.monitors import LOOK_EVERY, FrameLog

_BATCH = 16  # records formatted at a time, so that the tracker never waits long for the interpreter
_HEARTBEAT = 15.0  # seconds; proxies close a silent stream


async def events(
    frame_log: FrameLog, position: int, sources: Collection[str], stopping: threading.Event
) -> AsyncIterator[str]:
    """The events from `position` on, of the named sources or of all. A slow reader skips frames."""
    yield "retry: 1000\n\n"
    sent_at = monotonic()
    while not stopping.is_set() or position < frame_log.length:
        skipped, records = frame_log.read(position, _BATCH)
        position += skipped + len(records)
        text = f'event: skipped\ndata: {{"frames": {skipped}}}\n\n' if skipped else ""
        text += "".join(f"data: {line()}\n" for source, line in records if not sources or source in sources)
        if text or monotonic() - sent_at > _HEARTBEAT:
            yield text or ":\n\n"
            sent_at = monotonic()
        await asyncio.sleep(0 if len(records) == _BATCH else LOOK_EVERY)
    yield "event: end\ndata: {}\n\n"
