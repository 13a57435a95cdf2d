"""onnxruntime-genai: its own builder and loop."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.effects import without_the_checkpoints
from ..cases.options import check_generate
from ..errors import CannotMeasure, Unsupported
from ..families.inputs import Inputs, Segment
from ..plan import Case
from ..schema.options import Dialect
from .base import BACKENDS, Backend, Launch
from .converted import ArtifactKeys
from .dialects import Adapting
from .exports import Artifact, Export, Exporter

BUILD = Export("to_genai:export", "onnxruntime-genai-export")
CONFIG = "genai_config.json"
# Its search options that are transformers' too, by the same names.
SEARCH = (
    *("do_sample", "temperature", "top_k", "top_p", "repetition_penalty", "no_repeat_ngram_size"),
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping"),
)
OF_THE_WORKLOAD = ("max_length", "min_length", "batch_size", "random_seed")


class GenAiKeys(ArtifactKeys):
    builder: dict[str, Any] = {}  # its builder's extra options


@BACKENDS.register
class GenAi(Backend):
    name, rank = "onnxruntime-genai", 66
    loop = "[Its own `Generator`](engines.md#onnxruntime-genai)"
    keys_type = GenAiKeys
    keys: GenAiKeys
    precisions = ("fp32", "int4")
    libraries = ("onnxruntime-genai",)
    variables = ("ORT_", "ORTGENAI_")
    exports = True
    hunted_settings = ({"past_present_share_buffer": False}, {"chunk_size": 2})
    bare_script = "onnxruntime_genai.py"

    @property
    def runtime(self) -> str:
        return "onnxruntime-genai"

    @property
    def exporters(self) -> list[str]:
        return [] if self.keys.artifact else [BUILD.environment]

    @property
    def blurs_stops(self) -> bool:
        return True  # it returns a beam without its EOS

    def adapt_to_files(self, case: Case, exporter: Exporter) -> Case:
        family, settings = exporter.family, self.keys.settings
        given = {name: settings[name] for name in SEARCH if name in settings}
        problems = [
            f"write {name} in the workload, and not in `settings`" for name in OF_THE_WORKLOAD if name in settings
        ]
        if problems := problems + check_generate(case.generate | given, "as an option"):
            return replace(case, obstacle=problems[0])
        adapting = Adapting(case, "onnxruntime-genai")
        adapting.keep_defaults(family, self._defaults(exporter), given)
        adapting.take_only((*SEARCH, "min_new_tokens"))
        options = adapting.options
        if adapting.case.long_form:
            adapting.refuse("return_timestamps")
        if any(None in each.prompt for each in case.starts.values()):
            adapting.refuse("detecting the language", "write `language`")
        if without_the_checkpoints(family):
            adapting.change(dialect=Dialect(own_defaults=True))
        if options.num_beams > 1:
            adapting.search("takes the softmax after its penalties and bans", normalises_last=True)
            adapting.search(
                "counts the prompt in a beam's length, and not its EOS", early_scorer=True, length_omits_eos=True
            )
            if options.early_stopping == "never":
                adapting.refuse('early_stopping = "never"')
        elif options.num_return_sequences > 1:
            adapting.refuse("num_return_sequences without num_beams")
        written = [name for name, source in adapting.case.sources.items() if source in ("workload", "settings")]
        idle = ("temperature",) * (not options.do_sample) + ("early_stopping",) * (options.num_beams == 1)
        return replace(
            adapting.case,
            fields={name: name for name in (*SEARCH, "eos_token_id") if name in written and name not in idle},
        )

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys, artifact = self.keys, self._artifact(exporter)
        if not (artifact.folder / CONFIG).is_file():
            raise CannotMeasure(f"{keys.artifact} is not a folder with a {CONFIG}, as its builder writes")
        passed = {name: value for name, value in keys.settings.items() if name not in SEARCH}
        return Launch(
            self.environment(),
            "adapters.onnxruntime_genai:GenAi",
            {"folder": artifact.folder, "threads": keys.threads, "settings": passed},
            artifact.digests | artifact.digests_of(".json", ".jinja"),
            artifact.versions,
            own_artifact=bool(keys.artifact),
            processes=True,
        )

    def _artifact(self, exporter: Exporter) -> Artifact:
        if self.keys.artifact:
            return Artifact(Path(self.keys.artifact), {})
        if not exporter.family.has_tokenizer:
            raise Unsupported("onnxruntime-genai's builder needs the checkpoint's tokenizer, and there is none")
        chosen = {"precision": self.keys.precision, "options": self.keys.builder}
        return exporter.make(BUILD, "onnxruntime-genai", **exporter.model, **chosen)

    def _defaults(self, exporter: Exporter) -> dict[str, Any]:
        """The search defaults in the folder's config. Empty if it cannot be made, which `launch` then reports."""
        with suppress(CannotMeasure, Unsupported, OSError, ValueError, KeyError):
            if not self.obstacle():
                search = json.loads((self._artifact(exporter).folder / CONFIG).read_bytes())["search"]
                # To Whisper, even a temperature of 1 would mean sampling.
                usual = {"temperature": 1}
                return {name: search[name] for name in SEARCH if search.get(name) not in (None, usual.get(name))}
        return {}
