"""Faults from earlier hunts: telling new faults from them, and rebuilding their trials."""

from collections.abc import Iterable
from typing import Any

from ..schema.hunts import Hunt, HuntedFault, Sign
from .strategies import DRAWS
from .trials import Ground, Trial


def is_new(fault: HuntedFault, earlier: list[Hunt]) -> bool:
    """Whether no earlier fault has this symptom with a subset or superset of its options, as shrinking can vary."""
    known = [sign for hunt in earlier for each in hunt.faults for sign in each.signs]
    alike = [
        (set(sign.trigger), set(old.trigger)) for sign in fault.signs for old in known if old.symptom == sign.symptom
    ]
    return not any(ours <= theirs or theirs <= ours for ours, theirs in alike)


def known_trials(ground: Ground, faults: Iterable[HuntedFault]) -> list[tuple[Trial, str]]:
    """Each case that once showed a fault of this model, with its target. None comes twice."""
    trials = {}
    for fault in faults:
        for sign in fault.signs:
            if (sign.model or fault.model) == ground.name and fault.target in ground.targets:
                trial = _trial(ground, sign, sign.inputs or fault.inputs)
                trials[trial.key, fault.target] = trial, fault.target
    return list(trials.values())


def _trial(ground: Ground, sign: Sign, inputs: list[list[int] | str]) -> Trial:
    """Rebuilds a stored sign's trial. The model's first input replaces any that the suite no longer allows."""
    now: list[Any]
    if ground.clips:
        now = [next((clip for clip in ground.clips if clip.id == each), ground.clips[0]) for each in inputs]
    else:
        now = [each if _fits(each, ground) else ground.prompts[0] for each in inputs]
    options = {key: value for key, value in sign.options.items() if key != "batch_size"}
    sampled = options.get("do_sample") and options.get("num_beams", 1) == 1
    return Trial(ground, now, options, DRAWS if sampled else 0)


def _fits(prompt: list[int] | str, ground: Ground) -> bool:
    return isinstance(prompt, list) and all(token < ground.family.vocabulary for token in prompt)
