"""transformers' own generate() on PyTorch."""

from typing import Any, Literal

from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Backend, Launch, RuntimeKeys, weight_digests
from .exports import Exporter
from .library_settings import for_the_worker, under_generate_settings

ADAPTER = "adapters.pytorch:PyTorch"


class TorchKeys(RuntimeKeys):
    attention: Literal["eager", "sdpa"] | None = None


@BACKENDS.register
class TorchCpu(Backend):
    name, rank = "torch-cpu", 10
    libraries = ("transformers", "torch")
    variables = ("ATEN_", "PYTORCH_", "TORCH", "TRANSFORMERS_")
    loop = "transformers' `generate`, 4.28 to 5.27"
    keys_type = TorchKeys
    keys: TorchKeys
    precisions = ("fp32", "fp16", "bf16")
    by_default = True

    @property
    def runtime(self) -> str:
        return "torch"

    @property
    def device(self) -> Literal["cpu", "cuda"]:
        return "cpu"

    def adapt(self, case: Case, family: Family) -> Case:
        return under_generate_settings(case, family, self.keys.settings)

    def variants(self) -> dict[str, dict[str, Any]]:
        keys = self.keys
        is_eager = "eager" in (keys.attention, keys.settings.get("attn_implementation"))
        fused = {name: value for name, value in keys.settings.items() if name != "attn_implementation"}
        found: dict[str, dict[str, Any]] = (
            {} if is_eager else {"eager attention": {"attention": "eager", "settings": fused}}
        )
        return found | {"no cache": {"settings": keys.settings | {"use_cache": False}}} | super().variants()

    @property
    def blurs_stops(self) -> bool:
        return True

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        settings = {"device": self.device, **self.keys.model_dump(include={"precision", "attention", "threads"})}
        settings["settings"] = for_the_worker(self.keys.settings)
        return Launch(self.environment(), ADAPTER, exporter.model | settings, weight_digests(inputs), processes=True)


@BACKENDS.register
class TorchCuda(TorchCpu):
    name, rank = "torch-cuda", 20

    @property
    def device(self) -> Literal["cuda"]:
        return "cuda"
