"""Follow a Raspberry Pi's camera module, which OpenCV cannot open. It needs no OpenCV.

    python examples/pi_camera.py

Make the virtual environment with --system-site-packages, so that it sees picamera2. This has run
only against a stand-in for that library.
"""

from collections.abc import Iterator
from typing import Any

from picamera2 import Picamera2

from edge_sdk import Device
from edge_sdk.camera import Camera


def frames(module: Any) -> Iterator[Any]:
    while True:
        yield module.capture_array()[..., :3]  # Its default format is RGB with a byte of padding.


def main() -> None:
    with Device.open() as device, Picamera2() as module:
        module.start()
        for change in Camera.open(frames(module)).watch(device):
            print(change.label or change.reason, flush=True)


if __name__ == "__main__":
    main()
