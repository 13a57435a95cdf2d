"""OpenVINO, over IR made from our ONNX export, or a folder from optimum."""

from pathlib import Path
from typing import Literal

from ..errors import CannotMeasure
from ..families.inputs import Inputs, Segment
from .base import BACKENDS, Backend, Launch
from .converted import ArtifactKeys
from .exports import Artifact, Export, Exporter
from .onnx_runtime import TO_ONNX

TO_IR = Export("to_openvino:export", "openvino-export")


@BACKENDS.register
class OpenVino(Backend):
    name, rank = "openvino", 64
    libraries = ("openvino",)
    variables = ("OV_",)
    loop = "The NumPy decoder, over our export or an optimum folder"
    keys_type = ArtifactKeys
    keys: ArtifactKeys
    precisions = ("fp32", "fp16", "int8")
    exports = True

    @property
    def runtime(self) -> str:
        return "openvino"

    @property
    def exporters(self) -> list[str]:
        return [] if self.keys.artifact else [TO_ONNX.environment, TO_IR.environment]

    @property
    def device(self) -> Literal["cpu"]:
        """Always "cpu": OpenVINO's accelerators are not NVIDIA's, and share the host's memory."""
        return "cpu"

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys = self.keys
        artifact = Artifact(Path(keys.artifact), {}) if keys.artifact else self._export(exporter)
        if not artifact.folder.is_dir():
            raise CannotMeasure(f"found the file {keys.artifact}; give the folder that contains it")
        settings = exporter.model | {"folder": artifact.folder, "threads": keys.threads, "settings": keys.settings}
        digests, own = artifact.digests | artifact.digests_of(".xml", ".bin"), bool(keys.artifact)
        adapter = "adapters.open_vino:OpenVino"
        return Launch(self.environment(), adapter, settings, digests, artifact.versions, own, own_loop=False)

    def _export(self, exporter: Exporter) -> Artifact:
        onnx = exporter.make(TO_ONNX, "ONNX", **exporter.model, precision="fp32")
        return exporter.make(TO_IR, "OpenVINO", onnx, family=exporter.family.name, precision=self.keys.precision)
