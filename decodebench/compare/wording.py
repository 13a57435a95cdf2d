"""A cell's figures in words, as the terminal, the report and the dashboard all give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from textwrap import shorten

from ..schema import Cell, Finding, Latency
from ..support.text import counted, listed, percent, seconds, share_within
from .results import ChangedOutput, Comparison

Pieces = list[tuple[str, bool]]  # of a text, each with whether the other text lacks it
WORDS_BEFORE, WORDS_SHOWN = 6, 30  # around the first difference between two texts


def summary_of(result: Comparison) -> str:
    """A comparison in one line."""
    cells = result.cells
    worse = sum(bool(cell.regressions) for cell in cells)
    counts = {
        "fixed": sum(bool(cell.fixed) and cell.head_status == "pass" for cell in cells),
        "still failing": sum(bool(cell.persisting) for cell in cells),
        "not checked again": sum(bool(cell.unverified) for cell in cells),
        "not fully measured on the head": sum(bool(cell.gap) for cell in cells),
        "in doubt": sum(bool(cell.doubts) for cell in cells),
    }
    parts = [f"{worse} of {len(cells)} cells got worse" if worse else "no regression found"]
    parts += [f"{count} {what}" for what, count in counts.items() if count]
    if not any({cell.base_status, cell.head_status} <= {"pass", "fail"} for cell in cells):
        parts.append("no cell was measured on both sides")
    for name in ("instructions", "latency"):
        if verdicts := Counter(change.verdict for cell in cells if (change := getattr(cell, name))):
            parts.append(f"{name} " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return "; ".join(parts)


def unobserved(cell: Cell) -> str | None:
    """What goes beside a status, so that a pass is not taken for more than it is."""
    measured = cell.status in ("pass", "fail")
    return f"{counted(len(cell.unobserved), 'check')} unobserved" if measured and cell.unobserved else None


def request_times(latency: Latency) -> str | None:
    """A server's time to the first token, and between tokens."""
    spreads = {"to the first token": latency.wait, "between tokens": latency.gap}
    told = (
        f"{what} {seconds(each.median_s)} (95% within {seconds(each.p95_s)})" for what, each in spreads.items() if each
    )
    return "; ".join(told) or None


def moment(finding: Finding) -> str:
    """Where in its clip the finding lies, worded to follow the item's name."""
    if finding.at_s:
        return f", at {finding.at_s:.1f} s"
    return f", window {finding.window}" if finding.window else ""


def error_rates(cell: Cell) -> dict[str, str]:
    rates = {"WER": (cell.wer, cell.wer_interval), "CER": (cell.cer, cell.cer_interval)}
    return {name: share_within(rate, interval) for name, (rate, interval) in rates.items() if rate is not None}


def closeness(cell: Cell) -> dict[str, str]:
    """How close the cell is to the reference: each figure by its name, with any interval in brackets."""
    found = {}
    if regret := cell.regret:
        found["top-1 agreement"] = share_within(regret.top1, regret.top1_interval)
        found["mean regret"] = f"{regret.mean:.2g}"
        if regret.mean_interval:
            found["mean regret"] += " ({:.2g} to {:.2g})".format(*regret.mean_interval)
        found["worst regret"] = f"{regret.worst:.3g}"
        if regret.banned:
            found["banned tokens"] = f"{regret.banned} of {regret.tokens}"
    if cell.kl_divergence is not None:
        found["KL divergence"] = f"{cell.kl_divergence:.2g}"
    if draws := cell.draws:
        found["draws"] = counted(draws.tokens, "token")
        if draws.visible_temperature_error is not None:
            found["draws"] += f", enough to show a temperature {percent(draws.visible_temperature_error)} off"
    return found


def against_the_twin(cell: Cell) -> dict[str, str]:
    """What the verdict of a cell in reduced precision rests on, by name."""
    twin = cell.twin
    if twin is None:
        return {}
    weights = f"the checkpoint's, rounded to {cell.precision}"
    if twin.weights and twin.weights.read:
        weights = f"{twin.weights.read} of {twin.weights.read + twin.weights.unread} matrices from the file"
    found = {"weights": weights, "noise": f"{twin.noise.gap:.2g}"}
    if regret := twin.regret:
        found |= {"top-1": percent(regret.top1), "worst regret": f"{regret.worst:.3g} (tolerance {twin.tolerance:g})"}
    return found


def instructions(count: int) -> str:
    """To four digits, which is as far as two counts agree."""
    for size, name in ((10**9, "billion"), (10**6, "million")):
        if count >= size:
            return f"{count / size:#.4g}".rstrip(".") + f" {name}"
    return f"{count:,}"


def approximation(cell: Cell) -> list[str]:
    """The closeness of a cell whose tokens may differ from the reference's: one of reduced precision, or sampled."""
    if cell.precision_in_force == "fp32" and not (cell.draws or cell.twin):
        return []
    return [f"{name} {value}" for name, value in closeness(cell).items()]


def alike_outputs(outputs: Sequence[ChangedOutput]) -> dict[str, ChangedOutput]:
    """Each change once, by where it is: its workload, targets and item."""
    alike: dict[tuple[str, ...], list[ChangedOutput]] = defaultdict(list)
    for each in outputs:
        alike[each.workload, each.item, each.base, each.head].append(each)
    found = {}
    for first, *others in alike.values():
        prompt = f" ({shorten(first.prompt, 60, placeholder='…')})" if first.prompt else ""
        targets = listed([each.target for each in (first, *others)])
        found[f"{first.workload} on {targets}, item {first.item}{prompt}"] = first
    return found


def differing_words(before: str, after: str, whole: bool = True) -> tuple[Pieces, Pieces]:
    """Unless `whole`, a stretch of each that begins shortly before their first difference."""
    old, new = (re.findall(r"\s*\S+|\s+", text) for text in (before, after))
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    start = 0 if whole or blocks[0].a or blocks[0].b else max(0, blocks[0].size - WORDS_BEFORE)

    def pieces(words: list[str], side: int) -> Pieces:
        shared = {at for block in blocks for at in range(block[side], block[side] + block.size)}
        end = len(words) if whole else min(len(words), start + WORDS_SHOWN)
        shown = [(words[at], at not in shared) for at in range(start, end)]
        return [("…", False)] * (start > 0) + shown + [("…", False)] * (end < len(words))

    return pieces(old, 0), pieces(new, 1)
