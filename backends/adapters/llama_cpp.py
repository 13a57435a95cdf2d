"""llama.cpp's own server, which can also show the ids that it makes of a prompt."""

from __future__ import annotations

import json
import math
import signal
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

from ..errors import CannotMeasure, Fault, Refused, Unsupported
from ..request import Output, Request
from ..serving.client import Rejected
from ..serving.process import Ended
from ..serving.replies import Reply
from .server import Server

BAD_FLAG = ("invalid argument", "error while handling argument", "unknown argument")
# The defaults that the host assumes, with their names in /props.
OF_SAMPLING = {"temperature": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p"}
OF_ANY_SEARCH = {"repetition_penalty": "repeat_penalty"}


class LlamaCpp(Server):
    def __init__(self, program: str, path: str, flags: list[str], cache: str, cwd: str) -> None:
        command = [program, "--model", "{artifact}", *flags, "--host", "{host}", "--port", "{port}"]
        settings = {"reasoning_format": "none"}  # reasoning stays in the text, as it was generated
        variables: dict[str, str | None] = {"GGML_NO_BACKTRACE": "1"}  # a backtrace would bury the error message
        super().__init__(settings, command=command, cwd=cwd, artifact=path, variables=variables)
        self._top, self.arithmetic = self._url.removesuffix("/v1"), {"cache": cache}
        self._flags, self._ids = flags, lru_cache(self._tokenised)
        self._defaults = self._client.get(f"{self._top}/props")["default_generation_settings"]["params"]

    def check(self, request: Request) -> None:
        """Checks that the server's defaults are the documented ones, since a model file or a build may change them."""
        options = request.options
        expected = asdict(options) | asdict(options.searches)
        for name, own in (OF_ANY_SEARCH | (OF_SAMPLING if options.do_sample else {})).items():
            if name not in request.fields and not math.isclose(self._defaults[own], expected[name], abs_tol=1e-6):
                found = f"its default {own} is {self._defaults[own]:g} here, and not {expected[name]:g}"
                raise Unsupported(f"{found}; write {name} in the workload")

    def described(self, request: Request) -> dict[str, Any]:
        return {"flags": self._flags, "requests": [self._request(request, at) for at in range(len(request.given))]}

    def _complete(self, request: Request, scored: bool, item: int) -> Reply:
        """A rejected request is a Fault, since the manual allows all of ours, unless the prompt exceeds the context."""
        try:
            return super()._complete(request, scored, item)
        except Rejected as error:
            raise error if "context size" in str(error) else Fault(str(error)) from None

    def _output(self, request: Request, item: int, reply: Reply) -> Output:
        output = super()._output(request, item, reply)
        ids = self._ids(json.dumps(request.given[item]["prompt"])) if request.way == "whole" else None
        return replace(output, prompt_ids=ids) if ids and len(ids) == output.prompt_tokens else output

    def _tokenised(self, as_json: str) -> list[int] | None:
        """The server's token ids for a JSON-encoded prompt, or None if the prompt is already ids."""
        prompt = json.loads(as_json)
        if not isinstance(prompt, str):
            if not isinstance(prompt[0], dict):
                return None
            prompt = self._client.post(f"{self._top}/apply-template", {"messages": prompt})["prompt"]
        asked = {"content": prompt, "add_special": True, "parse_special": True}
        return list(self._client.post(f"{self._top}/tokenize", asked)["tokens"])

    def _failure(self, ended: Ended, starting: bool) -> Exception:
        """The error for a server that exited. It is the code under test, so a crash is a finding."""
        if ended.code in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGILL, 0):
            return CannotMeasure(f"llama-server was stopped, or does not fit this machine: it {ended}")
        if starting and any(words in str(ended) for words in BAD_FLAG):
            return Refused(f"llama-server does not take the target's settings: it {ended}")
        return Fault(f"llama-server {ended}")
