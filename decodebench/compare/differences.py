"""How two cells' versions, weights, inputs and settings differ: the first places to look for a cause."""

import json
from collections.abc import Mapping
from textwrap import shorten

from ..schema import Cell, ItemResult
from ..support.text import listed
from .results import Aspect, Difference
from .sides import Sighting, item_key

_DIGEST_SHOWN = 12
_TEXT_SHOWN = 40

Facts = Mapping[str, str | None]


def differences(base: Sighting, head: Sighting) -> list[Difference]:
    before, after = _facts(base), _facts(head)
    found = [each for aspect in before for each in _between(aspect, before[aspect], after[aspect])]
    if base.cell.options is not None and head.cell.options is not None:  # older runs record none
        found += _between("option", _options(base.cell), _options(head.cell))
    return found + _items(base.cell, head.cell)


def _between(aspect: Aspect, before: Facts, after: Facts) -> list[Difference]:
    return [
        Difference(aspect=aspect, name=name, base=before.get(name), head=after.get(name))
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    ]


def _options(cell: Cell) -> Facts:
    return {name: json.dumps(value, ensure_ascii=False) for name, value in (cell.options or {}).items()}


def _items(base: Cell, head: Cell) -> list[Difference]:
    before, after = ({item_key(item): item for item in cell.items} for cell in (base, head))
    edited = [key for key in after if key in before and before[key].transcript != after[key].transcript]

    def facts(own: dict[str, ItemResult], other: dict[str, ItemResult]) -> Facts:
        transcripts = [f"{own[key].id}: {_quoted(own[key].transcript)}" for key in edited]
        return {
            "on one side only": listed([_title(item) for key, item in own.items() if key not in other]) or None,
            "with other transcripts": listed(transcripts) or None,
        }

    return _between("items", facts(before, after), facts(after, before))


def _title(item: ItemResult) -> str:
    """An item's display name. A clip's includes its language and audio hash, which can change under one name."""
    if item.audio_sha256 is None:
        return _quoted(item.prompt_text) if item.prompt_text else item.id
    return f"{item.id} ({item.named_language or 'any language'}, {_short(item.audio_sha256)})"


def _quoted(text: str | None) -> str:
    return "none" if text is None else repr(shorten(text, _TEXT_SHOWN, placeholder="…"))


def _facts(side: Sighting) -> dict[Aspect, Facts]:
    cell, machine = side.cell, side.machine
    model, reference, placement = cell.model, cell.reference, cell.placement
    # The worker's version overrides the exporter's where both import a package, so list the exporter's separately.
    covered = {name: version for name, version in cell.exporter_versions.items() if cell.versions.get(name) != version}
    packages = ", ".join(map(" ".join, sorted(reference.versions.items()))) if reference else ""
    judged_at = {"judged at": cell.judged_at} if cell.judged_at else {}
    return {
        "version": cell.versions | {f"{name} (exporter)": version for name, version in covered.items()},
        "reference": {"": f"{_short(reference.id)} ({packages})" if reference else None},
        # A checkpoint that only moved is the same checkpoint.
        "weights": {"": (_short(model.digest) or model.name) if model else None},
        "inputs": {"": _short(cell.inputs_digest)},
        "artifact": {name: _short(digest) for name, digest in cell.artifacts.items()},
        "setting": {name: str(value) for name, value in cell.settings.items()} | judged_at,
        "placement": {"": f"{placement.arch} {placement.core or placement.device}" if placement else None},
        "machine": {"": f"{machine.id} ({machine.cpu}, {machine.cores} cores)"},
    }


def _short(digest: str | None) -> str | None:
    return digest and digest[:_DIGEST_SHOWN]
