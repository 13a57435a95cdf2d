"""A language model on CTranslate2's Generator. The host has refused the options that it lacks."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import ctranslate2

from ..clock import Clock
from ..errors import Fault, Unsupported, under_test
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter, require_plain_feed
from .ctranslate2_scores import record, shows_scores
from .ctranslate2_types import require_compute_type


class Generator(Adapter):
    packages = {"ctranslate2": "ctranslate2"}

    def __init__(self, folder: str, compute_type: str, threads: int) -> None:
        require_compute_type(compute_type)
        try:
            with under_test():
                self._generator = ctranslate2.Generator(folder, "cpu", compute_type=compute_type, intra_threads=threads)
        except Fault as fault:
            if "cannot be used as a sequence generator" in str(fault):
                raise Unsupported("the folder holds no language model") from fault
            raise
        if Path(folder, "vocabulary.json").exists():
            self._pieces = json.loads(Path(folder, "vocabulary.json").read_bytes())
        else:
            self._pieces = Path(folder, "vocabulary.txt").read_text("utf-8").split("\n")

    def check(self, request: Request) -> None:
        require_plain_feed(request)
        if max(map(max, request.prompts)) >= len(self._pieces):
            raise Unsupported(f"a prompt has a token outside the file's vocabulary of {len(self._pieces)}")

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if recorder and recorder.along is not None:
            return [Output([]) for _ in request.prompts]
        generate, arguments = self._generator.generate_batch, self._arguments(request)
        scored = recorder is not None and shows_scores(generate, request.options)
        if scored:
            arguments["return_logits_vocab"] = True
        with under_test():
            ctranslate2.set_random_seed(request.seed % 2**32)
            results = generate(list(map(self._spelled, request.prompts)), **arguments)
        if recorder and scored:
            for item, result in enumerate(results):
                own = Recorder(replace(request, prompts=request.prompts[item : item + 1]))
                tokens = result.sequences_ids[0]  # earlier steps fed what a prompt has more than the shortest
                record(own, request.prompts[item], tokens, result.logits[0][-len(tokens) :])
                recorder.steps[item] = own.steps[0]
        return [Output(result.sequences_ids, result.scores or None) for result in results]

    def _spelled(self, ids: list[int]) -> list[str]:
        return [self._pieces[token] for token in ids]

    def _arguments(self, request: Request) -> dict[str, Any]:
        options = request.options
        words = [word for word in options.bad_words_ids if len(word) > 1 or word[0] not in options.eos_token_id]
        words += [[token] for token in options.suppress_tokens]
        arguments = {
            "include_prompt_in_result": False,
            "max_length": options.max_new_tokens,
            "min_length": options.min_new_tokens,
            "end_token": options.eos_token_id,
            "return_end_token": True,
            "beam_size": options.num_beams,
            "num_hypotheses": options.num_return_sequences,
            "length_penalty": options.length_penalty,
            "return_scores": options.num_beams > 1,
            "repetition_penalty": options.repetition_penalty,
            "no_repeat_ngram_size": options.no_repeat_ngram_size,
            "suppress_sequences": list(map(self._spelled, words)),
        }
        if options.do_sample:
            arguments |= {
                "sampling_temperature": options.temperature,
                "sampling_topk": options.top_k if options.top_k < len(self._pieces) else 0,
                "sampling_topp": options.top_p,
            }
        return arguments
