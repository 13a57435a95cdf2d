"""The cost of a cell under emulation."""

from ..schema import Instructions
from .probing import Probing


def decode_emulated(probing: Probing) -> None:
    """Takes the place of the plain calls."""
    # Emulation is too slow to decode twice, and there the runtime gets the same calls, watched or not.
    if probing.samples and not probing.decodes[0]["traced"][0].error:
        probing.timings = [{"total_s": probing.reply["seconds"]}]


def instructions_of(timed: list[Probing], items: int, tokens: int) -> Instructions | None:
    return None
