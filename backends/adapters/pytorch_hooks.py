"""Watches PyTorch's generate() through its logits processors, without changing what it computes."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from ..clock import Clock
from ..errors import own_code
from ..recorder import Recorder
from ..request import Request
from .library import calling, watching


def _array(scores: torch.Tensor) -> np.ndarray:
    return scores.detach().float().cpu().numpy()


class Watcher:
    def __init__(self, model: Any, request: Request, recorder: Recorder | None, clock: Clock | None) -> None:
        self._model, self._request, self._recorder, self._clock = model, request, recorder, clock
        self._last: torch.Tensor | None = None  # the latest processed scores, until candidates are chosen from them
        self.fed: list[list[int]] | None = None

    def attach(self, hooks: ExitStack) -> None:
        hooks.enter_context(watching(self._model, "_get_logits_processor", self._watch_processors))
        if self._recorder:
            hooks.enter_context(watching(self._model, "_get_logits_warper", calling(self._warp)))
        if self._recorder and self._request.options.num_beams > 1:
            hooks.enter_context(watching(torch, "topk", lambda top, scores, *_: self._kept(top, top[1], scores)))
            hooks.enter_context(watching(torch, "multinomial", lambda drawn, odds, *_: self._kept(drawn, drawn, odds)))
        if clock := self._clock:

            def count(*_: Any) -> None:
                clock.forward_calls += 1

            hooks.enter_context(self._model.register_forward_hook(count))
            if self._request.family == "whisper":
                encoder = self._model.model.encoder
                hooks.enter_context(encoder.register_forward_pre_hook(lambda *_: clock.encoder_started()))
                hooks.enter_context(encoder.register_forward_hook(lambda *_: clock.encoder_ended()))

    def _watch_processors(self, processors: Any, *_: Any) -> Any:
        if self._recorder:
            self._recorder.restart()
        return calling(self._process)(processors)

    def _process(self, plain: Any, processors: Any, ids: torch.Tensor, scores: torch.Tensor) -> Any:
        if self._request.family != "whisper" or ids.shape[1] >= self._request.width:
            if self.fed is None:
                self.fed = ids.tolist()
            if self._clock:
                self._clock.step()
        if not self._recorder:
            return plain(processors)(ids, scores)
        with own_code():
            scores = self._replaced(scores, partial(self._recorder.begin, ids.cpu().numpy()))
        return self._stages(plain, processors, ids, scores)

    def _warp(self, plain: Any, warpers: Any, ids: torch.Tensor, scores: torch.Tensor) -> Any:
        assert self._recorder
        if scores is not self._last:
            self._recorder.scores_traceable = False  # these warpers work on running totals
        return self._stages(plain, warpers, ids, scores)

    def _stages(self, plain: Any, processors: Any, ids: torch.Tensor, scores: torch.Tensor) -> Any:
        assert self._recorder
        self._last = None
        for processor in processors:
            scores = plain([processor])(ids, scores)
            with own_code():
                self._recorder.stage(type(processor).__name__, _array(scores))
        with own_code():
            self._last = self._replaced(scores, self._recorder.end)
        return self._last

    @staticmethod
    def _replaced(scores: torch.Tensor, change: Any) -> torch.Tensor:
        """Applies `change` to the scores. Returns the same tensor object unless the recorder is teacher-forcing."""
        before = _array(scores)
        after = change(before)
        return scores if after is before else torch.from_numpy(after).to(scores.device)

    def _kept(self, result: Any, indices: torch.Tensor, scores: torch.Tensor) -> Any:
        """Every release picks its candidates with one topk or multinomial over [searches, beams × vocabulary]."""
        assert self._recorder
        if self._last is not None and scores.shape[-1] == self._request.options.num_beams * self._last.shape[-1]:
            self._last = None
            with own_code():
                self._recorder.kept(indices.cpu().numpy())
        return result
