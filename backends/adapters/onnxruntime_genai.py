"""A model in onnxruntime-genai's own loop. The host has refused the options that it lacks."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime_genai as genai

from ..clock import Clock
from ..errors import Unsupported, under_test
from ..processing import Processor
from ..recorder import Recorder
from ..request import Output, Request
from ..settings import under_settings
from .base import Adapter, require_plain_feed, require_short

RELEASE = f"onnxruntime-genai {genai.__version__}"


class GenAi(Adapter):
    """`settings` are search options, except `model`, which overrides that section of genai_config.json."""

    packages = {"onnxruntime_genai": "onnxruntime-genai"}

    def __init__(self, folder: str, threads: int, settings: dict[str, Any]) -> None:
        self._folder, self._search = folder, {name: value for name, value in settings.items() if name != "model"}
        self._overlays = [{"decoder": {"session_options": {"intra_op_num_threads": threads}}}]
        self._config = json.loads(Path(folder, "genai_config.json").read_bytes())["model"]
        self._ends: list[int] | None = None
        self._model = under_settings(self._load, settings.get("model", {}), RELEASE)
        self._overlays.append(settings.get("model", {}))
        self.processor = _Processor(self._model)

    def check(self, request: Request) -> None:
        """Also reloads the model if the EOS ids have changed, so that this happens before timing starts."""
        require_plain_feed(request)
        require_short(request)
        ends = request.options.eos_token_id if "eos_token_id" in request.fields else None
        if ends != self._ends:
            self._model, self._ends = self._load(*_ending_on(ends)), ends

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        options = request.options
        # It shows logits only before its processors, and no beams, so only plain greedy search is traced.
        plain = not (options.do_sample or options.no_repeat_ngram_size or options.min_new_tokens)
        if recorder and not (plain and options.repetition_penalty == recorder.request.options.num_beams == 1):
            if recorder.along is not None:
                return [Output([]) for _ in request.prompts]
            recorder = None
        ids = np.array(self._padded(request), np.int32)
        generator = under_settings(lambda given: self._generator(request, given), self._search, RELEASE)
        sequences = self._generate(generator, request, ids, recorder, clock or Clock())
        count = options.num_return_sequences
        return [Output(sequences[item * count :][:count]) for item in range(len(ids))]

    def described(self, request: Request) -> dict[str, Any] | None:
        if request.features is not None:
            return None
        overlays = list(filter(None, [self._overlays[-1], *_ending_on(self._ends)]))
        search = self._search | self._search_options(request)
        return {"overlays": overlays, "search": search, "ids": self._padded(request)}

    def _load(self, *overlays: dict[str, Any]) -> Any:
        with under_test():
            config = genai.Config(self._folder)
            for each in (*self._overlays, *overlays):
                config.overlay(json.dumps({"model": each}))
            return genai.Model(config)

    def _generator(self, request: Request, settings: dict[str, Any]) -> Any:
        with under_test():
            parameters = genai.GeneratorParams(self._model)
            parameters.set_search_options(**settings | self._search_options(request))
            return genai.Generator(self._model, parameters)

    def _search_options(self, request: Request) -> dict[str, Any]:
        options, width = request.options, request.width
        search = {field: getattr(options, name) for name, field in request.fields.items() if name != "eos_token_id"}
        search |= {"max_length": width + options.max_new_tokens, "batch_size": len(request.prompts)}
        search |= {"do_sample": options.do_sample}
        search |= {"min_length": width + options.min_new_tokens} if options.min_new_tokens else {}
        if options.do_sample:  # it refuses a top_k that would cut nothing
            search |= {"random_seed": request.seed % 2**31, "top_k": min(options.top_k, self._config["vocab_size"])}
        return search

    def _padded(self, request: Request) -> list[list[int]]:
        """The prompts padded on the right, as its encode_batch does."""
        return [each + [self._config["pad_token_id"]] * (request.width - len(each)) for each in request.prompts]

    def _generate(
        self, generator: Any, request: Request, ids: np.ndarray, recorder: Recorder | None, clock: Clock
    ) -> list[list[int]]:
        options, so_far = request.options, request.padded()[0]
        with under_test():
            if request.features is None:
                generator.append_tokens(ids)
            else:
                inputs = genai.NamedTensors()
                inputs["audio_features"], inputs["input_ids"] = np.ascontiguousarray(request.features), ids
                generator.set_inputs(inputs)
        while not generator.is_done():
            if recorder:
                _show(generator, recorder, so_far)
            with under_test():
                generator.generate_next_token()
            clock.step()
            clock.forward_calls += 1
            if recorder:
                so_far = np.column_stack([so_far, generator.get_next_tokens()])
        with under_test():
            rows = range(len(ids) * options.num_return_sequences)
            sequences = [generator.get_sequence(row)[request.width :].tolist() for row in rows]
            # The runtime drops the final EOS, and shows which id that was only without beams.
            ends = (
                generator.get_next_tokens().tolist() if options.num_beams == 1 else options.eos_token_id[:1] * len(rows)
            )
        for tokens, end in zip(sequences, ends, strict=False):
            if len(tokens) < options.max_new_tokens and set(tokens).isdisjoint(options.eos_token_id):
                tokens.append(end)
        return [_unpadded(each, options.eos_token_id, self._config["pad_token_id"]) for each in sequences]


def _unpadded(tokens: list[int], ends: list[int], pad: int) -> list[int]:
    """Strips padding after EOS. The runtime pads with the folder's pad id, even if the workload names another."""
    length = next((at + 1 for at, token in enumerate(tokens) if token in ends), len(tokens))
    return tokens[:length] if set(tokens[length:]) <= {pad} else tokens


def _ending_on(ends: list[int] | None) -> list[dict[str, Any]]:
    """Config overlays that set the EOS ids. A single id replaces the folder's, whereas a list is added to them."""
    return [{"eos_token_id": each} for each in (ends[0], ends[1:]) if each != []] if ends else []


def _show(generator: Any, recorder: Recorder, ids: np.ndarray) -> None:
    with under_test():
        logits = np.array(generator.get_logits(), np.float32)
    scores = recorder.end(recorder.begin(ids, logits.reshape(len(ids), -1)))
    if recorder.along is not None:
        with under_test():
            generator.set_logits(scores.reshape(logits.shape))


def _as_wave(audio: np.ndarray, rate: int) -> bytes:
    """A mono WAV file of floats, so that no sample is rounded."""
    data = audio.astype("<f4").tobytes()
    head = b"RIFF", 36 + len(data), b"WAVEfmt ", 16, 3, 1, rate, 4 * rate, 4, 32, b"data", len(data)
    return struct.pack("<4sI8sIHHIIHH4sI", *head) + data


class _Processor(Processor):
    def __init__(self, model: Any) -> None:
        with under_test():
            self._model, self._own = model, genai.Tokenizer(model)

    def features(self, clip: dict[str, Any]) -> np.ndarray:
        with under_test():
            audios = genai.Audios.open_bytes(_as_wave(clip["audio"], clip["rate"]))
            inputs = self._model.create_multimodal_processor()(["<|startoftranscript|>"], audios=audios)
            return np.array(inputs["audio_features"].as_numpy()[0])

    def ids(self, prompt: str | list[dict[str, Any]]) -> list[int]:
        if not isinstance(prompt, str) and prompt[-1]["role"] == "assistant":
            raise Unsupported("onnxruntime-genai cannot continue a message")
        with under_test():
            text = prompt if isinstance(prompt, str) else self._own.apply_chat_template(json.dumps(prompt))
            return list(self._own.encode(text).tolist())

    def text(self, tokens: list[int]) -> str:
        with under_test():
            return str(self._own.decode(np.array(tokens, np.int32))) if tokens else ""
