"""Any server that speaks OpenAI's protocol: one at an address, or one that a command starts."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from ..environments.memory import Need
from ..errors import Unavailable
from ..families.as_given import AsGiven, Served
from ..families.base import Family
from ..families.checkpoints import Checkpoint
from ..families.inputs import Inputs, Segment
from ..plan import Case
from .app import USERS_VARIABLES
from .base import BACKENDS, Backend, Launch, Obstacle
from .converted import ArtifactKeys
from .dialects import Adapting
from .exports import Exporter
from .plugin import digests_of
from .samplers import LLAMA_CPP, OPENAI, as_served

SAMPLERS = {"openai": OPENAI, "llama.cpp": LLAMA_CPP}


class ServerKeys(ArtifactKeys):
    url: str | None = None
    command: list[str] | None = None
    model_name: str | None = None  # as the server knows it
    api_key_variable: str | None = None
    sampler: Literal["openai", "llama.cpp"] = "openai"

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError('give either url = "http://127.0.0.1:8000/v1", or a `command` that starts the server')
        if self.features:
            raise ValueError("a server makes its own features; remove `features`")
        if self.api_key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.api_key_variable):
            raise ValueError("`api_key_variable` takes the name of an environment variable, and not the key")
        words = " ".join(self.command or ())
        if self.command and "{port}" not in words:
            raise ValueError("`command` should tell the server its {host} and {port}")
        if "{artifact}" in words and not self.artifact:
            raise ValueError("`command` has {artifact}; give the key `artifact`")
        address = urlsplit(self.url or "http://host")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError('`url` should be like "http://127.0.0.1:8000/v1"')
        if "@" in address.netloc or address.query:
            raise ValueError("`url` is stored, so it must contain no password or query; use `api_key_variable`")
        return self


class Serving(Backend):
    """What every backend shares whose worker is only the client of a server."""

    serves = True

    @property
    def runtime(self) -> str:
        return "openai-client"

    @property
    def runtime_module(self) -> str:
        return "openai"

    def inputs_type(self, family: Family) -> type[Inputs]:
        return AsGiven if family.has_encoder else Served


@BACKENDS.register
class Server(Serving):
    name, rank = "server", 67
    loop = "[Any OpenAI-compatible server](engines.md#any-server), in the precision that you declare"
    keys_type = ServerKeys
    keys: ServerKeys
    built_in = False

    @property
    def unseen_parts(self) -> bool:
        return True

    def need(self, checkpoint: Checkpoint) -> Need:
        return replace(super().need(checkpoint), certain=False) if self.keys.command else Need()

    def variants(self) -> dict[str, dict[str, Any]]:
        return {}

    def obstacle(self) -> Obstacle | None:
        if (name := self.keys.api_key_variable) and not os.environ.get(name):
            return Obstacle(f"the environment variable {name} is not set", "put the server's key in it", Unavailable)
        return super().obstacle()

    def adapt(self, case: Case, family: Family) -> Case:
        if not family.has_encoder:
            return as_served(case, family, SAMPLERS[self.keys.sampler], self.keys.settings)
        adapting = Adapting(case, "a transcription request")
        if case.generate.get("task") == "translate":
            adapting.refuse('task = "translate"')
        asks = "temperature" in case.generate or "do_sample" in case.generate
        at_once = max(case.concurrency, case.batch_size)
        fields = {"temperature": "temperature"} if asks else {}
        return replace(adapting.case, batch_size=at_once, concurrency=at_once, fields=fields)

    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        keys, checkpoint = self.keys, inputs.family.checkpoint
        settings: dict[str, Any] = {"settings": keys.settings, "url": keys.url, "command": keys.command}
        settings |= {"cwd": str(self.target.project), "model": str(checkpoint.folder)}
        settings |= {"names": [keys.model_name, checkpoint.name], "key_variable": keys.api_key_variable}
        settings |= {"artifact": Path(keys.artifact)} if keys.artifact else {}
        return Launch(
            self.environment(),
            "adapters.server:Server",
            settings | {"variables": {name: os.environ.get(name) for name in USERS_VARIABLES}},
            digests_of(Path(keys.artifact)) if keys.artifact else {},
            own_artifact=bool(keys.artifact),
        )
