"""A real Chromium, which is offline."""

from contextlib import contextmanager

from selenium import webdriver

from benchmarks.services import find_program
from tests.commands import eventually
from tests.services import need

PHONE_WIDTH = 360


class Page:
    def __init__(self, driver):
        self.driver = driver

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.innerText)"
        return self.driver.execute_script(script, selector)

    def shows(self, words, selector="body"):
        eventually(lambda: words in "\n".join(self.texts(selector)), 30)

    def find(self, selector):
        return eventually(lambda: self.driver.find_elements("css selector", selector), 30)[0]

    @contextmanager
    def on_a_phone(self):
        phone = {"width": PHONE_WIDTH, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield
        self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def assert_fits_a_phone(self):
        with self.on_a_phone():
            measure = self.find("html").get_property
            assert measure("scrollWidth") <= measure("clientWidth") <= PHONE_WIDTH

    def sign_out(self):
        self.find("[name=sign-out]").click()
        self.find("#token")
        self.driver.refresh()
        self.find("#token")

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def go(self, view):
        self.find(f"nav a[href^='#{view}']").click()


@contextmanager
def chromium(*flags):
    need("chromedriver")
    options = webdriver.ChromeOptions()
    # Chromium's sandbox does not start as root, which CI may be.
    for flag in ("--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"):
        options.add_argument(flag)
    rules = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in (f"--host-resolver-rules={rules}", "--window-size=1200,900", *flags):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(find_program("chromedriver"))) as driver:
        yield driver
