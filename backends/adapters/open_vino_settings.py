"""An OpenVINO target's `settings` (a device and its properties), and the precisions a compiled model uses."""

from __future__ import annotations

from typing import Any

from .. import no_telemetry  # noqa: F401
from ..errors import Refused, Unavailable
from ..settings import require_known

import openvino  # isort: skip

RELEASE = f"OpenVINO {openvino.__version__.partition('-')[0]}"
OF_THE_CORE = ("CACHE_DIR", "CACHE_MODE", "ENABLE_MMAP")
ACCELERATORS = ("GPU", "NPU")
DISPATCHERS = ("AUTO", "HETERO", "MULTI", "BATCH")
# Coarsest first.
_PRECISIONS = {"u4": "int4", "i4": "int4", "u8": "int8", "i8": "int8", "bf16": "bf16", "f16": "fp16", "f32": "fp32"}


def device_and_properties(core: Any, threads: int, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """For compile_model(). Raises Refused for a name that the device does not know."""
    properties = dict(settings)
    device = str(properties.pop("device", "CPU"))
    kind = device.partition(":")[0].partition(".")[0]
    real = ["CPU"] if kind == "CPU" else [each.partition(".")[0] for each in core.available_devices]
    if kind not in (*real, *DISPATCHERS):
        error = Unavailable if kind in ACCELERATORS else Refused
        raise error(f"{RELEASE} has no device {device} here; it has {', '.join(real)}")
    asked = [kind, *real] if kind in DISPATCHERS else [kind]
    supported = (core.get_property(each, "SUPPORTED_PROPERTIES") for each in asked)
    known = {name for each in supported for name, access in each.items() if "W" in access}
    require_known(properties, {*known, *OF_THE_CORE, "device"}, f"{RELEASE} on {device}")
    return device, ({"INFERENCE_NUM_THREADS": threads} if kind == "CPU" else {}) | properties


def devices_of(compiled: Any) -> str:
    return " and ".join(each.strip("()").lower() for each in _property(compiled, "EXECUTION_DEVICES") or ["CPU"])


def arithmetic_of(model: Any, compiled: Any) -> dict[str, str]:
    """`Adapter.arithmetic` for a compiled model. Every model has these properties; only those in use count."""
    arithmetic = {"compute": _precision(compiled, "INFERENCE_PRECISION_HINT")}
    layers = {op.get_rt_info()["layerType"].astype(str) for op in compiled.get_runtime_model().get_ops()}
    if model.get_sinks() and layers & {"ScaledDotProductAttention", "scaled_dot_product_attention"}:
        # Only attention that is fused with a cache inside the graph keeps it in a precision of its own.
        halves = [_precision(compiled, f"{half}_CACHE_PRECISION") for half in ("KEY", "VALUE")]
        arithmetic["cache"] = coarsest(halves) or _precision(compiled, "KV_CACHE_PRECISION")
    if _property(compiled, "DYNAMIC_QUANTIZATION_GROUP_SIZE") and _has_integer_weights(model):
        arithmetic["activations"] = "int8"
    return {part: precision for part, precision in arithmetic.items() if precision}


def coarsest(precisions: list[str]) -> str:
    return next((each for each in _PRECISIONS.values() if each in precisions), "")


def _has_integer_weights(model: Any) -> bool:
    constants = (op for op in model.get_ops() if op.get_type_name() == "Constant" and len(op.get_output_shape(0)) > 1)
    return any(_PRECISIONS.get(op.get_element_type().get_type_name(), "").startswith("int") for op in constants)


def _precision(compiled: Any, name: str) -> str:
    """The precision that a property names, or "" if none. In ACCURACY mode, the file's own precision applies."""
    kind = _property(compiled, name)
    return _PRECISIONS.get(kind.get_type_name(), "") if kind is not None else ""


def _property(compiled: Any, name: str) -> Any:
    """A compiled model's property, or None if the release or the device lacks it."""
    return compiled.get_property(name) if name in compiled.get_property("SUPPORTED_PROPERTIES") else None
