"""The checks of onnxruntime, the encoder and each provider."""

import platform
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from edge_sdk.encoder.metadata import EncoderInfo, read_info
from edge_sdk.encoder.providers import Provider, choose, requirements
from edge_sdk.encoder.runtime import LOW_GRAPH_SHARE, require_onnxruntime, start_session
from edge_sdk.errors import EncoderError, notice_of
from edge_sdk.tools.doctor.finding import Finding

_REPLACE_ENCODER = "Copy the encoder again, or make one with `edge-sdk fetch-encoder`."


def check_runtime(encoder: Path | None, *, cache_dir: Path | None = None) -> Iterator[Finding]:
    """Check onnxruntime, then the encoder, then each installed provider with that encoder."""
    wheels = _onnxruntime_wheels()
    if len(wheels) > 1:
        yield Finding(
            "wheels",
            "problem",
            f"{' and '.join(wheels)} have overwritten each other's files.",
            _reinstall(wheels),
            {"wheels": wheels},
        )
    try:
        version = require_onnxruntime()
    except EncoderError as error:
        repair = _reinstall(wheels)
        if "onnxruntime-gpu" in wheels:
            repair = f"{requirements('cuda')}\nIf those are there: {repair}"
        yield Finding("onnxruntime", "problem", f"It does not load: {error.__cause__}.", repair)
        return
    yield Finding(
        "onnxruntime",
        "ok",
        f"{version}, with Python {platform.python_version()} on {platform.machine()}.",
        details={"version": version, "wheels": wheels},
    )

    finding, info = _check_encoder(encoder)
    yield finding
    yield from _check_providers(encoder, info, cache_dir)


def _onnxruntime_wheels() -> list[str]:
    """The distributions that own `onnxruntime/` in the first place that Python finds it."""
    owners = defaultdict(set)
    for distribution in distributions():
        if "\nonnxruntime/__init__.py," in "\n" + (distribution.read_text("RECORD") or ""):
            owners[str(distribution.locate_file(""))].add(distribution.name.replace("_", "-"))
    return sorted(next(iter(owners.values()), ()))


def _reinstall(wheels: list[str]) -> str:
    # The plain wheel arrives as our dependency; any other was somebody's choice.
    wanted = max(wheels, key=lambda wheel: wheel != "onnxruntime", default="onnxruntime")
    removal = f"pip uninstall -y {' '.join(wheels)} && " if wheels else ""
    return f"{removal}pip install {wanted}"


def _check_encoder(encoder: Path | None) -> tuple[Finding, EncoderInfo | None]:
    if encoder is None:
        summary = "This home has none yet, so the providers cannot be tried."
        return Finding(
            "encoder", "warning", summary, "Teach a class, or pass --encoder FILE."
        ), None
    try:
        info = read_info(encoder)
    except EncoderError as error:
        return Finding("encoder", "problem", notice_of(error), _REPLACE_ENCODER), None
    summary = f"{info.name}, {info.precision}, {info.preprocessing.size} px, space {info.space}."
    details = {"path": str(encoder), "space": info.space, "precision": info.precision}
    return Finding("encoder", "ok", summary, details=details), info


def _check_providers(
    encoder: Path | None, info: EncoderInfo | None, cache_dir: Path | None
) -> Iterator[Finding]:
    from edge_sdk.encoder.discovery import installed_providers, load_plugins

    for name, problem in load_plugins()[1].items():
        summary = f"{name} cannot be used: {problem}."
        yield Finding("provider", "warning", summary, requirements(name), {"provider": name})
    chosen = False
    for provider in choose("auto", installed_providers({})):
        details: dict[str, object] = {"provider": provider.name, "hardware": provider.hardware}
        if encoder is None or info is None:
            yield Finding("provider", "ok", f"{provider} is installed.", details=details)
            continue
        try:
            share, cosine = _try(encoder, info, provider, cache_dir)
        except EncoderError as error:
            yield Finding(
                "provider",
                "problem" if provider.name == "cpu" else "warning",
                f"{provider} does not work: {error}.",
                requirements(provider.name) or _REPLACE_ENCODER,
                details | {"works": False},
            )
            continue
        part = "some" if share is None else f"{share:.0%}"
        summary = (
            f"{provider} takes {part} of the graph and passes the probe (cosine {cosine:.4f})."
        )
        if not chosen:
            summary += ' "auto" picks it.'
        details.update(works=True, graph_share=share, probe_cosine=cosine, chosen=not chosen)
        chosen = True
        if share is None or share >= LOW_GRAPH_SHARE:
            yield Finding("provider", "ok", summary, details=details)
        else:
            repair = "--provider cpu may be faster. An NPU needs a copy from `exporter quantize`."
            yield Finding("provider", "warning", summary, repair, details)


def _try(
    encoder: Path, info: EncoderInfo, provider: Provider, cache_dir: Path | None
) -> tuple[float | None, float]:
    """Keeps the figures and drops the session, so that only one is in memory at a time."""
    session = start_session(encoder, info, provider, threads=None, cache_dir=cache_dir)
    return session.graph_share, session.probe_cosine
