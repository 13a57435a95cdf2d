"""From a target's settings to what must be started: an environment, an adapter, and the files that it loads."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import environments
from ..environments import Environment, arm
from ..environments.requirements import Pins
from ..errors import CannotMeasure, Unsupported
from ..measure.workloads import Prepared, Segment
from ..suite.file import Suite, Target
from ..support import cache
from .artifacts import Artifact, Exporter

PRECISIONS = {
    "torch": ("fp32", "fp16", "bf16"),
    "tensorflow": ("fp32",),
    "onnxruntime": ("fp32", "fp16", "int8"),
    "tflite": ("fp32", "fp16", "int8"),
}
MODEL_SUFFIXES = (".onnx", ".data", ".onnx_data", ".tflite")


@dataclass(frozen=True)
class Launch:
    environment: Environment
    adapter: str
    settings: dict[str, Any]  # for the adapter; paths are shared with the worker
    threads: int = 1
    artifacts: dict[str, str] = field(default_factory=dict)
    exporter_versions: dict[str, str] = field(default_factory=dict)
    core: str | None = None
    encoder: "Launch | None" = None  # runs Whisper's encoder in this one's place


def obstacle(target: Target) -> str | None:
    """Why the target cannot run on this machine, as far as is known without installing anything."""
    engine = target.backend.split("-")[0]
    if engine in PRECISIONS and target.precision not in PRECISIONS[engine]:
        return f"{target.backend} has no {target.precision}; it takes {', '.join(PRECISIONS[engine])}"
    if (target.backend == "torch-cuda" or target.provider == "cuda") and not environments.gpus():
        return "no GPU: nvidia-smi finds no CUDA device"
    if target.backend == "tflite-x86" and platform.machine() not in ("x86_64", "AMD64"):
        return f"this machine is {platform.machine()}; use tflite-arm"
    if target.force_fp16 and target.whole_graph:
        return "XNNPACK cannot force fp16 in a graph with control flow"
    return None


def environment_names(target: Target) -> list[str]:
    """The environment that runs the target, and then those that export its files."""
    engine = target.backend.split("-")[0]
    if engine == "onnxruntime":
        return ["onnxruntime-cuda" if target.provider == "cuda" else "onnxruntime"] + ["onnx-export"] * (
            not target.artifact
        )
    if engine == "tflite":
        exporters = ["tensorflow"] * target.whole_graph + ["tflite-export"] * (
            not target.whole_graph or target.precision == "int8"
        )
        return [target.runtime] + exporters * (not target.artifact)
    return ["tensorflow" if engine == "tensorflow" else "torch"]


class Launcher:
    """For one cell. `overrides` are the --with pins."""

    def __init__(
        self, suite: Suite, target: Target, workload: Prepared, overrides: Pins, before_export: Callable[[], None]
    ) -> None:
        self._suite, self._target, self._workload = suite, target, workload
        self.pins = suite.target_pins(target) | overrides
        self._exporter = Exporter(workload.checkpoint, self.pins, before_export)
        self._made: dict[str, Launch] = {}

    def launch(self, batch: list[Segment]) -> Launch:
        """The same for every batch, unless the options that a file bakes in differ between them."""
        target = self._target
        baked = target.whole_graph and not target.artifact
        key = cache.digest(batch[0].language, batch[0].rules.model_dump()) if baked else ""
        if key not in self._made:
            if reason := obstacle(target):
                raise Unsupported(reason)
            builders = {
                "torch": self._torch,
                "tensorflow": self._tensorflow,
                "onnxruntime": self._onnx,
                "tflite": self._tflite,
                "plugin": self._plugin,
            }
            self._made[key] = replace(builders[target.backend.split("-")[0]](batch), threads=target.threads)
        return self._made[key]

    def _environment(self) -> Environment:
        target, (name, *exporters) = self._target, environment_names(self._target)
        if target.python or target.launch:
            self._require_pins_apply(name, exporters)
            if target.launch:
                return environments.remote(target.launch_command)
            return environments.existing(self._suite.path(target.python or ""))
        if target.backend == "tflite-arm":
            sysroot = self._suite.path(target.sysroot) if target.sysroot else None
            return arm.ensure(name, self.pins, self._core or arm.DEFAULT_CORE, sysroot)
        added = self._suite.added_packages(target, environments.held_packages())
        pins, extra = dict(self.pins), {package: pin for package, pin in self.pins.items() if package in added}
        if target.provider == "cuda" and "onnxruntime" in pins:
            pins.setdefault(
                "onnxruntime-gpu", pins["onnxruntime"].replace("onnxruntime", "onnxruntime-gpu[cuda,cudnn]", 1)
            )
        return environments.ensure(name, pins, extra, cuda=target.backend == "torch-cuda")

    def _require_pins_apply(self, name: str, exporters: list[str]) -> None:
        """Nothing is installed into a user's interpreter, and a pin must not seem to have been tested."""
        exported = {package for each in exporters for package in environments.default_pins(each)}
        own = set(environments.default_pins(name)) - (exported - {"onnxruntime", "ai-edge-litert"})
        if stuck := sorted(self.pins[package] for package in own & set(self.pins)):
            raise Unsupported(f"{', '.join(stuck)} cannot be applied to the target's own interpreter; install it there")

    @property
    def _core(self) -> str | None:
        target = self._target
        if target.backend != "tflite-arm" or target.launch or target.python or arm.is_native():
            return None
        return target.core or ("cortex-a76" if target.force_fp16 else arm.DEFAULT_CORE)

    def _model(self) -> dict[str, Any]:
        return {"family": self._workload.checkpoint.family, "folder": self._workload.checkpoint.folder}

    def _weights(self) -> dict[str, str]:
        return {path.name: cache.file_digest(path) for path in self._workload.checkpoint.weights}

    def _torch(self, batch: list[Segment]) -> Launch:
        target = self._target
        settings = {
            "device": target.backend.removeprefix("torch-"),
            **target.model_dump(include={"precision", "attention", "threads"}),
        }
        return Launch(self._environment(), "pytorch:PyTorch", self._model() | settings, artifacts=self._weights())

    def _tensorflow(self, batch: list[Segment]) -> Launch:
        environment = self._environment()
        settings = {"weights": self._exporter.plain_weights(), "threads": self._target.threads}
        return Launch(
            environment, "tensorflow_generate:TensorFlow", self._model() | settings, artifacts=self._weights()
        )

    def _plugin(self, batch: list[Segment]) -> Launch:
        path = self._suite.path(self._target.plugin or "")
        settings = self._model() | {"path": path, "settings": self._target.settings}
        return Launch(
            self._environment(),
            "plugin:Plugin",
            settings,
            artifacts=self._weights() | {path.name: cache.file_digest(path)},
        )

    def _onnx(self, batch: list[Segment]) -> Launch:
        target = self._target
        if target.artifact:
            artifact, adapter = Artifact(self._suite.path(target.artifact), {}), "optimum_folder:OptimumFolder"
            if not artifact.folder.is_dir():
                raise CannotMeasure(f"found the file {target.artifact}; accepted is the folder that optimum exported")
        else:
            artifact, adapter = (
                self._exporter.onnx(target.precision, target.granularity or "channel"),
                "onnx_runtime:OnnxRuntime",
            )
        settings = self._model() | {"folder": artifact.folder, "provider": target.provider, "threads": target.threads}
        return Launch(
            self._environment(),
            adapter,
            settings,
            artifacts=_digests(artifact.folder),
            exporter_versions=artifact.versions,
        )

    def _tflite(self, batch: list[Segment]) -> Launch:
        target, family = self._target, self._workload.checkpoint.family
        # tflite-runtime misreads weights quantised by channel.
        granularity = target.granularity or ("channel" if target.runtime == "litert" else "tensor")
        runtime = {"runtime": target.runtime, "threads": target.threads}
        if target.whole_graph:
            path, versions = self._whole_graph(batch, granularity)
            settings = {"family": family, "path": path, **runtime}
            digests = {path.name: cache.file_digest(path)}
            return Launch(
                self._environment(),
                "tflite_generate:TFLiteGenerate",
                settings,
                artifacts=digests,
                exporter_versions=versions,
                core=self._core,
            )
        artifact = self._exporter.tflite_steps(self._workload.cache_slots, target.precision, granularity)
        environment = self._environment()
        settings = {
            "folder": artifact.folder,
            "force_fp16": target.force_fp16,
            "emulated": environment.emulated,
            **runtime,
        }
        launch = Launch(
            environment,
            "tflite_steps:TFLiteSteps",
            settings,
            artifacts=_digests(artifact.folder),
            exporter_versions=artifact.versions,
            core=self._core,
        )
        if family != "whisper" or (target.encoder or ("host" if environment.emulated else "arm")) != "host":
            return launch
        on_host = settings | {"force_fp16": False, "emulated": False}
        return replace(
            launch,
            encoder=replace(
                launch, environment=environments.ensure(target.runtime, self.pins), settings=on_host, core=None
            ),
        )

    def _whole_graph(self, batch: list[Segment], granularity: str) -> tuple[Path, dict[str, str]]:
        target, workload = self._target, self._workload
        if target.artifact:
            if not self._suite.path(target.artifact).is_file():
                raise CannotMeasure(f"found the folder {target.artifact}; accepted is one whole-generate .tflite file")
            return self._suite.path(target.artifact), {}
        if len(batch) > 1:
            raise Unsupported("a whole-generate file takes one item at a time, so it cannot honour batch_size")
        example = workload.request(batch)
        if workload.checkpoint.family == "opt":
            # One file serves every prompt, left-padded to the longest.
            example["prompts"] = [[workload.checkpoint.config["bos_token_id"]] * workload.longest_prompt]
        artifact = self._exporter.tflite_generate(example, target.keep_inf, target.precision, granularity)
        return artifact.folder / "generate.tflite", artifact.versions


def _digests(folder: Path) -> dict[str, str]:
    return {path.name: cache.file_digest(path) for path in sorted(folder.iterdir()) if path.suffix in MODEL_SUFFIXES}
