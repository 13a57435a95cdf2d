"""Generation options: checking a workload's, and working out those in force."""

from dataclasses import replace
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    create_model,
)

from ..families import library
from ..plan import COUNT_OF
from ..schema import OPTION_NAMES, Options
from ..support.validation import Table, explain, suggest

_Ids = Annotated[list[NonNegativeInt], BeforeValidator(lambda ids: [ids] if isinstance(ids, int) else ids)]
# Types for users' values, where those are narrower than the option's own, or accept a lone id for a list.
_LIMITS: dict[str, Any] = {
    "max_new_tokens": PositiveInt,
    **dict.fromkeys(("min_new_tokens", "top_k", "no_repeat_ngram_size", "pad_token_id"), NonNegativeInt),
    **dict.fromkeys(("num_beams", "num_return_sequences"), Annotated[int, Field(ge=1, le=256)]),
    **dict.fromkeys(("temperature", "repetition_penalty"), PositiveFloat),
    "top_p": Annotated[float, Field(gt=0, le=1)],
    "forced_bos_token_id": NonNegativeInt | None,
    **dict.fromkeys(("eos_token_id", "forced_eos_token_id"), _Ids),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens"), list[NonNegativeInt]),
    "bad_words_ids": list[Annotated[list[NonNegativeInt], Field(min_length=1)]],
}
_TYPES = get_type_hints(Options) | _LIMITS
_WRITTEN: dict[str, Any] = {name: (_TYPES[name], None) for name in OPTION_NAMES}
_WrittenOptions = create_model("_WrittenOptions", __base__=Table, **_WRITTEN)


class _HostOptions(Table):
    """Options that become Whisper's prefix or a limit on length."""

    language: str | None = None
    task: Literal["transcribe", "translate"] | None = None
    max_length: PositiveInt | None = None
    min_length: NonNegativeInt | None = None


class _LongFormOptions(Table):
    return_timestamps: bool = False
    condition_on_prev_tokens: bool = False
    prompt_condition_type: Literal["first-segment", "all-segments"] = "first-segment"
    compression_ratio_threshold: float | None = None
    logprob_threshold: float | None = None
    no_speech_threshold: float | None = None


class _Fallback(Table):
    temperature: Annotated[list[NonNegativeFloat], Field(min_length=1)]


HOST_OPTIONS = tuple(_HostOptions.model_fields)
# Options that only a library's generate() implements, from transformers 4.28 on, with their no-op values.
LIBRARY_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(
        ("sequence_bias", "exponential_decay_length_penalty", "min_p", "top_h", "penalty_alpha", "max_time")
    ),
    **dict.fromkeys(("guidance_scale", "force_words_ids", "prompt_lookup_num_tokens", "dola_layers", "prompt_ids")),
    **dict.fromkeys(("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold")),
    **dict.fromkeys(("stop_strings", "constraints", "watermarking_config", "max_matching_ngram_size")),
    **dict.fromkeys(("cache_implementation", "cache_config", "max_cache_len", "return_legacy_cache")),
    **dict.fromkeys(("compile_config", "continuous_batching_config", "prefill_chunk_size")),
    **dict.fromkeys(("assistant_early_exit", "speculation_type")),
    **dict.fromkeys(("typical_p", "encoder_repetition_penalty", "num_beam_groups"), 1),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "diversity_penalty", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("remove_invalid_values", "return_timestamps", "return_token_timestamps"), False),
    **dict.fromkeys(("condition_on_prev_tokens", "force_unique_generate_call", "low_memory"), False),
    **dict.fromkeys(("token_healing", "disable_compile", "is_assistant", "use_mtp"), False),
    "use_cache": True,
    "prompt_condition_type": "first-segment",
}
REMOVED_OPTIONS: dict[str, Any] = {"forced_decoder_ids": [], "generation_kwargs": {}}  # checkpoints still have them
OUTPUT_OPTIONS = ("return_dict_in_generate", "output_scores", "output_logits", "return_segments")


def check_generate(generate: dict[str, Any], where: str) -> list[str]:
    problems = []
    if isinstance(generate.get("temperature"), list):
        try:
            _Fallback.model_validate({"temperature": generate["temperature"]})
        except ValidationError as error:
            return explain(_Fallback, error, where)
    for model in (_WrittenOptions, _HostOptions, _LongFormOptions):
        try:
            model.model_validate(
                {key: value for key, value in _greedy_if_cold(generate).items() if key in model.model_fields}
            )
        except ValidationError as error:
            problems += explain(model, error, where)
    known = [*OPTION_NAMES, *_HostOptions.model_fields, *LIBRARY_OPTIONS]
    for key in generate:
        if key in OUTPUT_OPTIONS:
            problems.append(f"{where}.{key}: decodebench sets this itself; remove it")
        elif key not in known and key not in library.recall("option_names"):
            problems.append(f"{where}.{key}: unknown option; {suggest(key, known)}")
    if (
        not problems
        and not generate.get("do_sample")
        and generate.get("num_return_sequences", 1) > generate.get("num_beams", 1)
    ):
        problems.append(f"{where}.num_return_sequences: cannot exceed num_beams; raise num_beams or set do_sample")
    return problems


def is_cold(generate: dict[str, Any]) -> bool:
    """Whether temperature = 0 means "do not sample", as Whisper's and servers' users expect, whatever the default."""
    return _first_temperature(generate) == 0 and not generate.get("do_sample")


def _first_temperature(generate: dict[str, Any]) -> Any:
    written = generate.get("temperature")
    return written[0] if isinstance(written, list) else written


def _greedy_if_cold(generate: dict[str, Any]) -> dict[str, Any]:
    """Drops a temperature of 0 that only means greedy. A list of temperatures is reduced to its first."""
    rest = {key: value for key, value in generate.items() if key != "temperature"}
    warm = "temperature" in generate and not is_cold(generate)
    return rest | {"temperature": _first_temperature(generate)} if warm else rest


def options_in_force(defaults: dict[str, Any], generate: dict[str, Any], temperature_samples: bool) -> Options:
    generate = _greedy_if_cold(generate)
    merged = {key: value for key, value in (defaults | generate).items() if value is not None}
    if temperature_samples and "temperature" in generate:
        merged["do_sample"] = True
    # Published checkpoints write these for "none", and transformers takes them so.
    if merged.get("temperature") == 0 and not merged.get("do_sample"):
        del merged["temperature"]
    if merged.get("pad_token_id") == -1:
        del merged["pad_token_id"]
    _HostOptions.model_validate({key: merged[key] for key in COUNT_OF if key in merged})
    written = _WrittenOptions.model_validate({key: merged[key] for key in OPTION_NAMES if key in merged})
    options = Options(**written.model_dump(exclude_unset=True))
    if "pad_token_id" not in merged and options.eos_token_id:
        return replace(options, pad_token_id=options.eos_token_id[0])
    return options


def library_options(options: Options, generate: dict[str, Any]) -> dict[str, Any]:
    """The workload's options in the types that transformers insists on, without those that the host works out."""
    passed = {key: value for key, value in _greedy_if_cold(generate).items() if key not in _HostOptions.model_fields}
    passed |= {key: float(value) for key, value in passed.items() if isinstance(getattr(options, key, None), float)}
    if options.do_sample:
        passed |= {"do_sample": True, "temperature": options.temperature}
    return {key: value for key, value in passed.items() if not (key == "bad_words_ids" and not value)}
