"""From a workload, its model and its items to a case."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from ..errors import UsageError
from ..families.base import FAMILIES, Family
from ..families.sounds import digest_of
from ..plan import COUNT_OF, Case, Item, Start
from ..schema import LongForm, ModelInfo, Options
from ..support import cache
from .effects import effects_of
from .file import Workload
from .lengths import Lengths, NoRoom
from .options import library_options, options_in_force


def plan_case(name: str, workload: Workload, family: Family, items: list[Item]) -> Case:
    checkpoint, generate = family.checkpoint, workload.generate
    _check_keys(name, workload, family)
    try:
        options = options_in_force(checkpoint.generation, generate, family.temperature_samples)
    except ValidationError as error:
        raise UsageError(f"{checkpoint.name} has generation options that cannot be used: {error}") from None
    _check_ids(name, generate, family.vocabulary)
    _check_transcripts(name, family, items, generate)
    lengths = Lengths(family, generate)
    starts, no_room = _starts(family, items, options, generate, lengths)
    long_form = _long_form(name, family, generate)
    effects = effects_of(family, generate, options, min(len(start.prompt) for start in starts.values()), long_form)
    if any(item.audio and item.prompt for item in items):
        effects.other_options.append("prompt_ids")
    inputs_digest = _inputs_digest(workload, items, starts)
    for_a_library = library_options(options, generate)
    return Case(
        name=name,
        model=ModelInfo(name=checkpoint.name, digest=checkpoint.digest, replaces=checkpoint.replaces),
        family=family.name,
        folder=checkpoint.folder,
        items=items,
        starts=starts,
        options=options,
        generate=generate,
        library_options=for_a_library,
        other_options=effects.other_options,
        uncompared=effects.uncompared,
        lengths=lengths.ruling,
        notes=effects.notes,
        obstacle=no_room or family.obstacle(generate),
        inputs_digest=inputs_digest,
        digest=cache.digest(checkpoint.digest, inputs_digest),
        long_form=long_form,
        idle_options=[key for key in effects.idle_options if key in for_a_library],
        **workload.model_dump(include={"batch_size", "seed", "feed", "attention_mask"}),
    )


def _long_form(name: str, family: Family, generate: dict[str, Any]) -> LongForm | None:
    try:
        rules = family.long_form(generate)
    except ValidationError as error:
        raise UsageError(f"{family.checkpoint.name} has generation options that cannot be used: {error}") from None
    if rules is None and isinstance(generate.get("temperature"), list):
        raise UsageError(
            f"workloads.{name}.generate.temperature: a list is for Whisper's fallback, "
            "which needs return_timestamps = true and one result for each clip"
        )
    if rules and rules.prompt_in_every_window and not rules.condition_on_prev_tokens:
        raise UsageError(f'workloads.{name}.generate: "all-segments" needs condition_on_prev_tokens = true')
    return rules


def _inputs_digest(workload: Workload, items: list[Item], starts: dict[str, Start]) -> str:
    """Names and places of files do not count."""
    contents = [(digest_of(each), each.transcript, starts[each.id].prompt) for each in items]
    settings = workload.model_dump(exclude={"model", "inputs", "prompts"}, exclude_defaults=True)
    uneven = workload.batch_size > 1 and len({len(start.prompt) for start in starts.values()}) > 1
    if uneven and any(key in workload.generate and count not in workload.generate for key, count in COUNT_OF.items()):
        settings["lengths_count_padding"] = True  # stored runs without this decoded each length of prompt apart
    return cache.digest(contents, {**settings, "generate": sorted(workload.generate.items())})


def _check_keys(name: str, workload: Workload, family: Family) -> None:
    written = [*workload.model_dump(exclude_defaults=True), *(f"generate.{key}" for key in workload.generate)]
    foreign = {key for other in FAMILIES.values() for key in other.own_keys} - set(family.own_keys)
    if wrong := [key for key in written if key in foreign]:
        takes = " and ".join(f"{each.title} takes `{each.items_key}`" for each in FAMILIES.values())
        raise UsageError(f"workloads.{name}.{wrong[0]}: not for {family.checkpoint.name}; {takes}")


def _check_ids(name: str, generate: dict[str, Any], vocabulary: int) -> None:
    for key, value in generate.items():
        if key.endswith(("_id", "_ids", "suppress_tokens")):
            ids = [each for part in np.atleast_1d(np.array(value, object)) for each in np.ravel(part)]
            if max(ids, default=0) >= vocabulary:
                raise UsageError(
                    f"workloads.{name}.generate.{key}: {max(ids)} is outside the vocabulary of {vocabulary}"
                )


def _check_transcripts(name: str, family: Family, items: list[Item], generate: dict[str, Any]) -> None:
    scored = family.transcribes(generate) and any(item.transcript is not None for item in items)
    if scored and not family.has_tokenizer:
        raise UsageError(
            f"workloads.{name}: {family.checkpoint.name} has no tokenizer, so no text can be held against the "
            "transcripts; add tokenizer.json (or vocab.json and merges.txt) and tokenizer_config.json from the model "
            "that it was trained from"
        )


def _starts(
    family: Family, items: list[Item], options: Options, generate: dict[str, Any], lengths: Lengths
) -> tuple[dict[str, Start], str | None]:
    """And why the checkpoint's own limit cannot be met, if so."""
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
