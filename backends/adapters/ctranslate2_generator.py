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
from ..settings import divided, parameters_of, under_settings
from .base import Adapter, require_plain_feed
from .ctranslate2_scores import record, shows_scores
from .ctranslate2_types import RELEASE, arithmetic_of, loading_arguments

# The settings of generate_batch() that the reference also applies, or that change no token.
UNDERSTOOD = {
    *("include_prompt_in_result", "static_prompt", "cache_static_prompt", "patience", "disable_unk"),
    *("max_batch_size", "batch_type", "asynchronous", "return_scores", "return_logits_vocab", "return_end_token"),
}


class Generator(Adapter):
    """`pieces` are the checkpoint's token strings by id. The folder's own vocabulary fills any gaps."""

    packages = {"ctranslate2": "ctranslate2"}

    def __init__(
        self, folder: str, compute_type: str, threads: int, device: str, pieces: list[Any], settings: dict[str, Any]
    ) -> None:
        self._takes = parameters_of(ctranslate2.Generator.generate_batch) - {"start_tokens"}
        of_loading = parameters_of(ctranslate2.Generator) - {"model_path"}
        loading, self._settings = divided(settings, RELEASE, of_loading, self._takes)

        def load(given: dict[str, Any]) -> Any:
            arguments = {"intra_threads": threads} | loading_arguments(device, compute_type, given)
            with under_test():
                return ctranslate2.Generator(folder, **arguments)

        try:
            self._generator = under_settings(load, loading, RELEASE)
        except Fault as fault:
            if "cannot be used as a sequence generator" in str(fault):
                raise Unsupported("the folder holds no language model") from fault
            raise
        self.device, self.arithmetic = self._generator.device, arithmetic_of(self._generator)
        self._echoes = self._settings.get("include_prompt_in_result", True)
        own = _vocabulary(Path(folder))
        self._pieces = [pieces[at] if at < len(pieces) and pieces[at] else piece for at, piece in enumerate(own)]
        config = Path(folder, "config.json")
        self._bos = json.loads(config.read_bytes()).get("bos_token") if config.exists() else "<s>"

    def check(self, request: Request) -> None:
        require_plain_feed(request)
        if max(map(max, request.prompts)) >= len(self._pieces):
            raise Unsupported(f"a prompt has a token outside the file's vocabulary of {len(self._pieces)}")
        if lacking := self._arguments(request, 1).keys() - self._takes:
            raise Unsupported(f"{RELEASE} has no {', '.join(sorted(lacking))}")

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if recorder and recorder.along is not None:
            return [Output([]) for _ in request.prompts]
        scored = recorder is not None and shows_scores(self._generator.generate_batch, request.options)
        prompts = [prompt[len(self._settings.get("static_prompt", ())) :] for prompt in request.prompts]
        outputs = {}
        for items in self._calls(request):
            width = max(len(prompts[item]) for item in items)
            arguments = self._arguments(request, width) | ({"return_logits_vocab": True} if scored else {})
            results = self._generate([prompts[item] for item in items], arguments, request.seed)
            for item, result in zip(items, results, strict=True):
                sequences = [self._after(prompts[item], each) for each in result.sequences_ids]
                # The call's one max_length leaves a shorter prompt more room than the workload gives it.
                spare, most = (width - len(prompts[item])) * self._echoes, request.options.max_new_tokens
                kept = [each[:most] if len(each) <= most + spare else each for each in sequences]
                if recorder and scored and kept[0]:
                    own = Recorder(replace(request, prompts=request.prompts[item : item + 1]))
                    record(own, request.prompts[item], kept[0], result.logits[0][-len(sequences[0]) :])
                    recorder.steps[item] = own.steps[0]
                scores = result.scores if request.options.num_beams > 1 else None
                outputs[item] = Output(kept, scores, unconfirmed_options=sorted(self._settings.keys() - UNDERSTOOD))
        return [outputs[item] for item in range(len(prompts))]

    def _calls(self, request: Request) -> list[list[int]]:
        """Groups items into calls. Limits count the prompt, so beams or a minimum need prompts of equal length."""
        lengths, options = list(map(len, request.prompts)), request.options
        if not (self._echoes and (options.num_beams > 1 or options.min_new_tokens)):
            return [list(range(len(lengths)))]
        return [[item for item, own in enumerate(lengths) if own == length] for length in sorted(set(lengths))]

    def _generate(self, prompts: list[list[int]], arguments: dict[str, Any], seed: int) -> list[Any]:
        def call(given: dict[str, Any]) -> list[Any]:
            with under_test():
                ctranslate2.set_random_seed(seed % 2**32)
                results = self._generator.generate_batch(list(map(self._spelled, prompts)), **given | arguments)
                return [each.result() for each in results] if given.get("asynchronous") else list(results)

        return under_settings(call, self._settings, RELEASE, (TypeError, ValueError))

    def _after(self, prompt: list[int], sequence: list[int]) -> list[int]:
        """Strips the prompt that CTranslate2 echoes, without any leading BOS token, at the start of a result."""
        if not self._echoes:
            return sequence
        echo = prompt[1:] if self._pieces[prompt[0]] == self._bos else prompt
        if sequence[: len(echo)] != echo:
            raise Fault(f"the result begins with the ids {sequence[: len(echo)][:20]}, and its prompt is {echo[:20]}")
        return sequence[len(echo) :]

    def _spelled(self, ids: list[int]) -> list[str]:
        return [self._pieces[token] for token in ids]

    def _arguments(self, request: Request, width: int) -> dict[str, Any]:
        """generate_batch() arguments for prompts of this width. Options with no effect are left out."""
        options, counted = request.options, (width - 1) * self._echoes
        words = [word for word in options.bad_words_ids if len(word) > 1 or word[0] not in options.eos_token_id]
        words += [[token] for token in options.suppress_tokens]
        arguments = {
            "max_length": counted + options.max_new_tokens,
            "min_length": options.min_new_tokens and counted + options.min_new_tokens,
            "end_token": "eos_token_id" in request.generate and options.eos_token_id,
            "return_end_token": True,
            "repetition_penalty": options.repetition_penalty != 1 and options.repetition_penalty,
            "no_repeat_ngram_size": options.no_repeat_ngram_size,
            "suppress_sequences": list(map(self._spelled, words)),
            "num_hypotheses": options.num_return_sequences,
        }
        arguments = {name: value for name, value in arguments.items() if value}
        if options.num_beams > 1:
            arguments |= {"beam_size": options.num_beams, "length_penalty": options.length_penalty}
            arguments["return_scores"] = True
        if options.do_sample:
            arguments["sampling_temperature"] = options.temperature
            arguments["sampling_topk"] = options.top_k if options.top_k < len(self._pieces) else 0
            arguments |= {"sampling_topp": options.top_p} if options.top_p < 1 else {}
        return arguments


def _vocabulary(folder: Path) -> list[str]:
    if (folder / "vocabulary.json").exists():
        return list(json.loads((folder / "vocabulary.json").read_bytes()))
    return (folder / "vocabulary.txt").read_text("utf-8").split("\n")
