"""A worker and another loop, timed in turn in fresh processes."""

import json
import os
import pickle
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import exp, log
from pathlib import Path
from statistics import fmean, median, stdev
from time import monotonic

from scipy.stats import t

from decodebench import processes
from decodebench.compare.alternation import Process, Which, time_pair
from decodebench.environments import Environment
from decodebench.sessions import Session

from .cells import INSIDE, Cells

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Outcome:
    ours_s: float
    theirs_s: float
    logs: list[float]  # of our time over theirs, one for each pair of processes
    equal_tokens: bool

    @property
    def ratio(self) -> float:
        return exp(fmean(self.logs))

    @property
    def interval(self) -> tuple[float, float]:
        """At 95%."""
        reach = t.ppf(0.975, len(self.logs) - 1) * stdev(self.logs) / len(self.logs) ** 0.5
        return self.ratio / exp(reach), self.ratio * exp(reach)

    def __str__(self) -> str:
        low, high = self.interval
        times = f"{self.ours_s:.3f} s to {self.theirs_s:.3f} s, ratio {self.ratio:.3f} ({low:.3f} to {high:.3f})"
        return f"{times} over {len(self.logs)} pairs; tokens {'equal' if self.equal_tokens else 'DIFFER'}"


def side_by_side(
    cells: Cells,
    workload: str,
    target: str,
    loop: str,
    environment: Environment,
    folder: Path,
    enough: Callable[[Outcome], bool],
) -> Outcome:
    """`loop` names a function of inside/other_loops.py, which loads `folder` in `environment`."""
    launch, request = cells.launch(workload, target)
    (request_file := cells.folder / "request.pickle").write_bytes(pickle.dumps(request))
    seen: set[tuple[int, ...]] = set()

    @contextmanager
    def ours() -> Iterator[Callable[[], float]]:
        with closing(Session(launch, timeout=600)) as session:
            # As in a run, the traced decode is the warm-up.
            seen.add(tuple(session.call("trace", request)["items"][0]["sequences"][0]))
            yield lambda: session.call("time", request)["total_s"]

    @contextmanager
    def theirs() -> Iterator[Callable[[], float]]:
        command = [*environment.command, INSIDE / "other_loops.py", loop, folder, request_file]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with processes.start(command, env=os.environ | ONE_THREAD, text=True, **pipes) as process:

            def sample() -> float:
                assert process.stdout
                print(file=process.stdin, flush=True)
                seconds, tokens = json.loads(process.stdout.readline())
                seen.add(tuple(tokens))
                return float(seconds)

            sample()
            yield sample

    sides: dict[Which, Process] = {"head": ours, "base": theirs}
    orders: tuple[Which, Which] = ("base", "head")
    pairs = []
    while True:
        pairs += [time_pair(sides, first, monotonic) for first in orders * 2]
        outcome = Outcome(
            median(each for pair in pairs for each in pair.head_s),
            median(each for pair in pairs for each in pair.base_s),
            [log(median(pair.head_s) / median(pair.base_s)) for pair in pairs],
            len(seen) == 1,
        )
        if enough(outcome):
            return outcome
