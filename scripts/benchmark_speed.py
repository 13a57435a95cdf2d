"""Times decodebench beside bare loops, optimum and optimum-benchmark. Run it on an idle machine.

    python scripts/benchmark_speed.py [PART]... [--opt SOURCE]

docs/figures.md has the results. Exits with 1 if a figure misses its goal.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from speed import decoder, harness, scaling, turnaround, verdict
from speed.cells import Cells

from decodebench.measure import provenance

PARTS = {
    "harness": harness.measure,
    "overhead": decoder.outside_the_runtime,
    "optimum": decoder.against_optimum,
    "turnaround": turnaround.measure,
    "verdict": verdict.cpu_time,
    "memory": verdict.memory,
    "scaling": scaling.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--opt", default="standin:gpt2", help="the model; the default has opt-125m's shape")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}")
    machine, all_met = provenance.this_machine(), True
    print(f"{machine.cpu}, {machine.cores} cores; OPT is {arguments.opt}")
    with tempfile.TemporaryDirectory(prefix="speed-benchmark-") as scratch:
        cells = Cells(Path(scratch), arguments.opt)
        for name in arguments.parts or PARTS:
            for text, met in PARTS[name](cells):
                print(f"{name}: {text}{'' if met else '  MISSED'}  [load {os.getloadavg()[0]:.1f}]", flush=True)
                all_met &= met
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
