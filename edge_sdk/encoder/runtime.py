"""An encoder at work: images in, vectors out."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.engines import discard_engine, engine_folder
from edge_sdk.encoder.metadata import MAX_MAGNITUDE, EncoderInfo, read_info
from edge_sdk.encoder.preprocess import prepare, prepare_pixels
from edge_sdk.encoder.providers import (
    PREFERENCE,
    Provider,
    choose,
    compiles_engines,
    requirements,
    short_name,
)
from edge_sdk.errors import EncoderError, ImageError, InputError
from edge_sdk.images.kept import KEPT_SIDE, SMALL_KEPT_SIDE
from edge_sdk.images.loading import ImageInput, Region, blaming, open_picture, view_pixels
from edge_sdk.images.views import Picture

if TYPE_CHECKING:
    from edge_sdk.encoder.session import Session

logger = logging.getLogger(__name__)

MAX_THREADS = 1024
LOW_GRAPH_SHARE = 0.5


class Encoder:
    """Thread-safe. Make one with `Encoder.open`."""

    def __init__(self, info: EncoderInfo, session: "Session") -> None:
        self.info = info
        self.provider = session.provider.name
        self._session = session

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        provider: str = "auto",
        provider_options: Mapping[str, object] | None = None,
        threads: int | None = None,
        cache_dir: Path | None = None,
        patches: bool | None = False,
    ) -> "Encoder":
        """Start on the best provider that honours `provider` and passes the encoder's probe.

        Only "auto" ever falls back to the CPU. Raises `EncoderError` with each provider's reason.
        """
        if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MAX_THREADS):
            raise InputError(f"threads is {threads!r}; give a whole number, 1 to {MAX_THREADS}.")
        path, request = Path(path), short_name(provider)
        info = read_info(path, patches=patches)
        failures: dict[str, EncoderError] = {}
        for candidate in candidates(request, provider_options or {}):
            try:
                session = start_session(path, info, candidate, threads=threads, cache_dir=cache_dir)
            except EncoderError as error:
                failures[str(candidate)] = error
                continue
            for name, failure in failures.items():
                logger.warning("Using %s, since %s failed: %s.", candidate, name, failure)
            if (share := session.graph_share) is not None and share < LOW_GRAPH_SHARE:
                logger.warning(
                    "%s takes only %.0f%% of the graph; the CPU runs the rest.",
                    candidate,
                    share * 100,
                )
            return cls(info, session)
        reasons = "".join(f"\n  {name}: {failure}." for name, failure in failures.items())
        advice = "The file may be damaged." if "cpu" in failures else requirements(request)
        raise EncoderError(
            f"The encoder {path} does not run with provider '{request}'.{reasons}\n{advice}".strip()
        ) from failures.popitem()[1]

    def load(self, image: ImageInput, *, region: Region | None = None) -> Picture:
        """Decode an image just large enough for this encoder and for `shrink_to_keep`."""
        min_side = max(self.info.preprocessing.min_side, KEPT_SIDE)
        return open_picture(image, min_side=min_side, region=region)

    def embed(self, image: ImageInput, *, region: Region | None = None) -> Floats:
        """The vector, of shape (dimensions,), finite and in float16's range, or `ImageError`."""
        if isinstance(image, np.ndarray):
            pixels = view_pixels(image, region)
            with blaming(image):
                return self._embed_tensor(prepare_pixels(pixels, self.info.preprocessing))
        min_side = max(self.info.preprocessing.min_side, SMALL_KEPT_SIDE)
        picture = open_picture(image, min_side=min_side, region=region)
        with blaming(image):
            tensor = prepare(picture, self.info.preprocessing)
            del picture  # The network may need its room.
            return self._embed_tensor(tensor)

    def embed_picture(self, picture: Picture) -> Floats:
        """As `embed`, for a picture that `load` gave."""
        return self._embed_tensor(prepare(picture, self.info.preprocessing))

    def run(self, tensor: Floats) -> Floats:
        """The graph's output for a prepared picture, flat and finite."""
        try:
            vector = self._session.run(tensor)
        except EncoderError as error:
            raise EncoderError(f"The encoder failed on {self.provider}: {error}.") from error
        if not np.isfinite(vector).all():
            raise ImageError("the encoder's vector for it holds NaN or infinity.")
        return vector

    def _embed_tensor(self, tensor: Floats) -> Floats:
        vector = self.run(tensor)
        if self.info.normalised:
            length = np.linalg.norm(vector.astype(np.float64))
            if length == 0:
                raise ImageError("the encoder's vector for it is zero, which has no direction.")
            return np.asarray(vector / length, np.float32)
        if np.abs(vector).max() > MAX_MAGNITUDE:
            raise ImageError("the encoder's vector for it is too large for float16.")
        return vector


def require_onnxruntime() -> str:
    """Import onnxruntime, which is slow and can be broken, and return its version."""
    try:
        from edge_sdk.encoder.onnxruntime_api import ort

        return str(ort.__version__)
    except (ImportError, AttributeError, OSError) as error:
        raise EncoderError(
            f"onnxruntime does not load: {error}. `edge-sdk doctor` says how to repair it."
        ) from error


def start_session(
    path: Path,
    info: EncoderInfo,
    provider: Provider,
    *,
    threads: int | None,
    cache_dir: Path | None,
) -> "Session":
    """Start on this one provider, through its engine cache if it has one."""
    version = require_onnxruntime()
    from edge_sdk.encoder.session import Session

    while True:
        cache = None
        if cache_dir is not None and compiles_engines(provider):
            cache = engine_folder(cache_dir, path, provider, version)
        was_cached = cache is not None and any(cache.iterdir())
        try:
            return Session(path, info, provider, threads=threads, cache=cache)
        except EncoderError:
            if cache is None:
                raise
            # A power cut or a new driver can spoil an engine, so compile it afresh, once.
            discard_engine(cache)
            if not was_cached or cache.exists():
                raise


def candidates(request: str, options: Mapping[str, object]) -> list[Provider]:
    """The installed providers that honour `request`, best first, or `EncoderError`."""
    request = short_name(request)
    require_onnxruntime()
    from edge_sdk.encoder.discovery import installed_providers, load_plugins

    installed = installed_providers({key: str(value) for key, value in options.items()})
    if chosen := choose(request, installed):
        return chosen
    usable = ", ".join(map(str, choose("auto", installed)))
    if not (needs := requirements(request)):
        raise EncoderError(
            f"There is no provider '{request}'. Choose auto, gpu, npu, or one of "
            f"{', '.join(PREFERENCE)}. Installed: {usable}."
        )
    problem = load_plugins()[1].get(request)
    reason = f": {problem}" if problem else ""
    raise EncoderError(
        f"Provider '{request}' is not available{reason}. Installed: {usable}.\n{needs}"
    )
