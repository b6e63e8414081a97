"""Your own OpenCV loop, which goes on predicting while another thread teaches.

    python examples/opencv_loop.py 0 products/

The source is a camera's index, a file or an address. Each subfolder of products/ is a class.
`edge_sdk.camera` has a ready-made loop, which also skips still scenes and reconnects.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from edge_sdk import Device, from_bgr


def main(source: str, classes: Path) -> None:
    video = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    if not video.isOpened():
        sys.exit("Cannot open the video.")
    with Device.open() as device, ThreadPoolExecutor(1) as teacher:
        device.warm_up()
        lessons = teacher.submit(teach, device, classes)
        said = ""
        while (frame := video.read()[1]) is not None:
            # No lock is needed, and this never waits for the teacher. OpenCV's frames are BGR.
            pixels = from_bgr(np.asarray(frame, np.uint8))
            answer = device.predict(pixels).label or "nothing that I know"
            if answer != said:
                print(f"I see {answer}.", flush=True)
                said = answer
            if lessons.done():
                lessons.result()  # Raises whatever went wrong on the other thread.
        lessons.result()
    video.release()


def teach(device: Device, classes: Path) -> None:
    for folder in sorted(filter(Path.is_dir, classes.glob("[!.]*"))):
        learned = device.learn(folder.name, folder)
        print(f"Learned {learned.label}.", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not Path(sys.argv[2]).is_dir():
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
