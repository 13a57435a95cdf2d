"""The columns of the table: where a masking graph is built, and where it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError
from .cases import CLAMPED, MaskCase

FORCED_FP16 = "tflite-arm:forced-fp16"
LOWEST_FP16 = -65504.0


@dataclass(frozen=True)
class Converter:
    environment: str
    module: str  # in backends/masks
    suffix: str


@dataclass(frozen=True)
class MaskTarget:
    backend: str
    environment: str
    module: str  # in backends/masks
    precisions: tuple[str, ...]
    converter: Converter | None = None
    force_fp16: bool = False  # XNNPACK computes an fp32 file in fp16, as on a phone

    @property
    def runtime(self) -> str | None:
        return self.environment if self.converter is _TO_TFLITE else None

    @property
    def name(self) -> str:
        if self.force_fp16:
            return FORCED_FP16
        return f"{self.backend}:{self.runtime}" if self.runtime else self.backend

    def has(self, case: MaskCase) -> bool:
        """Whether the combination exists at all."""
        if case.precision not in self.precisions or (case.fill == CLAMPED and not self.runtime):
            return False
        if case.processors and self.force_fp16:  # it takes no graph with control flow
            return False
        if case.processors and not self.runtime:  # transformers' TF processors compute in fp32 only
            return self.backend == "tensorflow" and case.precision == "fp32"
        return True

    def recipe(self, case: MaskCase) -> dict[str, Any]:
        return case.recipe | ({"precision": "fp32", "lowest": LOWEST_FP16} if self.force_fp16 else {})


_TO_ONNX = Converter("onnx-export", "with_torch", ".onnx")
_TO_TFLITE = Converter("tensorflow", "with_tensorflow", ".tflite")
_EAGER, _CONVERTED = ("fp32", "fp16", "bf16"), ("fp32", "fp16", "int8")

TARGETS = (
    MaskTarget("torch-cpu", "torch", "with_torch", _EAGER),
    MaskTarget("tensorflow", "tensorflow", "with_tensorflow", _EAGER),
    MaskTarget("onnxruntime", "onnxruntime", "on_onnxruntime", _CONVERTED, _TO_ONNX),
    MaskTarget("tflite-x86", "litert", "on_tflite", _CONVERTED, _TO_TFLITE),
    MaskTarget("tflite-x86", "tflite-runtime", "on_tflite", _CONVERTED, _TO_TFLITE),
    MaskTarget("tflite-arm", "litert", "on_tflite", _CONVERTED, _TO_TFLITE),
    MaskTarget("tflite-arm", "tflite-runtime", "on_tflite", _CONVERTED, _TO_TFLITE),
    MaskTarget("tflite-arm", "litert", "on_tflite", ("fp16",), _TO_TFLITE, force_fp16=True),
)


def select_targets(names: Sequence[str]) -> list[MaskTarget]:
    """A backend's name stands for all of its columns. No names stand for all."""
    for name in names:
        if not any(name in (target.name, target.backend) for target in TARGETS):
            raise UsageError(f"no target {name!r}; choose from {', '.join(target.name for target in TARGETS)}")
    return [target for target in TARGETS if not names or {target.name, target.backend} & set(names)]
