"""Draws cases: a way of searching, a batch, and a few options, each with values that its documentation allows."""

from collections.abc import Collection
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from .trials import Ground, Trial

Menu = dict[str, st.SearchStrategy[Any]]

MOST_OPTIONS = 4  # besides those that choose the search and its length
DRAWS = 256
OFTEN = ("eos_token_id", "pad_token_id", "feed")  # every other option meets these, so they are in play more often
SEARCHES = ("greedy", "beams", "greedy", "beams", "beams", "sampling", "sampled beams")
# What an option needs beside it to mean anything.
COMPANIONS: dict[str, dict[str, Any]] = {
    "condition_on_prev_tokens": {"return_timestamps": True},
    "num_beam_groups": {"diversity_penalty": 1.0},
}


def draw_trials(ground: Ground, count: int, round_seed: int, without: Collection[str] = ()) -> list[Trial]:
    """`without` are options that no target takes."""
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
    menus = (_menu(ground, search, 4) for search in SEARCHES)
    names = {"max_new_tokens", "max_length", "num_beams", "do_sample", "batch_size"}.union(*menus)
    return names.union(*(COMPANIONS.get(name, ()) for name in names))


@st.composite
def _trials(draw: st.DrawFn, ground: Ground, without: Collection[str]) -> Trial:
    search = draw(st.sampled_from([each for each in SEARCHES if not _needs(each).intersection(without)]))
    options: dict[str, Any] = {"max_new_tokens": draw(st.sampled_from([6, 10, 3, 8, 1, 2, 12]))}
    if "num_beams" in _needs(search):
        options["num_beams"] = draw(st.sampled_from([2, 3, 4]))
    if "do_sample" in _needs(search):
        options |= {"do_sample": True, "seed": draw(st.integers(0, 99))}
    menu = _menu(ground, search, options.get("num_beams", 1))
    names = [name for name in menu if name not in without]
    chosen = [name for name in OFTEN if name in names and draw(st.sampled_from([False, True, False, False]))]
    count = draw(st.sampled_from([2, 1, 3, 2, MOST_OPTIONS, 0]))
    chosen = chosen + [draw(st.sampled_from(names)) for _ in range(count)]
    for name in chosen:
        options |= COMPANIONS.get(name, {}) | {name: draw(menu[name])}
    inputs = [draw(_input(ground)) for _ in range(draw(st.sampled_from([1, 2, 1, 3])))]
    width = _width(inputs, options)
    if "min_length" in options:
        options["min_length"] += width
    if "max_length" not in without and draw(st.sampled_from([False] * 7 + [True])):
        options["max_length"] = width + options.pop("max_new_tokens")
    draws = draw(st.sampled_from([0] * 9 + [DRAWS])) if search == "sampling" else 0
    return Trial(ground, inputs, options, draws)


def _needs(search: str) -> set[str]:
    return {name for word, name in (("beams", "num_beams"), ("sampl", "do_sample")) if word in search}


def _input(ground: Ground) -> st.SearchStrategy[Any]:
    if ground.clips:
        return st.sampled_from(ground.clips)
    lengths = st.sampled_from([3, 1, 5, 2, max(map(len, ground.prompts))])
    return st.builds(lambda prompt, length: prompt[-length:], st.sampled_from(ground.prompts), lengths)


def _width(inputs: list[Any], options: dict[str, Any]) -> int:
    """Of the batch's prompts, or of Whisper's longest prefix."""
    return max(map(len, inputs)) if isinstance(inputs[0], list) else 4 + len(options.get("prompt_ids", ()))


def _menu(ground: Ground, search: str, beams: int) -> Menu:
    menu = _rules(ground) | _ways_of_computing() | (_of_whisper(ground) if ground.clips else _of_text(ground))
    # Those of another search stay on the menu, since they must then do nothing.
    menu |= {"length_penalty": _among(2.0, 0.0, -1.0, 0.5), "early_stopping": _among(True, "never")}
    menu |= {"top_k": _among(3, 1, 8, 0), "top_p": _among(0.8, 0.3)}
    if not ground.family.temperature_samples or "sampl" in search:
        menu["temperature"] = _among(0.7, 1.5, 0.1)
    if search == "greedy":
        menu["num_beams"] = st.just(1)
    else:
        menu["num_return_sequences"] = st.integers(2, beams if beams > 1 else 3)
    if search == "beams":
        menu["num_beam_groups"] = st.just(2)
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
    counts = st.integers(1, min(most, len(tokens)))
    return counts.flatmap(lambda count: st.lists(st.sampled_from(tokens), min_size=count, max_size=count, unique=True))
