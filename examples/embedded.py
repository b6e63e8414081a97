"""The SDK inside an application: a till that knows its products, and asks about new ones.

python examples/embedded.py photo.jpg another.jpg
"""

import sys

from edge_sdk import Device, ImageError


def main(photos: list[str]) -> None:
    # Open the device once, for the life of the application. Its home keeps what it learns.
    with Device.open() as device:
        device.warm_up()  # So that the first customer does not wait for the encoder to start.
        if device.status().fleet:  # After `edge-sdk join`, every till learns from the others.
            device.start_sync()
        for photo in photos:
            try:
                print(f"Ringing up {identify(device, photo)}.")
            except ImageError as error:  # One bad photo is no reason to close the till.
                print(error, file=sys.stderr)


def identify(device: Device, photo: str) -> str:
    result = device.predict(photo)
    if result.label is not None:
        return result.label

    guesses = [candidate.label for candidate in result.candidates[:3]]
    question = f"What is in {photo}? " + (f"({', '.join(guesses)}?) " if guesses else "")
    while not (answer := input(question).strip()):
        pass
    # The cashier's answer is a lesson: on the disk, and in use, when this returns.
    learned = device.learn(answer, photo)
    for warning in learned.warnings:
        print(warning, file=sys.stderr)
    return learned.label


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
