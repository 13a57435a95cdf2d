"""Compares instruction counts from an emulated core. They are noiseless and portable, but need the same work."""

from collections.abc import Sequence
from itertools import product

from ..schema import Cell, Instructions
from ..support.text import counted
from .results import MOST_INSTRUCTIONS, InstructionChange, InstructionVerdict
from .sides import Sighting

SYSTEM_SHIFT = 0.002  # twice what another emulator, Python or C library was seen to move a count by


def instruction_change(
    base: Sequence[Sighting], head: Sequence[Sighting], limit: float = MOST_INSTRUCTIONS
) -> InstructionChange | None:
    """The change in instructions, from the pair of runs worst for the head. `limit` is the highest passing ratio."""
    before, after = ([each.cell for each in side if each.measured] for side in (base, head))
    olds, news = ([(cell, cell.instructions) for cell in side if cell.instructions] for side in (before, after))
    if not (before and after and (olds or news)):
        return None
    if not olds:
        return InstructionChange(reason="the base was not counted", head=news[-1][1])
    if not news:
        return InstructionChange(reason="the base was counted and the head was not", base=olds[-1][1], lost=True)
    changes = [_between(*old, *new, limit) for old, new in product(olds, news)]
    worst = max(reversed(changes), key=_gravity)
    wanted = min(max(count.items for _, count in olds), max(len(cell.items) for cell in after))
    most = max(count.items for _, count in news)
    if most < wanted and not worst.rose:
        reason = f"the base counted {counted(wanted, 'item')} and the head {most}"
        return InstructionChange(reason=reason, base=worst.base, head=worst.head, lost=True)
    return worst


def obstacle(base: Cell, old: Instructions, head: Cell, new: Instructions) -> str | None:
    """Why two counts cannot be compared, or None if they can."""
    if old.core != new.core:
        return f"counted on different cores, {old.core} and {new.core}"
    if (base.inputs_digest, old.items) != (head.inputs_digest, new.items):
        return "the sides counted different inputs or options"
    if min(old.total, new.total) <= 0:
        return "a side's count is zero"
    return None


def _gravity(change: InstructionChange) -> tuple[bool, bool, bool, bool, float]:
    return change.rose, change.suspect, change.lost, change.verdict != "inconclusive", change.ratio or 0


def _between(base: Cell, old: Instructions, head: Cell, new: Instructions, limit: float) -> InstructionChange:
    if reason := obstacle(base, old, head, new):
        return InstructionChange(reason=reason, base=old, head=new, lost=new.total <= 0 < old.total)
    if base.encoder_elsewhere == head.encoder_elsewhere:
        return _judged(old, new, limit)
    lost, decoders = head.encoder_elsewhere, (_decoder_of(base, old), _decoder_of(head, new))
    reason = f"the encoder was counted on the {'base' if lost else 'head'} only"
    if decoders[0] is None or decoders[1] is None:
        return InstructionChange(reason=reason, base=old, head=new, lost=lost)
    change = _judged(decoders[0], decoders[1], limit)
    reason = f"{reason}, so it is left out; {change.reason}"
    return change.model_copy(update={"reason": reason, "lost": lost})


def _decoder_of(cell: Cell, count: Instructions) -> Instructions | None:
    if cell.encoder_elsewhere:
        return count
    if count.encoder is None or count.encoder >= count.total:
        return None
    total = count.total - count.encoder
    return count.model_copy(update={"total": total, "per_token": total // max(1, count.tokens), "encoder": None})


def _judged(old: Instructions, new: Instructions, limit: float) -> InstructionChange:
    if old.tokens != new.tokens:
        ratio = _estimated_ratio(old, new)
        reason = f"the base decoded {counted(old.tokens, 'token')} and the head {new.tokens}, so this is an estimate"
        return InstructionChange(reason=reason, ratio=ratio, base=old, head=new, suspect=ratio > limit)
    ratio, reason = new.total / old.total, f"the same inputs and number of tokens, on {new.core or 'one core model'}"
    if old.system != new.system:
        reason += ", with another emulator, Python or C library"
        if abs(ratio - limit) <= SYSTEM_SHIFT:
            return InstructionChange(reason=reason, ratio=ratio, base=old, head=new, suspect=True)
    return InstructionChange(verdict=_verdict(ratio, limit), reason=reason, ratio=ratio, base=old, head=new)


def _verdict(ratio: float, limit: float) -> InstructionVerdict:
    if ratio > limit:
        return "more"
    return "fewer" if ratio < 1 / MOST_INSTRUCTIONS else "same"


def _estimated_ratio(old: Instructions, new: Instructions) -> float:
    """The head's count over the base's, scaled to the head's tokens. An item's first token is part of prefill."""
    base_steps, head_steps = old.tokens - old.items, new.tokens - new.items
    if old.steps and base_steps > 0 and head_steps > 0:
        return new.total / (old.total + old.steps * (head_steps / base_steps - 1))
    # Only part of the work grows with the tokens, so the true ratio lies between these two.
    return max(new.total / old.total, new.per_token / max(1, old.per_token))
