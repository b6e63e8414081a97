"""The page in Chromium, against a real `broker-server run --http`."""

import re
from contextlib import closing
from dataclasses import replace

import pytest
from selenium.webdriver import ActionChains, Keys

from benchmarks.local_fleet import running_server
from benchmarks.services import free_port
from broker_server.access import Access
from broker_server.database import Database
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk.protocol import DriftReport, Signature
from edge_sdk.web.common import TOKEN_FILE, Tickets
from tests.broker_server.dashboard.conftest import TOKEN
from tests.broker_server.dashboard.fleets import NEXT, lesson, send, stage, train
from tests.browsers import Page, chromium
from tests.commands import eventually, operator, teach

HTML = '<img src=x   onerror="document.title=1"><b>&amp;'
SCRIPT = "</script><script>document.title=1</script>#?&name=%s"


class Dashboard(Page):
    def labels(self):
        return self.texts("#view td:first-child")

    def assert_only_text(self):
        assert self.texts("main :is(img, b, script), dialog :is(img, b, script)") == []
        assert self.driver.title == "edge-fewshot"


@pytest.fixture
def page():
    with chromium() as driver:
        yield Dashboard(driver)


def serving(home, port):
    return running_server(home.path, "--listen", "127.0.0.1:0", "--http", f"127.0.0.1:{port}")


def test_from_signing_in_to_a_first_lesson_and_a_restart(page, home, open_device):
    (home.path / TOKEN_FILE).write_text(TOKEN)
    port = free_port()
    with serving(home, port) as server:
        page.driver.get(f"http://127.0.0.1:{port}/#devices")
        page.find("#token").send_keys("wrong", Keys.ENTER)
        page.shows("That is not this server's token.")
        page.find("#token").send_keys(TOKEN, Keys.ENTER)
        page.shows("No devices yet")
        assert page.driver.current_url == f"http://127.0.0.1:{port}/#devices"
        assert all("401" in error for error in page.errors())
        for view, words in (("rollout", "No roll-out"), ("training", "No training run")):
            page.go(view)
            page.shows(words)
        page.go("classes")
        page.shows("No classes yet")
        page.shows(f"enroll NAME --home {home.path} | edge-sdk join -")

        device = open_device()
        device.join(server.url, name="till-1")
        teach(device, HTML, 0, range(3))
        teach(device, SCRIPT, 1, range(2), variant="a\u202egnp.exe")
        device.sync()
        eventually(lambda: page.labels() == [SCRIPT, HTML], 30)
        page.shows(HTML, ".pairs")
        page.shows("till-1", "td")
        page.shows(r"a\u202egnp.exe", "td")
        teach(device, HTML, 2, range(20))
        device.sync()
        page.shows(f"{HTML}: 20 examples from till-1", ".strays")
        page.shows("broker-server withdraw ", ".strays code")
        page.assert_fits_a_phone()
        page.assert_only_text()
        assert page.errors() == []

        page.find("td .link").click()

    for banner in ("#banner", "dialog[open] .banner:not([hidden])"):
        page.shows("The server does not answer.", banner)
    page.find("[aria-label=Close]").click()
    assert page.labels() == [SCRIPT, HTML]
    with serving(home, port):
        page.shows("Live", "#pulse")
        page.sign_out()
    assert TOKEN not in server.log.read_text()


def test_a_fleet_can_be_explored_while_it_changes(page, home):
    port = free_port()
    with closing(Database.open(home)) as database, serving(home, port):
        worker = Worker(database, Plans(home), Access(home.access))
        send(worker, "till-1", *(lesson(f"item {n}", seed=n) for n in range(10, 55)))
        send(worker, "till-2", lesson(SCRIPT, 9, variant=HTML), trouble=HTML)
        stage(home)
        send(worker, "till-1", lesson("item 10", space=NEXT), ready=NEXT.id)
        train(home, 4, reason=HTML)
        page.driver.get(Tickets(home.tickets).link(home.settings().dashboard_url))
        assert page.driver.current_url == f"http://127.0.0.1:{port}/"

        the_keyboard_soon_reaches_the_search(page)
        search_and_page_survive_changes(page, worker)
        the_drawer_follows_links_and_history(page)
        the_map_names_and_opens_its_points(page)
        for view, words in {
            "devices": HTML,
            "rollout": "Activating now would lose teaching",
            "training": "4 of 10",
        }.items():
            page.go(view)
            page.shows(words, "#view")
            page.assert_only_text()
            page.assert_fits_a_phone()
        assert page.find(".curve").accessible_name == "Loss went from 1 to 0.25 by round 4."
        page.go("classes")
        page.shows("21–40 of 47")
        assert page.errors() == []


def the_keyboard_soon_reaches_the_search(page):
    def press(*keys):
        ActionChains(page.driver).send_keys(*keys).perform()
        return page.driver.switch_to.active_element

    page.shows("item", ".pairs")
    search = page.find("input[type=search]")
    assert press(Keys.TAB, Keys.ENTER) == search
    page.driver.execute_script("document.getElementById('skip').focus()")
    assert search in [press(Keys.TAB) for _ in range(16)]
    page.find(".pairs").send_keys(Keys.DOWN)
    assert press(Keys.DOWN) == page.find(".pairs .names > :nth-child(2) button")


def search_and_page_survive_changes(page, worker):
    page.shows("1–20 of 46")
    search = page.find("input[type=search]")
    search.send_keys("ITEM")
    page.shows("1–20 of 45")
    page.find("[aria-label='Next page']").click()
    page.shows("21–40 of 45")

    search.send_keys(Keys.LEFT)
    send(worker, "till-1", lesson("item 1"))
    page.shows("21–40 of 46")
    assert page.driver.switch_to.active_element == search
    assert (search.get_property("value"), search.get_property("selectionStart")) == ("ITEM", 3)

    page.find("td [data-key^='class item 35']").send_keys(Keys.SHIFT)
    send(worker, "till-1", lesson("item 2"))
    page.shows("21–40 of 47")
    assert page.labels()[0] == "item 28"
    assert page.driver.switch_to.active_element.text == "item 35"


def the_drawer_follows_links_and_history(page):
    page.driver.execute_script("location.hash += '&device=till-2'")
    page.shows(HTML, "dialog dd")
    page.find("dialog td button").click()
    page.shows(SCRIPT, "#drawer-title")
    page.shows("till-2", "dialog td")
    page.assert_only_text()
    page.driver.back()
    page.shows("till-2", "#drawer-title")
    ActionChains(page.driver).send_keys(Keys.ESCAPE).perform()
    eventually(lambda: "device=" not in page.driver.current_url, 30)
    assert page.texts("dialog[open]") == []


def the_map_names_and_opens_its_points(page):
    sweep = """
        const [canvas] = arguments, box = canvas.getBoundingClientRect();
        for (let at = 0; at < 1 && !document.querySelector(".pointing"); at += 0.002) {
          var place = {clientX: box.x + box.width * (at * 20 % 1)};
          place.clientY = box.y + box.height * at;
          canvas.dispatchEvent(new PointerEvent("pointermove", place));
          await new Promise(requestAnimationFrame);
        }
        const name = document.querySelector(".tip strong").innerText;
        canvas.dispatchEvent(new PointerEvent("click", place));
        return name;
    """
    name = page.driver.execute_script(f"return (async () => {{{sweep}}})()", page.find("canvas"))
    page.shows(re.sub(" · .*", "", name), "#drawer-title")
    page.find("[aria-label=Close]").click()


def test_the_history_shows_lessons_and_actions_as_text(page, home):
    with closing(Database.open(home)) as database, serving(home, free_port()):
        worker = Worker(database, Plans(home), Access(home.access))
        send(worker, "till-1", *(lesson(f"item {n}", seed=n) for n in range(30)))
        operator("configure", "--approve", "till-2", "--home", home.path)
        drift = DriftReport((HTML,), 0, {"named": 1200, "unsure": 3, "unknown": 4}).encode()
        signed = replace(lesson(SCRIPT), signature=Signature(1, HTML, SCRIPT))
        send(worker, "till-2", signed, drift=drift)
        page.driver.get(Tickets(home.tickets).link(home.settings().dashboard_url))
        page.go("history")
        page.shows("of 31", ".pager")
        page.shows("This shows the latest 2,000, and", ".hint")
        page.shows("Set approve to till-2.", "td")
        page.find(".filters button:last-child").click()
        page.shows("of 1", ".pager")
        page.shows(HTML, "td")
        page.shows("on arrival", "td")
        page.assert_fits_a_phone()
        page.find("td:nth-child(4) .link").click()
        page.shows("Drift: scores have fallen", "dialog")
        page.shows("1,200 named, 3 unsure, 4 unknown", "dialog")
        page.assert_only_text()
        assert page.errors() == []
