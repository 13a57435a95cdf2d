"""The reference: PyTorch, which can also replay other decoders' tokens, many sequences in one forward pass."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ..clock import Clock
from ..decoder.confidence import no_speech
from ..decoder.options import Dialect, Options
from ..decoder.processors import processors_for
from ..errors import CannotMeasure, under_test
from ..recorder import Recorder
from ..replay import describe, usable
from ..request import Output, Request
from ..searches import Process, Story, run_searches
from ..twin.model import Twin
from ..twin.ranges import watching_ranges
from .library import watching
from .pytorch import PyTorch
from .pytorch_steps import PyTorchSteps
from .reference_encodings import Encodings
from .reference_logits import Logits, Path

TWO_TWINS_FIT = 5 * 10**8  # parameters
MOST_RANGES = 4


class _Begun(CannotMeasure):
    """Ends generate() as soon as it has built its processors and inputs."""


@dataclass
class Start:
    """The processors, mask and encoding that generate() builds for one item, so that options mean the same here."""

    request: Request
    processors: list[Any] = field(default_factory=list)
    mask: list[int] | None = None
    encoded: torch.Tensor | None = None

    def process(self, prompt: list[int], tokens: list[int], device: torch.device) -> Any:
        """A function from a step and its logits to its scores."""
        request, ids = self.request, torch.tensor([prompt + tokens], device=device)

        def by_the_library(step: int, logits: torch.Tensor) -> torch.Tensor:
            scores = logits[None].clone()
            for processor in self.processors:
                scores = processor(ids[:, : len(prompt) + step], scores)
            return scores[0]

        def by_our_decoder(step: int, logits: torch.Tensor) -> torch.Tensor:
            return _processed(request.options, prompt, tokens[:step], logits)

        return by_our_decoder if request.options.searches != Dialect() or _drops_beams(request) else by_the_library


class Reference(PyTorch):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        # TF32 would round fp32 products to ten bits.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        super().__init__(*arguments, **named)
        self._twins: dict[tuple[str, str | None], Twin] = {}
        self._encodings = Encodings(self.model)

    def as_twin(self, precision: str, weights: str | None, altered: dict[str, Any], call: Callable[[], Any]) -> Any:
        """The result of a call that is made with the twin in the model's place."""
        twin = self.twin(precision, weights)
        with twin.in_place(**altered), self._encodings.under(repr([precision, weights, altered])):
            return call()

    @torch.no_grad()
    def twin(self, precision: str, weights: str | None) -> Twin:
        """The twin for these weights. Concurrent cells alternate, so the latest two are cached if they are small."""
        twin = self._twins.pop((precision, weights), None) or Twin(self.model, precision, weights)
        others = list(self._twins.items())[-1:] if self.model.num_parameters() < TWO_TWINS_FIT else []
        self._twins = dict([*others, ((precision, weights), twin)])
        return twin

    def ranges(self, request: Request, outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The ops that reach the largest magnitudes during a replay, largest first."""
        with watching_ranges(self.model) as largest, self._encodings.under(None):
            self.replay(request, outputs)
        ranked = sorted(largest.items(), key=lambda pair: -pair[1])[:MOST_RANGES]
        return [{"place": place, "op": op, "value": value} for (place, op), value in ranked]

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if request.options.searches != Dialect():
            return PyTorchSteps(self.model).decode(request, recorder, clock)
        return super().decode(request, recorder, clock)

    @torch.no_grad()
    def replay(self, request: Request, outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The fields of a stored Replay for each output. `request` has any number of prompts, or one clip.

        An output has its `item` in the request, its `tokens`, a `prefix` that may be None, and `with_rows`.
        A rival's may have what the model is `fed` in place of the prompt, its `positions`, and what is `hidden`.
        """
        starts = [self.start(replace(request, prompts=[prompt])) for prompt in request.prompts]
        logits, replays = Logits(self.model, starts[0].encoded), list[dict[str, Any]]([{}] * len(outputs))
        with under_test():
            other = request.language_features
            listening = logits if other is None else Logits(self.model, self._encoded(replace(request, features=other)))
            begun = [with_language(starts[each["item"]].request, listening, each["prefix"]) for each in outputs]
            paths = [
                _path(prompt, starts[each["item"]].mask, each) for (prompt, _), each in zip(begun, outputs, strict=True)
            ]
            for index, rows in logits.along(paths):
                output, (prompt, language_regret) = outputs[index], begun[index]
                process = starts[output["item"]].process(prompt, output["tokens"], self.model.device)
                wanted = output["with_rows"], request.with_confidence, output.get("any_stop", False)
                replay = describe(output["tokens"], rows, process, request.options, prompt, *wanted)
                if request.with_confidence:
                    at_the_start = logits.after(prompt[: request.start_token_at + 1])
                    replay["no_speech"] = no_speech(at_the_start.cpu().numpy(), request.options)
                replays[index] = replay | {"prefix": output["prefix"], "language_regret": language_regret}
        return replays

    @torch.no_grad()
    def searches(self, requests: list[Request], prefix: list[int] | None, noise: float) -> list[Any]:
        """Calls `run_searches` for one item, with a search for the options of each request."""
        first = self.start(requests[0])
        with under_test():
            prompt, _ = with_language(requests[0], Logits(self.model, first.encoded), prefix)
        shared: dict[object, Process] = {}
        stories = []
        for request in requests:
            options = request.options
            rules = options.normalises_first, options.normalises_last, options.repetition_penalty, options.dialect
            if rules not in shared:
                shared[rules] = partial(self._scores, self.start(request), prompt)
            stories.append(Story(options, shared[rules]))
        model = PyTorchSteps(self.model).inference(requests[0], [] if first.encoded is None else [first.encoded])
        return run_searches(model, prompt, stories, noise)

    def _scores(self, start: Start, prompt: list[int], path: tuple[int, ...], logits: np.ndarray) -> np.ndarray:
        row = torch.from_numpy(logits).to(self.model.device)
        row = row.log_softmax(0) if start.request.options.normalises_first else row
        return usable(start.process(prompt, list(path), row.device)(len(path), row)).cpu().numpy()

    def start(self, request: Request) -> Start:
        """Runs generate() on one item up to its first step."""
        if request.family == "whisper" and request.options.searches != Dialect():
            return Start(request, encoded=self._encoded(request))
        start, options, ready = Start(request), self._limits.options(request), False

        def keep(processors: Any, *_: Any) -> Any:
            nonlocal ready
            start.processors += processors
            ready = True
            return processors

        def stop(module: Any, arguments: Any, named: dict[str, Any]) -> None:
            if not ready:  # Whisper detects its language first
                return
            if encoded := named.get("encoder_outputs"):
                start.encoded = encoded[0][:1]
            elif isinstance(mask := named.get("attention_mask"), torch.Tensor) and mask.ndim == 2:
                start.mask = mask[0].tolist()  # generate() may have inferred it
            raise _Begun

        with ExitStack() as hooks, suppress(_Begun), under_test():
            hooks.enter_context(watching(self.model, "_get_logits_processor", keep))
            hooks.enter_context(watching(self.model, "_get_logits_warper", keep))
            hooks.enter_context(self.model.register_forward_pre_hook(stop, with_kwargs=True))
            self._generate(request, options)
        return start

    def _encoded(self, request: Request) -> torch.Tensor:
        return PyTorchSteps(self.model).encode(request)[0]


def _path(prompt: list[int], mask: list[int] | None, output: dict[str, Any]) -> Path:
    if fed := output.get("fed"):
        return Path(fed, output["tokens"])
    return Path(prompt, output["tokens"], mask, output.get("positions"), output.get("hidden"))


def with_language(request: Request, logits: Logits, prefix: list[int] | None) -> tuple[list[int], float]:
    """The item's prompt with any language that the target detected filled in, and the regret of that choice."""
    prompt = list(request.prompts[0])
    if None not in prompt:
        return prompt, 0.0
    at = prompt.index(None)
    scores = dict(
        zip(request.language_ids, logits.after(prompt[at - 1 : at])[request.language_ids].tolist(), strict=True)
    )
    likeliest = max(scores, key=scores.__getitem__)
    named = prefix[at] if prefix and len(prefix) == len(prompt) else None
    prompt[at] = named if named in scores else likeliest
    return prompt, round(scores[likeliest] - scores[prompt[at]], 5)


def _drops_beams(request: Request) -> bool:
    """Whisper's generate() samples with one beam, so its warpers may keep fewer tokens than sampled beams need."""
    options = request.options
    return request.family == "whisper" and options.do_sample and options.num_beams > 1 and not request.other_options


def _processed(options: Options, prompt: list[int], generated: list[int], logits: torch.Tensor) -> torch.Tensor:
    """The scores after the NumPy decoder's processors."""
    scores = logits[None].cpu().numpy().copy()
    context = options.searches.penalised(prompt) + generated
    for _, process in processors_for(options):
        process(options, [context], len(generated), scores)
    row = torch.from_numpy(scores[0]).to(logits.device)
    return row.log_softmax(0) if options.normalises_last else row
