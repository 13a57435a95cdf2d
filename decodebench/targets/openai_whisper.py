"""OpenAI's own Whisper package."""

from typing import Any

from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Backend, Launch
from .converted import ArtifactKeys, one_file
from .exports import LOADER, Export, Exporter
from .whisper_loops import OpenAiCall, Reading, as_option

TO_OPENAI = Export("to_openai:export", "reference", (LOADER,), unpinned=("torch", "transformers", "numpy"))


class OpenAiWhisperCall(OpenAiCall):
    runtime = "openai-whisper"
    also_mapped = ("num_beams", "length_penalty", "early_stopping")
    harmless = ("device", "in_memory", "threads", "fp16", "verbose", "best_of")

    def readings(self) -> dict[str, Reading]:
        def carried(on: bool) -> dict[str, Any]:
            return {"prompt_condition_type": "all-segments" if on else "first-segment"}

        own = {"logprob_threshold": as_option("logprob_threshold"), "sample_len": as_option("max_new_tokens")}
        return super().readings() | own | {"carry_initial_prompt": carried}

    def translate(self) -> None:
        super().translate()
        options = self.options
        self.pass_on(logprob_threshold="logprob_threshold")
        if self.is_written("max_new_tokens", "max_length"):
            self.arguments["sample_len"] = options.max_new_tokens
        if self.rules.prompt_in_every_window:
            self.arguments["carry_initial_prompt"] = True
        if self.samples:
            self.list_setting("best_of", None)
        if options.num_beams == 1:
            return
        self.pass_on(beam_size="num_beams")
        self.search("ends every beam whose EOS is ahead of the last live one", every_eos_ends=True)
        if not 0 <= options.length_penalty <= 1:
            self.refuse("a length_penalty outside 0 to 1")
        # Without its argument it divides by the plain length, which is what 1 means to transformers.
        elif options.length_penalty < 1 or "length_penalty" in self.settings:
            self.pass_on(length_penalty="length_penalty")
            self.search("applies length_penalty to (5 + length) / 6", gnmt_length=True)


@BACKENDS.register
class OpenAiWhisper(Backend):
    name, rank = "openai-whisper", 63
    bare_script = "whisper_runtime.py"
    libraries = ("openai-whisper",)
    loop = "Its `transcribe`; Whisper only"
    keys_type = ArtifactKeys
    keys: ArtifactKeys
    precisions = ("fp32",)
    families = ("whisper",)
    exports = True

    @property
    def runtime(self) -> str:
        return "openai-whisper"

    @property
    def runtime_module(self) -> str:
        return "whisper"

    def adapt(self, case: Case, family: Family) -> Case:
        return OpenAiWhisperCall(case, family, self.keys.settings).adapted()

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys = self.keys
        made = None if keys.artifact else exporter.make(TO_OPENAI, "openai-whisper", folder=inputs.case.folder)
        return one_file(self.environment(), "adapters.openai_loop:OpenAiWhisper", keys, made, ".pt")
