"""Writes kept pictures into a folder that `learn` takes back."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from edge_sdk.base.files import write_file
from edge_sdk.base.progress import Progress
from edge_sdk.device import Device
from edge_sdk.folders import LABEL_FILE
from edge_sdk.images.kept import suffix_of
from edge_sdk.results import Example

# What some file system forbids, or what would hide a folder or lead out of it.
_UNSAFE = re.compile(
    r'[\0-\x1f\x7f/\\:*?"<>|]|^[.@#$]|\.$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).',
    re.IGNORECASE,
)
_MOST_NAME_BYTES = 200


def export_pictures(
    device: Device, examples: Sequence[Example], folder: Path, progress: Progress
) -> int:
    """As CLASS/ID.jpg, which only their owner can read. Counts those that had a picture."""
    written, owners = 0, dict[str, str]()
    for done, example in enumerate(examples, 1):
        if picture := device.picture(example.id):
            name = _folder_name(example.label)
            if owners.setdefault(name.casefold(), example.label) != example.label:
                name = _marked(name, example.label)  # Some file systems know no case.
            write_file(folder / name / f"{example.id}{suffix_of(picture)}", picture)
            if name != example.label and not (folder / name / LABEL_FILE).exists():
                write_file(folder / name / LABEL_FILE, example.label.encode())
            written += 1
        progress("Writing pictures", done, len(examples))
    return written


def _folder_name(label: str) -> str:
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    short = name.encode()[:_MOST_NAME_BYTES].decode(errors="ignore")
    return name if short == name else _marked(short, label)


def _marked(name: str, label: str) -> str:
    return f"{name}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
