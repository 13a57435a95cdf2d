"""whisper.cpp, in the build that pywhispercpp carries."""

from dataclasses import replace

from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import THRESHOLDS, Case
from ..schema.other_loops import WhisperCppSeeker
from .base import BACKENDS, Backend, Launch, Precision
from .converted import ArtifactKeys, one_file
from .exports import LOADER, Artifact, Export, Exporter
from .whisper_loops import also_suppress, first_timestamp, for_a_whisper_loop, start_token

TO_GGML = Export(
    "to_ggml:export", "reference", ("exporters/to_openai.py", LOADER), unpinned=("torch", "transformers", "numpy")
)
QUANTIZE = Export("quantize_ggml:quantize", "whisper-cpp")
LARGE_V3_VOCABULARY = 51_866
FLASH_ATTENTION = (
    "whisper.cpp's flash attention, its default from 1.8 on, is less exact and has left padding unmasked; "
    "if scores stray, compare with flash_attention = false"
)


class WhisperCppKeys(ArtifactKeys):
    precision: Precision = "fp16"  # on a CPU, its convolution aborts on an fp32 file
    flash_attention: bool | None = None


@BACKENDS.register
class WhisperCpp(Backend):
    name, rank = "whisper-cpp", 62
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
        adapting = for_a_whisper_loop(case, family, "whisper.cpp", ["num_beams", "length_penalty"])
        rules = case.long_form
        if case.options.num_beams > 1:
            adapting.refuse("num_beams", "its beam search draws its candidates at random")
        last = first_timestamp(family) if rules else family.vocabulary
        also_suppress(adapting, range(start_token(family), last), "special tokens" + " and timestamps" * (not rules))
        adapting.limit(WhisperCppSeeker.MOST_TOKENS, f"ends a window after {WhisperCppSeeker.MOST_TOKENS} tokens")
        if self.keys.flash_attention is not False:
            adapting.note(FLASH_ATTENTION)
        if rules is None:
            return adapting.case
        for name in (name for name in THRESHOLDS if name in case.other_options):
            adapting.refuse(name, "its thresholds are held against other measures")
        if adapting.samples:
            adapting.refuse("temperature with return_timestamps", "it applies the temperature before their rules")
        if rules.prompt_in_every_window:
            adapting.refuse('prompt_condition_type = "all-segments"')
        if family.checkpoint.config["decoder_layers"] == 2 and family.vocabulary != LARGE_V3_VOCABULARY:
            adapting.refuse("return_timestamps with this model", "it turns them off for two decoder layers")
        adapting.search("lets a window open with text, and speech end when it starts", loose_timestamps=True)
        adapting.loop("whisper.cpp", "goes on from a window's last time, and tells a short last window no earlier text")
        return adapting.case

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        made = None if self.keys.artifact else self._convert(exporter)
        launch = one_file(self.environment(), "adapters.whisper_cpp_loop:WhisperCpp", self.keys, made, ".bin")
        return replace(launch, settings=launch.settings | {"flash_attention": self.keys.flash_attention})

    def _convert(self, exporter: Exporter) -> Artifact:
        precision = self.keys.precision
        made = exporter.make(TO_GGML, "ggml", folder=exporter.family.checkpoint.folder)
        if precision == "fp16":
            return made
        return exporter.make(QUANTIZE, f"{precision} ggml", made, kind=precision.replace("int8", "q8_0"))
