"""What the PyTorch and TensorFlow adapters share: calling transformers' generate() and reading its result."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import transformers

from ..errors import Fault, Unsupported, under_test
from ..request import Output, Request, split_prefix

WHISPER_OPTIONS = {"language", "task", "return_timestamps"}


def require_known_options(model: Any, request: Request) -> None:
    """The checkpoint's too: a release ignores those that it does not know."""
    known = {*vars(transformers.GenerationConfig()), *inspect.signature(model.generate).parameters}
    if request.family == "whisper":
        known |= WHISPER_OPTIONS
    if unknown := sorted({*request.generate, *request.other_options} - known):
        raise Unsupported(f"transformers {transformers.__version__} has no option {', '.join(unknown)}")


def as_written(request: Request) -> dict[str, Any]:
    return {key: value for key, value in (request.generate | request.lengths).items() if value is not None}


def read_outputs(
    request: Request, sequences: list[list[int]], scores: list[float] | None, fed: list[list[int]] | None
) -> list[Output]:
    """`fed` holds the ids of each row when the first token was scored: releases differ in what they return of them."""
    count, left_over = divmod(len(sequences), len(request.prompts))
    if left_over or not count:
        raise Fault(f"generate() returned {len(sequences)} sequences for {len(request.prompts)} items")
    outputs = []
    for item in range(len(request.prompts)):
        own = slice(item * count, (item + 1) * count)
        start = fed[item * len(fed) // len(request.prompts)] if fed else None
        if request.family == "whisper":
            parts = [split_prefix(sequence, request) for sequence in sequences[own]]
            prefix, generated = parts[0][0] or start, [rest for _, rest in parts]
        else:
            width = request.width if start is None else len(start)
            prefix, generated = None, [sequence[width:] for sequence in sequences[own]]
        outputs.append(Output(generated, scores and scores[own], prefix))
    return outputs


@contextmanager
def watching(owner: Any, name: str, after: Callable[..., Any]) -> Iterator[None]:
    """While active, `owner.name(...)` returns `after(its result, *its arguments)`."""
    original, shadowed = getattr(owner, name, None), name in vars(owner)
    if original is None:
        yield
        return
    store = setattr if inspect.ismodule(owner) else object.__setattr__  # models track what is assigned to them
    store(owner, name, lambda *args, **kwargs: after(original(*args, **kwargs), *args))
    try:
        yield
    finally:
        if shadowed:
            store(owner, name, original)
        else:
            object.__delattr__(owner, name)


def calling(call: Callable[..., Any]) -> Callable[..., Any]:
    """For `watching`: makes a list of processors run `call(its plain class, the list, *its arguments)` instead.

    The list stays a list of the same processors, since the library also searches it by type.
    """

    def wrap(processors: Any, *_: Any) -> Any:
        plain = type(processors)
        methods = {"__call__": lambda own, *arguments, **named: call(plain, own, *arguments, *named.values())}
        return type("Watched", (plain,), methods)(processors)

    return wrap


class _Probed(Exception):
    """Ends a generate() call as soon as it shows how many ids it starts from."""


class Limits:
    """Some releases generate Whisper's prefix step by step and count those steps as new tokens.

    Which kind this one is, it shows when asked to `generate` with a request's own options.
    """

    def __init__(self, model: Any, generate: Callable[[Request], Any]) -> None:
        self._model, self._generate = model, generate
        self._allowances: dict[tuple[int, int, bool], dict[str, int]] = {}

    def options(self, request: Request) -> dict[str, Any]:
        options = as_written(request)
        if request.family == "whisper":
            key = (request.width, request.start_token_at, request.detects_language)
            if key not in self._allowances:
                self._allowances[key] = self._probe(request)
            for limit, steps in self._allowances[key].items():
                if options.get(limit):
                    options[limit] += steps
        return options

    def _probe(self, request: Request) -> dict[str, int]:
        """What each count must be raised by."""
        fed, end = request.width, None

        def note_end(criteria: Any, *_: Any) -> Any:
            nonlocal end
            end = criteria.max_length
            return criteria

        def stop(plain: Any, processors: Any, ids: Any, scores: Any, length: Any = None) -> None:
            nonlocal fed
            fed = ids.shape[1] if length is None else int(length)
            raise _Probed

        with (
            watching(self._model, "_get_stopping_criteria", note_end),
            watching(self._model, "_get_logits_processor", calling(stop)),
            under_test(),
            suppress(_Probed),
        ):
            self._generate(request)
        forced = max(0, request.width - fed)
        # Such a release may itself make room for the text of prompt_ids, though not for the rest of the prefix.
        text = len(request.generate.get("prompt_ids", ())[1:])
        made_room = forced and end == fed + text + request.generate["max_new_tokens"]
        return {"max_new_tokens": forced - text if made_room else forced, "min_new_tokens": forced}
