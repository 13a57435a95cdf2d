"""A client for one address, with bounded retries. Connection failures are never findings against the server."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

import httpx2
import openai

from ..errors import CannotMeasure, Fault, Unsupported
from .replies import Reply

T = TypeVar("T")
PAUSES_S = (0.25, 1.0, 3.0)  # before each further try
LONGEST_PAUSE_S = 20.0  # caps a Retry-After header
TRY_AGAIN = (408, 409, 429, 502, 503, 504)
LOOK_S = 5.0


class Lost(CannotMeasure):
    """Every try met an overloaded server or a broken connection."""


class Rejected(Unsupported):
    """The server does not take this request."""


class Client:
    """`key_variable` names the environment variable that contains the API key."""

    def __init__(self, url: str, key_variable: str | None = None) -> None:
        self._key = os.environ.get(key_variable, "").strip() if key_variable else ""
        if key_variable and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise CannotMeasure(f"the environment variable {key_variable} holds no key")
        for name in [each for each in os.environ if each.startswith("OPENAI_")]:
            del os.environ[name]  # the library would send them to whatever server this is
        # No proxy and no redirect, so that nothing reaches another address. The host enforces the timeout.
        transport = openai.DefaultHttpxClient(trust_env=False, follow_redirects=False)
        self._api = openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=0, timeout=None, http_client=transport
        )

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def answers(self) -> bool:
        """Whether the server is up, and has loaded its model."""
        try:
            self._api.with_options(timeout=LOOK_S).get("/models", cast_to=object)
        except openai.APIStatusError as error:
            return error.status_code not in TRY_AGAIN
        except openai.APIConnectionError:
            return False
        return True

    def get(self, path: str) -> Any:
        return self._tried(lambda: self._api.get(path, cast_to=object))

    def post(self, path: str, body: dict[str, Any]) -> Any:
        return self._tried(lambda: self._api.post(path, body=body, cast_to=object))

    def transcribe(self, path: str, model: str, fields: dict[str, Any]) -> str:
        def call() -> str:
            return str(self._api.audio.transcriptions.create(file=Path(path), model=model, extra_body=fields).text)

        return self.without_key(self._tried(call))

    def complete(self, path: str, body: dict[str, Any]) -> Reply:
        reply = self._tried(lambda: self._complete(path, body))
        reply.text = self.without_key(reply.text)
        return reply

    def _complete(self, path: str, body: dict[str, Any]) -> Reply:
        reply = Reply()
        if body.get("stream"):
            chunks = self._api.post(path, body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object])
        else:
            chunks = [self._api.post(path, body=body, cast_to=object)]
        for chunk in chunks:
            try:
                reply.add(chunk)
            except (AttributeError, KeyError, TypeError, ValueError):
                raise CannotMeasure(f"the reply is not in OpenAI's format: {self._shown(chunk)}") from None
        # A server that dies can look like one that ends its stream early. Only the second is a finding.
        if reply.finish_reason is None and not self.answers():
            raise httpx2.ReadError("the reply broke off")
        return reply

    def _tried(self, call: Callable[[], T]) -> T:
        for pause_s in (*PAUSES_S, None):
            try:
                return call()
            except openai.APIStatusError as error:
                problem = f"the server answered {error.status_code}: {self._shown(error.body or '')}"
                if error.status_code not in TRY_AGAIN:
                    raise _failure(error.status_code, problem) from None
                asked = error.response.headers.get("retry-after", "")
                pause_s = pause_s and min(float(asked) if asked.isdecimal() else pause_s, LONGEST_PAUSE_S)
            except (openai.APIConnectionError, httpx2.TransportError) as error:
                problem = f"the connection to the server failed: {self._shown(error.__cause__ or error)}"
            except openai.APIError as error:  # an event in the stream
                raise Fault(f"the server broke off with an error: {self._shown(error.message)}") from None
            sleep(pause_s or 0)
        raise Lost(f"{problem} ({len(PAUSES_S) + 1} tries)")

    def _shown(self, said: object) -> str:
        return self.without_key(" ".join(str(said).split()))[:400]


def _failure(status: int, problem: str) -> Exception:
    if status in (400, 422):
        return Rejected(problem)
    return Fault(problem) if status == 500 else CannotMeasure(f"{problem}; check `url`, `model_name` and the key")
