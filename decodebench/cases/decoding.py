"""The fields of a case that follow from its options. A target with other defaults has them worked out again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ..errors import UsageError
from ..families.base import Family
from ..plan import Case, Item, Start
from ..schema import InForce, LongForm, Options, OptionSource
from .effects import effects_of
from .lengths import Lengths, NoRoom
from .options import is_cold, library_options, options_in_force


def decoding_of(
    name: str, family: Family, items: list[Item], generate: dict[str, Any], sources: Mapping[str, OptionSource]
) -> dict[str, Any]:
    """`generate` goes on top of the checkpoint's options, and `sources` says who gave each. Raises UsageError."""
    checkpoint = family.checkpoint
    if is_cold(generate) and checkpoint.generation.get("do_sample"):
        generate, sources = generate | {"do_sample": False}, {"do_sample": sources["temperature"], **sources}
    try:
        options = options_in_force(checkpoint.generation, generate, family.temperature_samples)
        long_form = family.long_form(generate)
    except ValidationError as error:
        raise UsageError(f"{checkpoint.name} has generation options that cannot be used: {error}") from None
    asked = [key for key in generate if sources[key] in ("workload", "settings")]
    lengths = Lengths(family, generate, asked)
    starts, no_room = _starts(family, items, options, generate, lengths)
    _check_long_form(name, generate, long_form)
    shortest = min(len(start.prompt) for start in starts.values())
    effects = effects_of(family, generate, asked, options, shortest, long_form)
    if any(item.audio and item.prompt for item in items):
        effects.other_options.append("prompt_ids")
    for_a_library = library_options(options, generate)
    return {
        "starts": starts,
        "options": options,
        "generate": generate,
        "sources": dict(sources),
        "in_force": {
            key: InForce(value=value, source=sources.get(key, "checkpoint")) for key, value in effects.acting.items()
        },
        "library_options": for_a_library,
        "other_options": effects.other_options,
        "uncompared": effects.uncompared,
        "idle_options": [key for key in effects.idle_options if key in for_a_library],
        "lengths": lengths.ruling,
        "long_form": long_form,
        "notes": effects.notes,
        "obstacle": no_room or family.obstacle(generate),
    }


def with_options(case: Case, family: Family, given: Mapping[OptionSource, Mapping[str, Any]]) -> Case:
    """The case with more options, keyed by their source. Only a target's `settings` override the workload's."""
    generate, sources = dict(case.generate), dict(case.sources)
    for source, options in given.items():
        for key, value in options.items():
            if source == "settings" or sources.get(key) not in ("workload", "settings"):
                generate[key], sources[key] = value, source
    try:
        return replace(case, **decoding_of(case.name, family, case.items, generate, sources))
    except UsageError as error:
        return replace(case, obstacle=str(error).splitlines()[0])


def _check_long_form(name: str, generate: dict[str, Any], rules: LongForm | None) -> None:
    if rules is None and isinstance(generate.get("temperature"), list):
        raise UsageError(
            f"workloads.{name}.generate.temperature: a list is for Whisper's fallback, "
            "which needs return_timestamps = true and one result for each clip"
        )
    if rules and rules.prompt_in_every_window and not rules.condition_on_prev_tokens:
        raise UsageError(f'workloads.{name}.generate: "all-segments" needs condition_on_prev_tokens = true')


def _starts(
    family: Family, items: list[Item], options: Options, generate: dict[str, Any], lengths: Lengths
) -> tuple[dict[str, Start], str | None]:
    """Each item's Start, and the reason if the checkpoint's own max_length leaves no room for new tokens."""
    starts, problems, no_room = {}, [], None
    for item in items:
        try:
            prompt, language = family.prompt(item, generate)
            starts[item.id] = Start(prompt, lengths.counted(options, len(prompt)), language)
        except NoRoom as error:
            starts[item.id], no_room = Start(prompt, options, language), str(error)
        except ValueError as error:
            problems.append(f"{item.where}: {error}")
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))
    return starts, no_room
