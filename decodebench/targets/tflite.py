"""TFLite: step graphs under the NumPy decoder, or one file that holds a whole generate()."""

import platform
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from .. import environments
from ..errors import CannotMeasure, Unavailable, Unsupported
from ..families.inputs import Inputs, Segment
from ..support import cache
from .base import BACKENDS, Backend, Launch, Obstacle, Precision
from .converted import ConvertedKeys
from .exports import LOADER, Artifact, Export, Exporter
from .tensorflow_eager import TensorFlow

FEWEST_SLOTS = 256
LARGEST_GRAPH = 2**31  # TensorFlow freezes the weights into one protobuf
# The converter demands one release of ai-edge-litert, whichever runs its files.
TO_STEPS = Export(
    "to_tflite:export", "tflite-export", ("exporters/step_graph.py", LOADER), unpinned=("ai-edge-litert",)
)
TO_WHOLE_GRAPH = Export(
    "whole_generate:export", "tensorflow", ("adapters/tensorflow_model.py", "adapters/library.py", LOADER)
)
# The quantiser shares an environment with the step exporter, but none of its modelling code.
QUANTIZE = Export("quantize_tflite:quantize", "tflite-export", unpinned=("torch", "transformers", "ai-edge-litert"))


class TFLiteKeys(ConvertedKeys):
    paths = (*ConvertedKeys.paths, "encoder_artifact")

    runtime: Literal["litert", "tflite-runtime"] = "litert"
    graph: Literal["steps", "generate"] = "steps"
    keep_inf: bool = False
    force_fp16: bool = False
    encoder_artifact: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _split_a_pair(cls, table: Any) -> Any:
        if not (isinstance(table, dict) and isinstance(pair := table.get("artifact"), list)):
            return table
        if len(pair) != 2:
            raise ValueError("as a list, `artifact` names two files: the encoder, and then the decoder")
        encoder, decoder = sorted(pair, key=lambda name: "decoder" in Path(str(name)).name.lower())
        return table | {"artifact": decoder, "encoder_artifact": encoder}

    @model_validator(mode="after")
    def _conversion_applies(self) -> Self:
        if self.keep_inf and self.graph != "generate":
            raise ValueError('`keep_inf` needs graph = "generate"')
        if self.encoder_artifact and not self.artifact:
            raise ValueError("`encoder_artifact` needs the decoder as `artifact`")
        if self.keep_inf and self.artifact:
            raise ValueError("an `artifact` is not converted again; remove `keep_inf`")
        if self.force_fp16 and self.runtime != "litert":
            raise ValueError('`force_fp16` needs runtime = "litert"')
        return self

    @property
    def whole_graph(self) -> bool:
        if not self.artifact or self.encoder_artifact:
            return self.graph == "generate" and not self.artifact
        path = Path(self.artifact)
        return path.suffix == ".tflite" or path.is_file() or (path / "generate.tflite").is_file()

    @property
    def granularity_in_force(self) -> str:
        """The granularity, by default per tensor on tflite-runtime, which misreads weights quantised by channel."""
        return self.granularity or ("channel" if self.runtime == "litert" else "tensor")

    @property
    def computes_in(self) -> Precision:
        return "fp16" if self.force_fp16 and self.precision == "fp32" else self.precision


class TFLite(Backend):
    loop = 'The NumPy decoder, or with `graph = "generate"` the file itself'
    keys_type = TFLiteKeys
    keys: TFLiteKeys
    precisions = ("fp32", "fp16", "int8")
    by_default = exports = True

    @property
    def runtime(self) -> str:
        return self.keys.runtime

    @property
    def runtime_module(self) -> str:
        return "ai_edge_litert" if self.runtime == "litert" else "tflite_runtime"

    @property
    def device(self) -> Literal["cpu", "board"]:
        return "cpu"

    @property
    def exporters(self) -> list[str]:
        if self.keys.artifact:
            return []
        if not self.keys.whole_graph:
            return [TO_STEPS.environment]
        if self.keys.precision == "int8":
            return [TO_WHOLE_GRAPH.environment, QUANTIZE.environment]
        return [TO_WHOLE_GRAPH.environment]

    def holds(self, package: str) -> bool:
        """A LiteRT pin counts only if LiteRT is the runtime. The converter's own copy takes no pin."""
        return self.runtime == "litert" if package == "ai-edge-litert" else super().holds(package)

    def obstacle(self) -> Obstacle | None:
        if self.keys.force_fp16 and self.keys.whole_graph:
            return Obstacle("XNNPACK cannot force fp16 in a graph with control flow")
        return super().obstacle()

    def variants(self) -> dict[str, dict[str, Any]]:
        keys = self.keys
        if keys.artifact or self.emulated:
            return {}
        by_channel = keys.precision == "int8" and keys.granularity_in_force == "channel"
        found: dict[str, dict[str, Any]] = (
            {"one scale for each tensor": {"granularity": "tensor"}} if by_channel else {}
        )
        full = {"precision": "fp32", "granularity": None, "force_fp16": False}
        return found | ({} if keys.computes_in == "fp32" else {"full precision": full})

    @property
    def blurs_stops(self) -> bool:
        return self.keys.whole_graph

    @property
    def bakes_options_in(self) -> bool:
        return self.keys.whole_graph

    def baked_in(self, batch: list[Segment]) -> str:
        if self.keys.graph == "generate" and not self.keys.artifact:
            first = batch[0]
            return cache.digest(first.language, asdict(first.options), first.lengths and len(first.prompt))
        return ""

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        if self.keys.whole_graph:
            return self._whole_graph(exporter, inputs, batch)
        if self.keys.artifact:
            files = _own_files(Path(self.keys.artifact), self.keys.encoder_artifact)
            launch = self._steps("adapters.tflite_own:TFLiteOwn", *files, family=inputs.case.family)
            return replace(launch, own_artifact=True)
        slots = max(FEWEST_SLOTS, 1 << (inputs.cache_slots - 1).bit_length())
        artifact = exporter.make(TO_STEPS, "TFLite", **exporter.model, slots=slots)
        if self.keys.precision != "fp32":
            artifact = self._quantised(exporter, artifact)
        launch = self._steps("adapters.tflite_steps:TFLiteSteps", *_own_files(artifact.folder, None))
        return replace(launch, exporter_versions=artifact.versions)

    def _steps(self, adapter: str, decoder: Path, encoder: Path | None, **settings: Any) -> Launch:
        environment = self.environment()
        settings |= {"decoder": decoder, "encoder": encoder, "emulated": environment.emulated}
        settings |= self.keys.model_dump(include={"force_fp16", "runtime", "threads", "settings"})
        digests = {decoder.name: cache.file_digest(decoder)}
        if encoder:
            digests["encoder" if encoder.name in digests else encoder.name] = cache.file_digest(encoder)
        return Launch(environment, adapter, settings, digests, own_loop=False)

    def _whole_graph(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys = self.keys
        if keys.artifact:
            path, versions = Path(keys.artifact), dict[str, str]()
            path = path / "generate.tflite" if path.is_dir() else path
        else:
            artifact = self._convert_generate(exporter, inputs, batch)
            path, versions = artifact.folder / "generate.tflite", artifact.versions
        return Launch(
            self.environment(),
            "adapters.tflite_generate:TFLiteGenerate",
            {"family": inputs.case.family, "path": path, **keys.model_dump(include={"runtime", "threads", "settings"})},
            {path.name: cache.file_digest(path)},
            versions,
            own_artifact=bool(keys.artifact),
        )

    def _convert_generate(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Artifact:
        if len(batch) > 1:
            raise Unsupported("a whole-generate file takes one item at a time, so it cannot honour batch_size")
        if inputs.case.family not in TensorFlow.families:
            raise Unsupported('TensorFlow lacks this model, so it has no whole graph; use graph = "steps"')
        if (size := 4 * inputs.family.checkpoint.parameters) >= LARGEST_GRAPH:
            raise Unsupported(
                f"the weights take {size / 2**30:.1f} GiB, and a whole-generate graph holds 2 at most; "
                'use graph = "steps"'
            )
        # Fail early on a pin that the exporter cannot take, before any other export.
        environments.key_of(TO_WHOLE_GRAPH.environment, exporter.pins, exporter.python)
        artifact = exporter.make(
            TO_WHOLE_GRAPH,
            "whole-generate TFLite",
            folder=inputs.case.folder,
            weights=exporter.plain_weights(),
            example=inputs.family.widest(inputs.request(batch), inputs.case),
            keep_inf=self.keys.keep_inf,
            fp16=self.keys.precision == "fp16",
        )
        return self._quantised(exporter, artifact) if self.keys.precision == "int8" else artifact

    def _quantised(self, exporter: Exporter, source: Artifact) -> Artifact:
        precision, int8 = self.keys.precision, exporter.int8(self.keys.granularity_in_force)
        return exporter.make(QUANTIZE, f"{precision} TFLite", source, precision=precision, **int8)


def _own_files(artifact: Path, encoder: str | None) -> tuple[Path, Path | None]:
    """The decoder and the encoder."""
    if encoder:
        return artifact, Path(encoder)
    files = sorted(path for path in artifact.glob("*.tflite") if not path.name.startswith("."))
    decoders, encoders = ([path for path in files if part in path.name.lower()] for part in ("decoder", "encoder"))
    if len(decoders) != 1 or len(encoders) > 1:
        raise CannotMeasure(
            f"found the folder {artifact} with {', '.join(path.name for path in files) or 'no .tflite file'}; accepted "
            "is one whole-generate .tflite file, or a folder with one decoder and one encoder that are named so"
        )
    return decoders[0], next(iter(encoders), None)


@BACKENDS.register
class TFLiteX86(TFLite):
    name, rank = "tflite-x86", 50
    libraries = ("ai-edge-litert", "tflite-runtime")
    variables = ("XNN",)

    def obstacle(self) -> Obstacle | None:
        if platform.machine() not in ("x86_64", "AMD64"):
            return Obstacle(f"this machine is {platform.machine()}; use tflite-arm", error=Unavailable)
        return super().obstacle()
