"""An encoder that remembers its vectors on disk, so that benchmarks embed each file once."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from edge_sdk.base.arrays import Floats
from edge_sdk.base.files import replacing
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.loading import ImageInput, Region

_KEY_PIXELS = 8


class CachedEncoder:
    """Stands in for an `Encoder`, even inside a `Device`, for the files that `vectors` has seen."""

    def __init__(self, encoder: Encoder, cache: Path) -> None:
        self.info, self.provider = encoder.info, encoder.provider
        self._encoder = encoder
        self._file = cache / f"{self.info.space}-{self.info.precision}.npz"
        self._known: dict[bytes, Floats] = {}
        if self._file.exists():
            with np.load(self._file) as saved:
                self._known = dict(zip(map(bytes, saved["keys"]), saved["vectors"], strict=True))

    def vectors(self, paths: Sequence[Path], progress: Progress = no_progress) -> Floats:
        """One row a file. Whatever is new is embedded and saved."""
        keys = [_key(path) for path in paths]
        new = {key: path for key, path in zip(keys, paths, strict=True) if key not in self._known}
        for done, (key, path) in enumerate(new.items(), 1):
            self._known[key] = self._encoder.embed(path)
            progress("Embedding", done, len(new))
        if new:
            with replacing(self._file) as scratch:
                np.savez(
                    scratch,
                    keys=np.array([list(key) for key in self._known], np.uint8),
                    vectors=np.stack(list(self._known.values())),
                )
        return np.stack([self._known[key] for key in keys])

    def load(self, image: ImageInput, *, region: Region | None = None) -> Image.Image:
        """A token in place of the picture: its pixels spell the file's hash."""
        if region or not isinstance(image, str | os.PathLike):
            raise TypeError("Only the vectors of whole files are cached.")
        return Image.frombytes("RGB", (_KEY_PIXELS, 1), _key(Path(image)))

    def embed_picture(self, picture: Image.Image) -> Floats:
        return self._known[picture.tobytes()]

    def embed(self, image: ImageInput, *, region: Region | None = None) -> Floats:
        return self.embed_picture(self.load(image, region=region))


def _key(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()[: 3 * _KEY_PIXELS]
