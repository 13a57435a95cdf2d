"""From a worker's timings to a cell's latency."""

from statistics import fmean, median
from typing import Any

import numpy as np

from ..schema import Latency, Samples
from ..schema.costs import Spread

Timing = dict[str, Any]  # one reply to `time`

BUSY_LOAD = 0.2  # one other process that never rests is more than this on up to four cores


def samples_of(batches: list[list[Timing]], load_s: float) -> Samples:
    """Sums timings into samples. `batches` has each timed batch's repeats, and a sample is one repeat of them all."""
    names = ("total_s", "encoder_s", "prefill_s", "first_token_s", "per_token_s", "cpu_s", "other_load", "busy")
    series: dict[str, Any] = {name: [] for name in (*names, "engine_s")}
    for timings in zip(*batches, strict=True):
        total, encoder = sum(each["total_s"] for each in timings), sum(each.get("encoder_s") or 0 for each in timings)
        series["total_s"].append(total)
        if all("cpu_s" in each for each in timings):
            series["cpu_s"].append(sum(each["cpu_s"] for each in timings))
        if all(each.get("other_load") is not None for each in timings):
            weights = [each["total_s"] for each in timings] if total else None
            load = round(fmean([each["other_load"] for each in timings], weights), 3)
            series["other_load"].append(load)
            series["busy"].append(load > BUSY_LOAD)
        if encoder:
            series["encoder_s"].append(encoder / len(timings))
        if all(each.get("engine_s") for each in timings):
            series["engine_s"].append(sum(sum(each["engine_s"]) for each in timings))
        if waits := [wait for each in timings for wait in each.get("waits_s", ())]:
            series["first_token_s"].append(median(waits))
        if all(each.get("first_token_s") for each in timings):
            first, later_steps = (
                sum(each["first_token_s"] for each in timings),
                sum(each["steps"] - 1 for each in timings),
            )
            series["first_token_s"].append(first / len(timings))
            series["prefill_s"].append((first - encoder) / len(timings))
            if later_steps:
                series["per_token_s"].append((total - first) / later_steps)
    resident, on_gpu = (
        max((each.get(key) or 0 for timings in batches for each in timings), default=0)
        for key in ("peak_memory", "peak_gpu_memory")
    )
    memory: dict[str, Any] = {"peak_memory": resident + on_gpu or None, "peak_gpu_memory": on_gpu or None}
    return Samples(load_s=load_s, wait=_spread(batches, "waits_s"), gap=_spread(batches, "gaps_s"), **memory, **series)


def _spread(batches: list[list[Timing]], key: str) -> Spread | None:
    times = [seconds for timings in batches for each in timings for seconds in each.get(key, ())]
    return Spread(median_s=median(times), p95_s=float(np.percentile(times, 95))) if times else None


def latency_of(processes: list[Samples], audio_s: float | None = None, **counts: Any) -> Latency:
    """A cell's latency from its processes' samples. Busy samples are left out, unless there are no others."""
    median_s = _median_of(processes, "total_s") or 0.0
    latency = Latency(median_s=median_s, processes=processes, audio_s=audio_s, **counts)
    if latency.emulated or not median_s:
        return latency
    figures = {
        "real_time_factor": median_s / audio_s if audio_s else None,
        "tokens_per_s": latency.tokens / median_s or None,
        "first_token_s": _median_of(processes, "first_token_s"),
        "wait": processes[0].wait,
        "gap": processes[0].gap,
    }
    return latency.model_copy(update=figures)


def _median_of(processes: list[Samples], series: str) -> float | None:
    """The median of the processes' medians for one series."""
    any_quiet, medians = any(process.quiet_s for process in processes), []
    for process in processes:
        values = getattr(process, series)
        if any_quiet and len(values) == len(process.busy):
            values = [value for value, busy in zip(values, process.busy, strict=True) if not busy]
        if values:
            medians.append(median(values))
    return median(medians) if medians else None
