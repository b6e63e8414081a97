"""What is known of the default encoder at each size, without its weights.

`exporter default-catalogue` measures it. A device could not: it would not get the same bits.
"""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from safetensors import safe_open

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.background import Background
from edge_sdk.encoder.default.dinov2 import PATCH_SIDE
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.preprocess import Preprocessing
from edge_sdk.errors import InputError

SIZES = range(112, 448 + 1, PATCH_SIDE)
DEFAULT_SIZE, PATCHES_SIZE = 168, 448
FILE = Path(__file__).with_name("catalogue.safetensors")

DefaultPrecision = Literal["float32", "int8"]
PRECISIONS: tuple[DefaultPrecision, ...] = ("int8", "float32")


def check_size(size: object) -> None:
    if type(size) is not int or size not in SIZES:
        raise InputError(
            f"The default encoder's size is a multiple of {PATCH_SIDE} from {SIZES[0]} to "
            f"{SIZES[-1]}, such as 224, not {size!r}."
        )


def default_size_of(space: str) -> int | None:
    """The size at which the default encoder has this space, if it does at any."""
    return next((size for size, id_ in _spaces().items() if id_ == space), None)


def default_info(size: int, precision: DefaultPrecision = "float32") -> EncoderInfo:
    """An int8 copy has the float32 one's probe, which so shows that it keeps to the space."""
    check_size(size)
    probe = _array(f"{size}.probe")
    return EncoderInfo(
        name="dinov2-small",
        space=_spaces()[size],
        dimensions=len(probe),
        normalised=True,
        preprocessing=Preprocessing(
            size=size,
            resize=size * 8 // 7,
            centring="floor",
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
        ),
        licence="Apache-2.0",
        precision=precision,
        probe=tuple(probe.tolist()),
        background=Background(*(_array(f"{size}.{k}").tobytes() for k in ("blanks", "clutter"))),
    )


def default_patch_info(precision: DefaultPrecision = "float32") -> EncoderInfo:
    info, probe = default_info(PATCHES_SIZE, precision), _array("patches.probe")
    return replace(
        info,
        space=_metadata()["patches"],
        dimensions=len(probe),
        preprocessing=replace(info.preprocessing, resize=PATCHES_SIZE, squash=True),
        probe=tuple(probe.tolist()),
        background=Background(),
        grid=PATCHES_SIZE // PATCH_SIDE,
    )


def loudness() -> Floats:
    """See `graph.write_graph`."""
    return _array("loudness")


@cache
def _spaces() -> dict[int, str]:
    return dict(zip(SIZES, json.loads(_metadata()["spaces"]), strict=True))


@cache
def _metadata() -> dict[str, str]:
    with safe_open(FILE, "numpy") as catalogue:
        return dict(catalogue.metadata())


def _array(name: str) -> Floats:
    with safe_open(FILE, "numpy") as catalogue:
        array: Floats = catalogue.get_tensor(name)
    return array
