"""Whisper on CTranslate2, through faster-whisper's transcribe(). Its calls are watched."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ctranslate2
import numpy as np
from faster_whisper import WhisperModel

from ..errors import Fault, Unsupported, own_code, under_test
from .ctranslate2_scores import record, shows_scores
from .ctranslate2_types import require_compute_type
from .whisper_loop import CONTEXT, Clip, OneWindowDone, WhisperLoop

LOOP = sys.modules[WhisperModel.__module__]
LONGEST_PREFIX = CONTEXT // 2 + 4


class FasterWhisper(WhisperLoop):
    packages = {"ctranslate2": "ctranslate2", "faster_whisper": "faster-whisper"}

    def __init__(self, folder: str, checkpoint: str, compute_type: str, threads: int) -> None:
        require_compute_type(compute_type)
        # Without a tokenizer beside the weights it would download one, so the checkpoint's fills in.
        lent = [Path(checkpoint, name) for name in ("tokenizer.json", "preprocessor_config.json")]
        with tempfile.TemporaryDirectory() as joined:
            for name, path in {path.name: path for path in (*lent, *Path(folder).iterdir()) if path.exists()}.items():
                Path(joined, name).symlink_to(path)
            try:
                with under_test():
                    self._model = WhisperModel(joined, "cpu", compute_type=compute_type, cpu_threads=threads)
            except Fault as fault:
                if "not a Whisper model" in str(fault):
                    raise Unsupported("the folder holds a model of another family than whisper") from fault
                raise

    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        model, watcher = self._model, _Watcher(self._model, clip)
        ctranslate2.set_random_seed(clip.request.seed % 2**32)
        with (
            patch.object(type(model.feature_extractor), "__call__", lambda *_, **__: watcher.features),
            patch.object(LOOP, "pad_or_trim", watcher.pad_or_trim),
            patch.object(model, "generate_with_fallback", watcher.generate_with_fallback),
            patch.object(model, "model", watcher),
            under_test(),
        ):
            segments = list(model.transcribe(np.zeros(0, np.float32), **_arguments(clip))[0])
        return [{"start": float(each.start), "end": float(each.end), "tokens": list(each.tokens)} for each in segments]


def _always_fits(clip: Clip) -> bool:
    """faster-whisper raises if max_new_tokens does not fit after a window's earlier text."""
    prefix = LONGEST_PREFIX if clip.rule("condition_on_prev_tokens") else len(clip.prompt)
    return prefix + clip.options.max_new_tokens < CONTEXT


def _arguments(clip: Clip) -> dict[str, Any]:
    options = clip.options
    return clip.openai_arguments() | {
        "initial_prompt": clip.earlier_text or None,
        "max_new_tokens": options.max_new_tokens if _always_fits(clip) else None,
        "beam_size": options.num_beams,
        "best_of": 1,
        "length_penalty": options.length_penalty,
        "repetition_penalty": options.repetition_penalty,
        "no_repeat_ngram_size": options.no_repeat_ngram_size,
        "log_prob_threshold": clip.rule("logprob_threshold"),
    }


class _Watcher:
    """Stands between faster-whisper and CTranslate2's model."""

    def __init__(self, model: Any, clip: Clip) -> None:
        self._clip, self._runtime = clip, model.model
        self._fallback, self._pad = model.generate_with_fallback, LOOP.pad_or_trim
        self._results: list[Any] = []  # of the attempts at one window
        self.features = clip.padded_features(1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def pad_or_trim(self, window: np.ndarray, *arguments: Any, **named: Any) -> Any:
        """A window is a view of the features, so its address shows the seek."""
        if np.may_share_memory(window, self.features):
            self._clip.seek = (window.ctypes.data - self.features.ctypes.data) // window.itemsize
        return self._pad(window, *arguments, **named)

    def encode(self, *arguments: Any, **named: Any) -> Any:
        with self._clip.clock.encoder():
            return self._runtime.encode(*arguments, **named)

    def generate_with_fallback(self, *arguments: Any) -> Any:
        self._results = []
        kept = self._fallback(*arguments)
        if kept[0] is not self._results[-1]:
            self._clip.windows[-1]["kept_attempt"] = [each is kept[0] for each in self._results].index(True)
        if not self._clip.timestamps:
            raise OneWindowDone
        return kept

    def generate(self, encoded: Any, prompts: list[list[int]], **named: Any) -> Any:
        clip, prefix, temperature = self._clip, list(prompts[0]), named.get("sampling_temperature", 0.0)
        if not _always_fits(clip):
            named["max_length"] = min(named["max_length"], len(prefix) + clip.options.max_new_tokens)
        clip.begin(prefix, temperature)
        scored = clip.recorder is not None and shows_scores(self._runtime.generate, clip.recorder.request.options)
        results = self._runtime.generate(encoded, prompts, **named, **({"return_logits_vocab": True} if scored else {}))
        with own_code():
            self._note(results[0], prefix, temperature, named["max_length"], scored)
        return results

    def _note(self, result: Any, prefix: list[int], temperature: float, max_length: int, scored: bool) -> None:
        clip, tokens = self._clip, list(result.sequences_ids[0])
        self._results.append(result)
        if _ended(result, tokens, clip.limit_after(prefix), scored):
            tokens += clip.options.eos_token_id
        if clip.recorder and scored:
            record(clip.recorder, prefix, tokens, result.logits[0])
        scores = result.scores if clip.options.num_beams > 1 and not temperature else None
        place = {"seek": clip.seek, "prefix": prefix, "width": len(prefix)}
        clip.end(tokens, temperature, **place, scores=scores, max_length_given=max_length)


def _ended(result: Any, tokens: list[int], limit: int, scored: bool) -> bool:
    """CTranslate2 leaves EOS off. Where it shows its steps, one more than there are tokens was for EOS."""
    return len(result.logits[0]) > len(tokens) if scored else len(tokens) < limit
