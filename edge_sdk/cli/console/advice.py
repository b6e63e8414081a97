"""The library's advice as a user of the commands needs it, which is with flags."""

import shlex
from collections.abc import Iterator

from edge_sdk.errors import Notice

ADVICE = {
    "damaged-home": "`edge-sdk doctor --home {home}` says how to get its classes back from the "
    "fleet or a pack.",
    "force": "Add --force to switch all the same; the old vectors stay, for switching back.",
    "has-boxes": "Add --boxes.",
    "held": "`edge-sdk share {lesson}` sends it.",
    "keep-pictures": "Run `edge-sdk configure --keep-pictures`, and teach the same images again.",
    "lone-key": "Add --cert-file.",
    "lost-encoder": "Give it again with --encoder FILE; `edge-sdk sync` fetches it if the fleet's "
    "server has it.",
    "merge-typo": "If it is, run `{program} rename-class {label} {to}`.",
    "mislabelled": "If it is one, run `edge-sdk move {example} --class {label}`.",
    "no-boxes": "Give the folder of a YOLO, VOC or COCO data set.",
    "no-classes": "To teach one class, name it with --class LABEL.",
    "no-download": "Try again with a network, or set HF_ENDPOINT to a mirror. Or run on another "
    "machine\n  edge-sdk fetch-encoder --size {size} --output encoder.onnx\n"
    "then copy the file here and pass --encoder encoder.onnx.",
    "no-encoder": "Give that encoder with --encoder FILE, or have the server hand it out with "
    "`broker-server rollout stage FILE`.",
    "no-finder": "Teach it a few frames with `edge-sdk learn --boxes DATA_SET`, here or on a "
    "device of its fleet.",
    "no-frame": "`edge-sdk examples --frames` lists them.",
    "no-patch-download": "Try again with a network, or set HF_ENDPOINT to a mirror. Or run on "
    "another machine\n  edge-sdk fetch-encoder --patches --output patches.onnx\n"
    "then copy the file here and run `edge-sdk configure --patch-encoder patches.onnx`.",
    "no-patch-encoder": "Add --patches to `edge-sdk fetch-encoder` or `exporter build`.",
    "no-reference": "Teach it with `edge-sdk learn --class {label} --good PATH`, here or on a "
    "device of its fleet.",
    "no-server": "Start `broker-server run --broker URL` with that fleet.",
    "odd-good": "If it is damaged, run `edge-sdk forget --example {example}`, or such damage will "
    "pass.",
    "other-fleet": "Join with --bring-classes to teach that fleet what this device was taught, or "
    "with --start-afresh to delete all that it knows.",
    "other-size": "To move its classes, run `edge-sdk switch-encoder --size {size}`.",
    "other-space": "Leave out --encoder to keep the old one, use another --home, or move the "
    "classes with `edge-sdk switch-encoder`.",
    "out-of-touch": "Run `edge-sdk sync`, or keep `edge-sdk sync --follow` running.",
    "patch-encoder": "Give it with `edge-sdk configure --patch-encoder FILE`.",
    "picture-cap": "`edge-sdk configure --picture-cap-mb` raises the cap.",
    "size-download": "Add --size 224 to download them.",
    "stay-or-force": "To do without them, run `edge-sdk switch-encoder --force {file}`.",
    "suspended": "The operator can run `broker-server resume {lesson}`. Or else run "
    "`edge-sdk forget --lesson {lesson}`, and teach it afresh.",
    "too-many-files": "Run `edge-sdk sync --follow` beside it instead.",
    "two-labels": "If that was wrong, run `edge-sdk forget --example {example}`.",
    "unknown-ca": "It comes from an unknown CA; give that CA's certificate with --ca-file.",
}


def with_flags(message: object) -> str:
    """The text of a notice or an error, which may quote the errors that caused it."""
    text = str(message)
    for notice in _notices(message):
        if notice.kind in ADVICE and notice.advice:
            facts = {name: shlex.quote(value) for name, value in notice.facts.items()}
            text = text.replace(notice.advice, ADVICE[notice.kind].format(**facts))
    return text


def _notices(message: object) -> Iterator[Notice]:
    if isinstance(message, Notice):
        yield from message.parts or [message]
    elif isinstance(message, BaseException):
        for source in (*message.args, message.__cause__):
            yield from _notices(source)
