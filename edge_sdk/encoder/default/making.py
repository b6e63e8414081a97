"""The default encoder, DINOv2-small, made without torch from its published checkpoint."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import safe_open

from edge_sdk.base.files import has_hash, replacing
from edge_sdk.base.homes import user_folder
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.default.catalogue import (
    DEFAULT_SIZE,
    DefaultPrecision,
    check_size,
    default_info,
    default_patch_info,
    loudness,
)
from edge_sdk.encoder.default.dinov2 import Checkpoint
from edge_sdk.encoder.default.graph import write_graph
from edge_sdk.errors import EncoderError, Notice

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CHECKPOINT_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
CHECKPOINT_BYTES = 88_249_960
FILE_BYTES = {"float32": 88_000_000, "int8": 25_000_000}
"""At most, at any size."""
_CHECKPOINT_NAME = f"dinov2-small-{CHECKPOINT_SHA256[:16]}.safetensors"


def fetch_default(
    output: Path,
    *,
    size: int = DEFAULT_SIZE,
    precision: DefaultPrecision = "float32",
    progress: Progress = no_progress,
) -> None:
    """Write the default encoder. Only a user's first call downloads. Raises `EncoderError`."""
    check_size(size)
    with checkpoint_file(output.parent, size, progress) as checkpoint:
        write_default(checkpoint, output, size, precision)


def fetch_patch_encoder(output: Path, precision: DefaultPrecision, progress: Progress) -> None:
    with checkpoint_file(output.parent, None, progress) as checkpoint:
        write_default(checkpoint, output, None, precision)


def write_default(
    checkpoint: Path, output: Path, size: int | None, precision: DefaultPrecision
) -> None:
    """Without a size, the patch encoder. The bytes are the same on every machine."""
    info = default_info(size, precision) if size else default_patch_info(precision)
    side, evening = info.preprocessing.size, loudness() if precision == "int8" else None
    with (
        safe_open(checkpoint, "numpy") as tensors,
        replacing(output, private=False) as scratch,
        scratch.open("wb") as file,
    ):
        weights = Checkpoint(tensors.keys(), tensors.get_tensor)
        write_graph(file, weights, side, info.to_metadata(), evening, patches=not size)


def cached_checkpoint() -> Path | None:
    """The checkpoint, if this user has it whole."""
    file = (cache := user_folder("cache")) and cache / _CHECKPOINT_NAME
    return file if file and has_hash(file, CHECKPOINT_SHA256) else None


@contextmanager
def checkpoint_file(otherwise_in: Path, size: int | None, progress: Progress) -> Iterator[Path]:
    """Download it if need be. If that fails, the advice is for `size`, or else for patches."""
    with _download_folder(otherwise_in=otherwise_in) as folder:
        yield _fetch_checkpoint(folder, size, progress)


def _fetch_checkpoint(folder: Path, size: int | None, progress: Progress) -> Path:
    from edge_sdk.encoder.default.fetching import (  # urllib is slow to import.
        DownloadError,
        download,
    )

    endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or "https://huggingface.co"
    checkpoint = folder / _CHECKPOINT_NAME
    try:
        download(
            f"{endpoint}/{REPOSITORY}/resolve/{REVISION}/model.safetensors",
            checkpoint,
            sha256=CHECKPOINT_SHA256,
            length=CHECKPOINT_BYTES,
            progress=lambda done: progress("Downloading the encoder", done, CHECKPOINT_BYTES),
        )
    except DownloadError as error:
        cause = f"The default encoder needs one download of 88 MB. {error}\n"
        advice = (
            "Try again with a network, or set HF_ENDPOINT to a mirror. Or run `edge-sdk "
            "fetch-encoder` for {} on another machine, and {}."
        ).format
        if size:
            step = advice(f"{size} px", "open the home with that file")
            raise EncoderError(Notice("no-download", cause, step, size=str(size))) from error
        step = advice("patches", "give that file to `switch_patch_encoder`")
        raise EncoderError(Notice("no-patch-download", cause, step)) from error
    return checkpoint


@contextmanager
def _download_folder(*, otherwise_in: Path) -> Iterator[Path]:
    """The user's cache, unless it cannot be written, as on a read-only root file system."""
    if cache := user_folder("cache"):
        with suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
    if cache and os.path.isdir(cache) and os.access(cache, os.W_OK):  # noqa: PTH112
        yield cache
    else:
        otherwise_in.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=otherwise_in) as folder:
            yield Path(folder)
