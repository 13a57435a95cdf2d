"""Adapts a case to a server's sampler, as that server's manual describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..cases.decoding import with_options
from ..cases.effects import without_the_checkpoints
from ..cases.options import check_generate
from ..families.base import Family
from ..plan import Case
from ..schema import InForce, OptionSource
from .dialects import Adapting

OF_THE_DIALECT = ("min_p", "presence_penalty", "frequency_penalty", "penalty_window")
OF_SAMPLING = ("temperature", "top_k", "top_p", "min_p")
# Name prefixes of the settings that change the tokens in ways that the reference cannot reproduce.
UNREPLAYABLE = (
    *("adaptive", "bad_words", "dry_", "dynatemp", "grammar", "guided_", "ignore_eos", "json_schema", "logit_bias"),
    *("max_tokens", "max_completion", "mirostat", "n_predict", "predict", "response_format", "reverse_prompt"),
    *("sampler", "sampling_seq", "stop", "stream", "structured", "tool", "top_n", "typical", "use_beam", "xtc_"),
)
WAVES = 2  # of requests in a batch, so that some begin while others are under way


@dataclass(frozen=True)
class Sampler:
    name: str
    fields: dict[str, str]  # the options that it takes, each with its name in a request
    order: dict[str, bool]  # the order of its steps, as Dialect fields
    difference: str  # that order, in words
    defaults: dict[str, Any] | None = None  # None where they cannot be known, so that every option is sent
    window: int = 0  # of its penalties, by default


_SAME = {name: name for name in (*OF_SAMPLING, "presence_penalty", "frequency_penalty")}
_SAME["suppress_tokens"] = "logit_bias"
OPENAI = Sampler(
    "the server",
    _SAME | {"repetition_penalty": "repetition_penalty", "min_new_tokens": "min_tokens"},
    {"min_p_first": True},
    "applies min_p before top-k and top-p",
)
LLAMA_CPP = Sampler(
    "llama.cpp",
    _SAME | {"repetition_penalty": "repeat_penalty", "penalty_window": "repeat_last_n"},
    {"temperature_last": True},
    "applies the temperature after its cuts",
    {"do_sample": True, "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    window=64,
)


def as_served(case: Case, family: Family, sampler: Sampler, settings: Mapping[str, Any]) -> Case:
    """Adapts the case to a server. `settings` use its field names, and those that are options override the workload."""
    given = {name: settings[field] for name, field in sampler.fields.items() if field in settings}
    if problem := _problem(case, family, settings, given):
        return replace(case, obstacle=problem)
    traits = {name: given.pop(name) for name in OF_THE_DIALECT if name in given and name != "min_p"}
    adapting = Adapting(case, sampler.name)
    if sampler.defaults is None:
        no_cut = {} if "top_k" in family.checkpoint.generation else {"top_k": 0}
        options: dict[OptionSource, Any] = {"runtime": no_cut, "settings": _with_search(given)}
        adapting.case = with_options(case, family, options)
    else:
        greedy = (case.generate | given).get("temperature") == 0
        adapting.keep_defaults(family, sampler.defaults | ({"do_sample": False} if greedy else {}), _with_search(given))
        if without_the_checkpoints(family):
            adapting.change(dialect=replace(adapting.options.searches, own_defaults=True))
    adapting.take_only(("do_sample", *sampler.fields))
    if adapting.options.eos_token_id != case.options.eos_token_id or "eos_token_id" in case.generate:
        adapting.refuse("eos_token_id", "it stops at the model's own")
    _state_penalties(adapting, sampler, traits, family)
    _state_cuts(adapting, sampler)
    own, at_once = adapting.case, max(case.concurrency, case.batch_size)
    return replace(
        own,
        fields=_fields(own, sampler, traits),
        other_options=[each for each in own.other_options if each != "min_p"],
        idle_options=[],
        concurrency=at_once,
        batch_size=at_once * WAVES if at_once > 1 else 1,
    )


def _problem(case: Case, family: Family, settings: Mapping[str, Any], given: dict[str, Any]) -> str | None:
    if not family.has_tokenizer:
        return "a server needs the checkpoint's tokenizer, and there is none"
    if unknown := [name for name in settings if name.startswith(UNREPLAYABLE) or name == "n"]:
        return f"the reference cannot decode as the setting {unknown[0]} does"
    if wrong := [name for name, value in given.items() if not isinstance(value, int | float)]:
        return f"the setting for {wrong[0]} should be a number"
    options = {name: value for name, value in given.items() if name not in OF_THE_DIALECT}
    return next(iter(check_generate(case.generate | _with_search(options), "as an option")), None)


def _with_search(given: dict[str, Any]) -> dict[str, Any]:
    """Adds `do_sample` if a temperature is given: a server samples at any temperature but 0."""
    return given | {"do_sample": given["temperature"] > 0} if "temperature" in given else given


def _state_penalties(adapting: Adapting, sampler: Sampler, traits: dict[str, Any], family: Family) -> None:
    amounts = {name: value for name, value in traits.items() if name != "penalty_window" and value}
    if adapting.options.repetition_penalty == 1 and not amounts:
        return
    for name, value in amounts.items():
        adapting.list_option(name, InForce(value=value, source="settings"))
    window = traits.get("penalty_window", sampler.window)
    if not sampler.window:
        adapting.change(dialect=replace(adapting.options.searches, **amounts))
    elif window == 0:
        adapting.refuse("penalties with repeat_last_n = 0", "that turns them off")
    else:
        window = family.context if window < 0 else window
        adapting.search(f"penalises only the last {window} tokens", penalty_window=window, **amounts)


def _state_cuts(adapting: Adapting, sampler: Sampler) -> None:
    if adapting.options.do_sample:
        min_p = adapting.case.in_force.get("min_p")
        adapting.search(sampler.difference, min_p=float(min_p.value) if min_p else 0.0, **sampler.order)


def _fields(case: Case, sampler: Sampler, traits: dict[str, Any]) -> dict[str, str]:
    """The options to send, with their field names. The rest stay at the server's defaults, if those are known."""
    if sampler.defaults is None:
        names = {"temperature", "top_p", *(name for name in case.in_force if name != "top_k" or case.options.top_k)}
        names |= {"top_k"} if case.options.top_k else set()
        names |= {"min_new_tokens"} if any(start.options.min_new_tokens for start in case.starts.values()) else set()
    else:
        names = {name for name, source in case.sources.items() if source in ("workload", "settings")}
    idle = () if case.options.do_sample else OF_SAMPLING
    return {name: field for name, field in sampler.fields.items() if name in names - {*idle, *traits}}
