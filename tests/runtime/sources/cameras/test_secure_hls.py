"""HLS over https, which Boxtrail fetches for FFmpeg. All on loopback."""

import shutil
import time
from functools import partial

import numpy as np
import pytest
import toys
from camera_rig import (
    PASSWORD,
    USER,
    Publisher,
    Quiet,
    Server,
    followed,
    http_server,
    make_certificate,
    serving,
    wait_for_more,
    wait_until,
)
from toys import index_shown, numbered_scenes

import boxtrail
from boxtrail.runtime.sources.cameras import secure_hls

AS_A_CAMERA = {"g": "10", "bf": "0"}


@pytest.fixture
def certificate(tmp_path, monkeypatch, unavailable):
    if not shutil.which("openssl"):
        unavailable("needs openssl on PATH")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cam.pem"))
    return make_certificate(tmp_path)


def mediamtx(folder, certificate, variant, unavailable):
    if not shutil.which("mediamtx"):
        unavailable("needs mediamtx on PATH; conda-forge has it")
    secure = {
        "hlsEncryption": True,
        "hlsServerCert": str(certificate[0]),
        "hlsServerKey": str(certificate[1]),
    }
    return Server(folder, hls=True, hlsVariant=variant, **secure)


@pytest.mark.parametrize("variant", ["mpegts", "fmp4"])
def test_a_locked_camera_stalls_returns_and_stops(
    certificate, variant, toy_model, tmp_path, caplog, unavailable
):
    clip = toys.write_video(tmp_path / "a.mp4", numbered_scenes(250), options=AS_A_CAMERA)
    with (
        mediamtx(tmp_path, certificate, variant, unavailable) as server,
        Publisher(server.url(path="locked"), clip),
    ):
        url = server.url("http", "locked", f"{USER}:{PASSWORD}@").replace("http", "https")
        with pytest.raises(boxtrail.InputError, match="refused the user name"):
            boxtrail.track(url.replace(PASSWORD, "wr0ng"), toy_model)
        run = boxtrail.track({"cam": url}, toy_model)
        with followed(run) as results:
            wait_for_more(results, 60)
            shown = [index_shown(result.image) - result.frame for result in results.copy()]
            assert len(set(np.mod(shown, 250))) == 1
            server.freeze()
            wait_until(lambda: run.status("cam").state == "reconnecting")
            assert "sent nothing for" in caplog.text
            server.thaw()
            wait_for_more(results)
            server.freeze()
            time.sleep(1.5)  # so that a request hangs
            started = time.monotonic()
            run.close()
            assert time.monotonic() - started < 2
            server.thaw()


class Recorder(Quiet):
    """`/moved/...` redirects to the URL in its query."""

    def do_GET(self):
        self.server.RequestHandlerClass.logins.append(self.headers["Authorization"])
        if not self.path.startswith("/moved/"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", self.path.partition("?")[2])
        return self.end_headers()


def recorder(folder):
    handler = partial(Recorder, directory=folder)
    handler.logins = []
    return handler


@pytest.mark.parametrize("layout", [{}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}])
def test_a_redirect_is_followed_without_the_password(certificate, toy_model, tmp_path, layout):
    settings = {"hls_time": "0.4", "hls_list_size": "0", **layout}
    playlist = toys.write_video(tmp_path / "a.m3u8", numbered_scenes(40), "libx264", AS_A_CAMERA, settings)
    playlist.write_text(playlist.read_text().replace("#EXT-X-ENDLIST", "").replace("ION:0", "ION:1"))
    own, other = recorder(tmp_path), recorder(tmp_path)
    with http_server(own, serving(certificate)) as url, http_server(other, serving(certificate)) as elsewhere:
        url = f"{url}/moved/a.m3u8?{elsewhere}/a.m3u8".replace("//", "//me:p@ss@", 1)
        (result,) = boxtrail.track(url, toy_model, max_frames=1)
    assert index_shown(result.image) >= 30
    assert (set(own.logins), set(other.logins)) == ({"Basic bWU6cEBzcw=="}, {None})


@pytest.mark.parametrize(
    ("path", "lines", "cause"),
    [
        ("none.m3u8", "", "no stream at that path"),
        ("a.m3u8", "#EXTINF:1,\n{file}", "not an http or https URL"),
        ("a.m3u8", "#EXT-X-STREAM-INF:BANDWIDTH=1\n{file}", "not an http or https URL"),
        ("moved/a.m3u8?{file}", "", "not an http or https URL"),
        ("a.m3u8", "#EXTINF:1,\n{stranger}/a.ts", "not trusted; add its own certificate"),
        ("a.m3u8", "#EXTINF:1,\n{misnamed}/a.ts", "for another host name"),
        ("a.m3u8", '#EXT-X-KEY:METHOD=AES-128,URI="a.m3u8"\n#EXTINF:1,\na.ts', "encrypted"),
        ("a.m3u8", "#EXTINF:1,\na.ts", "too large"),
    ],
)
def test_a_fault_is_named_without_secrets(
    certificate, refusal, tmp_path, monkeypatch, caplog, path, lines, cause
):
    caplog.set_level("DEBUG")
    monkeypatch.setattr(secure_hls, "_MOST_BYTES", 1000)
    segment = toys.write_video(tmp_path / "a.ts", numbered_scenes(10), "libx264", AS_A_CAMERA)
    handler, own = recorder(tmp_path), serving(certificate)
    untrusted = serving(make_certificate(tmp_path / "stranger", subject="stranger"))
    for_another = serving(make_certificate(tmp_path / "other", "DNS:another.invalid", "other", certificate))
    with (
        http_server(handler, own) as url,
        http_server(handler, untrusted) as stranger,
        http_server(handler, for_another) as misnamed,
    ):
        links = {"file": segment.as_uri(), "stranger": stranger, "misnamed": misnamed}
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n{lines.format(**links)}\n")
        url = f"{url}/{path.format(**links)}?token=t0ken".replace("//", "//me:s3cret@", 1)
        shown = refusal(url, cause)
    assert not any(secret in shown for secret in ("s3cret", "t0ken"))
