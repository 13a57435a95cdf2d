"""One reply, whole or put together from its chunks. Servers add ids to the protocol in several ways."""

from __future__ import annotations

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

AS_ID = "token_id:"  # how vLLM writes a token under return_tokens_as_token_ids
LEAST_LOG_PROBABILITY = -80.0  # below that, fp32 has lost the probability


@dataclass
class Reply:
    sent: float = field(default_factory=perf_counter)
    pieces: list[float] = field(default_factory=list)  # when each piece of text arrived
    text: str = ""
    finish_reason: str | None = None
    is_parsed: bool = False  # the server took reasoning or tool calls out of the text
    prompt_ids: list[int] | None = None
    usage: dict[str, Any] = field(default_factory=dict)
    engine_s: float | None = None
    _ids: list[int] = field(default_factory=list)  # vLLM's token_ids
    _scored: list[int | None] = field(default_factory=list)  # the ids given with the log-probabilities
    _tops: list[list[tuple[int | None, float]]] = field(default_factory=list)

    def add(self, chunk: dict[str, Any]) -> None:
        self.usage = chunk.get("usage") or self.usage
        if timings := chunk.get("timings"):  # llama.cpp's
            self.engine_s = (timings["prompt_ms"] + timings["predicted_ms"]) / 1000
        choice = (chunk.get("choices") or [{}])[0]
        message = choice.get("message") or choice.get("delta") or {}
        if text := choice.get("text") or message.get("content"):
            self.text += text
            self.pieces.append(perf_counter())
        self.is_parsed |= any(map(message.get, ("reasoning", "reasoning_content", "tool_calls")))
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        self.prompt_ids = self.prompt_ids or chunk.get("prompt_token_ids") or choice.get("prompt_token_ids")
        self._ids += choice.get("token_ids") or []
        self._add_scores(choice.get("logprobs") or {})

    @property
    def tokens(self) -> list[int] | None:
        """The generated ids, or None unless all but EOS are known. llama.cpp omits any that end inside a character."""
        count = self.usage.get("completion_tokens")
        scored = [each for each in self._scored if each is not None]
        unlisted = (0, 1) if self.finish_reason == "stop" and "\ufffd" not in self.text else (0,)
        is_whole = count is not None and count - len(scored) in unlisted and len(scored) == len(self._scored)
        return self._ids or (scored if is_whole and scored and (count == len(scored) or self.text.isascii()) else None)

    @property
    def rows(self) -> list[list[tuple[int, float]]] | None:
        """Each step's best tokens with their log-probabilities. None unless every step has some."""
        rows = [
            sorted(
                ((token, score) for token, score in top if token is not None and score > LEAST_LOG_PROBABILITY),
                key=lambda pair: -pair[1],
            )
            for top in self._tops
        ]
        return rows if all(rows) and len(rows) == len(self.tokens or ()) else None

    def _add_scores(self, logprobs: dict[str, Any]) -> None:
        for entry in logprobs.get("content") or ():
            self._scored.append(_id_of(entry))
            self._tops.append([(_id_of(each), each["logprob"]) for each in entry.get("top_logprobs") or ()])
        # The format that /completions uses.
        for token, top in zip(logprobs.get("tokens") or (), logprobs.get("top_logprobs") or (), strict=False):
            self._scored.append(_id_of({"token": token}))
            self._tops.append([(_id_of({"token": each}), score) for each, score in (top or {}).items()])


def _id_of(entry: dict[str, Any]) -> int | None:
    token = entry.get("token") or ""
    return int(token.removeprefix(AS_ID)) if token.startswith(AS_ID) else entry.get("id")
