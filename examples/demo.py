"""A server and two devices. Each is taught some classes, and then recognises the other's.

Run it with `make demo`, or `make demo DATA=folder` for a folder with a subfolder for each class.
"""

import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image

from edge_sdk import Device, EdgeError
from edge_sdk.cli.console import progress_bars, say
from edge_sdk.folders import class_folders

SHOTS = 5
TRIALS = 3
MOST_CLASSES = 6

Classes = Mapping[str, Sequence[Path | Image.Image]]


def main() -> None:
    classes = folder_classes(Path(sys.argv[1])) if len(sys.argv) > 1 else sample_classes()
    labels = list(classes)
    lessons = {"kitchen": labels[::2], "garden": labels[1::2]}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(server(folder / "server"))
        say(f"The server is ready on {url}.")
        devices = {name: stack.enter_context(Device.open(folder / name)) for name in lessons}

        for name, device in devices.items():
            with progress_bars() as progress:
                device.warm_up(progress=progress)  # The first run downloads the encoder, 88 MB.
            device.join(url, name=name)
            device.sync()
            say("")
            for label in lessons[name]:
                before = device.status().bytes_sent
                shots = len(device.learn(label, classes[label][:SHOTS]).example_ids)
                device.sync()
                sent = device.status().bytes_sent - before
                say(f"{name} learns {label} from {shots} photos: {sent:,} bytes sent")

        right = total = 0
        for name, device in devices.items():
            device.sync()
            say("")
            for label in (label for label in labels if label not in lessons[name]):
                answers = [device.predict(image) for image in classes[label][SHOTS:]]
                said = ", ".join(f"{one.label or 'unknown'} ({one.score:.2f})" for one in answers)
                say(f"{name} was never taught {label}, and says of new photos: {said}")
                right += sum(one.label == label for one in answers)
                total += len(answers)
        say("")
        say(f"{right} of {total} right. No image left a device.")


@contextmanager
def server(home: Path) -> Iterator[str]:
    """Run `broker-server run` on a free port, and give its URL."""
    command = ["broker_server", "run", "--home", str(home), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        [sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            ready = run.stdout.readline() if run.stdout else ""
            if "ready" not in ready:
                raise EdgeError("The server did not start.")
            yield ready.split()[-1]
        finally:
            run.terminate()


def folder_classes(folder: Path) -> Classes:
    """A few classes from a folder of classes, or from its `train` subfolder."""
    found = class_folders(folder / "train" if (folder / "train").is_dir() else folder)
    usable = [label for label, images in found.items() if len(images) > SHOTS]
    if len(usable) < 2:
        raise EdgeError(f"The demo needs two subfolders of {folder} with over {SHOTS} images each.")
    chance = random.Random(0)
    return {
        label: chance.sample(found[label], min(len(found[label]), SHOTS + TRIALS))
        for label in chance.sample(usable, min(len(usable), MOST_CLASSES))
    }


def sample_classes() -> Classes:
    """Views cut from four photographs that scikit-image ships."""
    from skimage import data

    names = {"cat": "chelsea", "cup": "coffee", "rocket": "rocket", "astronaut": "astronaut"}
    photos = {label: Image.fromarray(getattr(data, name)()) for label, name in names.items()}
    chance = random.Random(0)
    return {
        label: [view(photo, chance) for _ in range(SHOTS + TRIALS)]
        for label, photo in photos.items()
    }


def view(photo: Image.Image, chance: random.Random) -> Image.Image:
    turned = photo.rotate(chance.uniform(-12, 12), Image.Resampling.BICUBIC)
    width, height = (round(side * chance.uniform(0.6, 0.85)) for side in photo.size)
    left, top = chance.randint(0, photo.width - width), chance.randint(0, photo.height - height)
    return turned.crop((left, top, left + width, top + height))


if __name__ == "__main__":
    try:
        main()
    except EdgeError as error:
        sys.exit(f"Error: {error}")
