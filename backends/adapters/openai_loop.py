"""openai-whisper's transcribe(). Its logit filters are watched, and its front end is not run."""

from __future__ import annotations

import sys
from typing import Any
from unittest.mock import patch

import torch
import whisper

from ..errors import Unsupported, own_code, under_test
from .whisper_loop import Clip, OneWindowDone, WhisperLoop

LOOP = sys.modules["whisper.transcribe"]  # the package's attribute of that name is the function


class OpenAiWhisper(WhisperLoop):
    packages = {"whisper": "openai-whisper"}
    steerable = True

    def __init__(self, path: str, threads: int) -> None:
        torch.set_num_threads(threads)
        with under_test():
            self._model = whisper.load_model(path, "cpu")

    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        features, pad = torch.from_numpy(clip.padded_features(whisper.audio.N_FRAMES)), LOOP.pad_or_trim

        def note_seek(window: torch.Tensor, *arguments: Any) -> Any:
            clip.seek = int(window.storage_offset())  # it is a view of the features
            return pad(window, *arguments)

        torch.manual_seed(clip.request.seed)
        with (
            patch.object(LOOP, "log_mel_spectrogram", lambda *_, **__: features),
            patch.object(LOOP, "pad_or_trim", note_seek),
            patch.object(whisper.decoding, "DecodingTask", _watched_task(clip)),
            self._model.encoder.register_forward_pre_hook(lambda *_: clip.clock.encoder_started()),
            self._model.encoder.register_forward_hook(lambda *_: clip.clock.encoder_ended()),
            under_test(),
        ):
            segments = self._model.transcribe(None, **self._arguments(clip))["segments"]
        return [{key: each[key] for key in ("start", "end", "tokens")} for each in segments if each["tokens"]]

    def _arguments(self, clip: Clip) -> dict[str, Any]:
        options = clip.options
        arguments = clip.openai_arguments() | {
            "fp16": False,
            "initial_prompt": self._as_text(clip.earlier_text),
            "logprob_threshold": clip.rule("logprob_threshold"),
        }
        if clip.rule("prompt_in_every_window"):
            arguments["carry_initial_prompt"] = True
        if options.num_beams > 1 and clip.along is None:  # without a penalty it divides by the plain length
            penalty = None if options.length_penalty == 1 else options.length_penalty
            arguments |= {"beam_size": options.num_beams, "length_penalty": penalty}
        return arguments

    def _as_text(self, ids: list[int]) -> str | None:
        if not ids:
            return None
        tokenizer = whisper.tokenizer.get_tokenizer(self._model.is_multilingual)
        text = str(tokenizer.decode(ids))
        if "<|" in text or tokenizer.encode(f" {text.strip()}") != ids:
            raise Unsupported("openai-whisper takes a prompt as text, and no text gives these prompt_ids")
        return text


def _watched_task(clip: Clip) -> type:
    class Watched(whisper.decoding.DecodingTask):
        def run(self, features: torch.Tensor) -> Any:
            prefix, temperature = list(self.initial_tokens), self.options.temperature
            self.sample_len = limit = clip.limit_after(prefix)  # what the option comes to after this earlier text
            self.logit_filters: list[Any] = [_Filters(clip, self.logit_filters, temperature)]
            clip.begin(prefix, temperature)
            (result,) = results = super().run(features)
            with own_code():
                tokens = result.tokens + clip.options.eos_token_id * (len(result.tokens) < limit)
                total, scores = result.avg_logprob * (len(result.tokens) + 1), None
                if self.options.beam_size:
                    scores = [total / clip.options.length_divisor(tokens)]
                clip.end(tokens, temperature, seek=clip.seek, prefix=prefix, width=len(prefix), scores=scores)
            if not clip.timestamps:
                raise OneWindowDone
            return results

    return Watched


class _Filters:
    def __init__(self, clip: Clip, filters: list[Any], temperature: float) -> None:
        self._clip, self._filters, self._temperature = clip, filters, temperature

    def apply(self, logits: torch.Tensor, tokens: torch.Tensor) -> None:
        clock, recorder = self._clip.clock, self._clip.recorder
        clock.step()
        clock.forward_calls += 1
        if recorder:
            with own_code():
                recorder.begin(tokens.numpy(), logits.numpy())
        for each in self._filters:
            each.apply(logits, tokens)
            if recorder:
                with own_code():
                    recorder.stage(type(each).__name__, logits.numpy())
        if recorder:
            with own_code():
                chosen_from = recorder.end(logits.numpy() / (self._temperature or 1.0))
                if recorder.along is not None:
                    logits.copy_(torch.from_numpy(chosen_from))
