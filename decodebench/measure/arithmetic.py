"""From what a runtime says that it computed in, to the precision that its cell is judged at."""

from collections.abc import Mapping

from ..environments import nvidia
from ..precisions import FINEST_FIRST, coarseness

IN_BLOCKS = ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")  # ggml's caches, which the twin rounds its own to
# Each is judged as the precision with as many bits. TF32 has fp16's ten, and an 8-bit cache has bf16's eight.
JUDGED_AS = {
    "compute": {"tf32": "fp16"},
    "cache": {"int8": "bf16", "int4": "int8", **dict.fromkeys(IN_BLOCKS, "fp16")},
}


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
