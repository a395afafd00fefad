"""Cameras on loopback: a MediaMTX server, and a clip published to it in a loop."""

import itertools
import json
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
from toys import numbered_scenes

USER, PASSWORD = "viewer", "s3cr#t@Pass"


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


@contextmanager
def followed(run):
    """The run's results, as a list that another thread fills."""
    results, stop = [], threading.Event()
    thread = threading.Thread(
        target=lambda: results.extend(itertools.takewhile(lambda _: not stop.is_set(), run)), daemon=True
    )
    with run:
        thread.start()
        try:
            yield results
        finally:
            stop.set()
            thread.join(10)


def wait_for_more(results, count=8):
    goal = len(results) + count
    wait_until(lambda: len(results) >= goal)
    return results[goal - 1]


@contextmanager
def http_server(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        if tls:
            served.socket = tls.wrap_socket(served.socket, server_side=True)
        threading.Thread(target=served.serve_forever, args=[0.02]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{served.server_port}"
        finally:
            served.shutdown()


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def make_certificate(folder, name="IP:127.0.0.1", subject="cam", signer=None):
    """A certificate and its key. It is self-signed, unless `signer` is another such pair."""
    folder.mkdir(exist_ok=True)
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cam.pem"
    command = ["openssl", *request.split(), "-subj", f"/CN={subject}"]
    command += ["-addext", f"subjectAltName={name}"] if name else []
    command += ["-CA", signer[0], "-CAkey", signer[1]] if signer else []
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "cam.pem", folder / "key.pem"


def serving(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    return context


class Mjpeg(Quiet):
    gap = 0.1  # seconds between frames

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for image in itertools.cycle(numbered_scenes(250)):
                jpeg = cv2.imencode(".jpg", image)[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(self.gap)


class Server:
    """Anyone may read the path `cam`. The path `locked` needs the password."""

    def __init__(self, folder, hls=False, **more_settings):
        self.ports = dict(zip(("rtsp", "rtmp", "http"), free_ports(3), strict=True))
        anyone = [{"action": "publish"}, {"action": "read", "path": "cam"}]
        settings = {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.ports['rtsp']}",
            "rtspTransports": ["tcp"],
            "rtmpAddress": f"127.0.0.1:{self.ports['rtmp']}",
            "hls": hls,
            "hlsAddress": f"127.0.0.1:{self.ports['http']}",
            "hlsVariant": "mpegts",
            "hlsAlwaysRemux": True,
            "webrtc": False,
            "srt": False,
            "authInternalUsers": [
                {"user": "any", "permissions": anyone},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"cam": {}, "locked": {}},
        }
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(json.dumps(settings | more_settings))
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def url(self, scheme="rtsp", path="cam", login=""):
        ending = "/index.m3u8" if scheme == "http" else ""
        return f"{scheme}://{login}127.0.0.1:{self.ports[scheme]}/{path}{ending}"

    def start(self):
        self._process = subprocess.Popen(
            ["mediamtx", self._settings], cwd=self._settings.parent, stdout=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _is_listening(self):
        assert self._process.poll() is None, "MediaMTX did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["rtsp"])) == 0


class Publisher:
    """Like a camera, it starts its timestamps again whenever it connects. The clip must have no B-frames."""

    def __init__(self, url, clip, frame_rate=None):
        self._frame_rate = frame_rate and Fraction(frame_rate)
        self.clip = clip  # a new one takes effect at the next connection
        self.is_on_air = False
        self._url, self._stopped = url, threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self.is_on_air)
        return self

    def __exit__(self, *error):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(0.05):
            with suppress(av.FFmpegError):
                self._publish()
            self.is_on_air = False

    def _publish(self):
        options = {"rtsp_transport": "tcp", "timeout": "2000000"}
        with av.open(self.clip) as source, av.open(self._url, "w", "rtsp", options, timeout=2) as target:
            original = source.streams.video[0]
            stream = target.add_stream_from_template(original)
            rate = self._frame_rate or original.average_rate
            frames = [(bytes(packet), packet.is_keyframe) for packet in source.demux(original) if packet.size]
            target.start_encoding()
            started = time.monotonic()
            for index, (data, is_keyframe) in enumerate(itertools.cycle(frames)):
                if self._stopped.wait(max(0, started + index / float(rate) - time.monotonic())):
                    return
                packet = av.Packet(data)
                packet.stream, packet.is_keyframe, packet.time_base = stream, is_keyframe, 1 / rate
                packet.pts = packet.dts = index
                target.mux_one(packet)
                self.is_on_air = True
