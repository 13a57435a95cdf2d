"""The NumPy decoder: the share of its time outside the runtime, and its speed beside optimum's generate()."""

from statistics import median

from decodebench.environments.workers import Worker

from .cells import INSIDE, Cells, Figures
from .pairs import side_by_side

WORKLOADS = ("opt-greedy", "opt-beams", "whisper-greedy", "whisper-beams")
MOST_OUTSIDE = {"opt-greedy": 0.02, "opt-beams": 0.05}
LEAST_SPEED_UP = {"opt-greedy": 0.98, "opt-beams": 1.15}  # greedy should match, to within the harness's 2%
SAMPLES, PAIRS, ROUNDS = 5, 4, 2


def outside_the_runtime(cells: Cells) -> Figures:
    for target in ("onnxruntime", "tflite-x86"):
        for name in (*WORKLOADS, "opt-short") if target == "onnxruntime" else WORKLOADS:
            launch, request = cells.launch(name, target)
            with Worker(launch.environment, threads=1) as worker:
                worker.call("prepare", adapter=launch.adapter)
                worker.call("load", settings=launch.settings | {"folder": str(launch.settings["folder"])})
                totals, shares = [], []
                for _ in range(1 + SAMPLES):
                    totals.append(worker.call("time", request=request)["total_s"])
                    shares.append(1 - worker.task(f"{INSIDE / 'runtime_clock.py'}:take") / totals[-1])
            share, total = median(shares[1:]), median(totals[1:])
            yield f"{name} on {target}: {share:.1%} of {total:.3f} s", share < MOST_OUTSIDE.get(name, 1)


def against_optimum(cells: Cells) -> Figures:
    for name in WORKLOADS:
        folder = cells.optimum_export(name)
        outcome = side_by_side(
            cells, name, "onnxruntime", "optimum", cells.peers, folder, ROUNDS, lambda so_far: len(so_far.logs) >= PAIRS
        )
        met = outcome.equal_tokens and 1 / outcome.ratio >= LEAST_SPEED_UP.get(name, 0)
        yield f"{name}, {1 / outcome.ratio:.2f} times as fast; ours to optimum's: {outcome}", met
