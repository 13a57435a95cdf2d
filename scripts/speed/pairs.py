"""A worker and another loop, timed in turn in fresh processes."""

import json
import os
import pickle
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from math import exp, log
from pathlib import Path
from statistics import fmean, median, stdev

from scipy.stats import t

from decodebench.environments import Environment
from decodebench.measure.sessions import Session
from decodebench.support import processes

from .cells import INSIDE, Cells

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

Process = Callable[[], AbstractContextManager[Callable[[], float]]]  # starts, and yields what times one decode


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
    rounds: int,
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
        command = [*environment.command, str(INSIDE / "other_loops.py"), loop, str(folder), str(request_file)]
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

    pairs: list[tuple[list[float], list[float]]] = []
    while True:
        # The process that starts first is measurably slower, so the sides take turns at it.
        pairs += [_in_turn(ours, theirs, rounds), _in_turn(theirs, ours, rounds)[::-1]]
        outcome = Outcome(
            median(each for own, _ in pairs for each in own),
            median(each for _, other in pairs for each in other),
            [median(log(a / b) for a, b in zip(own, other, strict=True)) for own, other in pairs],
            len(seen) == 1,
        )
        if enough(outcome):
            return outcome


def _in_turn(first: Process, second: Process, rounds: int) -> tuple[list[float], list[float]]:
    """In the order ABBA, so that neighbouring samples meet the same machine."""
    with first() as a, second() as b:
        times = [(a(), b(), b(), a()) for _ in range(rounds)]
    return [each[at] for each in times for at in (0, 3)], [each[at] for each in times for at in (1, 2)]
