"""Does a run waste anything? Run it in a clone, on an idle machine.

    python scripts/benchmark_runs.py [PART]... [--against COMMIT]

warm     `make run` with all cached takes at most half the time of an earlier commit's, for the same cells.
reuse    `run quick --reuse` with nothing changed takes under 10 s.
kills    30 kills at seeded moments lose no finished cell, and --reuse then finishes each run.
cluster  `quick` on a Dask cluster on loopback gives a local run's tokens, though one of its two workers is killed.

Exits with 1 if a figure misses its goal.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runs import cluster, kills, warm
from speed.cells import Figures

from decodebench.measure import provenance
from decodebench.support.scratch import scratch_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--against", default="d5d86ae", help="the earlier commit")
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path], Figures]] = {
        "warm": partial(warm.against, arguments.against),
        "reuse": warm.reused,
        "kills": kills.measure,
        "cluster": cluster.measure,
    }
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part {unknown.pop()!r}")
    machine, all_met = provenance.this_machine(), True
    print(f"{machine.cpu}, {machine.cores} cores")
    for name in arguments.parts or parts:
        with scratch_folder() as scratch:
            for text, met in parts[name](scratch):
                print(f"{name}: {text}{'' if met else '  MISSED'}  [load {os.getloadavg()[0]:.1f}]", flush=True)
                all_met &= met
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
