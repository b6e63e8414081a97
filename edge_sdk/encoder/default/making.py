"""The default encoder, DINOv2-small, made without torch from its published checkpoint.

The package ships its graphs without their weights, as `exporter default-graphs` writes them.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path
from safetensors import safe_open

from edge_sdk.base.files import replacing
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.default.dinov2 import fold_weights
from edge_sdk.encoder.default.weightless import fill_graph
from edge_sdk.encoder.metadata import read_info
from edge_sdk.errors import EncoderError, InputError, Notice

SIZES = (112, 168, 224)
DEFAULT_SIZE = 168

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CHECKPOINT_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
CHECKPOINT_BYTES = 88_249_960

GRAPHS = Path(__file__).with_name("graphs")


def fetch_default(
    output: Path, *, size: int = DEFAULT_SIZE, progress: Progress = no_progress
) -> None:
    """Write the default encoder. Only a user's first call downloads. Raises `EncoderError`."""
    if size not in SIZES:
        raise InputError(f"The default encoder has the sizes {SIZES}, not {size!r}.")
    graph = (GRAPHS / graph_name(size)).read_bytes()
    with _download_folder(otherwise_in=output.parent) as folder:
        file = _fetch_checkpoint(folder, size, progress)
        with safe_open(file, "numpy") as checkpoint, replacing(output, private=False) as scratch:
            fill_graph(graph, fold_weights(checkpoint.keys(), checkpoint.get_tensor, size), scratch)


def default_size_of(space: str) -> int | None:
    """The size at which the default encoder has this space, if it does at any."""
    return next(
        (size for size in SIZES if read_info(GRAPHS / graph_name(size)).space == space), None
    )


def graph_name(size: int) -> str:
    return f"dinov2-small-{size}.graph"


def _fetch_checkpoint(folder: Path, size: int, progress: Progress) -> Path:
    from edge_sdk.encoder.default.fetching import (  # urllib is slow to import.
        DownloadError,
        download,
    )

    endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or "https://huggingface.co"
    checkpoint = folder / f"dinov2-small-{CHECKPOINT_SHA256[:16]}.safetensors"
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
            f"fetch-encoder` for {size} px on another machine, and open the home with that file."
        )
        raise EncoderError(Notice("no-download", cause, advice, size=str(size))) from error
    return checkpoint


@contextmanager
def _download_folder(*, otherwise_in: Path) -> Iterator[Path]:
    """The user's cache, unless it cannot be written, as on a read-only root file system."""
    cache = user_cache_path("edge-fewshot", appauthor=False)
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if cache.is_dir() and os.access(cache, os.W_OK):
        yield cache
    else:
        otherwise_in.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=otherwise_in) as folder:
            yield Path(folder)
