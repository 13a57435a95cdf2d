"""Whisper on CTranslate2, through faster-whisper's transcribe()."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ctranslate2
import faster_whisper
import numpy as np

from ..errors import Fault, Unsupported, under_test
from ..request import Request
from ..settings import divided, parameters_of, under_settings
from .ctranslate2_scores import record, shows_scores
from .ctranslate2_types import arithmetic_of, loading_arguments
from .whisper_loop import Clip, WhisperLoop

RELEASE = f"faster-whisper {faster_whisper.__version__}"
PASSED_TO_CTRANSLATE2 = ("flash_attention", "max_queued_batches")
# faster-whisper's fallback for each file that the folder lacks. The converter copies them only when asked to.
STAND_INS = {"preprocessor_config.json": "80 mel bins", "tokenizer.json": "whisper-tiny's tokenizer, from the hub"}


class FasterWhisper(WhisperLoop):
    packages = {"ctranslate2": "ctranslate2", "faster_whisper": "faster-whisper"}

    def __init__(self, folder: str, compute_type: str, threads: int, device: str, settings: dict[str, Any]) -> None:
        self._folder, self.device, kind = Path(folder), device, faster_whisper.WhisperModel
        batched = getattr(faster_whisper, "BatchedInferencePipeline", None) if "batch_size" in settings else None
        self._takes = parameters_of((batched or kind).transcribe) - {"audio"}
        of_the_model = parameters_of(kind) - {"model_size_or_path", "files"} | set(PASSED_TO_CTRANSLATE2)
        loading, self._settings = divided(settings, RELEASE, of_the_model, self._takes)

        def load(own: dict[str, Any]) -> Any:
            with self._running():
                return kind(folder, **loading_arguments(device, compute_type, {"cpu_threads": threads} | own))

        self._model = under_settings(load, loading, RELEASE, (TypeError, ValueError))
        self.arithmetic = arithmetic_of(self._model.model)
        with self._running():
            self._transcriber = batched(self._model) if batched else self._model

    def check(self, request: Request) -> None:
        if lacking := [name for name in request.arguments if name not in self._takes]:
            raise Unsupported(f"{RELEASE} has no {', '.join(lacking)}")

    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        arguments = {"initial_prompt": clip.prompt_text or clip.earlier_text or None, **clip.request.arguments}

        def call(settings: dict[str, Any]) -> list[Any]:
            given = arguments | settings | {"language": clip.language}
            with self._running():
                return list(self._transcriber.transcribe(clip.file or clip.samples(), **given)[0])

        ctranslate2.set_random_seed(clip.request.seed % 2**32)
        with ExitStack() as hooks:
            if clip.followed:
                with clip.reading():
                    _Reader(self._model, clip).attach(hooks)
            segments = under_settings(call, self._settings, RELEASE, (TypeError,))
        return [
            {"start": float(each.start), "end": float(each.end), "text": each.text, "tokens": list(each.tokens)}
            for each in segments
        ]

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with under_test():
                yield
        except Fault as fault:
            if "not a Whisper model" in str(fault):
                raise Unsupported("the folder holds a model of another family than whisper") from fault
            lacking = [name for name in STAND_INS if not (self._folder / name).exists()]
            remarks = (f"; the folder has no {name}, so faster-whisper takes {STAND_INS[name]}" for name in lacking)
            raise Fault(f"{fault}{''.join(remarks)}") from fault.__cause__


class _Reader:
    """A proxy for CTranslate2's model that records the calls faster-whisper makes to it."""

    def __init__(self, model: Any, clip: Clip) -> None:
        self._clip, self._model, self._runtime = clip, model, model.model
        self._fallback = model.generate_with_fallback
        self._results: list[Any] = []  # of the attempts at one window
        self._encoded = np.zeros(0)  # the features that the encoder last got

    def attach(self, hooks: ExitStack) -> None:
        hooks.enter_context(patch.object(self._model, "generate_with_fallback", self._with_fallback))
        hooks.enter_context(patch.object(self._model, "model", self))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def encode(self, features: Any, *arguments: Any, **named: Any) -> Any:
        with self._clip.reading():
            self._encoded = np.array(features)[0]
        with self._clip.clock.encoder():
            return self._runtime.encode(features, *arguments, **named)

    def detect_language(self, *arguments: Any, **named: Any) -> Any:
        self._clip.language_features = self._encoded
        return self._runtime.detect_language(*arguments, **named)

    def _with_fallback(self, *arguments: Any, **named: Any) -> Any:
        self._results = []
        kept = self._fallback(*arguments, **named)
        with self._clip.reading():
            if self._clip.followed and kept[0] is not self._results[-1]:
                self._clip.windows[-1]["kept_attempt"] = [each is kept[0] for each in self._results].index(True)
        return kept

    def generate(self, encoded: Any, prompts: list[list[int]], **named: Any) -> Any:
        clip, prefix, temperature = self._clip, list(prompts[0]), named.get("sampling_temperature", 0.0)
        clip.begin(prefix, temperature)
        scored = clip.recorder is not None and shows_scores(self._runtime.generate, clip.recorder.request.options)
        results = self._runtime.generate(encoded, prompts, **named, **({"return_logits_vocab": True} if scored else {}))
        if clip.followed:
            with clip.reading():
                self._note(results[0], prefix, temperature, named["max_length"], scored)
        return results

    def _note(self, result: Any, prefix: list[int], temperature: float, max_length: int, scored: bool) -> None:
        clip, tokens = self._clip, list(result.sequences_ids[0])
        self._results.append(result)
        if clip.recorder and scored:
            tokens += clip.options.eos_token_id * (len(result.logits[0]) > len(tokens))  # one more step was for EOS
            record(clip.recorder, prefix, tokens, result.logits[0])
        else:
            tokens = clip.with_eos(tokens, prefix)
        scores = result.scores if clip.options.num_beams > 1 and not temperature else None
        place = {"seek": clip.note_window(self._encoded), "prefix": prefix, "width": len(prefix)}
        clip.end(tokens, temperature, **place, scores=scores, max_length_given=max_length)
