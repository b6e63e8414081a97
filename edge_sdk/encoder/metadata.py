"""What an encoder file says about itself, as JSON under one key of ONNX's `metadata_props`."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, cast, get_args

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.background import Background
from edge_sdk.encoder.onnx_file import read_metadata_props
from edge_sdk.encoder.preprocess import Centring, Interpolation, Preprocessing
from edge_sdk.errors import EncoderError, FormatError, InputError, Notice
from edge_sdk.protocol.items.kinds import MAX_PATCH_DIMENSIONS
from edge_sdk.protocol.wire import MAX_DIMENSIONS, Fields

FORMAT_VERSION = 2
"""That of patch encoders. Any other encoder bears 1."""
METADATA_KEY = "edge_fewshot"
MIN_GRID, MAX_GRID = 4, 64

# Prototypes travel as float16.
MAX_MAGNITUDE = float(np.finfo(np.float16).max)

Precision = Literal["float32", "float16", "int8", "qdq"]
Target = Literal["qnn"]


@dataclass(frozen=True, kw_only=True)
class EncoderInfo:
    """The graph takes one float32 input of `preprocessing.shape` and gives (1, dimensions).

    A patch encoder's gives (grid * grid, dimensions), row by row.
    """

    name: str
    space: str
    """16 hex digits. Vectors compare only within a space; quantised copies share it."""
    dimensions: int
    normalised: bool
    """Whether the runtime scales the graph's output to unit length."""
    preprocessing: Preprocessing
    licence: str
    precision: Precision = "float32"
    target: Target | None = None
    """The accelerator that a quantised copy was made for."""
    probe: tuple[float, ...] = field(repr=False)
    """This very file's vector for `probe_picture()`, of unit length if `normalised`."""
    background: Background = field(default_factory=Background)
    grid: int | None = None
    """For a patch encoder, the patches along a side. Its probe is that of `probe_of_patches`."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{16}", self.space):
            raise InputError(f"The space is {self.space!r}, not 16 hex digits.")
        if not 1 <= self.dimensions <= MAX_DIMENSIONS:
            raise InputError(
                f"The vectors have {self.dimensions:,} dimensions; "
                f"1 to {MAX_DIMENSIONS:,} are possible."
            )
        if self.grid is not None and not (
            MIN_GRID <= self.grid <= MAX_GRID and self.dimensions <= MAX_PATCH_DIMENSIONS
        ):
            raise InputError(
                f"It gives {self.grid} x {self.grid} patches of {self.dimensions:,} dimensions. "
                f"{MIN_GRID} to {MAX_GRID} a side, of up to {MAX_PATCH_DIMENSIONS:,}, are possible."
            )
        if self.precision not in get_args(Precision):
            raise InputError(f"The precision {self.precision!r} is unknown.")
        if self.target not in (None, *get_args(Target)):
            raise InputError(f"The target {self.target!r} is unknown.")
        if len(self.probe) != self.dimensions:
            raise InputError(f"The probe has {len(self.probe)} numbers, not {self.dimensions}.")
        if not any(self.probe) or not all(abs(value) <= MAX_MAGNITUDE for value in self.probe):
            raise InputError("The probe's vector is zero, not finite or too large for float16.")

    def to_metadata(self) -> dict[str, str]:
        """The entries to put in the model's `metadata_props`."""
        # Six digits are far finer than any comparison made with the probe.
        probe = [float(f"{value:.6g}") for value in self.probe]
        record = {"format": FORMAT_VERSION if self.grid else 1, **asdict(self)}
        if not self.grid:
            del record["grid"]
        record.update(probe=probe, background=self.background.fields())
        return {METADATA_KEY: json.dumps(record, separators=(",", ":"))}

    @classmethod
    def from_metadata(cls, props: Mapping[str, str]) -> "EncoderInfo":
        """Raises `FormatError`. Fields that this release does not know are ignored."""
        if METADATA_KEY not in props:
            raise FormatError("It has no encoder metadata. Make encoders with `exporter build`.")
        try:
            fields = Fields(json.loads(props[METADATA_KEY]), "metadata")
        except (ValueError, RecursionError) as error:
            raise FormatError("The metadata is not valid JSON.") from error
        if not 1 <= (version := fields.get("format", int)) <= FORMAT_VERSION:
            raise FormatError(
                f"It has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade edge-fewshot."
            )
        try:
            info = cls(
                name=fields.get("name", str),
                space=fields.get("space", str),
                dimensions=fields.get("dimensions", int),
                normalised=fields.get("normalised", bool),
                preprocessing=_read_preprocessing(fields.child("preprocessing")),
                licence=fields.get("licence", str),
                precision=cast(Precision, fields.get("precision", str)),
                target=cast(Target, fields.get("target", str)) if "target" in fields else None,
                probe=_read_numbers(fields, "probe"),
                grid=fields.get("grid", int) if version > 1 else None,
            )
        except InputError as error:
            raise FormatError(str(error)) from error
        if "background" not in fields:
            return info
        background = Background.read(fields.child("background"), dimensions=info.dimensions)
        return replace(info, background=background)


def read_info(path: Path, *, patches: bool | None = False) -> EncoderInfo:
    """Describe an encoder without loading its weights. Raises `EncoderError`.

    `patches` says whether it must be a patch encoder; with None it may be either.
    """
    try:
        info = EncoderInfo.from_metadata(read_metadata_props(path))
    except OSError as error:
        raise EncoderError(f"Cannot read the encoder {path}: {error.strerror}.") from error
    except FormatError as error:
        raise EncoderError(f"{path} is not a usable encoder. {error}") from error
    if patches is False and info.grid:
        cause = f"{path} is a patch encoder, which finds objects and cannot name them."
        raise EncoderError(Notice("patch-encoder", cause, "Give it to `switch_patch_encoder`."))
    if patches and not info.grid:
        cause = f"{path} gives one vector for a picture, and so is no patch encoder."
        advice = "`edge-sdk fetch-encoder` and `exporter build` can make one."
        raise EncoderError(Notice("no-patch-encoder", cause, advice))
    return info


def probe_of_patches(patches: Floats, grid: int) -> Floats:
    """The mean along the diagonal, which a grid in another order would not give."""
    return np.asarray(patches.reshape(grid * grid, -1)[:: grid + 1].mean(axis=0))


def _read_preprocessing(fields: Fields) -> Preprocessing:
    return Preprocessing(
        size=fields.get("size", int),
        resize=fields.get("resize", int),
        squash=fields.get("squash", bool),
        interpolation=cast(Interpolation, fields.get("interpolation", str)),
        centring=cast(Centring, fields.get("centring", str)),
        mean=_read_numbers(fields, "mean"),
        std=_read_numbers(fields, "std"),
        grey=fields.get("grey", bool),
    )


def _read_numbers(fields: Fields, name: str) -> tuple[float, ...]:
    numbers = fields.get(name, list)
    if not all(type(each) in (int, float) and abs(each) <= MAX_MAGNITUDE for each in numbers):
        raise fields.wrong(name, "holds something other than numbers in float16's range")
    return tuple(map(float, numbers))
