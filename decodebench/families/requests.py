"""Builds a worker's request for a batch: the fields of backends.request.Request."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..plan import COUNT_OF, LONG_FORM_OPTIONS, Case
from ..schema import OPTION_NAMES, LongForm, Options
from . import log_mel
from .base import Family
from .segments import Segment

# Options of the long-form loop, of which the decoding of one window knows nothing.
OF_THE_LOOP = {*LONG_FORM_OPTIONS, "temperature", "do_sample"} - {"return_timestamps"}


def request_for(case: Case, family: Family, batch: list[Segment], feed: str | None) -> dict[str, Any]:
    first = batch[0]
    generate = case.library_options | {"max_new_tokens": first.options.max_new_tokens}
    if first.options.min_new_tokens:
        generate["min_new_tokens"] = first.options.min_new_tokens
    generate |= family.library_options(first.language, case.generate) | family.prompt_options(first.prompt)
    request: dict[str, Any] = {
        "family": case.family,
        "prompts": [segment.own_ids or segment.prompt for segment in batch],
        "options": asdict(first.options),
        "generate": generate,
        "other_options": case.other_options,
        "feed": feed or case.feed,
        "attention_mask": case.attention_mask,
        "seed": case.seed,
        "fields": case.fields,
        "lengths": _lengths(case, batch, as_written=feed is None),
    }
    if first.stretch:
        request |= {"language_ids": family.language_ids} | _sound_of(case, batch)
    if rules := case.long_form:
        request["options"]["no_speech_token"] = rules.first_timestamp - 2  # <|notimestamps|> lies between
        if rules.timestamps:
            request["options"] |= rules.model_dump(include={"first_timestamp", "max_initial_timestamp_index"})
        request |= {"frames": [_frames(rules, segment) for segment in batch], "window_frames": rules.window_frames}
        request |= _of_clips(case, family, rules, request) if first.seek is None else _of_windows(rules, first, request)
    return request


def without_idle_options(request: dict[str, Any], case: Case) -> dict[str, Any]:
    idle = case.idle_options
    usual = {name: getattr(Options(), name) for name in OPTION_NAMES if name in idle}
    return request | {
        "generate": {key: value for key, value in request["generate"].items() if key not in idle},
        "other_options": [key for key in request["other_options"] if key not in idle],
        # A runtime's own defaults are among an adapted case's options, and stay.
        "options": request["options"] | ({} if case.adapted else usual),
    }


def _lengths(case: Case, batch: list[Segment], as_written: bool) -> dict[str, int | None]:
    """max_length and min_length to pass. At another width or release they mean other counts, so counts are sent."""
    first = batch[0]
    if as_written and first.seek is None and first.width == max(len(segment.prompt) for segment in batch):
        written = {key: value for key, value in case.generate.items() if key in COUNT_OF}
        return written | first.lengths | {COUNT_OF[key]: None for key in first.lengths}
    return {"min_length": 0} if "min_length" in first.lengths else {}  # or the checkpoint's would act as well


def _sound_of(case: Case, batch: list[Segment]) -> dict[str, Any]:
    """Whole clips for a runtime that takes audio, and features for any other."""
    first = batch[0]
    if case.call is not None and first.seek is None:
        return {"clips": list(map(_clip, batch)), "arguments": case.call, "by_text": bool(case.by_text)}
    other = first.stretch and first.stretch.language_features
    if other and None in first.prompt:
        return {"features": _features(case, batch), "language_features": np.load(other)[None]}
    return {"features": _features(case, batch)}


def _clip(segment: Segment) -> dict[str, Any]:
    """A clip as a worker reads it: `length` samples from index `first` in the float32 file `samples`."""
    assert segment.stretch
    item, sound = segment.item, segment.stretch.sound
    samples = {"samples": str(sound.path), "first": sound.first, "length": sound.length}
    return samples | {"file": None if item.part_s else str(item.audio), "prompt": item.prompt}


def _features(case: Case, batch: list[Segment]) -> np.ndarray:
    stretches = [(segment, segment.stretch) for segment in batch if segment.stretch]
    width = max(stretch.frames for _, stretch in stretches)
    if case.long_form and batch[0].seek is not None:
        width = case.long_form.window_frames
    return np.stack([log_mel.load(each.own_features or own.features, each.seek or 0, width) for each, own in stretches])


def _frames(rules: LongForm, segment: Segment) -> int:
    assert segment.stretch
    frames = segment.stretch.frames
    return frames if segment.seek is None else min(rules.window_frames, frames - segment.seek)


def _of_clips(case: Case, family: Family, rules: LongForm, request: dict[str, Any]) -> dict[str, Any]:
    lengths, generate = request["lengths"], request["generate"]
    if (family.checkpoint.generation | case.generate).get("max_new_tokens") is None:
        # No count of ours could fit every window, since earlier text takes room.
        lengths = {"max_length": rules.context} | lengths | {"max_new_tokens": None}
    if "temperature" in case.generate:  # a threshold needs it even if it is 0
        several = isinstance(case.generate["temperature"], list)
        generate = generate | {"temperature": rules.temperatures if several else rules.temperatures[0]}
    return {"whole_clips": True, "lengths": lengths, "generate": generate, "long_form": rules.model_dump()}


def _of_windows(rules: LongForm, first: Segment, request: dict[str, Any]) -> dict[str, Any]:
    generate = {key: value for key, value in request["generate"].items() if key not in OF_THE_LOOP}
    if first.temperature:
        generate |= {"do_sample": True, "temperature": first.temperature, "num_beams": 1}
    seed = request["seed"] + first.window  # or every window would draw the same numbers
    return {"generate": generate, "seed": seed if first.temperature else 0, "with_confidence": rules.needs_confidence}
