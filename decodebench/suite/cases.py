"""From a workload, its model and its items to a case."""

from typing import Any

import numpy as np

from ..cases.decoding import decoding_of
from ..errors import UsageError
from ..families.base import FAMILIES, Family
from ..families.sounds import digest_of
from ..plan import COUNT_OF, Case, Item, Start
from ..schema import ModelInfo
from ..support import cache
from .file import Workload

OWN_KEYS = {"batch_size", "seed", "feed", "attention_mask"}  # a workload's options besides `generate`


def plan_case(name: str, workload: Workload, family: Family, items: list[Item]) -> Case:
    checkpoint, generate = family.checkpoint, workload.generate
    _check_keys(name, workload, family)
    _check_ids(name, generate, family.vocabulary)
    _check_transcripts(name, family, items, generate)
    decoding = decoding_of(name, family, items, generate, dict.fromkeys(generate, "workload"))
    inputs_digest = _inputs_digest(workload, items, decoding["starts"])
    served = workload.model_dump(include={"concurrency"}, exclude_defaults=True)
    return Case(
        name=name,
        model=ModelInfo(name=checkpoint.name, digest=checkpoint.digest, replaces=checkpoint.replaces),
        family=family.name,
        folder=checkpoint.folder,
        items=items,
        written=generate | workload.model_dump(include=OWN_KEYS) | served,
        inputs_digest=inputs_digest,
        digest=cache.digest(checkpoint.digest, inputs_digest),
        **decoding,
        **served,
        **workload.model_dump(include=OWN_KEYS),
    )


def _inputs_digest(workload: Workload, items: list[Item], starts: dict[str, Start]) -> str:
    """A digest of a workload's item contents and options. File names and locations do not count."""
    contents = [(digest_of(each), each.transcript, starts[each.id].prompt) for each in items]
    settings = workload.model_dump(exclude={"model", "inputs", "prompts", "targets"}, exclude_defaults=True)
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
            f"workloads.{name}: {family.checkpoint.name} has no tokenizer, so no text can be compared with the "
            "transcripts; add tokenizer.json (or vocab.json and merges.txt) and tokenizer_config.json from the model "
            "that it was trained from"
        )
