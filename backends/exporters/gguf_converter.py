"""Runs llama.cpp's converter, the first argument, on a config in the words of transformers 4.

transformers 5 moves the rotary settings into `rope_parameters`. The converter would miss them, and say nothing.
"""

from __future__ import annotations

import runpy
import sys
from typing import Any


def with_old_rotary_keys(config: dict[str, Any]) -> dict[str, Any]:
    rotary, old = config.get("rope_parameters") or {}, {}
    if local := rotary.get("sliding_attention"):
        old["rope_local_base_freq"] = local["rope_theta"]
    rotary = rotary.get("full_attention") or local or rotary
    old |= {key: rotary[key] for key in ("rope_theta", "partial_rotary_factor") if key in rotary}
    if rotary.get("rope_type", "default") != "default":
        old["rope_scaling"] = rotary
    return config | old


if __name__ == "__main__":
    from transformers import PretrainedConfig

    to_dict = PretrainedConfig.to_dict
    PretrainedConfig.to_dict = lambda self: with_old_rotary_keys(to_dict(self))
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
