"""transformers' own generate() on PyTorch."""

from typing import Literal

from .. import environments
from ..families.inputs import Inputs, Segment
from .base import BACKENDS, NO_GPU, Backend, Keys, Launch, Obstacle, weight_digests
from .exports import Exporter

ADAPTER = "adapters.pytorch:PyTorch"


class TorchKeys(Keys):
    attention: Literal["eager", "sdpa"] | None = None


@BACKENDS.register
class TorchCpu(Backend):
    name, rank = "torch-cpu", 10
    loop = "transformers' `generate`, 4.28 to 5.27"
    keys_type = TorchKeys
    precisions = ("fp32", "fp16", "bf16")
    by_default = True

    @property
    def runtime(self) -> str:
        return "torch"

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        settings = {"device": self.device, **self.keys.model_dump(include={"precision", "attention", "threads"})}
        return Launch(self.environment(), ADAPTER, exporter.model | settings, weight_digests(inputs))


@BACKENDS.register
class TorchCuda(TorchCpu):
    name, rank = "torch-cuda", 20
    needs_cuda_torch = True

    @property
    def device(self) -> Literal["cuda"]:
        return "cuda"

    def obstacle(self) -> Obstacle | None:
        return super().obstacle() or (None if environments.gpus() else NO_GPU)
