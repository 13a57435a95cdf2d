"""The cost of a cell under emulation."""

from collections import Counter

from ..environments.arm import Emulator
from ..schema import Instructions, Trace
from .probing import Probing


def decode_emulated(probing: Probing) -> None:
    """Under emulation, takes the plain calls' outputs, time and counts from the watched decode's reply."""
    # Emulation is too slow to decode twice, and there the runtime gets the same calls, watched or not.
    if probing.outputs[0].error:
        return
    if repeated := probing.reply.get("repeated"):
        probing.add("untraced", [Trace(**item) for item in repeated])
    if probing.samples:
        probing.timings = [{"total_s": probing.reply["seconds"]}]
    probing.counts = probing.reply.get("instructions")


def instructions_of(timed: list[Probing], items: int, tokens: int) -> Instructions | None:
    launch = timed[0].session.launch if timed else None
    if not (launch and isinstance(launch.environment, Emulator)) or uncounted_notes(timed):
        return None
    parts = sum((Counter(probing.counts) for probing in timed), Counter[str]())
    return Instructions(
        total=parts.total(),
        per_token=round(parts.total() / max(tokens, 1)),
        core=launch.core or "",
        system=launch.environment.system,
        items=items,
        tokens=tokens,
        encoder=parts.get("encoder"),
        prefill=parts.get("prefill"),
        steps=parts["steps"] if "prefill" in parts else None,
    )


def uncounted_notes(timed: list[Probing]) -> list[str]:
    """Says why an emulated cell has no count."""
    reasons = dict.fromkeys(_why_uncounted(probing) for probing in timed if probing.emulated)
    return [f"instructions were not counted: {reason}" for reason in reasons if reason]


def _why_uncounted(probing: Probing) -> str | None:
    launch = probing.session.launch
    if launch.threads > 1:
        return "threads spin while they wait for each other, so only `threads = 1` gives a steady count"
    if isinstance(launch.environment, Emulator) and launch.environment.why_uncounted:
        return launch.environment.why_uncounted
    if probing.outputs[0].error:
        return "a decode failed"
    if not (probing.counts and all(probing.counts.values())):
        return "this release of the runtime does not show its invocations"
    return None
