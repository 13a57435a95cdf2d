"""What a cell's evidence says of its workload, whoever made the outputs."""

import os
from pathlib import Path
from typing import Any

from ..families.inputs import Inputs
from ..plan import Case, Item, Target
from ..schema import Conditions, ItemFacts
from ..support import cache


def identity_of(workload: str, target: Target) -> dict[str, Any]:
    """The fields that a cell has even if nothing was measured."""
    names = {"workload": workload, "target": target.name, "backend": target.backend}
    return names | {"precision": target.keys["precision"], "settings": target.written}


def case_facts(case: Case) -> dict[str, Any]:
    digests = {"inputs_digest": case.inputs_digest, "workload_digest": case.digest}
    return {"options": case.written, "in_force": case.in_force, "model": case.model, **digests}


def conditions_of(inputs: Inputs) -> Conditions:
    case, family = inputs.case, inputs.family
    return Conditions(
        options=case.options,
        vocabulary=family.vocabulary,
        other_options=case.unjudged_options,
        uncompared=case.uncompared,
        idle_options=case.idle_options,
        lengths=case.lengths,
        has_prefix=family.has_prefix,
        language_ids=family.language_ids,
        plain_call_omits_eos=family.plain_call_omits_eos,
        transcribes=family.transcribes(case.generate),
        long_form=case.long_form,
        token_times=bool(case.generate.get("return_token_timestamps")),
        by_text=case.by_text,
        blurs_stops=case.blurs_stops,
    )


def item_facts(inputs: Inputs, item: Item, folder: Path) -> ItemFacts:
    """A clip's path is given from `folder`."""
    return ItemFacts(
        id=item.id,
        prompt=inputs.family.text(item.prompt) if isinstance(item.prompt, list) else item.prompt,
        messages=item.messages,
        audio=os.path.relpath(item.audio, folder) if item.audio else None,
        audio_sha256=cache.file_digest(item.audio) if item.audio else None,
        part_s=item.part_s,
        language=item.language or inputs.case.generate.get("language"),
        transcript=item.transcript,
    )
