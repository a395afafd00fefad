"""The page, in headless Chromium."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from watched import ANY_PORT, BLUE, MARKUP, PATIENCE, RED, ZONE, Camera, SpiedPicture, with_counts

from boxtrail.runtime.web.viewer import Viewer

# other.test is a site that has pointed its name at this machine. No other name resolves.
FLAGS = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP other.test 127.0.0.1,MAP * ~NOTFOUND,EXCLUDE 127.0.0.1",
]
SHOWS = """([index, bgr]) => {
    const canvas = document.querySelectorAll("canvas")[index];
    if (!canvas?.width) return false;
    const rgb = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data;
    return bgr.every((value, channel) => Math.abs(value - rgb[2 - channel]) < 8);
}"""
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser(unavailable):
    if not (chromium := shutil.which("chromium")):
        unavailable("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(1000 * PATIENCE)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture
def other_site(tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def wait_for_colour(page, index, colour):
    page.wait_for_function(SHOWS, arg=[index, colour])


def test_a_source_is_followed_through_its_states_and_its_names_stay_text(page):
    with Viewer(ANY_PORT) as viewer:
        page.goto(viewer.url)
        expect(page.locator("#summary")).to_have_text("Starting")
        camera = Camera(viewer, MARKUP, label=MARKUP, boxes=3)
        expect(page.locator(".state")).to_have_text("connecting")

        camera.dropped = 12
        camera.step(0.25)
        wait_for_colour(page, 0, BLUE)
        camera.picture = SpiedPicture(np.full((480, 480, 3), RED, np.uint8))
        camera.step(0.25, counted=with_counts({MARKUP: {"left": 18, "right": 14}, "hall": ZONE}))
        wait_for_colour(page, 0, RED)
        expect(page.locator(".figures")).to_contain_text("250 ms latency 3 in view 12 dropped")
        counts = [f"{MARKUP}: left 18, right 14", "hall: inside 1, entries 3, exits 2"]
        expect(page.locator(".counts li")).to_have_text(counts)
        assert page.locator("h2").text_content() == MARKUP
        assert (page.locator("main img").count(), page.title()) == (0, "Boxtrail")

        camera.state = "reconnecting"
        expect(page.locator(".state")).to_have_text("reconnecting")
        expect(page.locator("#summary")).to_have_text("0 of 1 live")
        expect(page.locator("canvas")).to_have_css("filter", "grayscale(1)")


def test_sixteen_sources_are_all_on_screen_and_one_can_be_enlarged(page):
    with Viewer(ANY_PORT) as viewer:
        colours = [(15 * index, 100, 0) for index in range(16)]
        cameras = [Camera(viewer, f"camera {index}", colour) for index, colour in enumerate(colours)]
        page.goto(viewer.url)
        for camera in cameras:
            camera.step()
        for index, colour in enumerate(colours):
            wait_for_colour(page, index, colour)
        expect(page.locator("section").last).to_be_in_viewport(ratio=1)

        page.locator(".screen").nth(5).click()
        expect(page.locator("h2:visible")).to_have_text(["camera 5"])
        expect(page.locator("canvas:visible")).to_have_attribute("width", "640")
        cameras[0].picture = SpiedPicture(np.full((360, 640, 3), RED, np.uint8))
        cameras[0].step()
        page.keyboard.press("Escape")
        wait_for_colour(page, 0, RED)
        expect(page.locator("h2:visible")).to_have_count(16)


def test_the_page_says_when_the_server_is_gone_and_follows_the_next_one(page):
    with Viewer(ANY_PORT) as viewer:
        Camera(viewer, "door").step()
        page.goto(viewer.url)
        wait_for_colour(page, 0, BLUE)
    # The port is taken again at once, before another test could; the page is cut off meanwhile.
    with Viewer(viewer.url) as restarted:
        page.context.set_offline(True)
        expect(page.locator("#summary")).to_contain_text("has stopped")
        expect(page.locator(".state:text('live')")).to_have_count(0)
        Camera(restarted, "yard", RED).step()
        page.context.set_offline(False)
        wait_for_colour(page, 0, RED)
        expect(page.locator("h2")).to_have_text(["yard"])
        expect(page.locator("#summary")).to_have_text("1 of 1 live")


def test_the_token_opens_the_page_as_a_password(page):
    with Viewer(ANY_PORT, "s3cret") as viewer:
        Camera(viewer, "door").step()
        page.goto(viewer.url.replace("//", "//me:s3cret@"))
        wait_for_colour(page, 0, BLUE)


def test_another_site_reads_nothing(page, other_site):
    attempts = """url => Promise.all([
        fetch(url + "view").then(() => "read", () => "refused"),
        fetch(url + "view", {mode: "no-cors"}).then(() => "read", () => "refused"),
        new Promise(done => Object.assign(new Image(), {
            onload: () => done("read"), onerror: () => done("refused"), src: url + "icon.svg"})),
        new Promise(done => Object.assign(new EventSource(url + "events"), {
            onopen: () => done("read"), onerror: () => done("refused")})),
    ])"""
    with Viewer(ANY_PORT) as viewer:
        camera = Camera(viewer, "door")
        camera.step()
        page.goto(other_site)
        assert page.evaluate(attempts, viewer.url) == ["refused"] * 4
        assert page.goto(f"http://other.test:{urlsplit(viewer.url).port}/view").status == 403
        assert camera.picture.reads == 0
        page.goto(viewer.url)
        assert page.evaluate(attempts, viewer.url) == ["read"] * 4
