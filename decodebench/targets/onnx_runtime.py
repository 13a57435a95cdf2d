"""ONNX Runtime, over our export or a folder from optimum."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import Requirement

from ..errors import CannotMeasure
from ..families.inputs import Inputs, Segment
from ..plan import Pins
from .base import BACKENDS, Backend, Keys, Launch, Obstacle
from .converted import ConvertedKeys
from .exports import LOADER, Artifact, Export, Exporter

# Of the two, only the quantiser imports the runtime.
TO_ONNX = Export("to_onnx:export", "onnx-export", ("exporters/step_graph.py", LOADER), unpinned=("onnxruntime",))
QUANTIZE = Export("quantize_onnx:quantize", "onnx-export")
GPU_PROVIDERS = ("CUDAExecutionProvider", "TensorrtExecutionProvider")


class ProviderKeys(Keys):
    provider: Literal["cpu", "cuda"] = "cpu"


class OnnxKeys(ConvertedKeys, ProviderKeys):
    pass


@BACKENDS.register
class OnnxRuntime(Backend):
    name, rank = "onnxruntime", 40
    libraries = ("onnxruntime", "onnxruntime-gpu")
    variables = ("ORT_",)
    loop = "The NumPy decoder, over our export or an optimum folder"
    keys_type = OnnxKeys
    keys: OnnxKeys
    precisions = ("fp32", "fp16", "int8")
    by_default = exports = True

    @property
    def runtime(self) -> str:
        return "onnxruntime-cuda" if self.device == "cuda" else "onnxruntime"

    @property
    def runtime_module(self) -> str:
        return "onnxruntime"

    @property
    def exporters(self) -> list[str]:
        return [] if self.keys.artifact else [TO_ONNX.environment]

    @property
    def device(self) -> Literal["cpu", "cuda"]:
        settings = self.keys.settings
        on_gpu = any(provider in str(settings.get("providers")) for provider in GPU_PROVIDERS)
        return "cuda" if on_gpu or super().device == "cuda" else self.keys.provider

    def obstacle(self) -> Obstacle | None:
        settings = self.keys.settings
        if settings.get("device", self.device) != self.device:
            return Obstacle(f"the setting device must be cpu or cuda, as the provider is, not {settings['device']!r}")
        return super().obstacle()

    def variants(self) -> dict[str, dict[str, Any]]:
        return {name: keys | {"granularity": None} for name, keys in super().variants().items()}

    def holds(self, package: str) -> bool:
        return package == "onnxruntime" or super().holds(package)

    def runtime_pins(self, pins: Pins) -> Pins:
        if self.device == "cuda" and "onnxruntime" in pins:
            on_gpu = pins["onnxruntime"].replace("onnxruntime", "onnxruntime-gpu", 1)
            pins = {"onnxruntime-gpu": on_gpu} | pins
        return pins

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys = self.keys
        artifact = Artifact(Path(keys.artifact), {}) if keys.artifact else self._export(exporter)
        if not artifact.folder.is_dir():
            raise CannotMeasure(f"found the file {keys.artifact}; give the folder that optimum exported")
        ours = (artifact.folder / "decoder.onnx").exists()
        adapter = "adapters.onnx_runtime:OnnxRuntime" if ours else "adapters.onnx_runtime:OptimumFolder"
        settings = exporter.model | {"folder": artifact.folder, "provider": self.device, "threads": keys.threads}
        settings["settings"] = {name: value for name, value in keys.settings.items() if name != "device"}
        own = bool(keys.artifact)
        return Launch(self.environment(), adapter, settings, artifact.digests, artifact.versions, own, own_loop=False)

    def _export(self, exporter: Exporter) -> Artifact:
        if self.keys.precision != "int8":
            return exporter.make(TO_ONNX, "ONNX", **exporter.model, precision=self.keys.precision)
        if on_gpu := exporter.pins.get("onnxruntime-gpu"):  # the quantiser is the same in both builds
            exporter = replace(
                exporter, pins={"onnxruntime": f"onnxruntime{Requirement(on_gpu).specifier}"} | exporter.pins
            )
        in_float = exporter.make(TO_ONNX, "ONNX", **exporter.model, precision="fp32")
        return exporter.make(QUANTIZE, "int8 ONNX", in_float, **exporter.int8(self.keys.granularity or "channel"))
