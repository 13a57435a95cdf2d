"""transformers' own generate() on TensorFlow."""

from typing import ClassVar

from ..families.inputs import Inputs, Segment
from .base import BACKENDS, Backend, Launch, weight_digests
from .exports import Exporter


@BACKENDS.register
class TensorFlow(Backend):
    name, rank = "tensorflow", 30
    loop = "transformers' TensorFlow `generate`, run eagerly; 4.x only"
    precisions = ("fp32",)
    families: ClassVar[tuple[str, ...]] = ("whisper", "opt")
    by_default = True

    @property
    def runtime(self) -> str:
        return "tensorflow"

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        environment = self.environment()
        settings = exporter.model | {"weights": exporter.plain_weights(), "threads": self.keys.threads}
        return Launch(environment, "adapters.tensorflow_generate:TensorFlow", settings, weight_digests(inputs))
