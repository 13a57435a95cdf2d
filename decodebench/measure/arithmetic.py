"""From what a runtime says that it computed in, to the precision that its cell is judged at."""

from collections.abc import Mapping

from ..environments import nvidia
from ..precisions import FINEST_FIRST, coarseness

INTEGER_CACHES = ("int8", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "int4")
# TF32 has fp16's ten bits. For an integer cache, the twin also rounds its own cache in the same way.
JUDGED_AS = {"compute": {"tf32": "fp16"}, "cache": dict.fromkeys(INTEGER_CACHES, "fp16")}


def really_ran(reported: dict[str, str]) -> dict[str, str]:
    """The reported arithmetic, with fp32 for TF32 if the GPU lacks it. A runtime only knows that it allows TF32."""
    if reported.get("compute") == "tf32" and not nvidia.has_tf32():
        return reported | {"compute": "fp32"}
    return reported


def judged_at(declared: str, arithmetic: Mapping[str, str]) -> str:
    """The coarsest of the declared precision, the arithmetic and the cache.

    Activations are quantised only beside quantised weights, whose precision is the suite's to declare.
    """
    ran = (alike.get(arithmetic[part], arithmetic[part]) for part, alike in JUDGED_AS.items() if part in arithmetic)
    return max([declared, *(each for each in ran if each in FINEST_FIRST)], key=coarseness)


def has_coarser_cache(arithmetic: Mapping[str, str]) -> bool:
    """Whether the runtime says that its cache keeps fewer digits than it computes with."""
    compute, cache = arithmetic.get("compute", ""), arithmetic.get("cache", "")
    if compute not in FINEST_FIRST or not cache:
        return False
    return coarseness(cache) > coarseness(compute)
