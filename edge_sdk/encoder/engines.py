"""Where providers keep the engines that they compile."""

import hashlib
import json
import logging
import platform
import shutil
from pathlib import Path
from urllib.parse import quote

from edge_sdk.base.files import is_plain, sha256_of
from edge_sdk.base.homes import user_folder
from edge_sdk.encoder.providers import Provider

logger = logging.getLogger(__name__)

MAX_ENGINES = 4


def engine_folder(
    cache_dir: Path, model: Path, provider: Provider, runtime_version: str
) -> Path | None:
    """A folder for this very model, runtime and settings; None if it cannot be written.

    Providers key their own caches by path or by structure, and have served one model's engine
    for another (microsoft/onnxruntime#6455). The folders used longest ago are removed.
    """
    identity = [
        sha256_of(model),
        runtime_version,
        provider.plugin_version,
        provider.hardware,
        sorted(provider.options.items()),
        platform.machine(),
    ]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    # Core ML reads the path as a URL, and a home on macOS is in "Application Support".
    places = [one for one in (cache_dir.absolute(), user_folder("cache")) if one and is_plain(one)]
    if provider.name == "coreml":
        places = [place for place in places if quote(str(place)) == str(place)]
    if not places:
        return None
    folder = places[0] / "engines" / f"{provider.name}-{key}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        others = [other for other in folder.parent.iterdir() if other != folder]
        others.sort(key=lambda other: other.stat().st_mtime, reverse=True)
    except OSError as error:
        logger.warning("Compiling without a cache, since %s: %s", folder, error.strerror)
        return None
    for stale in others[MAX_ENGINES - 1 :]:
        shutil.rmtree(stale, ignore_errors=True)
    return folder


def discard_engine(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
