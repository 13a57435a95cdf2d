"""whisper.cpp, in the build that pywhispercpp carries."""

from dataclasses import replace
from typing import Any

from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Backend, Launch, Precision
from .converted import ArtifactKeys, one_file
from .exports import LOADER, Artifact, Export, Exporter
from .whisper_cpp_call import WhisperCppCall

TO_GGML = Export(
    "to_ggml:export", "reference", ("exporters/to_openai.py", LOADER), unpinned=("torch", "transformers", "numpy")
)
QUANTIZE = Export("quantize_ggml:quantize", "whisper-cpp")


class WhisperCppKeys(ArtifactKeys):
    precision: Precision = "fp16"  # on a CPU, its convolution aborts on an fp32 file
    flash_attention: bool | None = None


@BACKENDS.register
class WhisperCpp(Backend):
    name, rank = "whisper-cpp", 62
    bare_script = "whisper_runtime.py"
    libraries = ("pywhispercpp",)
    variables = ("GGML_",)
    loop = "`whisper_full`; Whisper only"
    keys_type = WhisperCppKeys
    keys: WhisperCppKeys
    precisions = ("fp16", "int8", "q5_1", "q5_0", "q4_1", "q4_0")
    families = ("whisper",)
    exports = True

    @property
    def runtime(self) -> str:
        return "whisper-cpp"

    @property
    def runtime_module(self) -> str:
        return "_pywhispercpp"

    def adapt(self, case: Case, family: Family) -> Case:
        return WhisperCppCall(case, family, self._settings).adapted()

    @property
    def _settings(self) -> dict[str, Any]:
        """The target's settings, with the tables `greedy` and `beam_search` flattened into them."""
        settings = {} if self.keys.flash_attention is None else {"flash_attn": self.keys.flash_attention}
        for name, value in self.keys.settings.items():
            settings |= value if name in ("greedy", "beam_search") and isinstance(value, dict) else {name: value}
        return settings

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        made = None if self.keys.artifact else self._convert(exporter)
        launch = one_file(self.environment(), "adapters.whisper_cpp_loop:WhisperCpp", self.keys, made, ".bin")
        return replace(launch, settings=launch.settings | {"settings": self._settings})

    def _convert(self, exporter: Exporter) -> Artifact:
        precision = self.keys.precision
        made = exporter.make(TO_GGML, "ggml", folder=exporter.family.checkpoint.folder)
        if precision == "fp16":
            return made
        return exporter.make(QUANTIZE, f"{precision} ggml", made, kind=precision.replace("int8", "q8_0"))
