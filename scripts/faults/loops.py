"""A decoding loop in each precision, with one slip or none. It runs in a worker, and shares no code with the twin."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from backends.decoder import loop, rules
from backends.decoder.options import Options

TRANSLATE, TRANSCRIBE = 50358, 50359


def decode_all(folder: str, precision: str, weights: str | None, inputs: list[Any], jobs: list[Any]) -> list[Any]:
    """For each job, each input's tokens. An input is ids, or a clip's `features` with its prefix as `ids`."""
    config = transformers.AutoConfig.from_pretrained(folder)
    kind = transformers.AutoModelForSpeechSeq2Seq if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(folder, dtype=torch.bfloat16 if precision == "bf16" else torch.float32).eval()
    if weights:
        _quantise(model, load_file(weights))
    if precision == "bf16":
        _accumulate_in_fp32(model)
    with torch.no_grad():
        encoded = None
        if config.is_encoder_decoder:
            features = (torch.from_numpy(each["features"])[None] for each in inputs)
            encoded = torch.cat([model.model.encoder(each)[0] for each in features])
        return [_decode(model, inputs, encoded, **job) for job in jobs]


def _accumulate_in_fp32(model: Any) -> None:
    """As bf16's kernels do. Most processors have none, and torch's stand-in is many times slower."""
    for module in model.modules():
        if type(module).__name__ in ("Linear", "Conv1D", "Conv1d"):
            for name, parameter in list(module.named_parameters()):
                setattr(module, name, torch.nn.Parameter(parameter.float()))
            module.register_forward_pre_hook(lambda _, arguments: (arguments[0].float(),))
            module.register_forward_hook(lambda _, arguments, output: output.bfloat16())


def _quantise(model: Any, weights: dict[str, torch.Tensor]) -> None:
    """As ggml computes: each product's input goes to 8 bits too, in blocks of 32."""

    def in_blocks(_: Any, arguments: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
        blocks = arguments[0].reshape(-1, 32)
        scale = (blocks.abs().amax(1, keepdim=True) / 127).half().float().clamp_min(1e-12)
        return (((blocks / scale).round() * scale).view(arguments[0].shape),)

    rounded = set()
    for name, parameter in model.named_parameters():
        if name in weights:
            parameter.data = weights[name]
            rounded.add(id(parameter))
    for module in model.modules():
        if id(getattr(module, "weight", None)) in rounded and not isinstance(module, torch.nn.Embedding):
            module.register_forward_pre_hook(in_blocks)


def _decode(
    model: Any, inputs: list[Any], encoded: Any, chosen: list[int], options: dict[str, Any], slip: tuple[str, float]
) -> list[list[int]]:
    name, size = slip
    prompts = [_prompt(inputs[at]["ids"], name, int(size)) for at in chosen]
    width = max(map(len, prompts))
    ids = np.array([[0] * (width - len(each)) + each for each in prompts])
    mask = np.array([[0] * (width - len(each)) + [1] * len(each) for each in prompts])
    rules_in_force = Options(**options)
    if name == "runner-up":
        rules_in_force = replace(rules_in_force, num_return_sequences=2)
    inference = _Inference(model, None if encoded is None else encoded[chosen], name, size)
    rotary = [each for each in model.modules() if hasattr(each, "inv_freq") and name == "rotary-base"]
    sound = rules.penalised, [each.inv_freq for each in rotary]
    try:
        if name == "penalty-sign":
            rules.penalised = lambda scores, penalty: scores / np.float32(penalty)
        for each in rotary:
            each.inv_freq = each.inv_freq * size ** -(torch.arange(len(each.inv_freq)) / len(each.inv_freq))
        one_stream: Any = np.random.default_rng(0)  # from a plain seed, every row would draw the same numbers
        results = loop.decode(inference, ids, mask, rules_in_force, one_stream)
    finally:
        rules.penalised = sound[0]
        for each, frequencies in zip(rotary, sound[1], strict=True):
            each.inv_freq = frequencies
    return [_returned(each[-1].tokens, name, int(size), rules_in_force) for each in results]


def _prompt(ids: list[int], slip: str, size: int) -> list[int]:
    if slip == "no-system-prompt":
        return ids[ids.index(ids[0], 1) :]
    if slip == "translate":
        return [TRANSLATE if token == TRANSCRIBE else token for token in ids]
    return {"token-before": [size, *ids], "prompt-cut": ids[-size:]}.get(slip, ids)


def _returned(tokens: list[int], slip: str, size: int, options: Options) -> list[int]:
    if slip == "stop-at" and size in tokens:
        return tokens[: tokens.index(size)]
    if slip == "first-stop" and tokens[-1] in options.eos_token_id:
        return [*tokens[:-1], options.eos_token_id[0]]
    return tokens


class _Inference:
    def __init__(self, model: Any, encoded: torch.Tensor | None, slip: str, size: float) -> None:
        self._model, self._encoded, self._slip, self._size = model, encoded, slip, size
        self._cache: Any = None

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._mask, self._width, self._made = mask, ids.shape[1], ids[:, :0]
        counted = np.ones_like(mask) if self._slip == "count-padding" else mask
        positions = np.maximum(counted.cumsum(1) - 1, 0)
        self._next = positions[:, -1:] + 1 + (int(self._size) if self._slip == "shift" else 0)
        self._next *= self._slip != "restart"
        return self._forward(ids, mask, positions)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        if len(parents) != len(self._mask):  # the beams fan out
            self._cache.reorder_cache(torch.from_numpy(parents))
            self._encoded = None if self._encoded is None else self._encoded[parents]
        elif self._slip != "not-reordered" and (parents != range(len(parents))).any():
            getattr(self._cache, "self_attention_cache", self._cache).reorder_cache(torch.from_numpy(parents))
        self._mask = np.column_stack([self._mask[parents], np.ones_like(tokens)])
        self._made = np.column_stack([self._made[parents], tokens])
        positions, self._next = self._next[parents], self._next[parents] + 1
        logits = self._forward(tokens[:, None], self._visible(), positions)
        if self._slip == "frequency":
            np.subtract.at(logits, (np.arange(len(tokens))[:, None], self._made), self._size)
        return logits

    def _visible(self) -> np.ndarray:
        mask, size = self._mask.copy(), int(self._size)
        if self._slip == "window":
            mask[:, :-size] = 0
        if self._slip == "full":
            mask[:, self._width : -1] *= mask.cumsum(1)[:, self._width : -1] <= size
        return mask

    def _forward(self, ids: np.ndarray, mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
        given = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        prefix = "" if self._encoded is None else "decoder_"
        inputs: dict[str, Any] = {prefix + name: torch.from_numpy(each) for name, each in given.items()}
        inputs |= {"logits_to_keep": 1} if self._encoded is None else {"encoder_outputs": (self._encoded,)}
        result = self._model(**inputs, past_key_values=self._cache, use_cache=True)
        self._cache = result.past_key_values
        return result.logits[:, -1].float().numpy().copy()
