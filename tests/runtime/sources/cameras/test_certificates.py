"""Which cameras are trusted over TLS, and the advice for the others. All on loopback."""

import shutil
import socket
import subprocess
import threading
from contextlib import closing
from functools import partial

import pytest
import toys
from camera_rig import (
    PASSWORD,
    USER,
    Mjpeg,
    Publisher,
    Quiet,
    Server,
    followed,
    free_ports,
    http_server,
    make_certificate,
    serving,
    wait_for_more,
    wait_until,
)
from toys import numbered_scenes

import boxtrail
from boxtrail.runtime.sources.cameras.tls_tunnel import TlsTunnel

AS_A_CAMERA = {"g": "10", "bf": "0"}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory, unavailable):
    if not shutil.which("openssl"):
        unavailable("needs openssl on PATH")
    folder = tmp_path_factory.mktemp("certificates")
    authority = make_certificate(folder / "authority", None, "authority")
    factory = make_certificate(folder / "factory", None, "192.168.1.64")
    signed = make_certificate(folder / "signed", signer=authority)
    expired, request = (folder / "expired.pem", signed[1]), folder / "request.pem"
    signing = ["-CA", authority[0], "-CAkey", authority[1]]
    for arguments in (
        ["req", "-new", "-key", signed[1], "-subj", "/CN=cam", "-addext", "subjectAltName=IP:127.0.0.1"],
        ["x509", "-req", "-in", request, "-copy_extensions=copy", "-days", "-1", *signing],
    ):
        request.write_bytes(subprocess.run(["openssl", *arguments], check=True, capture_output=True).stdout)
    request.rename(expired[0])
    return {
        "authority": authority,
        "own": make_certificate(folder / "own"),
        "expired": expired,
        "factory": factory,
        "factory twin": make_certificate(folder / "twin", None, "192.168.1.64"),
        "signed": signed,
        "signed, misnamed": make_certificate(folder / "misnamed", "DNS:another.invalid", signer=authority),
        "signed by factory": make_certificate(folder / "child", None, "192.168.1.64", signer=factory),
    }


@pytest.fixture
def trust(certificates, tmp_path, monkeypatch):
    """Call with the names of the certificates that SSL_CERT_FILE is to hold."""

    def write(*names):
        text = "".join(certificates[name][0].read_text() for name in names)
        (tmp_path / "trusted.pem").write_text(text, "utf-8-sig", newline="\r\n")  # as Notepad saves it
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))

    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    return write


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Makes a handler that serves MJPEG and HLS, and a list of the requests that reach it."""
    folder = tmp_path_factory.mktemp("hls")
    settings = {"hls_time": "0.4", "hls_list_size": "0"}
    playlist = toys.write_video(folder / "a.m3u8", numbered_scenes(40), "libx264", AS_A_CAMERA, settings)
    playlist.write_text(playlist.read_text().replace("#EXT-X-ENDLIST", "").replace("ION:0", "ION:1"))

    def make():
        requests = []

        class Handler(Mjpeg):
            def do_GET(self):
                requests.append(self.path)
                (Mjpeg if self.path == "/video" else Quiet).do_GET(self)

        return partial(Handler, directory=folder), requests

    return make


@pytest.mark.parametrize("path", ["video", "a.m3u8"])
@pytest.mark.parametrize(
    ("shown", "trusted"),
    [
        ("own", "own"),
        ("factory", "factory"),
        ("expired", "expired"),
        ("signed, misnamed", "signed, misnamed"),
        ("signed", "authority"),
    ],
)
def test_a_trusted_camera(certificates, trust, camera, toy_model, shown, trusted, path):
    trust("factory twin", trusted)
    with http_server(camera()[0], serving(certificates[shown])) as url:
        assert len(list(boxtrail.track(f"{url}/{path}", toy_model, max_frames=1))) == 1


@pytest.mark.parametrize("path", ["video", "a.m3u8"])
@pytest.mark.parametrize(
    ("shown", "trusted", "advice"),
    [
        ("own", None, "not trusted; save its certificate in a file, and name that in SSL_CERT_FILE"),
        ("own", [], "trusted.pem, which cannot be read or holds no certificate"),
        ("factory twin", ["factory"], "not trusted; add its own certificate"),
        ("signed by factory", ["factory"], "add its own certificate"),
        ("signed, misnamed", ["authority"], "another host name; use that name in the URL, or add its own"),
        ("expired", ["authority"], "has expired"),
    ],
)
def test_no_request_reaches_another(certificates, trust, camera, refusal, shown, trusted, advice, path):
    if trusted is not None:
        trust(*trusted)
    handler, requests = camera()
    with http_server(handler, serving(certificates[shown])) as url:
        assert "s3cret" not in refusal(f"{url}/{path}".replace("//", "//me:s3cret@"), advice)
    assert requests == []


def test_a_port_without_tls(refusal):
    with http_server(Mjpeg) as url:
        refusal(url.replace("http", "https"), "is this its port for TLS")


@pytest.mark.parametrize(("shown", "reached"), [("factory", ["/a.m3u8"]), ("factory twin", [])])
def test_the_tunnel_checks_the_connection_that_it_carries(certificates, trust, camera, shown, reached):
    trust("factory")
    handler, requests = camera()
    with (
        http_server(handler, serving(certificates[shown])) as url,
        closing(TlsTunnel(("127.0.0.1", int(url.rpartition(":")[2])), 10)) as tunnel,
        socket.create_connection(tunnel.server_address, 10) as client,
    ):
        client.sendall(b"GET /a.m3u8 HTTP/1.0\r\n\r\n")
        assert client.recv(1) == (b"H" if reached else b"")
    assert requests == reached


def test_rtsps_and_rtmps_with_a_factory_certificate(certificates, trust, toy_model, tmp_path, unavailable):
    if not shutil.which("mediamtx"):
        unavailable("needs mediamtx on PATH; conda-forge has it")
    ports, settings = dict(zip(("rtsp", "rtmp"), free_ports(2), strict=True)), {}
    for scheme, port in ports.items():
        settings |= {f"{scheme}Encryption": "optional", f"{scheme}sAddress": f"127.0.0.1:{port}"}
        settings[f"{scheme}ServerCert"], settings[f"{scheme}ServerKey"] = map(str, certificates["factory"])
    rtsps = f"rtsps://{USER}:{PASSWORD}@127.0.0.1:{ports['rtsp']}/locked"
    rtmps = f"rtmps://127.0.0.1:{ports['rtmp']}/cam"
    clip = toys.write_video(tmp_path / "a.mp4", numbered_scenes(50), options=AS_A_CAMERA)
    with (
        Server(tmp_path, **settings) as server,
        Publisher(server.url(path="locked"), clip),
        Publisher(server.url(), clip),
    ):
        threads = set(threading.enumerate())
        with pytest.raises(boxtrail.InputError, match="name that in SSL_CERT_FILE"):
            boxtrail.track(rtsps, toy_model)
        trust("factory")
        with pytest.raises(boxtrail.InputError, match="refused the user name"):
            boxtrail.track(rtsps.replace(PASSWORD, "wr0ng"), toy_model)
        assert len(list(boxtrail.track(rtmps, toy_model, max_frames=2))) == 2
        run = boxtrail.track({"cam": rtsps}, toy_model)
        with followed(run) as results:
            wait_for_more(results)
            server.kill()
            wait_until(lambda: run.status("cam").state == "reconnecting")
            server.start()
            assert sorted(wait_for_more(results).tracks.classes) == [0, 1]
        wait_until(lambda: set(threading.enumerate()) <= threads)
