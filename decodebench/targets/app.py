"""The team's own application: a function or a program that knows nothing of decodebench."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from ..errors import Unavailable
from ..families.as_given import AsGiven
from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .base import BACKENDS, Launch, Obstacle, RuntimeKeys
from .dialects import Adapting
from .exports import Exporter
from .plugin import OwnCode, digests_of

ADAPTER = "adapters.application:Application"
FILLED_IN = ("audio", "language", "model", "artifact")
SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish")
SAFELY = """['sh', '-c', './transcribe "$1"', 'sh', '{audio}']"""
# Variables that are overridden or removed for workers. An application gets the user's own values.
USERS_VARIABLES = ("HF_HUB_OFFLINE", "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
FOR_ANY_PYTHON = ("PYTHONPATH", "PYTHONHOME")


def _as_a_list(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('no shell reads it, so give a list of arguments, such as ["./transcribe", "{audio}"]')
    return command


class AppKeys(RuntimeKeys):
    paths = (*RuntimeKeys.paths, "cwd", "artifact")

    call: str | None = None
    command: Annotated[list[str] | None, BeforeValidator(_as_a_list)] = None
    cwd: str = "."
    artifact: str | None = None

    @model_validator(mode="after")
    def _can_be_started(self) -> Self:
        if bool(self.call) == bool(self.command):
            raise ValueError('give either call = "app.py:transcribe" or command = ["./transcribe", "{audio}"]')
        if self.call and not re.fullmatch(r".+\.py:\w+(\.\w+)*", self.call):
            raise ValueError(f'`call` should be like "app.py:transcribe", not {self.call!r}')
        if self.features:
            raise ValueError("an application makes its own features; remove `features`")
        if self.command:
            self._check_command(self.command)
        return self

    def _check_command(self, command: list[str]) -> None:
        if any("\0" in each for each in command):
            raise ValueError("`command` contains a NUL character")
        for name, value in self.settings.items():
            if name in FILLED_IN or not self.names(name):
                raise ValueError(f"`command` has no place for the setting {name!r}; write {{{name}}} under a free name")
            if isinstance(value, dict | list):
                raise ValueError(f"the setting {name!r} is one argument of `command`, so it should be text or a number")
        if self.names("artifact") and not self.artifact:
            raise ValueError("`command` has {artifact}; give the key `artifact`")
        for at in (at for at, each in enumerate(command) if Path(each).name in SHELLS):
            for option, script in zip(command[at + 1 :], command[at + 2 :], strict=False):
                if re.fullmatch(r"-\w*c", option) and "{audio}" in script:
                    raise ValueError(f"a shell would read the clip's name as code; write {SAFELY}")

    def names(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in each for each in self.command or ())

    @property
    def own_file(self) -> str | None:
        """The file that `call` names, or the program if it is given by its path."""
        if self.call:
            return str(Path(self.cwd, self.call.rpartition(":")[0]))
        program = (self.command or [""])[0]
        program = os.path.expanduser(program)  # noqa: PTH111 (never raises)
        return str(Path(self.cwd, program)) if "/" in program and "{" not in program else None


@BACKENDS.register
class App(OwnCode):
    name, rank = "app", 80
    loop = "[Your own function or program](applications.md), in the precision that you declare"
    keys_type = AppKeys
    keys: AppKeys
    takes_options = False

    def inputs_type(self, family: Family) -> type[Inputs]:
        return AsGiven

    def obstacle(self) -> Obstacle | None:
        file, program = self.keys.own_file, (self.keys.command or [""])[0]
        if file and not Path(file).is_file():
            name = os.path.relpath(file, self.keys.cwd)
            return Obstacle(f"{name} does not exist", "build it, or give its path from the suite file's folder")
        if file and program and not os.access(file, os.X_OK):
            return Obstacle(f"{program} is not executable", "`chmod +x` it, or put its interpreter before it")
        if program and not (file or "{" in program or self._has_own_python or shutil.which(program)):
            fix = f"install it, or write ./{program} if it lies beside the suite file"
            return Obstacle(f"{program} is not on PATH", fix, Unavailable)
        return super().obstacle()

    def adapt(self, case: Case, family: Family) -> Case:
        adapting = Adapting(replace(case, batch_size=1), "an application")
        if case.feed != "ids" or not case.attention_mask:
            adapting.refuse("`feed` or `attention_mask`", "it is given only its input")
        if case.options.num_return_sequences > 1:
            adapting.refuse("num_return_sequences", "it returns one output")
        if self.keys.command and self.keys.names("audio") != family.has_encoder:
            why = "has no {audio} for the clip's path" if family.has_encoder else "takes {audio}, and not prompts"
            return replace(adapting.case, obstacle=f"the target's command {why}")
        return adapting.case

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys, environment = self.keys, self.environment()
        names = USERS_VARIABLES + (() if keys.call or self._has_own_python else FOR_ANY_PYTHON)
        variables = {name: os.environ.get(name) for name in names}
        if self._has_own_python:  # so that `python` and its packages' programs are those of that environment
            variables["PATH"] = os.pathsep.join([str(Path(environment.command[0]).parent), *os.get_exec_path()])
        settings: dict[str, Any] = {"call": keys.call, "command": keys.command, "settings": keys.settings}
        settings |= {"cwd": keys.cwd, "variables": variables, "model": str(inputs.family.checkpoint.folder)}
        files = {name: Path(path) for name, path in (("artifact", keys.artifact), ("file", keys.own_file)) if path}
        digests = {name: digest for path in files.values() for name, digest in digests_of(path).items()}
        return Launch(environment, ADAPTER, settings | files, digests, own_artifact=bool(keys.artifact))

    @property
    def _has_own_python(self) -> bool:
        return bool(self.keys.python or self.target.added)
