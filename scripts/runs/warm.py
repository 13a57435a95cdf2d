"""`quick` with everything installed and exported."""

import os
import shutil
from pathlib import Path
from statistics import fmean

from speed.cells import Figures

from decodebench.defaults import DEFAULT_STORE
from decodebench.store import Store

from .commands import outcomes, timed, timed_run

REPOSITORY = Path(__file__).parents[2]
MOST_SHARE, MOST_REUSED_S = 0.5, 10
ROUNDS = 2  # each in the order ABBA
REUSES = 3


def against(commit: str, scratch: Path) -> Figures:
    """Of two clones, so what is not committed does not count."""
    timed_run(scratch, "quick")  # fetches the models
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}  # the hub's delays are neither commit's
    clones = {name: scratch / side for side, name in (("earlier", commit), ("present", "HEAD"))}
    for name, clone in clones.items():
        timed(["git", "clone", "--quiet", REPOSITORY, clone], scratch)
        timed(["git", "checkout", "--quiet", name], clone)
        timed(["make", "run"], clone, env=offline)
    earlier, present = (outcomes(Store(clone / DEFAULT_STORE).runs()[0][-1]) for clone in clones.values())
    yield f"both have the same {len(present)} cells, statuses and tokens", earlier == present
    times: dict[str, list[float]] = {name: [] for name in clones}
    for name in (commit, "HEAD", "HEAD", commit) * ROUNDS:
        shutil.rmtree(clones[name] / DEFAULT_STORE)
        times[name].append(timed(["make", "run"], clones[name], env=offline)[0])
    for name, own in times.items():
        yield f"{name} takes {fmean(own):.1f} s ({min(own):.1f} to {max(own):.1f})", True
    share = fmean(times["HEAD"]) / fmean(times[commit])
    yield f"HEAD takes {share:.2f} of the time of {commit}", share <= MOST_SHARE


def reused(scratch: Path) -> Figures:
    _, first = timed_run(scratch, "quick")
    times, runs = zip(*(timed_run(scratch, "quick", "--reuse") for _ in range(REUSES)), strict=True)
    taken = all(cell.reused_from == first.id for run in runs for cell in run.cells if cell.status != "skipped")
    same = all(outcomes(run) == outcomes(first) for run in runs)
    yield "every cell that ran is reused, with its tokens", taken and same
    yield f"{fmean(times):.1f} s ({min(times):.1f} to {max(times):.1f})", max(times) < MOST_REUSED_S
