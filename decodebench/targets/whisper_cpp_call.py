"""A case as whisper.cpp's whisper_full() decodes it."""

import math
from typing import Any

from ..schema.other_loops import WhisperCppSeeker
from . import whisper_tokens as tokens
from .whisper_loops import FALLBACK, Reading, WhisperCall, as_option

LARGE_V3_VOCABULARY = 51_866
FLASH_ATTENTION = (
    "whisper.cpp's flash attention, its default from 1.8 on, is less exact and has left padding unmasked; "
    "if scores stray, compare with flash_attention = false"
)


class WhisperCppCall(WhisperCall):
    runtime = "whisper.cpp"
    most_tokens = WhisperCppSeeker.MOST_TOKENS
    first_time = "max_initial_ts"
    also_mapped = ("num_beams", "length_penalty")
    harmless = (
        *("use_gpu", "gpu_device", "flash_attn", "n_threads", "best_of", "entropy_thold", "token_timestamps"),
        *("thold_pt", "thold_ptsum", "print_progress", "print_realtime", "print_timestamps", "debug_mode"),
        "print_special",
    )

    def defaults(self) -> dict[str, Any]:
        own = {"language": "en", "suppress_tokens": [], "return_timestamps": not self._is_distilled}
        return super().defaults() | own

    def readings(self) -> dict[str, Reading]:
        def temperatures(_: float) -> dict[str, Any]:
            return {"temperature": _rising(self.settings.get("temperature", 0), self.settings.get("temperature_inc"))}

        not_speech = tokens.not_speech(self.family, split_notes=False)
        return super().readings() | {
            **dict.fromkeys(("temperature", "temperature_inc"), temperatures),
            "language": lambda code: {"language": None if code in ("", "auto") else code},
            "translate": lambda on: {"task": "translate" if on else "transcribe"},
            "no_timestamps": lambda on: {"return_timestamps": not on},
            "suppress_nst": lambda on: {"suppress_tokens": not_speech if on else []},
            "beam_size": as_option("num_beams"),
            "logprob_thold": as_option("logprob_threshold"),
            "no_speech_thold": as_option("no_speech_threshold"),
        }

    def translate(self) -> None:
        rules = self.rules
        self.pass_on(logprob_thold="logprob_threshold", no_speech_thold="no_speech_threshold")
        self.pass_on(length_penalty="length_penalty")
        if self.is_written("task"):
            self.arguments["translate"] = self.case.generate["task"] == "translate"
        if self.is_written("return_timestamps"):
            self.arguments["no_timestamps"] = not rules.timestamps
        if self.is_written("begin_suppress_tokens"):
            self.arguments["suppress_blank"] = bool(self.options.begin_suppress_tokens)
        if self.is_written("suppress_tokens"):
            self.arguments["banned"] = self.options.suppress_tokens
        if not rules.condition_on_prev_tokens:
            self.arguments["n_max_text_ctx"] = 0
        if rules.compression_ratio_threshold is not None:
            self.refuse("compression_ratio_threshold", "it has entropy_thold, which `settings` can give")
        if rules.timestamps and self._is_distilled:
            self.refuse("return_timestamps with this model", "it turns them off for two decoder layers")
        if self.settings.get("flash_attn") is not False:
            self.note(FLASH_ATTENTION)
        self._translate_the_limit()
        self._translate_the_search()
        last = tokens.first_timestamp(self.family) if rules.timestamps else self.family.vocabulary
        self.also_suppress(range(tokens.start(self.family), last))
        if rules.timestamps:
            self.search("lets a window open with text, and speech end when it starts", loose_timestamps=True)

    def _translate_the_limit(self) -> None:
        """Sets max_tokens, which whisper.cpp exceeds by one token. With timestamps it then goes on in a new window."""
        most = self.options.max_new_tokens
        self.keep_to_the_cap()
        if most >= self.most_tokens:
            return
        if most == 1:
            self.refuse("max_new_tokens = 1")
        self.arguments["max_tokens"] = most - 1
        if self.rules.timestamps:
            self.change(max_new_tokens=self.most_tokens)
            self.judge_by_text("with timestamps, max_tokens moves the windows")

    def _translate_the_search(self) -> None:
        """Only greedy attempts can be replayed. The reference makes no others, as whisper.cpp's thresholds differ."""
        temperatures = self.rules.temperatures
        if self.is_written("temperature", "do_sample"):
            step = temperatures[1] - temperatures[0] if len(temperatures) > 1 else 0.0
            if _rising(temperatures[0], step) != temperatures:
                self.refuse("these temperatures", "it rises to 1 in equal steps")
            self.arguments |= {"temperature": temperatures[0], "temperature_inc": step}
        if self.samples:
            self.list_setting("best_of", 5 if self.options.num_beams == 1 else None)
        if len(temperatures) > 1:
            self.list_setting("entropy_thold", 2.4)
        if self.options.num_beams > 1:
            self.arguments["beam_size"] = self.options.num_beams
            self.judge_by_text("whisper.cpp's beam search draws its candidates")
        elif temperatures[0]:
            self.judge_by_text("whisper.cpp keeps the best of several draws")
        if self.rules.prompt_in_every_window:
            self.arguments["carry_initial_prompt"] = True
            self.judge_by_text("the reference cannot reproduce carry_initial_prompt")
        self.change_rules(temperatures=[0.0], logprob_threshold=None, no_speech_threshold=None)

    @property
    def _is_distilled(self) -> bool:
        return self.family.checkpoint.config["decoder_layers"] == 2 and self.family.vocabulary != LARGE_V3_VOCABULARY


def _rising(first: float, step: float | None) -> list[float]:
    step = FALLBACK[1] if step is None else step
    count = math.floor((1 + 1e-6 - first) / step) + 1 if step > 0 else 1
    return [round(first + step * number, 6) for number in range(max(count, 1))]
