"""Watches transformers' long-form loop, which decodes a batch of clips in many calls of the plain generate()."""

from __future__ import annotations

import inspect
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import torch
import transformers

from ..clock import Clock
from ..errors import Fault, own_code
from ..recorder import Recorder
from ..request import Output, Request, split_prefix
from .library import watching
from .pytorch_hooks import Watcher

LOOP = "generate_with_fallback"  # decodes one window of each unfinished clip, at one temperature after another


def has_loop_for(model: Any, request: Request) -> bool:
    """Whether the release's long-form loop handles this request. Some have none, or use it only for long clips."""
    if not hasattr(model, LOOP):
        return False
    return request.is_long or "is_shortform" in inspect.signature(getattr(model, LOOP)).parameters


@dataclass(frozen=True)
class _Row:
    item: int
    seek: int
    features: torch.Tensor
    ids: torch.Tensor


class WindowWatcher:
    def __init__(self, model: Any, request: Request, tracing: bool, clock: Clock | None) -> None:
        self._model, self._request, self._tracing, self._clock = model, request, tracing, clock
        self._windows: list[list[dict[str, Any]]] = [[] for _ in request.prompts]
        self._rows: list[_Row] = []  # of the last call; the next attempt retries some of them
        self._temperatures: list[float | None] = []  # those still to be tried

    def attach(self, hooks: ExitStack) -> None:
        loop, generate = getattr(type(self._model), LOOP), transformers.GenerationMixin.generate

        def next_windows(*arguments: Any, **named: Any) -> Any:
            with own_code():
                self._begin(inspect.signature(loop).bind(*arguments, **named).arguments)
            return loop(*arguments, **named)

        def attempt(model: Any, features: torch.Tensor, *arguments: Any, **named: Any) -> Any:
            return self._watch(features, named, lambda: generate(model, features, *arguments, **named))

        hooks.enter_context(patch.object(type(self._model), LOOP, next_windows))
        hooks.enter_context(patch.object(transformers.GenerationMixin, "generate", attempt))

    def outputs(self, result: Any) -> list[Output]:
        """`result` was asked for with return_segments."""
        if len(result["sequences"]) != len(self._windows):
            raise Fault(f"generate() returned {len(result['sequences'])} sequences for {len(self._windows)} items")
        outputs = []
        for item, windows in enumerate(self._windows):
            tokens = split_prefix([int(token) for token in result["sequences"][item]], self._request)[1]
            segments, times = result["segments"][item], None
            if self._request.generate.get("return_token_timestamps"):
                times = [float(time) for each in segments for time in each.get("token_timestamps", ())]
            spans = [
                {"start": float(each["start"]), "end": float(each["end"]), "tokens": each["tokens"].tolist()}
                for each in segments
            ]
            unfollowed = None if windows else f"the windows of transformers {transformers.__version__} cannot be seen"
            outputs.append(Output([tokens], windows=windows, segments=spans, token_times=times, unfollowed=unfollowed))
        return outputs

    def _begin(self, given: dict[str, Any]) -> None:
        self._temperatures = list(given["temperatures"])
        self._rows = [
            _Row(item, int(given["seek"][item]), given["segment_input"][row], given["decoder_input_ids"][row])
            for row, item in enumerate(given["batch_idx_map"])
        ]

    def _watch(self, features: torch.Tensor, named: dict[str, Any], generate: Any) -> Any:
        with own_code():
            ids, temperature = named["decoder_input_ids"], self._temperatures.pop(0) or 0.0
            self._rows = self._rows_among(features, ids)
            options = self._request.options.at_temperature(temperature)
            request = replace(self._request, prompts=ids.tolist(), options=options)
            recorder, ends = Recorder(request) if self._tracing else None, list[int]()

        def note_end(criteria: Any, *_: Any) -> Any:
            ends.append(criteria.max_length)
            return criteria

        with ExitStack() as hooks:
            Watcher(self._model, request, recorder, self._clock).attach(hooks)
            hooks.enter_context(watching(self._model, "_get_stopping_criteria", note_end))
            result = generate()
        with own_code():
            sequences = result if isinstance(result, torch.Tensor) else result["sequences"]
            shared = {"temperature": temperature, "width": request.width, "limit": ends[0] - request.width}
            for at, row in enumerate(self._rows):
                window = {"seek": row.seek, "prefix": self._unpadded(request.prompts[at]), **shared}
                window["sequences"] = [sequences[at, request.width :].tolist()]
                if recorder:
                    window |= {"steps": recorder.steps[at], "scores_traceable": recorder.scores_traceable}
                self._windows[row.item].append(window)
        return result

    def _rows_among(self, features: torch.Tensor, ids: torch.Tensor) -> list[_Row]:
        """The rows that this attempt retries, in order. A static cache adds empty rows after them."""
        rows: list[_Row] = []
        for row in self._rows:
            at = len(rows)
            if at < len(ids) and torch.equal(row.ids, ids[at]) and torch.equal(row.features, features[at]):
                rows.append(row)
        return rows

    def _unpadded(self, ids: list[int]) -> list[int]:
        pad = self._request.options.pad_token_id
        return ids[next(at for at, token in enumerate(ids) if token != pad) :]
