"""Classifies each option that a workload or its checkpoint sets, so that none is silently ignored."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..families.base import Family
from ..plan import COUNT_OF
from ..schema import OPTION_NAMES, LongForm, Options
from .options import HOST_OPTIONS, LIBRARY_OPTIONS, OUTPUT_OPTIONS, REMOVED_OPTIONS

_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff")
_ASSISTANT = {
    "num_assistant_tokens": 20,
    "num_assistant_tokens_schedule": "constant",
    "assistant_confidence_threshold": 0.4,
    "assistant_lookbehind": 10,
    "target_lookbehind": 10,
    "assistant_ensemble_weight": None,
}
_EXTRA_OUTPUTS = ("return_token_timestamps", "output_attentions", "output_hidden_states", "output_logits")
# The value at which each option does nothing.
_IDLE: dict[str, Any] = {
    **{name: getattr(Options(), name) for name in OPTION_NAMES},
    **dict.fromkeys((*HOST_OPTIONS, "max_new_tokens", "bos_token_id", "decoder_start_token_id")),
    **dict.fromkeys((*OUTPUT_OPTIONS, *_EXTRA_OUTPUTS), False),
    **_ASSISTANT,
    **LIBRARY_OPTIONS,
    **REMOVED_OPTIONS,
}
_WAYS_OF_COMPUTING = (
    "use_cache",
    "low_memory",
    "prefill_chunk_size",
    "prompt_lookup_num_tokens",
    "max_matching_ngram_size",
)
_DESCRIPTIVE = ("transformers_version", "_from_model_config", "_commit_hash", "bos_token_id", "decoder_start_token_id")


@dataclass
class Effects:
    acting: dict[str, Any] = field(default_factory=dict)  # every option that has an effect
    other_options: list[str] = field(default_factory=list)  # have an effect, but the NumPy decoder and judge lack them
    uncompared: list[str] = field(default_factory=list)  # ask for output that no check reads
    idle_options: list[str] = field(default_factory=list)  # written, though the tokens must be the same without them
    notes: list[str] = field(default_factory=list)


def effects_of(
    family: Family,
    generate: dict[str, Any],
    asked: Collection[str],
    options: Options,
    shortest_prompt: int,
    long_form: LongForm | None,
) -> Effects:
    """Sorts the options in force by their effect. `asked` are the keys of `generate` that the suite writes."""
    checkpoint, effects = family.checkpoint, Effects()
    fields = {
        key: value
        for key, value in checkpoint.generation.items()
        if key not in (*_DESCRIPTIVE, *family.own_fields) and value is not None
    }
    if checkpoint.generation is not checkpoint.config:  # which also describes the model
        effects.notes += [
            f"the checkpoint's {key} is no option that decodebench knows, so nothing checks that it is applied"
            for key in fields
            if key not in _IDLE
        ]
    in_force = {key: value for key, value in fields.items() if key in _IDLE} | generate
    active = {key: value for key, value in in_force.items() if value not in (None, _IDLE.get(key))}
    if not options.do_sample and active.get("temperature") == 0:
        del active["temperature"]  # a way to write "do not sample"
    if "cache_implementation" not in generate and active.get("cache_implementation") != "quantized":
        active.pop("cache_implementation", None)  # how transformers keeps this model's cache, which changes no token
    why_not = _without_effect(family, in_force, active, options, shortest_prompt)
    if long_form and len(long_form.temperatures) > 1:
        for key in ("compression_ratio_threshold", "logprob_threshold", "temperature", "top_k", "top_p"):
            why_not.pop(key, None)
        if long_form.compression_ratio_threshold is None and long_form.logprob_threshold is None:
            effects.notes.append("only the first temperature has an effect without a threshold to fall back at")
    if "return_timestamps" in active and not long_form:
        effects.notes.append("with several results or force_unique_generate_call, clips are cut into fixed windows")
    if "prompt_ids" not in generate:
        why_not["prompt_ids"] = "unless the workload gives it"
    effects.acting = {key: active[key] for key in sorted(active) if key not in (*why_not, *OUTPUT_OPTIONS)}
    for key in sorted(active):
        if key in why_not:
            # A workload's count is meant to take the place of the checkpoint's length.
            if key in asked or not {key, COUNT_OF.get(key)} & generate.keys():
                name = key if key in generate else f"the checkpoint's {key}"
                effects.notes.append(f"{name} has no effect {why_not[key]}")
        elif key == "return_token_timestamps" and key in generate:
            effects.other_options.append(key)
        elif key in _EXTRA_OUTPUTS:
            effects.uncompared.append(key)
            if key in generate:
                effects.other_options.append(key)
        elif key not in (*OPTION_NAMES, *HOST_OPTIONS, *OUTPUT_OPTIONS):
            effects.other_options.append(key)
    effects.notes += family.notes(generate)
    if not (options.do_sample or long_form):
        # Without the workload's, the checkpoint's value would act.
        removable = [key for key in asked if key not in fields or fields[key] == _IDLE.get(key)]
        effects.idle_options = [key for key in removable if _is_idle(key, generate[key], why_not)]
    return effects


def without_the_checkpoints(family: Family) -> dict[str, Any]:
    """The values that undo the checkpoint's options, for a runtime that does not read them."""
    generation = family.checkpoint.generation
    kept = ("eos_token_id", "pad_token_id", "cache_implementation", *_DESCRIPTIVE, *REMOVED_OPTIONS, *OUTPUT_OPTIONS)
    return {key: idle for key, idle in _IDLE.items() if key not in kept and generation.get(key) not in (None, idle)}


def _is_idle(key: str, value: Any, why_not: dict[str, str]) -> bool:
    if key in (*COUNT_OF, *COUNT_OF.values(), "pad_token_id"):  # where one is absent, another takes its place
        return False
    if key == "cache_implementation":  # a quantised one rounds
        return value in ("dynamic", "static")
    return key in (*_WAYS_OF_COMPUTING, *why_not) or value == _IDLE.get(key)


def _without_effect(
    family: Family, in_force: dict[str, Any], active: dict[str, Any], options: Options, shortest_prompt: int
) -> dict[str, str]:
    """The options that could do nothing here, and why."""
    why = dict.fromkeys(_ASSISTANT, "without an assistant model")
    why["bos_token_id"] = "where there is a prompt"
    why["compression_ratio_threshold"] = "with a single temperature"
    why |= {length: f"beside {count}" for length, count in COUNT_OF.items() if in_force.get(count) is not None}
    if not options.do_sample:
        why |= dict.fromkeys(_SAMPLING, "without do_sample")
        if "penalty_alpha" in active:
            del why["top_k"]  # contrastive search reads it
    if options.num_beams == 1:
        why |= dict.fromkeys(("length_penalty", "early_stopping"), "without num_beams")
    if options.num_beams > 1 or options.do_sample:
        why["penalty_alpha"] = "with num_beams or do_sample"
    if shortest_prompt > 1:
        why["forced_bos_token_id"] = "after a prompt of more than one token"
    if not family.has_encoder:
        why["decoder_start_token_id"] = "without an encoder"
    if "return_timestamps" not in active:
        why["condition_on_prev_tokens"] = "without return_timestamps"
    for key, needed in (
        ("diversity_penalty", "num_beam_groups"),
        ("max_matching_ngram_size", "prompt_lookup_num_tokens"),
        ("cache_config", "cache_implementation"),
        ("logprob_threshold", "no_speech_threshold"),
        ("prompt_condition_type", "condition_on_prev_tokens"),
    ):
        if needed not in active:
            why[key] = f"without {needed}"
    return why
