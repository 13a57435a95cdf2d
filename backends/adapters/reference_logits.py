"""A model's logits along given tokens: for many sequences in one pass, and only at the positions that are wanted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from .library import calling, watching

TOKENS_A_PASS = 2048  # with padding
LOGITS_AT_ONCE = 2**23


@dataclass(frozen=True)
class Path:
    """A prompt and the tokens after it. One row of logits is computed for each of `tokens`."""

    prompt: list[int]
    tokens: list[int]
    mask: list[int] | None = None  # of the prompt, if generate() made one
    positions: list[int] | None = None  # of the fed tokens, if not 0, 1, 2, …
    hidden: list[tuple[int, int]] | None = None  # for each fed token, a range of earlier ones that it cannot see

    @property
    def fed(self) -> list[int]:
        return [*self.prompt, *self.tokens][:-1]


class Logits:
    """Computes logits along paths. `encoded` is the encoder's output for the one clip that they all belong to."""

    def __init__(self, model: Any, encoded: torch.Tensor | None = None) -> None:
        self._model, self._encoded, self._head = model, encoded, model.get_output_embeddings()
        self._steady_length = steady_length(model.config)

    def along(self, paths: Sequence[Path]) -> Iterator[tuple[int, Iterator[torch.Tensor]]]:
        """Each path's index with its rows, in any order. A path's rows must be used up before the next is taken."""
        for batch in self._batches(paths):
            own = [paths[index] for index in batch]
            rows = self._by_steps(own[0]) if len(own[0].fed) > self._steady_length else self._in_one_pass(own)
            for index in batch:
                yield index, rows

    def after(self, prompt: list[int]) -> torch.Tensor:
        return next(self._in_one_pass([Path(prompt, [0])]))

    def _batches(self, paths: Sequence[Path]) -> Iterator[list[int]]:
        """Groups the paths' indices by similar length, to minimise padding."""
        batch: list[int] = []
        for index in sorted(range(len(paths)), key=lambda index: len(paths[index].fed)):
            width = len(paths[index].fed)
            # Every row attends to its own copy of the encoder's output.
            cost = width + (0 if self._encoded is None else self._encoded.shape[1] // 8)
            if batch and (width > self._steady_length or (len(batch) + 1) * cost > TOKENS_A_PASS):
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch

    def _in_one_pass(self, paths: list[Path]) -> Iterator[torch.Tensor]:
        """Padding goes on the right, where no wanted position can see it."""
        ids = pad_sequence([torch.tensor(path.fed) for path in paths], batch_first=True)
        mask = torch.ones_like(ids)
        for row, path in enumerate(paths):
            if path.mask:
                mask[row, : len(path.mask)] = torch.tensor(path.mask)

        def wanted(states: torch.Tensor) -> torch.Tensor:
            return torch.cat([states[row, len(path.prompt) - 1 : len(path.fed)] for row, path in enumerate(paths)])

        with self._taking_states(wanted) as states:
            logits = self._forward(ids, _with_hidden(mask, paths), self._encoded, _positions(paths, ids.shape[1]))
        # A few models use the output layer's weights without calling it.
        return self._from_states(states[0]) if states else iter(wanted(logits).float())

    def _by_steps(self, path: Path) -> Iterator[torch.Tensor]:
        """Through generate(), which knows what this model does to its cache when its rotary frequencies change."""

        def force(plain: Any, processors: Any, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(scores, -math.inf)
            forced[:, path.tokens[ids.shape[1] - len(path.prompt)]] = 0.0
            return forced

        ids = torch.tensor([path.prompt], device=self._model.device)
        mask = torch.tensor([path.mask or [1] * len(path.prompt)], device=ids.device)
        one_path = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "eos_token_id": None}
        with (
            self._taking_states(lambda own: own[0, -1:].clone()) as states,
            watching(self._model, "_get_logits_processor", calling(force)),
        ):
            self._model.generate(ids, attention_mask=mask, max_new_tokens=len(path.tokens), **one_path)
        return self._from_states(torch.cat(states))

    def _from_states(self, states: torch.Tensor) -> Iterator[torch.Tensor]:
        """Logits from hidden states. Each chunk goes through a one-token pass, so any final scale or cap applies."""
        one = torch.zeros((1, 1), dtype=torch.long)
        encoded = None if self._encoded is None else self._encoded[:, :1]
        # With fewer rows, most of the time would go to reading the weights.
        for share in states.split(max(LOGITS_AT_ONCE // len(self._head.weight), 256)):
            with self._before_the_head(lambda _, share=share: share[None]):
                logits = self._forward(one, one + 1, encoded)
            yield from logits[0].float()

    @contextmanager
    def _taking_states(self, pick: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[list[torch.Tensor]]:
        """Collects `pick(hidden states)` of each pass, and leaves the output layer only one position to work on."""
        taken = []

        def take(states: torch.Tensor) -> torch.Tensor:
            taken.append(pick(states))
            return states[:1, -1:]

        with self._before_the_head(take):
            yield taken

    def _before_the_head(self, change: Callable[..., torch.Tensor]) -> Any:
        """A context manager within which the output layer gets `change(hidden states)`."""
        return self._head.register_forward_pre_hook(lambda _, arguments: (change(arguments[0]),))

    def _forward(
        self, ids: torch.Tensor, mask: torch.Tensor, encoded: torch.Tensor | None, positions: torch.Tensor | None = None
    ) -> torch.Tensor:
        given = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        inputs: dict[str, Any] = {name: each.to(self._model.device) for name, each in given.items() if each is not None}
        if encoded is not None:
            inputs = {f"decoder_{name}": each for name, each in inputs.items()}
            inputs["encoder_outputs"] = (encoded.expand(len(ids), -1, -1),)
        return self._model(**inputs, use_cache=False).logits


def _with_hidden(mask: torch.Tensor, paths: list[Path]) -> torch.Tensor:
    """An additive mask for each pair of tokens, if some path hides any."""
    if not any(path.hidden for path in paths):
        return mask
    places = torch.arange(mask.shape[1])
    visible = (places[:, None] >= places) & (mask[:, None] > 0)
    for row, path in enumerate(paths):
        for place, (start, end) in enumerate(path.hidden or ()):
            visible[row, place, start:end] = False
    return torch.where(visible[:, None], 0.0, torch.finfo(torch.float32).min)


def _positions(paths: list[Path], width: int) -> torch.Tensor | None:
    if not any(path.positions for path in paths):
        return None
    rows = (path.positions or list(range(len(path.fed))) for path in paths)
    return torch.tensor([row + [0] * (width - len(row)) for row in rows])


def steady_length(config: Any) -> float:
    """Up to this many tokens, what a model computes at one position does not depend on how many follow it."""
    config = config.get_text_config() if hasattr(config, "get_text_config") else config
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    lengths = [math.inf]
    for rules in (rope, *(each for each in rope.values() if isinstance(each, dict))):  # one for each kind of layer
        kind = str(rules.get("rope_type") or rules.get("type"))
        if kind in ("longrope", "su") or "dynamic" in kind:
            key = "original_max_position_embeddings"
            named = (rules.get(key), getattr(config, key, None), config.max_position_embeddings)
            # One less, since dynamic scaling forgets an earlier, longer sequence only below its limit.
            lengths += [length - 1 for length in named if length]
    return min(lengths)
