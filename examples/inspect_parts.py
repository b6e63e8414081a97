"""Teach what a good gasket looks like, and inspect a good one and a torn one.

    python examples/inspect_parts.py

The gaskets are drawn here, so it needs no pictures. It writes them to gaskets/, for the commands.
"""

import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

from edge_sdk import Device

SIDE, FINE = 448, 2
RUBBER, BELT = (58, 110, 150), (205, 205, 198)


def draw_gasket(seed: int, *, torn: bool = False) -> Image.Image:
    chance, side = random.Random(seed), SIDE * FINE
    shape = Image.new("L", (side, side))
    draw = ImageDraw.Draw(shape)
    draw.ellipse((130, 130, side - 130, side - 130), 255)
    draw.ellipse((290, 290, side - 290, side - 290), 0)
    for angle in (step * math.pi / 3 for step in range(6)):
        x, y = side / 2 + 238 * math.cos(angle), side / 2 + 238 * math.sin(angle)
        draw.ellipse((x - 30, y - 30, x + 30, y + 30), 0)
    if torn:
        draw.line([(448, 128), (436, 170), (458, 200), (442, 236), (450, 262)], 0, 9)
    shift = chance.randint(-70, 70), chance.randint(-70, 70)
    shape = shape.rotate(chance.uniform(0, 360), Image.Resampling.BICUBIC, translate=shift)
    picture = Image.new("RGB", shape.size, BELT)
    picture.paste((120, 120, 116), (5, 8), shape.filter(ImageFilter.GaussianBlur(8)))
    picture.paste(RUBBER, mask=shape)
    grain = Image.frombytes("L", shape.size, chance.randbytes(side * side)).convert("RGB")
    return Image.blend(picture, grain, 0.06).reduce(FINE)


def main() -> None:
    for folder, seeds in {
        "good": range(20),
        "test/good": range(20, 25),
        "test/torn": range(25, 30),
    }.items():
        (path := Path("gaskets", folder)).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            draw_gasket(seed, torn=path.name == "torn").save(path / f"{seed}.jpg", quality=92)
    with Device.open() as device:
        device.learn("gasket", "gaskets/good", good=True)
        for name in ("good/20.jpg", "torn/25.jpg"):
            checked = device.inspect(f"gaskets/test/{name}")
            print(f"{name}: {checked.verdict}", *(one.box for one in checked.regions[:1]))


if __name__ == "__main__":
    main()
