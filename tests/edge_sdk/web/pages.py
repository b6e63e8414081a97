"""The teaching page in Chromium, as somebody uses it: by what it says."""

import numpy as np
from PIL import Image
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains

from edge_sdk.device import parts_of
from edge_sdk.web.serving import sign_in_link
from tests.browsers import Page
from tests.commands import eventually


def camera_flags(file):
    return (
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={file}",
    )


def film(file, pictures, repeats=3):
    """What the fake camera shows, in a loop, from when it is next opened."""
    frames = [
        Image.fromarray(np.asarray(one)).resize((384, 384), 0).convert("YCbCr") for one in pictures
    ]
    with file.open("wb") as video:
        video.write(b"YUV4MPEG2 W384 H384 F10:1 Ip A1:1 C420jpeg\n")
        for light, *colours in (frame.split() for frame in frames):
            # Browsers take video for studio range.
            planes = [light.point(lambda v: 16 + v * 219 / 255)]
            planes += (one.reduce(2).point(lambda v: 16 + v * 224 / 255) for one in colours)
            video.write((b"FRAME\n" + b"".join(one.tobytes() for one in planes)) * repeats)


class Teaching(Page):
    def open(self, device, url, view="recognise"):
        self.driver.get(f"{sign_in_link(parts_of(device).encoders.home, url)}#{view}")
        self.find("main > *:not(noscript)")

    def button(self, words):
        script = """return [...document.querySelectorAll("button")].find((one) =>
            one.innerText.startsWith(arguments[0]) && one.checkVisibility() && !one.disabled &&
            one.ariaDisabled !== "true")"""
        return eventually(lambda: self.driver.execute_script(script, words), 30)

    def press(self, words):
        try:
            self.button(words).click()
        except StaleElementReferenceException:
            self.press(words)

    def type(self, title, *keys):
        field = self.driver.find_elements("css selector", f"input[aria-label='{title}']")[-1]
        field.clear()
        field.send_keys(*keys)

    def hold(self, pictures):
        ActionChains(self.driver).click_and_hold(self.button("Hold to teach")).perform()
        eventually(lambda: int(self.texts(".hold")[0].split()[0]) >= pictures, 30)
        ActionChains(self.driver).release().perform()

    def drag(self, box, side):
        """On the picture, whose own pixels are `side` wide and high."""
        layer = self.find(".editing")
        x, y, width, height = (round(one * layer.size["width"] / side) for one in box)
        middle = layer.size["width"] // 2
        actions = ActionChains(self.driver, duration=20)
        actions.move_to_element_with_offset(layer, x - middle, y - middle).click_and_hold()
        actions.move_by_offset(width, height).release().perform()

    def choose_files(self, words, *files):
        field = self.button(words).find_element("xpath", "following-sibling::input")
        field.send_keys("\n".join(map(str, files)))

    def assert_only_text(self):
        assert self.texts("img[onerror], main script, dialog script") == []
        assert self.driver.title == "edge-fewshot"
