"""An ONNX Runtime target's `settings`: session options, config entries, and providers with their options."""

from __future__ import annotations

import platform
from pathlib import Path
from typing import Any

import onnxruntime

from ..errors import Refused, under_test
from ..settings import attributes_of, divided, flattened, member_named

RELEASE = f"ONNX Runtime {onnxruntime.__version__}"
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
OF_THE_SESSION = ("providers", "provider_options", "disabled_optimizers")
FAST_MATH = "mlas.enable_gemm_fastmath_arm64_bfloat16"
_ON = ("1", "true")
# A provider's options that make it round fp32, coarsest first.
_ROUNDING = {"trt_int8_enable": "int8", "trt_bf16_enable": "bf16", "trt_fp16_enable": "fp16", "use_tf32": "tf32"}

Provider = tuple[str, dict[str, Any]]


class SessionSettings:
    """Raises Refused for a setting that this build would not act on."""

    def __init__(self, device: str, threads: int, settings: dict[str, Any]) -> None:
        own = {name: value for name, value in settings.items() if name in OF_THE_SESSION}
        rest = flattened({name: value for name, value in settings.items() if name not in own})
        attributes = attributes_of(onnxruntime.SessionOptions())
        named, entries, _ = divided(rest, RELEASE, attributes, _config_keys_among(list(rest)), OF_THE_SESSION)
        self._attributes = {"intra_op_num_threads": threads} | named
        self._entries = {key: str(int(each) if isinstance(each, bool) else each) for key, each in entries.items()}
        self.providers = _providers(own.get("providers", [PROVIDERS[device]]), own.get("provider_options", []))
        self.arguments = {name: value for name, value in own.items() if name == "disabled_optimizers"}
        if "providers" in own:
            available = onnxruntime.get_available_providers()
            if absent := [name for name, _ in self.providers if name not in available]:
                raise Refused(f"this build of {RELEASE} has no {', '.join(absent)}; it has {', '.join(available)}")

    def options(self) -> Any:
        """Fresh SessionOptions, since each session may change its own."""
        options = onnxruntime.SessionOptions()
        for name, value in self._attributes.items():
            kind = type(getattr(options, name))
            value = member_named(kind, value, name) if hasattr(kind, "__members__") else value
            with under_test():
                setattr(options, name, value)
        for key, value in self._entries.items():
            with under_test():
                options.add_session_config_entry(key, value)
        return options

    def arithmetic_of(self, session: Any) -> dict[str, str]:
        """`Adapter.arithmetic` for a session. Empty unless it computes in a lower precision than its file's."""
        for provider, options in session.get_provider_options().items():
            # Before there was a switch, CUDA's provider always allowed TF32.
            options = ({"use_tf32": "1"} if provider == PROVIDERS["cuda"] else {}) | options
            for option, precision in _ROUNDING.items():
                if options.get(option, "").lower() in _ON:
                    return {"compute": precision}
        on_arm = platform.machine() in ("aarch64", "arm64")
        fast = on_arm and self._entries.get(FAST_MATH) == "1" and " bf16" in Path("/proc/cpuinfo").read_text()
        return {"compute": "bf16"} if fast else {}


def _providers(listed: Any, options: Any) -> list[Provider]:
    """Pairs providers with options. `listed` has names or pairs; `options` is a list, or a table for the first."""
    options = options if isinstance(options, list) else [options]
    pairs: list[Any] = (
        [[each, {}] if isinstance(each, str) else each for each in listed] if isinstance(listed, list) else []
    )
    well_formed = all(isinstance(pair, list) and list(map(type, pair)) == [str, dict] for pair in pairs)
    if not (pairs and well_formed and len(options) <= len(pairs) and all(isinstance(each, dict) for each in options)):
        raise Refused("the setting providers must list providers' names, and provider_options a table for each")
    providers = []
    for at, (name, own) in enumerate(pairs):
        own = own | (options[at] if at < len(options) else {})
        if own and name == PROVIDERS["cpu"]:  # it would silently ignore them
            raise Refused(f"{name} has no option {', '.join(own)}")
        if str(own.get("device_id", 0)) != "0":
            raise Refused("the setting device_id must be 0; choose the card with CUDA_VISIBLE_DEVICES")
        providers.append((name, {key: int(each) if isinstance(each, bool) else each for key, each in own.items()}))
    return providers


def _config_keys_among(names: list[str]) -> list[str]:
    """The config keys that this build reads, found as strings in its libraries. Sessions silently accept any key."""
    sought, found = [name for name in names if "." in name], set[str]()
    for library in Path(onnxruntime.__file__).parent.glob("capi/*onnxruntime*.so*") if sought else ():
        if unseen := [name for name in sought if name not in found]:
            content = library.read_bytes()
            found.update(name for name in unseen if b"\0" + name.encode() + b"\0" in content)
    return sorted(found)
