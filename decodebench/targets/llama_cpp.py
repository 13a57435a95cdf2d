"""llama.cpp's server: conda-forge's build, or the team's own."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from packaging.requirements import Requirement
from pydantic import model_validator

from ..environments import conda_forge
from ..errors import CannotMeasure, Refused, Unavailable
from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from ..precisions import coarseness
from ..support import cache
from .base import BACKENDS, Launch, Obstacle, Precision
from .converted import ArtifactKeys, one_file
from .exports import Artifact, Export, Exporter
from .samplers import LLAMA_CPP, as_served
from .server import Serving

PACKAGE, BUILD = "llama-cpp", "9222"
CONVERTER = "llama.cpp==6191 cpu_*_1"  # later builds come without convert_hf_to_gguf.py
TO_GGUF = Export(
    "to_gguf:export", "gguf-export", ("exporters/gguf_converter.py",), unpinned=("torch", "transformers", "numpy")
)
QUANTIZE = Export("to_gguf:quantize", "openai-client")
FLOATS = {"fp16": "f16", "bf16": "bf16", "fp32": "f32"}
QUANTISED = (
    *("int8", "q8_0", "q6_k", "q5_k_m", "q5_k_s", "q5_1", "q5_0", "q4_k_m", "q4_k_s", "q4_1", "q4_0", "iq4_nl"),
    *("iq4_xs", "q3_k_l", "q3_k_m", "q3_k_s", "iq3_m", "iq3_s", "q2_k"),
)
OUR_FLAGS = {"host", "port", "m", "model", "hf", "hf_repo", "mu", "model_url", "api_key", "api_prefix"}
ALIASES = {"temp": "temperature", "ctk": "cache_type_k", "ctv": "cache_type_v", "np": "parallel", "md": "model_draft"}


class LlamaCppKeys(ArtifactKeys):
    paths = (*ArtifactKeys.paths, "binary")

    precision: Precision = "fp16"
    binary: str | None = None  # the team's llama-server

    @model_validator(mode="after")
    def _has_plain_flags(self) -> Self:
        for name, value in self.flags.items():
            if name in OUR_FLAGS:
                raise ValueError(f"decodebench sets llama-server's {name} itself; remove it from `settings`")
            if isinstance(value, dict):
                raise ValueError(f"the setting {name} is a flag of llama-server, so it cannot be a table")
        return self

    @property
    def flags(self) -> dict[str, Any]:
        """The settings under canonical names, whichever alias or dashes were written."""
        plain = {name.lstrip("-").replace("-", "_"): value for name, value in self.settings.items()}
        return {ALIASES.get(name, name): value for name, value in plain.items()}


@BACKENDS.register
class LlamaCpp(Serving):
    name, rank = "llama-cpp", 65
    loop = "[`llama-server`](engines.md#llamacpp)"
    keys_type = LlamaCppKeys
    keys: LlamaCppKeys
    precisions = (*FLOATS, *QUANTISED)
    libraries = (PACKAGE,)
    from_conda_forge = {PACKAGE: "llama.cpp * cpu_*"}
    variables = ("GGML_", "LLAMA_")
    families = ("causal",)
    exports = True
    hunted_settings = (
        {"flash-attn": "off"},
        {"cache-type-k": "q8_0", "cache-type-v": "q8_0"},
        {"parallel": 1},
        {"parallel": 3, "kv-unified": False},
        {"batch-size": 32, "ubatch-size": 4},
        {"cache-reuse": 2},
        {"spec-type": "ngram-simple", "spec-ngram-simple-size-n": 2, "spec-ngram-simple-size-m": 4},
        {"backend-sampling": True, "top-k": 20},  # it aborts on a top-k that is larger than the vocabulary
    )
    bare_script = "llama_cpp.py"

    @property
    def exporters(self) -> list[str]:
        return [] if self.keys.artifact else [TO_GGUF.environment]

    @property
    def unseen_parts(self) -> bool:
        """A program of the team's own loads libraries that we cannot list, and a flag may name any file."""
        named = (each for value in self.keys.settings.values() for each in _as_list(value) if isinstance(each, str))
        return bool(self.keys.binary) or any(each.endswith(".gguf") or self._is_file(each) for each in named)

    def holds(self, package: str) -> bool:
        return not self.keys.binary if package == PACKAGE else package == "openai"

    def obstacle(self) -> Obstacle | None:
        if self.target.python and not self.keys.binary:
            return Obstacle("--python installs nothing, so there is no llama.cpp", "give `binary`", Unavailable)
        if sys.platform != "linux" and not self.keys.binary:
            return Obstacle("llama.cpp is installed only on Linux", "give `binary`", Unavailable)
        return super().obstacle()

    def environment_keys(self) -> list[str]:
        return [*super().environment_keys(), self._spec, CONVERTER]

    def adapt(self, case: Case, family: Family) -> Case:
        return as_served(case, family, LLAMA_CPP, self.keys.flags)

    def variants(self) -> dict[str, dict[str, Any]]:
        def without(*starts: str) -> dict[str, Any]:
            flags = zip(self.keys.settings.items(), self.keys.flags, strict=False)
            return {"settings": dict(setting for setting, name in flags if not name.startswith(starts))}

        found = {"no draft model": without("model_draft", "spec", "draft"), "a cache in fp16": without("cache_type")}
        return {
            name: keys for name, keys in found.items() if keys["settings"] != self.keys.settings
        } | super().variants()

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys = self.keys
        server, build = self._server()
        made = None if keys.artifact else self._convert(exporter, server)
        launch = one_file(self.environment(), "adapters.llama_cpp:LlamaCpp", keys, made, ".gguf")
        flags = ["--threads", str(keys.threads)]
        flags += [word for name, value in keys.settings.items() for word in _as_flag(name, value)]
        settings = {"program": str(server), "path": launch.settings["path"], "flags": flags}
        settings |= {"cache": _coarsest_cache(keys.flags), "cwd": str(self.target.project)}
        return replace(launch, settings=settings, programs={PACKAGE: build})

    @property
    def _spec(self) -> str:
        pin = Requirement(self.target.pins.get(PACKAGE, f"llama.cpp=={BUILD}"))
        if pin.url:
            raise Refused("llama.cpp is pinned by its build's number; give a build of your own as `binary`")
        return f"llama.cpp{pin.specifier or ' *'} cpu_*"

    def _server(self) -> tuple[Path, str]:
        """The path of llama-server, and its build."""
        if self.keys.binary:
            program = Path(self.keys.binary)
            program = program / "llama-server" if program.is_dir() else program
            if not shutil.which(program):
                raise CannotMeasure(f"`binary` should be a llama-server that may be run, and {program.name} is not")
            return program, f"0+{cache.file_digest(program)[:12]}"
        prefix, (file,) = conda_forge.ensure(conda_forge.for_this_machine("llama.cpp", self._spec))
        return prefix / "bin/llama-server", file.split("-")[1]

    def _convert(self, exporter: Exporter, server: Path) -> Artifact:
        precision = self.keys.precision
        tools, _ = conda_forge.ensure(conda_forge.for_this_machine("llama.cpp's converter", CONVERTER, alone=True))
        given = {"converter": tools / "bin/convert_hf_to_gguf.py", "build": CONVERTER}
        folder = exporter.family.checkpoint.folder
        made = exporter.make(TO_GGUF, "GGUF", folder=folder, kind=FLOATS.get(precision, "f16"), **given)
        if precision in FLOATS:
            return made
        quantizer, kind = server.with_name("llama-quantize"), precision.replace("int8", "q8_0")
        if not quantizer.exists():
            raise CannotMeasure("there is no llama-quantize beside `binary`; build it, or give the GGUF as `artifact`")
        build = cache.digest(self._spec, cache.file_digest(quantizer))
        return exporter.make(QUANTIZE, f"{precision} GGUF", made, quantizer=quantizer, kind=kind, build=build)

    def _is_file(self, text: str) -> bool:
        return len(text) < 256 and "\0" not in text and (self.target.project / text).is_file()


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_flag(name: str, value: Any) -> list[str]:
    """A setting as command-line words. A bare name is a long flag, `false` gives --no-NAME, and a list repeats it."""
    name = name.replace("_", "-")
    flag = name if name.startswith("-") else f"-{name}" if name in ALIASES.keys() - {"temp"} else f"--{name}"
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-", 1)]
    return [word for each in _as_list(value) for word in (flag, str(each))]


def _coarsest_cache(flags: dict[str, Any]) -> str:
    types = [str(flags.get(name, "f16")) for name in ("cache_type_k", "cache_type_v")]
    named = [{"f16": "fp16", "f32": "fp32"}.get(each, each) for each in types]
    return max(named, key=lambda each: coarseness(each) if any(map(str.isdigit, each)) else (0, 0))
