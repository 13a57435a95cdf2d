"""CTranslate2: Whisper through faster-whisper's loop, and language models through its Generator."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from .. import environments
from ..errors import CannotMeasure, Unsupported
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Backend, Launch, Precision
from .c_translate2_generator import AS_OPTIONS, GeneratorCall, pieces_of
from .converted import ArtifactKeys
from .exports import Artifact, Export, Exporter
from .faster_whisper import FasterWhisperCall

CONVERT = Export("to_ctranslate2:export", "ctranslate2-export")
TYPES = {"fp32": "float32", "fp16": "float16", "int16": "int16", "int8": "int8"}


@BACKENDS.register
class CTranslate2(Backend):
    name, rank = "ctranslate2", 61
    bare_script = "whisper_runtime.py"
    libraries = ("ctranslate2", "faster-whisper")
    variables = ("CT2_",)
    loop = "faster-whisper's `transcribe`, or CTranslate2's `Generator`"
    keys_type = ArtifactKeys
    keys: ArtifactKeys
    precisions = tuple(TYPES)
    exports = True

    @property
    def runtime(self) -> str:
        return "ctranslate2-cuda" if self.device == "cuda" else "ctranslate2"

    @property
    def runtime_module(self) -> str:
        return "ctranslate2"

    @property
    def exporters(self) -> list[str]:
        return [] if self.keys.artifact else [CONVERT.environment]

    @property
    def device(self) -> Literal["cpu", "cuda", "board"]:
        return "cuda" if self.keys.settings.get("device") == "auto" and environments.gpus() else super().device

    @property
    def loads_in(self) -> Precision:
        """fp32 for an fp16 file on a CPU: CTranslate2 has no fp16 arithmetic there, so only the weights are rounded."""
        return "fp32" if self.keys.precision == "fp16" and self.device == "cpu" else self.keys.precision

    def adapt_to_files(self, case: Case, exporter: Exporter) -> Case:
        family = exporter.family
        if family.has_encoder:
            return FasterWhisperCall(case, family, self.keys.settings).adapted()
        return GeneratorCall(case, family, self.keys.settings, lambda: self._folder(exporter)).adapted()

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys, family = self.keys, inputs.family
        artifact = Artifact(Path(keys.artifact), {}) if keys.artifact else self._convert(exporter)
        if not (artifact.folder / "model.bin").is_file():
            raise CannotMeasure(f"{keys.artifact} is not a folder with a model.bin, as CTranslate2's converters write")
        # Where the suite names no precision, a folder computes in the type that it was saved in.
        compute_type = TYPES[self.loads_in] if "precision" in self.target.written else "default"
        settings: dict[str, Any] = {"folder": artifact.folder, "compute_type": compute_type, "device": self.device}
        adapter = "adapters.ctranslate2_generator:Generator"
        if family.has_encoder:
            adapter, settings["settings"] = "adapters.faster_whisper_loop:FasterWhisper", keys.settings
        else:
            passed = {name: value for name, value in keys.settings.items() if name not in AS_OPTIONS}
            settings |= {"pieces": pieces_of(family), "settings": passed}
        digests = artifact.digests_of(".bin") | _beside_the_weights(artifact)
        settings["threads"] = keys.threads
        return Launch(self.environment(), adapter, settings, digests, artifact.versions, bool(keys.artifact))

    def _folder(self, exporter: Exporter) -> Path | None:
        """The converted model's folder, or None if it cannot be made, which `launch` then reports."""
        if self.keys.artifact:
            return Path(self.keys.artifact)
        with suppress(CannotMeasure, Unsupported):
            return None if self.obstacle() else self._convert(exporter).folder
        return None

    def _convert(self, exporter: Exporter) -> Artifact:
        if not exporter.family.has_tokenizer:
            raise Unsupported("CTranslate2's converter needs the checkpoint's tokenizer, and there is none")
        return exporter.make(CONVERT, "CTranslate2", **exporter.model, quantization=TYPES[self.keys.precision])


def _beside_the_weights(artifact: Artifact) -> dict[str, str]:
    files = artifact.digests_of(".json", ".txt").items()
    read = ("config", "vocabulary", "tokenizer", "preprocessor_config")
    return {name: digest for name, digest in files if Path(name).stem in read}
