"""The page in Chromium, with a fake camera."""

import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from edge_sdk import EncoderError
from edge_sdk.camera.sources import Source
from edge_sdk.device import parts_of
from edge_sdk.store.examples import Lesson
from edge_sdk.web.serving import serving
from tests.browsers import chromium
from tests.commands import counts, eventually, save_pictures, teach
from tests.edge_sdk.camera.films import Stream
from tests.edge_sdk.web.clients import ASK_TOKEN, shot
from tests.edge_sdk.web.pages import Teaching, camera_flags, film
from tests.encoders import picture
from tests.items import item
from tests.scenes import teach_trays, tray

HTML = '<img src=x onerror="document.title=1">'


@pytest.fixture
def camera(tmp_path):
    film(file := tmp_path / "camera.y4m", [picture(0, 0)])
    return file


@pytest.fixture
def page(camera):
    with chromium(*camera_flags(camera)) as driver:
        yield Teaching(driver)


@pytest.fixture
def pair(site, member_with_patches, serve):
    """Two devices of one fleet, each with the address of its page."""
    devices = [member_with_patches(site, name) for name in ("till-1", "till-2")]
    return [(device, serve(device).url) for device in devices]


def look(page, camera, pictures, *where):
    film(camera, pictures)
    page.driver.get("about:blank")
    page.open(*where)
    if not page.driver.execute_script("return localStorage.camera"):
        page.press("Start the camera")


def test_a_class_that_is_taught_on_one_page_is_named_on_anothers(page, camera, pair, site):
    one, two = pair
    look(page, camera, [picture(0, n) for n in range(8)], *one)
    page.shows("Teach your first thing", ".answer")
    page.type("What is it?", HTML)
    page.hold(4)
    page.shows(f"Learned {HTML} from", "#toast")
    page.shows("the fleet has it", "#toast")
    page.shows(HTML, ".headline")
    page.shows("This part counts", ".seen")
    page.assert_only_text()
    page.assert_fits_a_phone()

    look(page, camera, [picture(0, 20)], *two)
    page.shows(HTML, ".headline")
    look(page, camera, [picture(1, n) for n in range(8)], *two)
    page.shows("Unknown", ".headline")
    site.kill_server()
    page.type("What is it?", "dog", Keys.ENTER)
    ActionChains(page.driver).key_down(Keys.SPACE).pause(0.8).key_up(Keys.SPACE).perform()
    page.shows("queued for the fleet", "#toast")
    page.shows(HTML, ".odds")
    page.press("Undo")
    page.shows("Unknown", ".headline")
    eventually(lambda: list(counts(two[0])) == [HTML])
    assert page.errors() == []


def test_boxes_that_are_drawn_on_one_page_are_counted_on_anothers(page, camera, pair, tmp_path):
    one, two = pair
    frame, boxes = tray(0, ("red",), count=3)
    look(page, camera, [frame], *one, "count")
    page.shows("Nothing to count yet", ".answer")
    page.press("Draw boxes")
    for place, (_, box) in enumerate(boxes):
        page.drag(box, frame.width)
        if not place:  # The next ones take this name.
            page.driver.switch_to.active_element.send_keys(HTML)
    page.assert_fits_a_phone()
    page.press("Teach this frame")
    page.shows("Learned a frame with 3 objects", "#toast")
    look(page, camera, [frame], *two, "count")
    page.shows(f"3{HTML}", ".counts")
    page.assert_only_text()

    teach_trays(one[0], tmp_path / "trays", range(1, 8), labels=("green",))
    look(page, camera, [tray(30, ("green",))[0]], *two, "count")
    page.shows("4green", ".counts")
    page.press("Draw boxes")
    page.find(".editing .mark").send_keys(Keys.ARROW_LEFT, Keys.DELETE)
    assert len(page.texts(".boxes li")) == 3
    page.press("Teach this frame")
    page.press("Undo")
    page.shows("Took back the frame", "#toast")
    assert two[0].frames() == []


def test_good_items_that_are_taught_on_one_page_are_inspected_on_anothers(page, camera, pair):
    one, two = pair
    look(page, camera, [item(seed) for seed in range(24)], *one, "inspect")
    page.type("Which product?", "disc")
    page.hold(20)
    page.shows("the fleet has it", "#toast")
    look(page, camera, [item(3)], *two, "inspect")
    page.press("disc")
    page.shows("Pass disc", ".headline")
    look(page, camera, [item(3, hole=True)], *two, "inspect")
    page.shows("Fail disc", ".headline")
    assert page.find(".marks .mark").is_displayed()
    assert page.find("canvas.heat").is_displayed()
    page.assert_fits_a_phone()


def test_without_tls_a_phone_teaches_and_asks_with_its_photo_picker(page, api, device, tmp_path):
    page.open(device, api.url.replace("127.0.0.1", "till.test"))
    page.shows("only to https pages", ".notice")
    photos = save_pictures(tmp_path / "photos", 0, range(4))
    (photos / "notes.txt").write_text("no image")
    page.type("What is it?", "cat")
    page.choose_files("Add photos", *sorted(photos.iterdir())[1:])
    page.shows("Learned cat from 3 pictures. on this device", "#toast")
    page.shows("Skipped notes.txt", "#toast")
    page.choose_files("Try a photo", photos / "0.png")
    page.shows("cat", ".headline")


def test_zones_on_the_devices_camera_outlast_its_loss_and_the_servers(page, device):
    for kind, label in enumerate(["cat", "dog"]):
        teach(device, label, kind, range(5))
    both = np.kron(
        np.hstack([picture(0, 9), picture(1, 9)]).repeat(2, 0), np.ones((2, 2, 1), np.uint8)
    )
    with closing(Stream(both)) as stream:
        serve = partial(serving, device, flag="--listen", source=Source.parse(stream.url))
        with serve(("127.0.0.1", 0)) as url:
            page.open(device, url)
            page.press("Zones")
            for name, left in ((HTML, 1), ("right", 51)):
                page.drag((left, 1, 48, 98), 100)
                page.driver.switch_to.active_element.send_keys(name)
            page.press("Save zones")
            page.shows("Saved the zones", "#toast")
            page.press("Zones")
            assert "--zone 'right=13" in page.find("details code").get_property("textContent")
            assert not page.find(".answer").is_displayed()
            page.press("Cancel")
            page.shows("right: dog", ".marks")
            page.shows(f"{HTML}: cat", ".marks")
            page.assert_only_text()
            stream.pixels = None
            page.shows("is lost", ".notice")
            assert "hunter2" not in page.driver.page_source
            page.shows("No picture", ".answer")
            stream.pixels = both[:, ::-1][:, np.r_[127:-1:-1, 255:127:-1]].copy()
            page.shows("right: cat", ".marks")
        page.shows("The device does not answer", "#banner")
        assert "cat" not in page.texts(".marks")[0]
        with serve(("127.0.0.1", urlsplit(url).port)):
            page.shows("right: cat", ".marks")
            assert not page.find("#banner").is_displayed()


def test_an_answer_goes_when_the_device_falls_silent_in_the_middle_of_a_question(page, api, device):
    teach(device, "cat", 0, range(3))
    page.open(device, api.url)
    page.press("Start the camera")
    page.shows("cat", ".headline")
    # A device that loses its power closes no connection, so the question under way never ends.
    beside_the_banner = page.driver.execute_async_script("""
        const [done, real] = [arguments[0], fetch];
        window.fetch = (address, options) => {
          if (!address.startsWith("v1/predict")) return real(address, options);
          window.fetch = () => Promise.reject(new TypeError());
          return new Promise((_, fail) => options.signal?.addEventListener("abort", fail));
        };
        const [banner, answer] = ["#banner", ".answer"].map((one) => document.querySelector(one));
        new MutationObserver((_, observer) => {
          observer.disconnect();
          setTimeout(() => {
            done(answer.innerText);
            window.fetch = real;
          });
        }).observe(banner, { childList: true });""")
    assert beside_the_banner == "No connection"
    page.shows("cat", ".headline")


def test_a_lost_browser_camera_comes_back_by_itself(page, api, device):
    teach(device, "cat", 0, range(3))
    page.open(device, api.url)
    page.driver.execute_script("""
        const real = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (wanted) =>
          window.unplugged ? Promise.reject(new Error()) : (window.stream = await real(wanted));""")
    page.press("Start the camera")
    page.shows("cat", ".headline")
    page.driver.execute_script("unplugged = true; stream.getTracks()[0].stop()")
    page.shows("The camera is lost", ".notice")
    page.shows("No picture", ".headline")
    page.driver.execute_script("unplugged = false")
    page.shows("cat", ".headline")


def test_classes_are_tidied_from_their_pictures_and_from_the_advice(page, api, device):
    teach(device, HTML, 0, range(6))
    teach(device, "dgo", 1, range(6))
    teach(device, "dgo", 0, [7])
    page.open(device, api.url, "classes")
    page.shows(f"This picture of dgo looks like {HTML}", ".advice")
    width = "return document.querySelector('.advice img')?.naturalWidth"
    eventually(lambda: page.driver.execute_script(width) == 64)
    page.assert_fits_a_phone()
    page.press("Move to")
    eventually(lambda: counts(device) == {HTML: 7, "dgo": 6})
    page.press("dgo")
    page.type("New name", "dog", Keys.ENTER)
    page.shows("Renamed dgo to dog", "#toast")
    place = (first := page.find(".pictures button")).location
    first.click()
    assert first.location == place
    page.type("Move to which class?", "fox", Keys.ENTER)
    eventually(lambda: counts(device) == {HTML: 7, "dog": 5, "fox": 1})
    page.press("Undo")
    page.shows("Moved 1 picture to dog", "#toast")
    eventually(lambda: len(page.texts(".pictures button")) == 6)
    page.find(".pictures button").send_keys(Keys.SPACE)
    page.driver.set_network_conditions(latency=400, throughput=10**8)
    page.press("Forget")
    page.driver.switch_to.alert.accept()
    eventually(lambda: counts(device) == {HTML: 7, "dog": 5})
    page.press("Choose all")  # While the page still waits to hear that it is forgotten.
    page.shows("Forgot 1 picture", "#toast")
    page.shows("5 pictures chosen", "dialog")
    page.assert_only_text()
    assert [error for error in page.errors() if "404" not in error] == []


def test_the_inbox_teaches_or_dismisses_in_one_tap(page, api, device):
    teach(device, HTML, 0, range(4))
    page.open(device, api.url, "inbox")
    page.shows("The inbox is off")
    page.press("Switch on")
    page.shows("Nothing is waiting")
    for kind in (5, 6, 7):
        api("POST", "/v1/predict", shot(kind, 0), token=ASK_TOKEN)
    page.shows("3", "#waiting")
    eventually(lambda: len(page.texts(".groups .card")) == 3)
    page.assert_fits_a_phone()
    page.assert_only_text()
    for press, left in (("Dismiss", 2), ("It is", 1)):
        page.press(press)
        eventually(lambda left=left: len(page.texts(".groups .card")) == left)
    teach(device, "Owl", 1, [0])
    page.type("Something else?", "owl", Keys.ENTER)
    page.shows("Nothing is waiting")
    assert counts(device) == {HTML: 5, "Owl": 2}


def test_the_first_download_shows_its_progress_and_its_failure(
    page, serve, open_device, monkeypatch
):
    device, steps = open_device("new", encoder=None), threading.Semaphore(0)

    def download(progress):
        progress("Downloading the encoder", 22, 88)
        steps.acquire(timeout=60)
        raise EncoderError("The network is down.")

    monkeypatch.setattr(device, "warm_up", download)
    page.open(device, (api := serve(device)).url)
    page.shows("Downloading the encoder: 25%", "#banner")
    steps.release(2)
    page.shows("The network is down. It is being tried again.", "#banner")
    assert api.ask("GET", "/healthz").status == 503


def test_a_large_home_is_shown_a_page_at_a_time(page, api, device):
    ledger, chance, space = parts_of(device).ledger, np.random.default_rng(0), device.status().space

    def lessons(count):
        vectors = chance.normal(size=(count, 32)).astype(np.float32)
        return [
            Lesson(v / np.linalg.norm(v), chance.bytes(16), picture=shot(0, 0)) for v in vectors
        ]

    with ledger.store.writing():
        ledger.teach("many", "", space, lessons(1000))
        for number in range(2000):
            ledger.teach(f"article {number}", "", space, lessons(1))
    page.open(device, api.url, "classes")
    page.shows("1–20 of 2,001")
    page.type("Search", "man")
    page.press("many")
    page.shows("1–48 of 1,000", "dialog")
    assert len(page.texts("*")) < 1000


def test_the_asking_token_gets_a_page_that_only_answers(page, api, device):
    teach(device, "cat", 0, range(3))
    page.driver.get(api.url)
    page.find("#token").send_keys(ASK_TOKEN, Keys.ENTER)
    page.press("Start the camera")
    page.shows("cat", ".headline")
    assert not any(word in page.texts("body")[0] for word in ("Teach", "Classes", "Inbox", "Zones"))


def test_a_foreign_page_can_neither_teach_nor_read_through_a_signed_in_browser(
    page, api, device, tmp_path
):
    (example,) = teach(device, "cat", 0, [0]).example_ids
    page.open(device, api.url)
    (folder := tmp_path / "foreign").mkdir()
    (folder / "a.png").write_bytes(shot(1, 0))
    (folder / "index.html").write_text(
        f'<form method=post enctype=multipart/form-data action="{api.url}v1/examples?class=x">'
        f'<input type=file name=image><button>Go</button></form><img src="{api.url}v1/examples/'
        f'{example}/picture">'
    )
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as foreign:
        threading.Thread(target=foreign.serve_forever, args=[0.05], daemon=True).start()
        page.driver.get(f"http://127.0.0.1:{foreign.server_port}/")  # It shares our cookies.
        foreign.shutdown()
    assert page.find("img").get_property("naturalWidth") == 0
    page.find("input").send_keys(str(folder / "a.png"))
    page.press("Go")
    page.shows("Another site may not act")
    page.driver.get(api.url.replace("127.0.0.1", "rebound.test") + "v1/examples")
    page.shows("Send the token")
    assert counts(device) == {"cat": 1}


def test_signing_out_asks_for_the_token_again(page, open_device, serve):
    device = open_device()
    page.open(device, serve(device).url)
    page.assert_fits_a_phone()
    page.sign_out()


def test_the_page_tells_of_drift_and_its_own_views_do_not_count(page, camera, device, serve):
    teach(device, HTML, 0, range(5))
    look(page, camera, [picture(0, 20)], device, serve(device).url)
    page.shows(HTML, ".headline")
    assert device.figures() == []
    for kind, shots in ((0, range(100, 150)), (1, range(20))):
        for number in shots:
            device.predict(picture(kind, number))
    page.shows(f"below their usual level, for '{HTML}'", "#banner")
    page.assert_only_text()
