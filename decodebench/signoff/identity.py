"""The ids by which waivers name failures, and what each id covers.

An id is a digest of what went wrong and where. If its findings say how wrong they are, a dash and those extents follow,
so that the id alone tells whether a later failure is worse.
"""

import math
import re
from itertools import zip_longest

from ..compare.findings import is_within
from ..compare.sides import Sighting
from ..schema import Finding
from ..support import cache
from .policy import ID_LENGTH
from .report import Failure

# Under another finding these only say how wrong it is. Ids that were given out before they existed leave them out.
MEASURING_KINDS = ("score-mismatch", "sampling-mismatch")
# Under another finding these only say what its tokens amount to, and no id holds them.
DESCRIBING_KINDS = ("language-mismatch", "repetition-loop", "dropped-speech", "invented-speech")
# An extent is written as 3 hex digits, in steps of 1% from the least.
LEAST_EXTENT, STEP, CODES = 1e-6, 1.01, 16**3


def ids_of(measured: Sighting, root: Finding, following: list[Finding]) -> tuple[str, str]:
    """The failure's id, and its short id, which knows nothing of extents or of outputs other than the item's."""
    cell, following = measured.cell, [each for each in following if each.kind not in DESCRIBING_KINDS]
    concerned = [item for item in cell.items if item.id == root.item] or cell.items
    placed = [root, *(each for each in following if each.kind not in MEASURING_KINDS)]
    # The output is part of the id: the same kind of failure with other tokens is another failure.
    short = cache.digest(
        *measured.place,
        cell.model and cell.model.digest,
        [[each.id, measured.item_digests.get(each.id), each.tokens] for each in concerned],
        list(map(_signature, placed)),
    )[:ID_LENGTH]
    outputs = [[each.kind, each.output] for each in (root, *following) if each.output is not None]
    codes = [_code(each.extent) for each in placed]
    for kind in MEASURING_KINDS:
        codes.append(max((_code(each.extent) for each in following if each.kind == kind), default=0))
    if not outputs and all(each.extent is None for each in placed) and len(placed) == 1 + len(following):
        # A bare id may be from before extents were known, and so is given the benefit of the doubt. A new one is not.
        return _joined(short, codes if cell.evidence else []), short
    stem = cache.digest(short, outputs, [each.extent is None for each in placed])[:ID_LENGTH]
    return _joined(stem, codes), short


def stem_of(identity: str) -> str:
    return identity.partition("-")[0]


def covers(waived: str, identity: str) -> bool:
    pairs = zip_longest(_codes(identity), _codes(waived), fillvalue=0)
    return stem_of(waived) == stem_of(identity) and all(is_within(_extent(now), _extent(seen)) for now, seen in pairs)


def worst_of(first: str, second: str) -> str:
    """The id that covers both of two with one stem."""
    return _joined(stem_of(first), list(map(max, zip_longest(_codes(first), _codes(second), fillvalue=0))))


def is_no_worse(now: Failure, seen: Failure, length_penalty: float) -> bool:
    """Than a failure with the same short id, whose findings have no extent or output but only their evidence."""
    placed = [each for each in now.consequences if each.kind not in (*MEASURING_KINDS, *DESCRIBING_KINDS)]
    for new, old in zip([now.finding, *placed], [seen.finding, *seen.consequences], strict=False):
        shared = new.evidence.keys() & old.evidence.keys()
        if any(new.evidence[key] != old.evidence[key] for key in shared & {"found", "token", "tokens"}):
            return False
        if "floor" in shared and not is_within(1 - new.evidence["value"], 1 - old.evidence["value"]):
            return False
        if new.kind == "beam-score" and not is_within(
            _score_error(new, length_penalty), _score_error(old, length_penalty)
        ):
            return False
    return now.logit_error is None or seen.logit_error is None or is_within(now.logit_error, seen.logit_error)


def _score_error(finding: Finding, length_penalty: float) -> float:
    score, totals, length = (finding.evidence.get(key) for key in ("score", "totals", "length"))
    if score is None or not totals or not length:
        return math.inf
    return float(min(abs(score - total / length**length_penalty) for total in totals))


def _code(extent: float | None) -> int:
    if extent is None or extent <= LEAST_EXTENT:
        return 0
    return min(CODES - 1, round(math.log(extent / LEAST_EXTENT, STEP)))


def _extent(code: int) -> float:
    return LEAST_EXTENT * STEP**code


def _codes(identity: str) -> list[int]:
    return [int(code, 16) for code in re.findall("...", identity.partition("-")[2])]


def _joined(stem: str, codes: list[int]) -> str:
    while len(codes) > 1 and not codes[-1]:
        codes = codes[:-1]
    return f"{stem}-{''.join(f'{code:03x}' for code in codes)}" if codes else stem


def _signature(finding: Finding) -> list[object]:
    """Other messages hold scores, which vary between machines. These two kinds have little else to go by."""
    telling = finding.kind in ("crash", "constraint-violated")
    message = re.sub(r"0x[0-9a-f]+|\d+", "", finding.wording or finding.message) if telling else ""
    return [finding.kind, finding.window, finding.step, finding.stage, finding.beam, finding.op, message]
