"""transformers' own generate() on TensorFlow."""

from typing import ClassVar, Literal

from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Backend, Launch, RuntimeKeys, weight_digests
from .exports import Exporter
from .library_settings import for_the_worker, under_generate_settings


@BACKENDS.register
class TensorFlow(Backend):
    name, rank = "tensorflow", 30
    libraries = ("tensorflow",)
    variables = ("KERAS_", "TF_", "XLA_")
    loop = "transformers' TensorFlow `generate`, run eagerly; 4.x only"
    keys_type = RuntimeKeys
    keys: RuntimeKeys
    precisions = ("fp32",)
    families: ClassVar[tuple[str, ...]] = ("whisper", "opt")
    by_default = True

    @property
    def runtime(self) -> str:
        return "tensorflow"

    @property
    def device(self) -> Literal["cpu"]:
        return "cpu"

    def adapt(self, case: Case, family: Family) -> Case:
        return under_generate_settings(case, family, self.keys.settings)

    @property
    def blurs_stops(self) -> bool:
        return True

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        environment = self.environment()
        settings = exporter.model | {"weights": exporter.plain_weights(), "threads": self.keys.threads}
        settings["settings"] = for_the_worker(self.keys.settings)
        return Launch(
            environment, "adapters.tensorflow_generate:TensorFlow", settings, weight_digests(inputs), processes=True
        )
