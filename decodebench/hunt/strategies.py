"""Draws cases: a way of searching, a batch, and a few options, each with values that its documentation allows."""

from collections.abc import Collection
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from .edges import edges_of
from .trials import SETTINGS, Ground, Trial

Menu = dict[str, st.SearchStrategy[Any]]

MOST_OPTIONS = 4  # besides those that choose the search and its length
DRAWS = 256
LONG_REPLIES = (12, 24, 12, 48, 5)
# These interact with every other option, so they are drawn more often.
OFTEN = ("eos_token_id", "pad_token_id", "feed", SETTINGS)
SEARCHES = ("greedy", "beams", "greedy", "beams", "beams", "sampling", "sampled beams")
ONE_IN_4, ONE_IN_10 = (st.sampled_from([False] * others + [True]) for others in (3, 9))
# Options drawn with another. The first does nothing alone, and only a trained model gives a language after a prompt.
COMPANIONS = {"condition_on_prev_tokens": "return_timestamps", "prompt_ids": "language"}


def draw_trials(ground: Ground, count: int, round_seed: int, without: Collection[str] = ()) -> list[Trial]:
    """Draws up to `count` random trials, leaving out the options in `without`, which no target takes."""
    drawn: list[Trial] = []

    @seed(round_seed)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        derandomize=False,
    )
    @given(_trials(ground, without))
    def collect(trial: Trial) -> None:
        drawn.append(trial)

    collect()
    return drawn


def option_names(ground: Ground) -> set[str]:
    menus = (_menu(ground, search) for search in SEARCHES)
    return {"max_new_tokens", "max_length", "num_beams", "do_sample", "batch_size"}.union(*menus)


def _trials(ground: Ground, without: Collection[str]) -> st.SearchStrategy[Trial]:
    searches = (each for each in SEARCHES if not _needs(each).intersection(without))
    return st.one_of([_of_search(ground, search, without) for search in searches])


def _of_search(ground: Ground, search: str, without: Collection[str]) -> st.SearchStrategy[Trial]:
    menu = {name: values for name, values in _menu(ground, search).items() if name not in without}
    names, counts = st.sampled_from(list(menu)), _among(2, 1, 3, 2, MOST_OPTIONS, 0)
    lengths, beams, seeds = _among(5, 8, 3, 6, 1, 2, 10), _among(2, 3, 4), st.integers(0, 99)
    lengths = _among(*_long_replies(ground)) if ground.is_long else lengths
    one_input, batch_sizes = _input(ground), _among(1, 2, 1, 3, 2)

    @st.composite
    def trials(draw: st.DrawFn) -> Trial:
        options: dict[str, Any] = {"max_new_tokens": draw(lengths)} | ground.greedy
        if "num_beams" in _needs(search):
            options["num_beams"] = draw(beams)
        if "do_sample" in _needs(search):
            options |= {"do_sample": True, "seed": draw(seeds)}
        often = [name for name in OFTEN if name in menu and draw(ONE_IN_4)]
        for name in [*often, *(draw(names) for _ in range(draw(counts)))]:
            options |= {each: draw(menu[each]) for each in (COMPANIONS.get(name), name) if each and each in menu}
        inputs = [draw(one_input) for _ in range(draw(batch_sizes))]
        if "min_length" in options:
            options["min_length"] += _width(inputs, options)
        for name, values in edges_of(ground, inputs, options, _width(inputs, options)).items():
            if name in options and draw(ONE_IN_4):
                options[name] = draw(st.sampled_from(values))
        if "max_length" not in without and draw(ONE_IN_10):
            options["max_length"] = _width(inputs, options) + options.pop("max_new_tokens")
        return Trial(ground, inputs, options, DRAWS if search == "sampling" and draw(ONE_IN_10) else 0)

    return trials()


def _long_replies(ground: Ground) -> list[int]:
    room = ground.family.context - max(map(len, ground.prompts))
    return [max(1, min(length, room)) for length in LONG_REPLIES]


def _needs(search: str) -> set[str]:
    return {name for word, name in (("beams", "num_beams"), ("sampl", "do_sample")) if word in search}


def _input(ground: Ground) -> st.SearchStrategy[Any]:
    if ground.clips:
        return st.sampled_from(ground.clips)
    longest = max(map(len, ground.prompts))
    lengths = st.sampled_from([longest, longest // 2, 3] if ground.is_long else [3, 1, 5, 2, longest])
    return st.builds(lambda prompt, length: prompt[-length:], st.sampled_from(ground.prompts), lengths)


def _width(inputs: list[Any], options: dict[str, Any]) -> int:
    """The token length of the batch's longest prompt, or of Whisper's longest prefix."""
    return max(map(len, inputs)) if isinstance(inputs[0], list) else 4 + len(options.get("prompt_ids", ()))


def _menu(ground: Ground, search: str) -> Menu:
    menu = _rules(ground) | _ways_of_computing() | (_of_whisper(ground) if ground.clips else _of_text(ground))
    # Options of other search methods stay on the menu, since they must then have no effect.
    menu |= {"length_penalty": _among(2.0, 0.0, -1.0, 0.5), "early_stopping": _among(True, "never")}
    menu |= {"top_k": _among(3, 1, 8, 0), "top_p": _among(0.8, 0.3)}
    if not ground.family.temperature_samples or "sampl" in search:
        menu["temperature"] = _among(0.7, 1.5, 0.1)
    if ground.settings:
        menu[SETTINGS] = st.sampled_from(ground.settings)
    if search == "greedy":
        menu["num_beams"] = st.just(1)
    else:
        menu["num_return_sequences"] = _among(2, 3)
    if "sampl" in search:
        menu |= {"min_p": _among(0.1, 0.5), "typical_p": _among(0.5, 0.9)}
        menu |= {"epsilon_cutoff": _among(0.05, 0.2), "eta_cutoff": _among(0.05, 0.2)}
    return menu


def _rules(ground: Ground) -> Menu:
    token = st.sampled_from(ground.likely)
    phrases = st.lists(st.lists(token, min_size=1, max_size=2), min_size=1, max_size=3, unique_by=tuple)
    suppressed = ground.family.checkpoint.generation.get("suppress_tokens") or []
    return {
        "repetition_penalty": _among(2.0, 1.3, 5.0, 0.7),
        "no_repeat_ngram_size": _among(2, 1, 3),
        "bad_words_ids": phrases,
        "suppress_tokens": _some(ground.likely, 3).map(lambda own: [*own, *suppressed]),
        "begin_suppress_tokens": _some(ground.likely, 4),
        "min_new_tokens": _among(3, 1, 6),
        "min_length": _among(3, 1, 6),  # to which the prompt's length is added
        "renormalize_logits": st.just(True),
        "remove_invalid_values": st.just(True),
        "sequence_bias": st.builds(lambda ids, bias: [[ids, bias]], _some(ground.likely, 2), _among(4.0, -4.0)),
        "exponential_decay_length_penalty": st.builds(lambda *both: list(both), _among(1, 3), _among(1.5, 3.0)),
    }


def _ways_of_computing() -> Menu:
    return {"use_cache": st.just(False), "cache_implementation": _among("static", "dynamic")}


def _of_text(ground: Ground) -> Menu:
    token = st.sampled_from(ground.likely)
    return {
        "feed": st.just("embeds"),
        "eos_token_id": _some(ground.likely, 5),
        "pad_token_id": st.sampled_from([*ground.eos, *ground.likely[:3]]),
        "forced_bos_token_id": token,
        "forced_eos_token_id": st.sampled_from(ground.eos or ground.likely),
        "encoder_repetition_penalty": _among(2.0, 0.5),
        "encoder_no_repeat_ngram_size": _among(1, 2),
        "prompt_lookup_num_tokens": _among(2, 4),
        "prefill_chunk_size": _among(2, 3),
    }


def _of_whisper(ground: Ground) -> Menu:
    family = ground.family
    menu: Menu = {"return_timestamps": st.just(True), "condition_on_prev_tokens": st.just(True)}
    if languages := [str(family.language_of(token)).strip("<|>") for token in family.language_ids[:4]]:
        menu |= {"language": st.sampled_from(languages), "task": _among("translate", "transcribe")}
    if (start := family.checkpoint.generation.get("prev_sot_token_id")) is not None:
        menu["prompt_ids"] = _some(ground.likely, 4).map(lambda words: [start, *words])
    return menu


def _among(*values: Any) -> st.SearchStrategy[Any]:
    return st.sampled_from(values)


def _some(tokens: list[int], most: int) -> st.SearchStrategy[list[int]]:
    return st.lists(st.sampled_from(tokens), min_size=1, max_size=most, unique=True)
