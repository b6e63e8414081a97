"""Teach a few trays of parts with their boxes, and count the parts on a new tray.

    python examples/count_parts.py

The trays are drawn here, so it needs no pictures. It writes tray.jpg, which `edge-sdk find` takes.
"""

import math
import random

from PIL import Image, ImageDraw, ImageFilter

from edge_sdk import Device

WIDTH, HEIGHT, FINE = 900, 500, 2
STEEL, BRASS, TRAY = (196, 203, 212), (212, 170, 80), (47, 62, 80)

Box = tuple[int, int, int, int]


def draw_part(name: str) -> Image.Image:
    part = Image.new("RGBA", (240, 240))
    draw = ImageDraw.Draw(part)
    if name == "washer":
        draw.ellipse((45, 45, 195, 195), STEEL, "white", 3)
        draw.ellipse((88, 88, 152, 152), (0, 0, 0, 0), "slategray", 4)
    elif name == "nut":
        draw.regular_polygon((120, 120, 72), 6, fill=BRASS, outline="wheat", width=4)
        draw.ellipse((68, 68, 172, 172), None, "darkgoldenrod", 3)
        draw.ellipse((90, 90, 150, 150), (0, 0, 0, 0), "saddlebrown", 6)
    else:
        draw.rounded_rectangle((60, 97, 220, 143), 8, STEEL)
        for x in range(100, 210, 12):
            draw.line((x, 97, x + 6, 143), "slategray", 4)
        draw.rounded_rectangle((22, 76, 64, 164), 6, "lightslategray", "white", 3)
    return part


def draw_tray(seed: int) -> tuple[Image.Image, list[tuple[str, Box]]]:
    chance, boxes, centres = random.Random(seed), [], list[tuple[int, int]]()
    tray = Image.new("RGB", (WIDTH * FINE, HEIGHT * FINE), TRAY)
    for _ in range(40):
        centre = chance.randint(130, tray.width - 130), chance.randint(150, tray.height - 130)
        if len(centres) < 12 and all(math.dist(centre, other) > 240 for other in centres):
            centres.append(centre)
            name = chance.choice(["bolt", "nut", "washer"])
            part = draw_part(name).rotate(chance.uniform(0, 360), Image.Resampling.BICUBIC)
            x, y = centre[0] - 120, centre[1] - 120
            shadow = part.getchannel("A").filter(ImageFilter.GaussianBlur(7))
            tray.paste((20, 27, 36), (x + 6, y + 9), shadow)
            tray.paste(part, (x, y), part)
            left, top, right, bottom = (side // FINE for side in part.getbbox() or (0, 0, 0, 0))
            boxes.append((name, (x // FINE + left, y // FINE + top, right - left, bottom - top)))
    return tray.reduce(FINE), boxes


def main() -> None:
    with Device.open() as device:
        for seed in range(5):
            device.learn_boxes(*draw_tray(seed))
        tray, boxes = draw_tray(99)
        tray.save("tray.jpg", quality=95)
        found = device.find("tray.jpg")
    print(f"The tray holds {len(boxes)} parts, and the device counts {found.counts}.")


if __name__ == "__main__":
    main()
