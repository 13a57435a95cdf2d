"""From a worker's timings to a cell's latency."""

from statistics import median
from typing import Any

from ..schema import Latency, Samples

Timing = dict[str, Any]  # one reply to `time`


def samples_of(batches: list[list[Timing]], load_s: float) -> Samples:
    """`batches` holds each timed batch's repeats. A sample is one repeat of them all."""
    series: dict[str, list[Any]] = {
        name: [] for name in ("total_s", "encoder_s", "prefill_s", "first_token_s", "per_token_s")
    }
    for timings in zip(*batches, strict=True):
        total, encoder = sum(each["total_s"] for each in timings), sum(each.get("encoder_s") or 0 for each in timings)
        series["total_s"].append(total)
        if encoder:
            series["encoder_s"].append(encoder / len(timings))
        if all(each.get("first_token_s") for each in timings):
            first, later_steps = (
                sum(each["first_token_s"] for each in timings),
                sum(each["steps"] - 1 for each in timings),
            )
            series["first_token_s"].append(first / len(timings))
            series["prefill_s"].append((first - encoder) / len(timings))
            if later_steps:
                series["per_token_s"].append((total - first) / later_steps)
    peak = max((each.get("peak_memory") or 0 for timings in batches for each in timings), default=0)
    return Samples(load_s=load_s, peak_memory=peak or None, **series)


def latency_of(processes: list[Samples], **counts: Any) -> Latency:
    return Latency(median_s=median(median(each.total_s) for each in processes), processes=processes, **counts)
