"""Any server that speaks OpenAI's protocol: completions, chats and transcriptions. docs/engines.md is the manual."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from ..application.processes import Processes
from ..clock import Clock
from ..errors import CannotMeasure, Fault, Unsupported
from ..recorder import TOP_TOKENS, Recorder
from ..request import Output, Request
from ..serving.client import Client, Lost, Rejected
from ..serving.process import HOST, Ended, ServerProcess
from ..serving.replies import Reply
from .application import as_wave, set_variables
from .base import Adapter

CHAT, COMPLETIONS = "/chat/completions", "/completions"
# What a request may add to the workload's, most first. Some servers refuse a field that they do not know.
EXTRAS = (("extensions", "logprobs"), ("logprobs",), ())


class Server(Adapter):
    """At `url`, or started by `command`. `settings` go into every request."""

    def __init__(
        self,
        settings: dict[str, Any],
        url: str | None = None,
        command: list[str] | None = None,
        cwd: str = ".",
        model: str = "",
        names: tuple[str | None, str] = (None, "model"),
        key_variable: str | None = None,
        artifact: str | None = None,
        variables: dict[str, str | None] | None = None,
    ) -> None:
        """`model` is the checkpoint's folder. `names` are the suite's `model_name`, if any, and the checkpoint's."""
        set_variables(variables or {})
        self._settings, self._extras = settings, dict[str, tuple[str, ...]]()
        self._memory, self._process = Processes(with_this_one=False), None
        if command:
            values = {"host": HOST, "model": model, "artifact": artifact}
            self._process = ServerProcess(partial(_filled, command, values), cwd)
            url = f"http://{HOST}:{self._process.port}/v1"
        self._url, self._client = str(url), Client(str(url), key_variable)
        if self._process:
            try:
                self._process.wait_until(self._client.answers)
            except Ended as ended:
                raise self._failure(ended, starting=True) from None
        self._model = names[0] or self._only_model() or names[1]

    def check(self, request: Request) -> None:
        """Writes clips that are only part of a file to WAV files of their own, before timing starts."""
        self._files = [
            as_wave(each, at) if "samples" in each else each.get("audio") for at, each in enumerate(request.given)
        ]

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if recorder and recorder.along is not None:
            return [Output([]) for _ in request.prompts]
        if request.family == "whisper":
            return self._each(request, partial(self._transcribe, request))
        replies = self._each(request, partial(self._complete, request, bool(recorder and request.shows_scores)))
        for item, reply in enumerate(replies):
            if clock and request.way == "timed":
                clock.reply(reply.sent, reply.pieces, reply.engine_s)
            if recorder and request.shows_scores:
                recorder.steps[item] = _steps(reply)
        return [self._output(request, item, reply) for item, reply in enumerate(replies)]

    def peak_memory(self) -> int | None:
        return self._memory.peak_memory

    def _each(self, request: Request, ask: Callable[[int], Any]) -> list[Any]:
        """Calls `ask` for every item, with `request.concurrency` calls in flight."""
        try:
            with self._memory.followed(), ThreadPoolExecutor(request.concurrency) as pool:
                return list(pool.map(ask, range(len(request.given))))
        except Lost:
            try:
                if self._process:
                    self._process.require_alive(patience_s=1)
            except Ended as ended:
                raise self._failure(ended, starting=False) from None
            raise

    def _failure(self, ended: Ended, starting: bool) -> Exception:
        return CannotMeasure(self._client.without_key(f"the server {ended}"))

    def _only_model(self) -> str | None:
        with suppress(Fault, Rejected, KeyError, TypeError, ValueError):
            (only,) = self._client.get("/models")["data"]
            return str(only["id"])
        return None

    def _transcribe(self, request: Request, item: int) -> Output:
        given = request.given[item]
        fields = {name: given[name] for name in ("language", "prompt") if isinstance(given[name], str)}
        fields |= _options(request) | self._settings
        return Output([], text=self._client.transcribe(str(self._files[item]), self._model, fields))

    def _request(self, request: Request, item: int) -> tuple[str, dict[str, Any]]:
        """The URL path and the body of one item's request."""
        prompt = request.given[item]["prompt"]
        path = CHAT if _is_chat(prompt) else COMPLETIONS
        body = {"model": self._model, "messages" if path == CHAT else "prompt": prompt}
        body |= {"max_tokens": request.options.max_new_tokens} | _options(request)
        if request.options.do_sample:
            body["seed"] = (request.seed + item) % 2**31
        if path == CHAT and prompt[-1]["role"] == "assistant":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.way != "whole":
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return path, body

    def _complete(self, request: Request, scored: bool, item: int) -> Reply:
        path, body = self._request(request, item)
        *first, last = [self._extras[path]] if path in self._extras else EXTRAS
        for extras in first:
            with suppress(Rejected):
                return self._send(path, body, request, scored, extras)
        return self._send(path, body, request, scored, last)

    def _send(self, path: str, body: dict[str, Any], request: Request, scored: bool, extras: tuple[str, ...]) -> Reply:
        more: dict[str, Any] = {}
        if "extensions" in extras:
            more = {"return_token_ids": True, "return_tokens_as_token_ids": True}
            more |= {"cache_prompt": False, "cache_salt": secrets.token_hex()} if request.way == "timed" else {}
        if "logprobs" in extras and request.way != "timed":
            count = TOP_TOKENS if scored else 1
            more |= {"logprobs": True, "top_logprobs": count} if path == CHAT else {"logprobs": count}
        reply = self._client.complete(path, body | more | self._settings)
        self._extras[path] = extras
        return reply

    def _output(self, request: Request, item: int, reply: Reply) -> Output:
        if reply.is_parsed:
            raise Unsupported("the server takes reasoning or tool calls out of its reply; turn that parser off")
        tokens, count = reply.tokens, reply.usage.get("prompt_tokens") or None
        seen: dict[str, Any] = {
            "prompt_ids": reply.prompt_ids,
            "prompt_tokens": count,
            "streamed": request.way != "whole",
        }
        return Output([tokens] if tokens else [], text=reply.text, **seen)


def _is_chat(prompt: Any) -> bool:
    return isinstance(prompt, list) and isinstance(prompt[0], dict)


def _options(request: Request) -> dict[str, Any]:
    """The options that the host wants sent, under the server's field names."""
    options = request.options
    values = asdict(options) | asdict(options.searches)
    values["suppress_tokens"] = dict.fromkeys(map(str, options.suppress_tokens), -100)
    sent = {field: values[name] for name, field in request.fields.items()}
    is_left_open = request.family == "whisper" and not sent
    return sent if options.do_sample or is_left_open else sent | {"temperature": 0}


def _steps(reply: Reply) -> list[dict[str, Any]]:
    """The reply's steps in a Recorder's format. Empty unless the server gave the top ids of every step."""
    steps, total, tokens = [], 0.0, reply.tokens or []
    for index, top in enumerate(reply.rows or ()):
        place = {"parent": 0, "token": tokens[index - 1], "score": round(total, 5)} if index else {}
        row = {"top": [[token, round(score, 5)] for token, score in top[:TOP_TOKENS]], "normaliser": 0.0}
        steps.append({"index": index, "rows": [row | place]})
        total += dict(top).get(tokens[index], top[-1][1])
    return steps


def _filled(command: list[str], values: dict[str, Any], port: int) -> list[str]:
    values = values | {"port": port}
    return [re.sub(r"\{(\w+)\}", lambda place: str(values.get(place[1], place[0])), each) for each in command]
