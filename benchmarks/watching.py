"""What `--show` costs a run that goes flat out: with no viewer, with stalled ones, and with one watching.

    BOXTRAIL_TEST_DATA=DATA python benchmarks/watching.py

The cases take turns within one run, so that they share the engine and any drift of the machine.
"""

import http.client
import itertools
import multiprocessing
import os
import re
import socket
import statistics
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from time import perf_counter
from urllib.parse import urlencode, urlsplit

import av
import psutil

import boxtrail
from boxtrail.runtime.pipeline.result import Status
from boxtrail.runtime.web.viewer import Viewer

DATA = Path(os.environ["BOXTRAIL_TEST_DATA"]).resolve()
WEIGHTS = DATA / "models/yolov8n-coco.pt"
ROUNDS, SETTLE, TURN, LONG_STALL = 5, 0.4, 1.0, 8.0  # the last three in seconds
STALLED = 4


@contextmanager
def stalled(url):
    """Pages and readers of events that ask and never read. Small buffers make them block at once."""
    address = urlsplit(url)
    with ExitStack() as connections:
        for path in ["/view", "/events"] * STALLED:
            connection = connections.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.connect((address.hostname, address.port))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        yield


def watch(url, is_on, pictures):
    """Asks as the page does. It decodes nothing, like a browser on another machine."""
    seen = ""
    while is_on.wait():
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        while is_on.is_set():
            connection.request("GET", f"/view?{urlencode({'seen': seen})}")
            body = connection.getresponse().read()
            seen = re.search(rb'"seen": "(.*?)"', body)[1].decode()
            pictures.value += body.count(b"image/jpeg")
        connection.close()


@contextmanager
def switched_on(event):
    event.set()
    yield
    event.clear()


def track_for(seconds, run, sink):
    started, frames = perf_counter(), 0
    while perf_counter() - started < seconds:
        result = next(run)
        if sink:
            sink.write(result)
        frames += 1
    return frames / (perf_counter() - started)


def main():
    with av.open(str(DATA / "clips/PETS09-S2L1/video.mp4")) as video:
        images = [frame.to_ndarray(format="bgr24") for frame in itertools.islice(video.decode(video=0), 100)]
    spawn = multiprocessing.get_context("spawn")
    is_on, pictures = spawn.Event(), spawn.Value("q")
    with ExitStack() as last, boxtrail.track(itertools.cycle(images), WEIGHTS, focus="off") as run:
        with Viewer("127.0.0.1:0") as viewer:
            sink = viewer.add_source("frames", lambda: Status("live", 0, 0, 0))
            spawn.Process(target=watch, args=(viewer.url, is_on, pictures), daemon=True).start()
            cases = {
                "without --show": (None, nullcontext),
                "nobody watching": (sink, nullcontext),
                f"{2 * STALLED} stalled viewers": (sink, lambda: stalled(viewer.url)),
                "one page open": (sink, lambda: switched_on(is_on)),
            }
            rates = {name: [] for name in cases}
            track_for(1.0, run, sink)
            for _, (name, (output, viewers)) in itertools.product(range(ROUNDS), cases.items()):
                with viewers():
                    track_for(SETTLE, run, output)
                    rates[name].append(track_for(TURN, run, output))
            for name, fps in rates.items():
                print(f"{name:20}{statistics.median(fps):5.0f} FPS ({min(fps):.0f} to {max(fps):.0f})")
            print(f"the page got {pictures.value / ROUNDS / (SETTLE + TURN):.0f} pictures a second")

            memory = [psutil.Process().memory_info().rss]
            last.enter_context(stalled(viewer.url))
            for _ in range(4):
                track_for(LONG_STALL / 4, run, sink)
                memory.append(psutil.Process().memory_info().rss)
            sizes = ", ".join(f"{size / 1e6:.1f}" for size in memory)
            print(f"MB before a stall, then every {LONG_STALL / 4:g} s of it: {sizes}")
            stopping = perf_counter()
        print(f"stopped in {perf_counter() - stopping:.2f} s with the viewers still stalled")


if __name__ == "__main__":
    main()
