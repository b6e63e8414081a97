"""Which providers are installed: built into the onnxruntime wheel, or beside it as plugins."""

import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module

from edge_sdk.base.extras import is_installed
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.encoder.providers import PLUGIN_MODULES, Provider, short_name, usual_hardware

logger = logging.getLogger(__name__)

_registering = threading.Lock()


def installed_providers(options: Mapping[str, str]) -> list[Provider]:
    """All that may be worth a try, each holding the user's `options`."""
    plugins, _ = load_plugins()
    from_plugins = {provider.onnxruntime_name for provider in plugins}
    providers = [
        provider
        for name in ort.get_available_providers()
        if name not in from_plugins
        for provider in _built_in(name)
    ]
    configured: list[Provider] = []
    for provider in (*plugins, *providers):
        if (each := _with_options(provider, options)) and each not in configured:
            configured.append(each)
    return configured


def load_plugins() -> tuple[list[Provider], dict[str, str]]:
    """The plugins' providers and, by name, why an installed plugin offers none."""
    with _registering:
        return _register_plugins()


@cache  # onnxruntime lets a process register a plugin once.
def _register_plugins() -> tuple[list[Provider], dict[str, str]]:
    providers, problems = [], {}
    for name, module in PLUGIN_MODULES.items():
        if not is_installed(module):
            continue
        try:
            found = _plugin(module)
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            problems[name] = f"its plugin does not load into onnxruntime {ort.__version__}: {error}"
            logger.warning("Cannot use %s: %s", name, problems[name])
        else:
            providers += found
            if not found:
                problems[name] = "its plugin finds no device on this machine"
    return providers, problems


def _plugin(module: str) -> list[Provider]:
    plugin = import_module(module)
    name = plugin.get_ep_name()
    if not any(device.ep_name == name for device in ort.get_ep_devices()):  # The app's own doing.
        ort.register_execution_provider_library(name, plugin.get_library_path())
    offered = [
        Provider(
            onnxruntime_name=name,
            hardware=device.device.type.name.lower(),
            plugin_device=device,
            plugin_version=device.ep_metadata.get("version", ""),
        )
        for device in ort.get_ep_devices()
        if device.ep_name == name
    ]
    if short_name(name) == "qnn" and offered:
        # It is the backend library that selects the NPU, whichever device stands for it.
        best = max(offered, key=lambda provider: provider.hardware == "npu")
        return [replace(best, hardware="npu", options={"backend_path": plugin.get_qnn_htp_path()})]
    return offered


def _built_in(name: str) -> Iterator[Provider]:
    provider = Provider(onnxruntime_name=name, hardware=usual_hardware(short_name(name)))
    if provider.name == "openvino":
        for device in _openvino_devices():
            yield replace(provider, hardware=device.lower(), options={"device_type": device})
    elif provider.name == "qnn":
        library = "QnnHtp.dll" if sys.platform == "win32" else "libQnnHtp.so"
        yield replace(provider, options={"backend_path": library})
    else:
        yield provider


def _openvino_devices() -> list[str]:
    """Asking for a device that is not there would print errors at every start."""
    try:
        ids = ort.capi._pybind_state.get_available_openvino_device_ids()
    except Exception:  # A library is missing. Starting on the CPU will say which.
        return ["CPU"]
    return [kind for kind in ("NPU", "GPU", "CPU") if any(each.startswith(kind) for each in ids)]


def _with_options(provider: Provider, options: Mapping[str, str]) -> Provider | None:
    """Options can move a provider to other hardware; None if they rule this device out."""
    ours, hardware = dict(provider.options), provider.hardware
    if provider.name == "openvino" and "device_type" in options:
        hardware = _hardware_named(options["device_type"].partition(".")[0])
        if provider.plugin_device is not None and hardware not in (None, provider.hardware):
            return None
    if provider.name == "qnn" and {"backend_type", "backend_path"} & options.keys():
        ours = {}
        backend = options.get("backend_type") or options.get("backend_path", "")
        hardware = "npu" if "htp" in backend.lower() else _hardware_named(backend)
    return replace(provider, hardware=hardware, options=ours | dict(options))


def _hardware_named(text: str) -> str | None:
    return text.lower() if text.lower() in ("cpu", "gpu", "npu") else None
