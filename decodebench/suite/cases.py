"""From a workload, its model and its items to a case."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from ..errors import UsageError
from ..families.base import FAMILIES, Family
from ..plan import Case, Item, Start
from ..schema import ModelInfo, Options
from ..support import cache
from .file import Workload
from .options import library_options, options_in_force, other_options


def plan_case(name: str, workload: Workload, family: Family, items: list[Item]) -> Case:
    checkpoint, generate = family.checkpoint, workload.generate
    _check_keys(name, workload, family)
    try:
        options = options_in_force(checkpoint.generation, generate, family.temperature_samples)
    except ValidationError as error:
        raise UsageError(f"{checkpoint.name} has generation options that cannot be used: {error}") from None
    _check_ids(name, generate, family.vocabulary)
    starts = _starts(family, items, options, generate)
    inputs_digest = _inputs_digest(workload, items, starts)
    return Case(
        name=name,
        model=ModelInfo(name=checkpoint.name, digest=checkpoint.digest, replaces=checkpoint.replaces),
        family=family.name,
        folder=checkpoint.folder,
        items=items,
        starts=starts,
        options=options,
        generate=generate,
        library_options=library_options(options, generate),
        other_options=other_options(checkpoint.generation, generate),
        inputs_digest=inputs_digest,
        digest=cache.digest(checkpoint.digest, inputs_digest),
        **workload.model_dump(include={"batch_size", "seed", "feed", "attention_mask"}),
    )


def _inputs_digest(workload: Workload, items: list[Item], starts: dict[str, Start]) -> str:
    """Names and places of files do not count."""
    contents = [
        (each.audio and cache.file_digest(each.audio), each.transcript, starts[each.id].prompt) for each in items
    ]
    settings = workload.model_dump(exclude={"model", "inputs", "prompts"}, exclude_defaults=True)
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


def _starts(family: Family, items: list[Item], options: Options, generate: dict[str, Any]) -> dict[str, Start]:
    starts, problems = {}, []
    for item in items:
        try:
            prompt, language = family.prompt(item, generate)
            starts[item.id] = Start(prompt, _with_limits(family, options, generate, len(prompt)), language)
        except ValueError as error:
            problems.append(f"{item.where}: {error}")
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))
    return starts


def _with_limits(family: Family, options: Options, generate: dict[str, Any], length: int) -> Options:
    """Every limit as a count of new tokens, which means the same in every release and every batch."""
    room = family.context - length
    if "max_new_tokens" in generate:
        most = options.max_new_tokens
    elif "max_length" in generate:
        most = generate["max_length"] - length
    else:
        most = family.default_limit(options.max_new_tokens, room)
    if not 0 < most <= room:
        raise ValueError(
            f"{length} tokens and {max(most, 1)} new ones do not fit the model's context of "
            f"{family.context} or max_length; shorten the prompt or change the limit"
        )
    least = options.min_new_tokens or max(0, generate.get("min_length", 0) - length)
    if least > most:
        raise ValueError(f"the minimum of {least} new tokens exceeds the maximum of {most}; lower it")
    return options.model_copy(update={"max_new_tokens": most, "min_new_tokens": least})
