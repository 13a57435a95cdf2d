"""The reference: PyTorch, which can also replay another decoder's tokens in one forward pass."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..clock import Clock
from ..decoder.confidence import no_speech
from ..decoder.options import Dialect, Options
from ..decoder.processors import processors_for
from ..decoder.scores import log_softmax
from ..errors import CannotMeasure, under_test
from ..recorder import Recorder
from ..replay import describe
from ..request import Output, Request
from .library import calling, watching
from .pytorch import PyTorch
from .pytorch_steps import PyTorchSteps


class _Begun(CannotMeasure):
    """Ends generate() as soon as it has made all that it decodes with."""


@dataclass
class _Start:
    processors: list[Any] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)  # of the model's last call


class Reference(PyTorch):
    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if request.options.dialect != Dialect():
            return PyTorchSteps(self.model).decode(request, recorder, clock)
        return super().decode(request, recorder, clock)

    @torch.no_grad()
    def replay(self, request: Request, outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """`request` has one item. Each output has `tokens`, a `prefix` that may be None, and `with_rows`."""
        start = self._start(request)
        with under_test():
            return [self._replay(request, start, **output) for output in outputs]

    def _start(self, request: Request) -> _Start:
        """The library's own processors, mask and encoder output, so that the options mean here what they mean there."""
        start, options = _Start(), self._limits.options(request)

        def keep(processors: Any, *_: Any) -> Any:
            start.processors += processors
            return processors

        def stop(*_: Any) -> None:
            raise _Begun

        def note_inputs(module: Any, arguments: Any, named: dict[str, Any]) -> None:
            start.inputs = named

        with ExitStack() as hooks, suppress(_Begun), under_test():
            hooks.enter_context(watching(self.model, "_get_logits_processor", lambda own, *_: calling(stop)(keep(own))))
            hooks.enter_context(watching(self.model, "_get_logits_warper", keep))
            hooks.enter_context(self.model.register_forward_pre_hook(note_inputs, with_kwargs=True))
            self._generate(request, options)
        return start

    def _replay(
        self, request: Request, start: _Start, tokens: list[int], prefix: list[int] | None, with_rows: bool
    ) -> dict[str, Any]:
        prompt, language_regret = self._with_language(request, start, prefix)
        ids = torch.tensor([prompt + tokens], device=self.model.device)

        def process(step: int, logits: np.ndarray) -> np.ndarray:
            if request.options.dialect != Dialect() or _drops_beams(request):
                return _processed(request.options, prompt, tokens[:step], logits)
            scores = torch.tensor(logits[None], device=ids.device)
            for processor in start.processors:
                scores = processor(ids[:, : len(prompt) + step], scores)
            return scores[0].cpu().numpy()

        logits, options = self._logits(start, ids[:, :-1]), request.options
        generated = logits[len(prompt) - 1 :]
        replay = describe(tokens, generated, process, options, prompt, with_rows, request.with_confidence)
        if request.with_confidence:
            replay["no_speech"] = no_speech(logits[request.start_token_at], options)
        return replay | {"prefix": prefix, "language_regret": language_regret}

    def _with_language(self, request: Request, start: _Start, prefix: list[int] | None) -> tuple[list[int], float]:
        """A language that the target detected is one more choice of its own, so the replay follows it."""
        prompt = list(request.prompts[0])
        if None not in prompt:
            return prompt, 0.0
        at = prompt.index(None)
        logits = self._logits(start, torch.tensor([prompt[at - 1 : at]], device=self.model.device))[-1]
        likeliest = max(request.language_ids, key=logits.__getitem__)
        named = prefix[at] if prefix and len(prefix) == len(prompt) else None
        prompt[at] = named if named in request.language_ids else likeliest
        return prompt, round(float(logits[likeliest] - logits[prompt[at]]), 5)

    def _logits(self, start: _Start, ids: torch.Tensor) -> np.ndarray:
        if encoded := start.inputs.get("encoder_outputs"):
            inputs = {"encoder_outputs": (encoded[0][:1],), "decoder_input_ids": ids}
        else:
            mask, fed = torch.ones_like(ids), start.inputs.get("attention_mask")
            if fed is not None:  # generate() may have inferred one
                mask[:, : fed.shape[1]] = fed[:1]
            inputs = {"input_ids": ids, "attention_mask": mask}
        return self.model(**inputs, use_cache=False).logits[0].float().cpu().numpy()


def _drops_beams(request: Request) -> bool:
    """Whisper's generate() samples with one beam, so its warpers may keep fewer tokens than sampled beams need."""
    options = request.options
    return request.family == "whisper" and options.do_sample and options.num_beams > 1 and not request.other_options


def _processed(options: Options, prompt: list[int], generated: list[int], logits: np.ndarray) -> np.ndarray:
    """By the NumPy decoder's processors."""
    scores, context = logits[None].copy(), generated if options.dialect.penalties_skip_prompt else prompt + generated
    for _, process in processors_for(options):
        process(options, [context], len(generated), scores)
    return log_softmax(scores[0]) if options.normalises_last else scores[0]
