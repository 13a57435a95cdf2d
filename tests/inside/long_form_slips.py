"""The slips of faulty_long_form.py. A workload's seed is the place of one in this list."""

SLIPS = [
    "none",
    "whole-windows",
    "no-offset",
    "forgets",
    "stops",
    "never-retries",
    "never-skips",
    "only-tokens",
    "late",
]
