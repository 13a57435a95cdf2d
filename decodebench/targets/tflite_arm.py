"""TFLite on aarch64: natively, under QEMU, or on a board."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from .. import environments
from ..environments import Environment, arm
from ..errors import CannotMeasure, Unavailable
from ..families.inputs import Inputs, Segment
from ..plan import Pins
from .base import BACKENDS, Launch, Obstacle
from .exports import Exporter
from .tflite import TFLite, TFLiteKeys


class ArmKeys(TFLiteKeys):
    paths = (*TFLiteKeys.paths, "sysroot")

    core: str | None = None
    sysroot: str | None = None
    launch: list[str] | str | None = None
    encoder: Literal["host", "arm"] | None = None

    @model_validator(mode="after")
    def _place_is_clear(self) -> Self:
        if self.encoder == "host" and self.whole_graph:
            raise ValueError("a whole-generate file runs its own encoder; remove `encoder`")
        if self.core and self.core not in arm.CORES:
            raise ValueError(f"`core` must be one of {', '.join(arm.CORES)}")
        if self.launch and (self.core or self.sysroot or self.python):
            raise ValueError("`launch` replaces `core`, `sysroot` and `python`; remove them")
        return self


@BACKENDS.register
class TFLiteArm(TFLite):
    name, rank = "tflite-arm", 60
    variables = ("QEMU_",)
    keys_type = ArmKeys
    keys: ArmKeys

    @property
    def emulated(self) -> bool:
        return not (self.keys.launch or self.keys.python or arm.is_native())

    def obstacle(self) -> Obstacle | None:
        if self.target.python and not (self.keys.launch or arm.is_native()):
            why = "this machine is not ARM, and --python installs no emulator"
            return Obstacle(why, "run it without --python", Unavailable)
        return super().obstacle()

    def setup_obstacle(self) -> Obstacle | None:
        if self.emulated and (why := arm.obstacle(self._sysroot)):
            return Obstacle(why, "set the target's `launch` to reach a board, or install QEMU and set its `sysroot`")
        return None

    @property
    def device(self) -> Literal["cpu", "board"]:
        return "board" if self.keys.launch else "cpu"

    @property
    def unseen_parts(self) -> bool:
        return bool(self.keys.launch or self.keys.sysroot)

    def require_architecture(self, arch: str) -> None:
        if arch not in ("aarch64", "arm64", "armv7l", "armv8l"):
            raise CannotMeasure(f"the worker ran on {arch}, not on ARM; check the target's `launch` or `python`")

    def own_interpreter(self) -> Environment | None:
        if command := self.keys.launch:
            return environments.remote(shlex.split(command) if isinstance(command, str) else command)
        return super().own_interpreter()

    def install(self, pins: Pins) -> Environment:
        return arm.ensure(self.runtime, pins, self._core, self._sysroot, self.keys.threads == 1, self.target.added)

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        launch = super().launch(exporter, inputs, batch)
        encoder = self._encoder_on_host(launch) if inputs.family.has_encoder and not self.keys.whole_graph else None
        return replace(launch, core=self._core if self.emulated else None, encoder=encoder)

    def _encoder_on_host(self, launch: Launch) -> Launch | None:
        """A launch for the encoder on the host, or None. The default under emulation, where it would take minutes."""
        usual = "host" if self.emulated else "arm"
        if (self.keys.encoder or usual) == "arm":
            return None
        settings = launch.settings | {"force_fp16": False, "emulated": False, "settings": {}}
        environment = environments.provide(self.runtime, self.target.pins, self.target.python)
        return replace(launch, environment=environment, settings=settings)

    @property
    def _sysroot(self) -> Path | None:
        return Path(self.keys.sysroot) if self.keys.sysroot else None

    @property
    def _core(self) -> str:
        return self.keys.core or arm.core_for(self.keys.force_fp16)
