"""OpenAI's own Whisper package, on the CPU."""

from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Backend, Launch
from .converted import ArtifactKeys, one_file
from .exports import LOADER, Export, Exporter
from .whisper_loops import as_openai_does, for_a_whisper_loop

TO_OPENAI = Export("to_openai:export", "reference", (LOADER,), unpinned=("torch", "transformers", "numpy"))


@BACKENDS.register
class OpenAiWhisper(Backend):
    name, rank = "openai-whisper", 63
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
        adapting = for_a_whisper_loop(case, family, self.name, ("num_beams", "length_penalty", "early_stopping"))
        as_openai_does(adapting, family, self.name)
        if case.options.num_beams > 1:
            adapting.search("ends every beam whose EOS is ahead of the last live one", every_eos_ends=True)
            if not 0 <= case.options.length_penalty <= 1:
                adapting.refuse("a length_penalty outside 0 to 1")
            elif 0 < case.options.length_penalty < 1:
                adapting.search("applies length_penalty to (5 + length) / 6", gnmt_length=True)
        return adapting.case

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys = self.keys
        made = None if keys.artifact else exporter.make(TO_OPENAI, "openai-whisper", folder=inputs.case.folder)
        return one_file(self.environment(), "adapters.openai_loop:OpenAiWhisper", keys, made, ".pt")
