"""Shrinks a failing trial by removing whatever its symptom does not need.

Hypothesis's own shrinker is not used: it takes thousands of calls, and follows only the first failure that it meets.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .contradictions import contradiction
from .crew import Result
from .strategies import COMPANIONS
from .symptoms import INCIDENTAL, Symptom, only_in_scores, symptoms_of, trigger_of
from .trials import Trial

MOST_ATTEMPTS = 120
MOST_HANGS = 6  # each costs the whole time limit
OTHER_INPUTS = 6
GO_WITH = {
    "num_beams": ("num_return_sequences",),
    "do_sample": ("seed", "num_return_sequences"),
}
LEAST = {"num_beams": 2, "num_return_sequences": 2, "max_new_tokens": 1, "max_length": 2, "min_new_tokens": 1}
LISTS = ("eos_token_id", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "prompt_ids")


def shrink(found: Result, symptom: Symptom, attempt: Callable[[Trial], Result]) -> Result:
    tried, left = {found.trial.key}, MOST_HANGS if symptom.kind == "timeout" else MOST_ATTEMPTS

    def fewer_traits(trial: Trial) -> bool:
        return trigger_of(trial) < trigger_of(found.trial)

    def first_that_shows(trials: Iterator[Trial]) -> Result | None:
        nonlocal left
        for trial in trials:
            if left and trial.key not in tried and not contradiction(trial):
                tried.add(trial.key)
                left -= 1
                shows = symptom in symptoms_of(result := attempt(trial))
                if shows and (fewer_traits(trial) or only_in_scores(result, symptom) <= only_in_scores(found, symptom)):
                    return result
        return None

    for moves in (fewer_options, _fewer_options_by_other_inputs, _smaller):
        while smaller := first_that_shows(moves(found.trial)):
            found = smaller
    return found


def fewer_options(trial: Trial) -> Iterator[Trial]:
    if len(trial.inputs) > 1:
        yield from (replace(trial, inputs=[each]) for each in trial.inputs)
    if "padding" in trial.traits:
        yield replace(trial, inputs=[each[-min(map(len, trial.inputs)) :] for each in trial.inputs])
    if trial.draws:
        yield replace(trial, draws=0)
    if trial.ground.greedy and trial.options.get("do_sample"):
        yield trial.with_options(**dict.fromkeys(GO_WITH["do_sample"]), **trial.ground.greedy)
    if "max_length" in trial.options:
        steps = min(start.options.max_new_tokens for start in trial.case().starts.values())
        yield trial.with_options(max_length=None, max_new_tokens=steps)
    needed = {"max_new_tokens", "max_length", *trial.ground.greedy, *map(COMPANIONS.get, trial.options)}
    for name in reversed(trial.options):
        if name not in needed:
            yield trial.with_options(**{name: None})
            yield trial.with_options(**dict.fromkeys((name, *GO_WITH.get(name, ()))))


def _fewer_options_by_other_inputs(trial: Trial) -> Iterator[Trial]:
    """Trials with fewer options, also on other inputs: an option may only have steered this input into the fault."""
    yield from fewer_options(trial)
    pool: list[Any] = [*trial.ground.clips, *trial.ground.prompts]
    for fewer in fewer_options(trial):
        if not (trial.traits - fewer.traits) <= set(INCIDENTAL):
            for shift in range(min(OTHER_INPUTS, len(pool))):
                others = (pool[(shift + 5 * at) % len(pool)] for at in range(len(fewer.inputs)))
                yield replace(fewer, inputs=list(map(_as_long_as, others, fewer.inputs)))


def _as_long_as(other: Any, own: Any) -> Any:
    return other[-len(own) :] if isinstance(own, list) else other


def _smaller(trial: Trial) -> Iterator[Trial]:
    shorter: list[Any]
    if len(trial.inputs) > 2:
        yield from (replace(trial, inputs=inputs) for inputs in _without_one(trial.inputs))
    for name, value in trial.options.items():
        if name in LEAST:
            yield from (trial.with_options(**{name: less}) for less in _below(value, LEAST[name]))
        elif name in LISTS and len(value) > 1 + (name == "prompt_ids"):
            shorter = [value[:-1]] if name == "prompt_ids" else _without_one(value)
            yield from (trial.with_options(**{name: each}) for each in shorter)
    for at, own in enumerate(trial.inputs):
        if isinstance(own, list):
            shorter = [part for length in _below(len(own), 1) for part in (own[-length:], own[:length])]
        else:
            shorter = trial.ground.clips[: trial.ground.clips.index(own)][:2]
        yield from (replace(trial, inputs=[*trial.inputs[:at], each, *trial.inputs[at + 1 :]]) for each in shorter)
    yield from fewer_options(trial)


def _below(value: int, least: int) -> list[int]:
    return [each for each in dict.fromkeys((least, value // 2, value - 1)) if least <= each < value]


def _without_one(values: list[Any]) -> list[list[Any]]:
    return [values[:at] + values[at + 1 :] for at in range(len(values))]
