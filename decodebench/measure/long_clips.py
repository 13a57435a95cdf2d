"""Clips longer than a window, in a workload that leaves return_timestamps out.

They go through Whisper's long-form loop, as they do in transformers. Its other clips are decoded as they are alone.
"""

from dataclasses import replace

from ..cases.decoding import with_options
from ..families.inputs import Inputs
from ..schema import InForce

IN_FORCE = {"return_timestamps": InForce(value="for long clips", source="runtime")}
LOOPED = "clips longer than one window went through the long-form loop, with timestamps"
CUT = "clips longer than one window were cut in pauses, since no long-form loop could take them"


def looped(inputs: Inputs) -> Inputs | None:
    """The long clips alone, with timestamps. None if there are none, or the checkpoint or options allow no loop."""
    if not (long := inputs.long_clips):
        return None
    case = with_options(replace(inputs.case, items=long), inputs.family, {"runtime": {"return_timestamps": True}})
    return Inputs(case, inputs.scratch, inputs.family) if case.long_form and not case.obstacle else None


def parts_of(inputs: Inputs, in_the_loop: Inputs | None) -> list[Inputs]:
    """Splits the inputs into the ordinary items and those that go through the long-form loop."""
    if in_the_loop is None:
        return [inputs]
    rest = [item for item in inputs.case.items if item.id not in in_the_loop.case.starts]
    return [Inputs(replace(inputs.case, items=rest), inputs.scratch, inputs.family), in_the_loop]
