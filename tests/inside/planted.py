"""A plugin that plants one fault, named in its settings, in the example backend or in the loop that drives it."""

import os
import runpy
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from backends.decoder import loop, processors, rules, search

NumpyOpt = runpy.run_path(str(Path(__file__).parents[2] / "examples/numpy_opt.py"))["NumpyOpt"]
AT = 2  # the step at which a fault that waits strikes


class Model(NumpyOpt):
    def __init__(self, folder, fault, settings):
        super().__init__(folder)
        self.fault, self.settings = fault, settings
        for name, matrix in self.weights.items():
            if settings.get("rounded") and matrix.ndim == 2:
                step = np.abs(matrix).max(1, keepdims=True).clip(1e-30) / 127
                self.weights[name] = (matrix / step).round() * step

    def start(self, ids, mask):
        self.index, self.prompt = 0, ids[0].tolist()
        return self.spoiled(super().start(ids, mask))

    def step(self, tokens, parents):
        self.index += 1
        return self.spoiled(super().step(tokens, parents))

    def reordered(self, parents):
        if self.fault == "cache-not-reordered" and self.index > 1:
            return self.cache
        cache = super().reordered(parents)
        return {name: 0 * value for name, value in cache.items()} if self.strikes("cache-lost") else cache

    def positions(self, new):
        if self.fault == "positions-count-padding":
            return np.arange(self.mask.shape[1])[None, -new:] + 2
        return super().positions(new) + (self.fault == "position-off-by-one" and self.index > 0)

    def visible(self, new):
        if self.fault == "mask-dropped":
            return np.tri(self.mask.shape[1], dtype=bool)[-new:]
        if self.fault == "window":
            return super().visible(new) & ~np.tri(self.mask.shape[1], k=-16, dtype=bool)[-new:]
        return super().visible(new) | (self.fault == "not-causal")

    def norm(self, name, state):
        normed = super().norm(name, state)
        if self.fault != "norm-overflows":
            return normed
        too_large = np.abs(state - state.mean(-1, keepdims=True)).max(-1, keepdims=True) > 255.9
        return np.where(too_large, self.weights[f"{name}.bias"], normed)

    def strikes(self, fault):
        return self.fault == fault and self.index == AT and self.settings.get("prompt", self.prompt) == self.prompt

    def spoiled(self, logits):
        if self.strikes("nan"):
            logits[:, 7] = np.nan
        if self.strikes("inf"):
            logits[:, 7] = np.inf
        if self.strikes("raises"):
            raise RuntimeError("planted [bold]trouble[/bold]")
        if self.strikes("segfault"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.strikes("foreign-instruction"):
            os.kill(os.getpid(), signal.SIGILL)
        if self.strikes("full-gpu"):
            print("CUDA error: out of memory", file=sys.stderr, flush=True)
            os.abort()
        if self.strikes("out-of-memory"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.strikes("hang"):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
            if "pids" in self.settings:
                Path(self.settings["pids"]).write_text(f"{os.getpid()} {child.pid}")
            time.sleep(300)
        if self.fault == "scaled":
            logits *= np.float32(self.settings.get("by", 1.3))
        if self.fault == "shifted":
            logits += 3
        if self.fault == "jitter":
            logits += np.random.default_rng(self.index).normal(0, self.settings["by"], logits.shape).astype("f")
        if self.index == AT and "spike" in self.settings:
            logits[:, ::2] += self.settings["spike"]
        if self.strikes("lowered"):
            logits[0, logits[0] > logits[0].max() - 1.5] = -99
        if self.fault == "noisy":
            print("stray words")
            os.write(1, b"\0decodebench\n\xff" * 9999)
            sys.stdin.read()
        if self.strikes("runner-up") or self.strikes("runner-up-then-ruin"):
            logits[0, logits[0].argmax()] = -99
        return -logits if self.fault == "runner-up-then-ruin" and self.index > AT + 1 else logits


class OwnLoop:
    """Returns tokens only, as a team's own decoding loop may."""

    def __init__(self, model, change):
        self.model, self.change = model, change

    def generate(self, request, recorder):
        results = loop.decode(self.model, *request.padded(), request.options)
        return [self.change(hypotheses[0].tokens) for hypotheses in results]


class OwnSearch:
    """Returns every result with its score, and shows no steps. Some calls go wrong."""

    def __init__(self, model, settings):
        self.model, self.settings, self.calls = model, settings, 0

    def generate(self, request, recorder):
        self.calls += 1
        if self.calls == self.settings.get("raises_at"):
            raise RuntimeError("not ready")
        results = loop.decode(self.model, *request.padded(), request.options, request.seed)
        unwatched = recorder is None and request.prompts == [self.settings.get("wrong_unwatched")]
        if unwatched or self.calls in self.settings.get("wrong_at", ()):
            results[0][-1].tokens[AT] = 5
        return [
            {
                "sequences": [each.tokens for each in own],
                "scores": None if own[0].score is None else [each.score for each in own][: self.settings.get("scores")],
            }
            for own in results
        ]


class StalePrefix(OwnLoop):
    """Takes a prompt for one that it has seen if all but their last tokens agree."""

    def __init__(self, model):
        super().__init__(model, lambda tokens: tokens)
        self.seen = {}

    def generate(self, request, recorder):
        prompts = [self.seen.setdefault(tuple(each[:-1]), each) for each in request.prompts]
        return super().generate(replace(request, prompts=prompts), recorder)


class GrowsStale(StalePrefix):
    """Gives a prompt that comes back after others the reply to the one before it."""

    def generate(self, request, recorder):
        key, keys = str(request.prompts), list(self.seen)
        if key in keys[:-1]:
            return self.seen[keys[-1]]
        self.seen[key] = OwnLoop.generate(self, request, recorder)
        return self.seen[key]


def add_processor(name, process):
    sound = loop.processors_for
    loop.processors_for = lambda options: [*sound(options), (name, process)]


def without(**idle):
    sound = loop.processors_for
    loop.processors_for = lambda options: sound(replace(options, **idle))


def multiply_mask(options, contexts, step, scores):
    if step == AT:
        with np.errstate(invalid="ignore"):
            scores += (np.arange(scores.shape[1]) == 7) * np.float32(-np.inf)


def mask_everything(options, contexts, step, scores):
    scores -= np.inf if step == AT else 0


def undo_masks(options, contexts, step, scores):
    scores[np.isinf(scores)] = scores[np.isfinite(scores)].min()


def generated_only(process):
    return lambda options, contexts, step, scores: process(
        options, [each[len(each) - step :] for each in contexts], step, scores
    )


def with_options(change):
    sound = loop.processors_for
    loop.processors_for = lambda options: [
        (name, lambda _, *given, process=process: process(change(options), *given))
        for name, process in sound(change(options))
    ]


def draw_by(choose):
    search.draw = lambda scores, count, random: [choose(np.exp(scores - scores.max()).astype(float), random)]


def same_number_each_step(weights, random):
    number = np.random.default_rng(random.bit_generator.seed_seq).random()
    return np.searchsorted(weights.cumsum(), number * weights.sum())


def ignore_the_seed():
    sound = loop.decode
    loop.decode = lambda model, ids, mask, options, seed=0, *rest: sound(model, ids, mask, options, 0, *rest)


def search_with(**wrong):
    sound = loop.decode
    loop.decode = lambda model, ids, mask, options, *rest: sound(model, ids, mask, replace(options, **wrong), *rest)


def argmax_first():
    sound = search.Paths.advance

    def advance(paths, scores, step):
        return sound(paths, scores * 100 if step == 0 else scores, step)

    search.Paths.advance = advance


def change_results(change):
    sound = search.Beams.results
    search.Beams.results = lambda beams: change(sound(beams))


def ngram_blind_to_prompt():
    without(no_repeat_ngram_size=0)
    add_processor("ngram", generated_only(lambda *given: processors._ban(rules.repeated_ngram_tokens, *given)))


def few_candidates():
    sound = search.Beams._candidates
    search.Beams._candidates = lambda beams, totals: sound(beams, totals)[: 2 * beams.rows]


LOOP_FAULTS = {
    "mask-multiplied": lambda: add_processor("MultiplyByMask", multiply_mask),
    "everything-masked": lambda: add_processor("Greedy filter", mask_everything),
    "mask-undone": lambda: add_processor("Clamp", undo_masks),
    "suppress-ignored": lambda: without(suppress_tokens=[]),
    "bad-words-ignored": lambda: without(bad_words_ids=[]),
    "min-length-ignored": lambda: without(min_new_tokens=0),
    "forced-eos-ignored": lambda: without(forced_eos_token_id=[]),
    "penalty-misses-prompt": lambda: setattr(processors, "_penalise", generated_only(processors._penalise)),
    "ngram-misses-prompt": ngram_blind_to_prompt,
    "few-candidates": few_candidates,
    "idle-option-acts": lambda: with_options(lambda own: replace(own, repetition_penalty=own.length_penalty)),
    "beam-copies": lambda: change_results(lambda found: found[:1] * len(found)),
    "beam-score": lambda: change_results(lambda found: [replace(each, score=each.score * 0.9) for each in found]),
    "beam-score-counts-prompt": lambda: change_results(
        lambda found: [replace(each, score=each.score * 6 / 13) for each in found]
    ),
    "beam-order": lambda: change_results(lambda found: [found[0], found[2], found[1], *found[3:]]),
    "temperature-ignored": lambda: without(temperature=1.0),
    "temperature-twice": lambda: with_options(lambda options: replace(options, temperature=options.temperature**2)),
    "top-k-too-wide": lambda: with_options(lambda options: replace(options, top_k=options.top_k + 1)),
    "top-k-too-narrow": lambda: with_options(lambda options: replace(options, top_k=options.top_k - 1)),
    "top-p-ignored": lambda: without(top_p=1.0),
    "hidden-top-p": lambda: with_options(lambda options: replace(options, top_p=0.8)),
    "argmax": lambda: draw_by(lambda weights, random: weights.argmax()),
    "uniform": lambda: draw_by(lambda weights, random: random.choice(np.flatnonzero(weights))),
    "inverse-cdf": lambda: draw_by(lambda weights, random: random.choice(len(weights), p=weights / weights.sum())),
    "same-number": lambda: draw_by(same_number_each_step),
    "seed-ignored": ignore_the_seed,
    "argmax-first": argmax_first,
    "short-cdf": lambda: draw_by(
        lambda weights, random: np.searchsorted(weights.cumsum(), 0.88 * random.random() * weights.sum())
    ),
    "stray-penalty": lambda: with_options(lambda options: replace(options, repetition_penalty=1.2)),
    "samples": lambda: search_with(do_sample=True, temperature=0.7, top_k=0),
    "one-beam": lambda: search_with(num_beams=1),
    "worst-first": lambda: change_results(lambda found: found[::-1]),
    "last-beam": lambda: (search_with(num_return_sequences=4), change_results(lambda found: found[-1:])),
    "beam-score-zero": lambda: change_results(lambda found: [replace(each, score=0.0) for each in found]),
    "beam-missing": lambda: change_results(lambda found: found[:1]),
}
OUTPUT_FAULTS = {
    "own-loop": lambda tokens: tokens,
    "truncated": lambda tokens: tokens[:AT],
    "ends-early": lambda tokens: [*tokens[:AT], 2],
    "first-stop-token": lambda tokens: [*tokens[:-1], 2],
    "too-long": lambda tokens: [*tokens, 9],
    "eos-past-the-limit": lambda tokens: [*tokens, 2],
    "invalid-id": lambda tokens: [*tokens[:AT], 2**31 - 1, *tokens[AT + 1 :]],
}


def load(family, folder, settings):
    fault = settings.get("fault")
    LOOP_FAULTS.get(fault, lambda: None)()
    model = Model(folder, fault, settings)
    if fault == "stale-prefix":
        return StalePrefix(model)
    if fault == "grows-stale":
        return GrowsStale(model)
    if settings.get("own_search"):
        return OwnSearch(model, settings)
    if settings.get("tokens_only"):
        return OwnLoop(model, lambda tokens: tokens)
    return OwnLoop(model, OUTPUT_FAULTS[fault]) if fault in OUTPUT_FAULTS else model
