"""Stand-ins for the two ends of the web view: a camera that a test steps, and plain HTTP clients."""

import http.client
import json
import socket
from email import message_from_bytes
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.counting.counter import Counted
from boxtrail.counting.regions import CountingRules
from boxtrail.names import ClassNames
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.pipeline.result import Result, Status

ANY_PORT = "127.0.0.1:0"
PATIENCE = 60  # seconds, against hangs
MARKUP = '</script><img src=x onerror="document.title=1">\n\\ "é"'
BLUE, RED = (200, 0, 0), (0, 0, 200)
ZONE = {"entries": 3, "exits": 2, "occupancy": 1, "peak": 2, "visits": 4, "mean_dwell": 4.2}


def with_counts(counts):
    return Counted(CountingRules(), ClassNames({}), counts)


class SpiedPicture(ArrayPicture):
    reads = 0

    def scale_into(self, *arguments):
        self.reads += 1
        super().scale_into(*arguments)

    def bgr(self, shape):
        self.reads += 1
        return super().bgr(shape)


class Camera:
    """A plain picture, with `boxes` tracks on its middle half."""

    def __init__(self, viewer, name, colour=BLUE, shape=(360, 640), label="person", boxes=1):
        self.name, self.state, self.frames, self.dropped, self.reconnects = name, "connecting", 0, 0, 0
        self.picture = SpiedPicture(np.full((*shape, 3), colour, np.uint8))
        self.names = ClassNames({0: label})
        xyxy = np.tile(np.float32([0.25, 0.25, 0.75, 0.75]) * np.float32(shape[::-1] * 2), (boxes, 1))
        scores, classes = np.full(boxes, 0.5, np.float32), np.zeros(boxes, np.int64)
        self.tracks = Tracks(xyxy, np.arange(boxes) + 7, scores, classes, np.arange(boxes))
        self.sink = viewer.add_source(name, self.status)

    def status(self):
        return Status(self.state, self.frames, self.dropped, self.reconnects)

    def step(self, latency=0.008, **fields):
        self.state, self.frames = "live", self.frames + 1
        result = Result(
            frame=self.frames,
            time=self.frames / 30,
            tracks=self.tracks,
            detections=Detections(self.tracks.xyxy, self.tracks.scores, self.tracks.classes),
            names=self.names,
            latency=latency,
            shape=self.picture.shape,
            picture=self.picture,
            source=self.name,
            **{"counted": with_counts({}), **fields},
        )
        self.sink.write(result)
        return result


def request(url, path="/", headers=None):
    """The response, with its body still to be read."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    connection.request("GET", path, headers={"Connection": "close", **(headers or {})})
    return connection.getresponse()


def view(url, **query):
    """The figures, and the decoded pictures by source number."""
    response = request(url, f"/view?{urlencode(query)}")
    form = message_from_bytes(
        f"Content-Type: {response.headers['content-type']}\n\n".encode() + response.read()
    )
    figures, *pictures = form.get_payload()
    return json.loads(figures.get_payload()), {
        int(part.get_param("name", header="content-disposition")): cv2.imdecode(
            np.frombuffer(part.get_payload(decode=True), np.uint8), cv2.IMREAD_COLOR
        )
        for part in pictures
    }


def events(response):
    """Each server-sent event's name and data."""
    name = "message"
    for line in response:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)
            name = "message"


def stall(url, path, times=1):
    """A connection that asks, sees the answer begin, and reads no more."""
    address = urlsplit(url)
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(PATIENCE)
    connection.connect((address.hostname, address.port))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode() * times)
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection
