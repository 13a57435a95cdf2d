"""Exported model files. Each is made in an environment of its own and cached by all that went into it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import environments
from ..environments.memory import Need, Reservation
from ..environments.workers import code_digest
from ..errors import CannotMeasure
from ..families.base import Family
from ..plan import Pins
from ..support import cache, progress

MODEL_SUFFIXES = (".onnx", ".data", ".onnx_data", ".tflite")


@dataclass(frozen=True)
class Export:
    """A function of backends/exporters, and where it runs."""

    task: str  # module:function
    environment: str
    also_reads: tuple[str, ...] = ()  # the other files of backends/ that its output depends on
    unpinned: tuple[str, ...] = ()  # packages whose pins are not meant for it


@dataclass(frozen=True)
class Artifact:
    folder: Path
    versions: dict[str, str]  # those that its exporters imported

    @property
    def digests(self) -> dict[str, str]:
        return self.digests_of(*MODEL_SUFFIXES)

    def digests_of(self, *suffixes: str) -> dict[str, str]:
        files = (path for path in sorted(self.folder.iterdir()) if path.suffix in suffixes)
        return {path.name: cache.file_digest(path) for path in files}


LOADER = "adapters/pytorch_model.py"
TO_SAFETENSORS = Export("to_safetensors:export", "reference", (LOADER,))


@dataclass(frozen=True)
class Exporter:
    """Exports one checkpoint under one set of pins."""

    family: Family
    pins: Pins
    before_export: Callable[[], None]  # lets the caller free memory
    python: Path | None = None  # in place of every exporter's environment

    @property
    def model(self) -> dict[str, Any]:
        """The family and checkpoint folder, as arguments for exporters and adapters."""
        return {"family": self.family.name, "folder": self.family.checkpoint.folder}

    def int8(self, granularity: str) -> dict[str, Any]:
        return {"granularity": granularity, "spare_output_layer": self.family.spares_output_layer}

    def plain_weights(self) -> Path:
        """One safetensors file that NumPy can read, with every name in full."""
        from safetensors import safe_open

        weights = self.family.checkpoint.weights
        if [path.name for path in weights] == ["model.safetensors"]:
            with safe_open(weights[0], "numpy") as file:
                names = file.keys()
                if all(name.startswith("model.") and file.get_slice(name).get_dtype() == "F32" for name in names):
                    return weights[0]
        return replace(self, pins={}).make(TO_SAFETENSORS, "safetensors", **self.model).folder / "model.safetensors"

    def make(self, export: Export, what: str, source: Artifact | None = None, /, **settings: Any) -> Artifact:
        """Runs an export, or finds it in the cache. Its input is `source`, or else the checkpoint."""
        checkpoint = self.family.checkpoint
        pins = {package: pin for package, pin in self.pins.items() if package not in export.unpinned}

        def build(out: Path) -> dict[str, Any]:
            self.before_export()
            arguments = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
            if source:
                arguments["source"] = str(source.folder)
            environment = environments.provide(export.environment, pins, self.python)
            room = Reservation(Need(f"the export of {checkpoint.name} to {what}", checkpoint.parameters, certain=True))
            with progress.bar(f"Exporting {checkpoint.name} to {what}"), room.in_use(), closing(room):
                worker = room.start(environment)
                try:
                    return dict(worker.task(f"exporters.{export.task}", out=str(out), **arguments))
                except CannotMeasure as error:
                    raise CannotMeasure(f"the export to {what} failed: {error}") from error

        code = code_digest(f"exporters/{export.task.partition(':')[0]}.py", *export.also_reads)
        made_by = (environments.key_of(export.environment, pins, self.python), export.task, code)
        made_of = source.folder.name if source else checkpoint.digest
        values = {key: value for key, value in settings.items() if not isinstance(value, Path)}
        folder, versions = cache.folder("artifacts", cache.digest(made_by, made_of, values), build)
        return Artifact(folder, versions | (source.versions if source else {}))
