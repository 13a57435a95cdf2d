"""Finds outputs that differ from the base's by more than rounding, for items with no transcript to judge them."""

from collections.abc import Sequence

from ..families.checkpoints import SETTINGS
from ..schema import Cell, ItemResult
from ..support import cache
from .results import ChangedOutput
from .sides import Sighting, fullest, item_key


def changed_outputs(base: Sequence[Sighting], head: Sequence[Sighting]) -> list[ChangedOutput]:
    old, new = fullest(base), fullest(head)
    if not (old and new):
        return []
    before = {item_key(item): item for item in old.cell.items}
    is_retrained = _checkpoint(old.cell) != _checkpoint(new.cell)
    changed = []
    for now in (item for item in new.cell.items if not item.text_errors):
        was, text = before.get(item_key(now)), _shown(now.text, now.tokens)
        # A new item has no base output. Report it only if the checkpoint changed: it may be the only output to review.
        if was is None and not is_retrained:
            continue
        if was and (_shown(was.text, was.tokens) == text or _is_explained(old.cell, was, new.cell, now)):
            continue
        reference = _shown(now.reference_text, now.reference_tokens) if _follows_the_reference(new.cell) else None
        changed.append(
            ChangedOutput(
                workload=new.cell.workload,
                target=new.cell.target,
                item=now.id,
                prompt=now.prompt_text,
                base=_shown(was.text, was.tokens) if was else "",
                head=text,
                reference=reference or None,
                weights=_checkpoint(new.cell) if _samples(new.cell) else None,
            )
        )
    return changed


def _shown(text: str | None, tokens: list[int] | None) -> str:
    return text or " ".join(map(str, tokens or ()))


def _is_explained(base: Cell, was: ItemResult, head: Cell, now: ItemResult) -> bool:
    """Whether a difference is due to sampling from the same weights, or to rounding around an unchanged reference."""
    if _samples(head) and _samples(base):
        return _checkpoint(base) == _checkpoint(head)
    same_tokens = was.reference_tokens is not None and was.reference_tokens == now.reference_tokens
    same_function = (_checkpoint(base), base.options, base.in_force) == (_checkpoint(head), head.options, head.in_force)
    same_code = base.reference and head.reference and base.reference.versions == head.reference.versions
    return _follows_the_reference(head) and (same_tokens or bool(same_function and same_code))


def _follows_the_reference(cell: Cell) -> bool:
    states = [cell.checks.get(name) for name in ("reference", "regret")]
    return "passed" in states and "failed" not in states and not _samples(cell)


def _samples(cell: Cell) -> bool:
    in_force = (cell.in_force or {}).get("do_sample")
    return cell.draws is not None or bool(in_force.value if in_force else (cell.options or {}).get("do_sample"))


def _checkpoint(cell: Cell) -> str:
    """A digest of the cell's weights, tokenizer and chat template."""
    files = cell.footprint.checkpoint.files if cell.footprint else {}
    settings = sorted(digest for name, digest in files.items() if name.endswith(SETTINGS))
    return cache.digest(cell.model and cell.model.digest, settings)
