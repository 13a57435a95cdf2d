"""Exported model files. Each is made in an environment of its own and cached by all that went into it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import environments
from ..environments.requirements import Pins
from ..environments.workers import Worker, code_digest
from ..errors import CannotMeasure
from ..families.checkpoints import Checkpoint
from ..support import cache, progress

FEWEST_SLOTS = 256
# The worker files that each exporter's output depends on.
_STEP_CODE = ("exporters/step_graph.py",)
CODE = {
    "to_onnx": ("exporters/to_onnx.py", *_STEP_CODE),
    "to_tflite": ("exporters/to_tflite.py", *_STEP_CODE),
    "quantize_onnx": ("exporters/quantize_onnx.py",),
    "quantize_tflite": ("exporters/quantize_tflite.py",),
    "to_safetensors": ("exporters/to_safetensors.py",),
    "whole_generate": ("exporters/whole_generate.py", "adapters/tensorflow_model.py"),
}


@dataclass(frozen=True)
class Artifact:
    folder: Path
    versions: dict[str, str]  # those that its exporters imported


class Exporter:
    """Exports one checkpoint under one set of pins. `before_export` lets the caller free memory first."""

    def __init__(self, checkpoint: Checkpoint, pins: Pins, before_export: Callable[[], None]) -> None:
        self._checkpoint, self._pins, self._before_export = checkpoint, pins, before_export
        self._model = {"family": checkpoint.family, "folder": checkpoint.folder}

    def onnx(self, precision: str, granularity: str) -> Artifact:
        exported = "fp16" if precision == "fp16" else "fp32"
        exporter = self._without("onnxruntime")  # only the quantiser imports it
        artifact = exporter._make("onnx-export", "to_onnx:export", "ONNX", **self._model, precision=exported)
        if precision != "int8":
            return artifact
        return self._make("onnx-export", "quantize_onnx:quantize", "int8 ONNX", artifact, **self._int8(granularity))

    def tflite_steps(self, slots: int, precision: str, granularity: str) -> Artifact:
        bucket = max(FEWEST_SLOTS, 1 << (slots - 1).bit_length())
        exporter = self._without("ai-edge-litert")  # the converter demands one release, whichever runs its files
        artifact = exporter._make("tflite-export", "to_tflite:export", "TFLite", **self._model, slots=bucket)
        return artifact if precision == "fp32" else self._quantised(artifact, precision, granularity)

    def tflite_generate(self, example: dict[str, Any], keep_inf: bool, precision: str, granularity: str) -> Artifact:
        """`example` gives the shapes and options to bake in."""
        if "features" in example:
            example = {**example, "features": np.zeros_like(example["features"])}
        environments.resolve("tensorflow", self._pins, {})  # a pin that it cannot take spares the work below
        settings = {"example": example, "keep_inf": keep_inf, "fp16": precision == "fp16"}
        model = {"folder": self._checkpoint.folder, "weights": self.plain_weights()}
        artifact = self._make("tensorflow", "whole_generate:export", "whole-generate TFLite", **model, **settings)
        return self._quantised(artifact, precision, granularity) if precision == "int8" else artifact

    def plain_weights(self) -> Path:
        """One safetensors file that NumPy can read, with every name in full."""
        from safetensors import safe_open

        if [path.name for path in self._checkpoint.weights] == ["model.safetensors"]:
            with safe_open(self._checkpoint.weights[0], "numpy") as file:
                names = file.keys()
                if all(name.startswith("model.") and file.get_slice(name).get_dtype() == "F32" for name in names):
                    return self._checkpoint.weights[0]
        unpinned = self._without(*self._pins)
        return (
            unpinned._make("reference", "to_safetensors:export", "safetensors", **self._model).folder
            / "model.safetensors"
        )

    def _without(self, *packages: str) -> "Exporter":
        pins = {package: pin for package, pin in self._pins.items() if package not in packages}
        return Exporter(self._checkpoint, pins, self._before_export)

    def _int8(self, granularity: str) -> dict[str, Any]:
        # A language model's last hidden state has a few huge features, and int8 there changes one token in three.
        return {"granularity": granularity, "spare_output_layer": self._checkpoint.family == "opt"}

    def _quantised(self, source: Artifact, precision: str, granularity: str) -> Artifact:
        # The quantiser shares an environment with the step exporter, but none of its modelling code.
        exporter = self._without("torch", "transformers", "ai-edge-litert")
        settings = {"precision": precision, **self._int8(granularity)}
        return exporter._make("tflite-export", "quantize_tflite:quantize", f"{precision} TFLite", source, **settings)

    def _make(
        self, environment: str, task: str, what: str, source: Artifact | None = None, /, **settings: Any
    ) -> Artifact:
        def export(out: Path) -> dict[str, Any]:
            self._before_export()
            arguments = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
            arguments |= {"out": str(out)} | ({"source": str(source.folder)} if source else {})
            ready = environments.ensure(environment, self._pins)
            with progress.bar(f"Exporting {self._checkpoint.name} to {what}"), Worker(ready) as worker:
                try:
                    return dict(worker.task(f"exporters.{task}", **arguments))
                except CannotMeasure as error:
                    raise CannotMeasure(f"the export to {what} failed: {error}") from error

        made_by = (environments.resolve(environment, self._pins, {}).key, task, code_digest(*CODE[task.split(":")[0]]))
        made_of = source.folder.name if source else self._checkpoint.digest
        values = {key: value for key, value in settings.items() if not isinstance(value, Path)}
        folder, versions = cache.folder("artifacts", cache.digest(made_by, made_of, values), export)
        return Artifact(folder, versions | (source.versions if source else {}))
