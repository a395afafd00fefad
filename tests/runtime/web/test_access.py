"""Where the server listens, and whom it answers."""

import base64
import socket
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from watched import ANY_PORT, Camera, request

from boxtrail.errors import InputError
from boxtrail.runtime.web import address
from boxtrail.runtime.web.address import ServerAddress
from boxtrail.runtime.web.viewer import Viewer

PATHS = ["/", "/page.js", "/view", "/events", "/metrics"]
TOKEN = "correct:hörse"


@pytest.fixture(scope="module")
def open_url():
    with Viewer(ANY_PORT) as viewer:
        Camera(viewer, "door").step()
        yield viewer.url


@pytest.fixture(scope="module")
def locked():
    with Viewer(ANY_PORT, f"{TOKEN}\r\n") as viewer:
        Camera(viewer, "door").step()
        yield viewer


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        yield holder.getsockname()[1]


def statuses(url, headers):
    return {request(url, path, headers).status for path in PATHS}


def basic(name, password):
    return {"Authorization": b"Basic " + base64.b64encode(f"{name}:{password}".encode())}


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("127.0.0.1:8080", "127.0.0.1", 8080),
        ("8080", "127.0.0.1", 8080),
        (":8080", "127.0.0.1", 8080),
        (" LocalHost:8080\r", "127.0.0.1", 8080),
        ("http://127.0.0.1:8080/", "127.0.0.1", 8080),
        ("localhost", "127.0.0.1", None),
        ("[::1]:8080", "::1", 8080),
        ("0.0.0.0", "0.0.0.0", None),
    ],
)
def test_an_address_is_read_as_people_type_it(text, host, port):
    assert ServerAddress.from_option(text) == ServerAddress(host, port)


@pytest.mark.parametrize("text", ["70000", "127.0.0.1:http", "::1:80", "-1:-1", "https://127.0.0.1", "a b"])
def test_a_bad_address_is_refused_with_examples(text):
    with pytest.raises(InputError, match="listen takes HOST:PORT"):
        Viewer(text)


@given(st.text("0127.:[]/ localhst٣", max_size=20))
def test_any_text_is_an_address_or_an_input_error(text):
    try:
        parsed = ServerAddress.from_option(text)
    except InputError:
        return
    assert ServerAddress.from_option(parsed.url(80)) == ServerAddress(parsed.host, 80) or parsed.host in (
        "::",
        "0.0.0.0",
    )


@pytest.mark.parametrize("token", [None, "", " \n"])
@pytest.mark.parametrize("text", ["0.0.0.0:0", "[::]:0", "0:0", "192.0.2.1:0", "127.0.0.1.example:0"])
def test_beyond_loopback_needs_a_token(text, token):
    # A Viewer opens no socket until it is entered.
    with pytest.raises(InputError, match="BOXTRAIL_TOKEN"):
        Viewer(text, token)
    Viewer(text, TOKEN)


def test_a_taken_default_port_gives_way_to_a_later_one(taken_port, monkeypatch):
    monkeypatch.setattr(address, "DEFAULT_PORT", taken_port)
    with Viewer() as viewer:
        assert urlsplit(viewer.url).hostname == "127.0.0.1"
        assert urlsplit(viewer.url).port > taken_port
        assert request(viewer.url).status == 200


def test_a_taken_port_that_was_asked_for_is_an_error(taken_port):
    with pytest.raises(InputError, match=f"port {taken_port} is in use"), Viewer(str(taken_port)):
        pass


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000"}, 200),  # through a tunnel
        ({"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example:80", "Origin": "http://other.example:80"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "other.example@127.0.0.1"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
    ],
)
def test_host_and_origin_are_checked_on_every_path(open_url, headers, status):
    assert statuses(open_url, headers) == {status}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": f"Bearer {TOKEN}".encode()}, 200),
        (basic("anyone", TOKEN), 200),
        (basic("", TOKEN) | {"Host": "tracker.example"}, 200),
        (basic("", TOKEN) | {"Origin": "http://other.example"}, 403),
        ({}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer correct"}, 401),
        ({"Authorization": b"Basic \xff="}, 401),
        ({"Authorization": "Basic a"}, 401),
        (basic("", ""), 401),
    ],
)
def test_a_token_is_needed_on_every_path(locked, headers, status):
    assert statuses(locked.url, headers) == {status}


def test_the_token_is_not_printed(locked):
    assert locked.invitation == f"Watch at {locked.url} with BOXTRAIL_TOKEN as the password"
    assert "correct" not in locked.url


@pytest.mark.parametrize("query", ["width=wide", "height=-1", "only=" + "9" * 5000])
def test_a_bad_query_is_named(open_url, query):
    response = request(open_url, f"/view?{query}")
    assert response.status == 400
    assert response.read().decode().startswith(query.partition("=")[0])
