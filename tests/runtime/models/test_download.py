"""Against a server on loopback that answers as the hub does."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

WEIGHTS = b"stands for a checkpoint" * 1000
SCRIPT = """
import logging, sys
from boxtrail import BoxtrailError
from boxtrail.runtime.models.loading import model_path
logging.basicConfig()
logging.getLogger("boxtrail").setLevel(logging.INFO)
sys.modules.update(dict.fromkeys(sys.argv[2:]))
try:
    print(model_path(sys.argv[1]))
except BoxtrailError as error:
    sys.exit(str(error))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path, self.headers))
        self.send_response(200 if self.path == "/Ultralytics/YOLOv8/resolve/main/yolov8s.pt" else 404)
        self.send_header("Content-Length", str(len(WEIGHTS) + (self.command == "HEAD") * self.server.lost))
        self.send_header("ETag", hashlib.sha256(WEIGHTS).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS)


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.lost = [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(tmp_path):
    def run(port, name, *missing_packages):
        kept = {key: value for key, value in os.environ.items() if not key.upper().startswith("HF_")}
        environment = kept | {
            "BOXTRAIL_CACHE": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_TOKEN": "the-users-own",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", SCRIPT, name, *missing_packages]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_downloads_once_says_so_and_sends_nothing_else(hub, fetch, tmp_path):
    first = fetch(hub.server_port, "yolov8s")
    assert "downloading http://127.0.0.1" in first.stderr
    assert [path.read_bytes() for path in (tmp_path / "weights").iterdir()] == [WEIGHTS]
    assert all(path.endswith("yolov8s.pt") and not sent["Authorization"] for _, path, sent in hub.requests)

    hub.requests.clear()
    second = fetch(hub.server_port, "yolov8s")
    assert (second.stdout, second.stderr, hub.requests) == (first.stdout, "", [])


@pytest.mark.parametrize("fault", ["not found", "cut short", "no server"])
def test_a_failure_says_how_to_pass_a_file_and_leaves_nothing(hub, fetch, tmp_path, fault):
    hub.lost = 100 if fault == "cut short" else 0
    name = "yolov8x" if fault == "not found" else "yolov8s"
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        result = fetch(not_listening.getsockname()[1] if fault == "no server" else hub.server_port, name)
    assert result.stderr.splitlines()[-1].endswith(f"pass model path/to/{name}.pt")
    assert "Traceback" not in result.stderr and "Retrying" not in result.stderr
    assert not any((tmp_path / "weights").iterdir())


def test_without_the_export_extra_nothing_is_downloaded(hub, fetch):
    result = fetch(hub.server_port, "yolov8s", "ultralytics")
    assert 'pip install ".[export]"' in result.stderr
    assert hub.requests == []
