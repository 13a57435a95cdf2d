"""Does a hunt without hints find the faults that are known, and in time?

    python scripts/benchmark_hunt.py [PART]...

newest   2,000 cases on the default release find the penalty that misses an embedded prompt, within 5 minutes.
4.31.0   2,000 cases find beam exhaustion.
4.32.0   2,000 cases find the wrong beam score.
own      10,000 cases find nothing in the NumPy decoder, on ONNX Runtime.

Each fault must shrink to four options at most. Exits with 1 if a goal is missed.
"""

import argparse
import sys
import tempfile

from decodebench.hunt import run_hunt
from decodebench.store import Store

WANTED = {"newest": "penalty-context", "4.31.0": "beam-exhausted", "4.32.0": "beam-score"}
MOST_OPTIONS, MOST_SECONDS = 4, 300


def holds(part: str, store: Store) -> bool:
    if part == "own":
        hunt = run_hunt(None, store, targets=["onnxruntime"], cases=10_000)
        met = not hunt.faults and "error" not in hunt.outcomes
    else:
        pins = [] if part == "newest" else [f"transformers=={part}"]
        run_hunt(None, store, pins=pins, cases=1)  # so that no install is timed
        hunt = run_hunt(None, store, pins=pins)
        met = any(fault.kind == WANTED[part] and len(fault.options) <= MOST_OPTIONS for fault in hunt.faults)
        met &= hunt.seconds <= MOST_SECONDS
    met &= not hunt.interrupted
    print(f"{part}: {hunt.cases} cases in {hunt.seconds:.0f} s, {hunt.outcomes}: {'met' if met else 'MISSED'}")
    for fault in hunt.faults:
        print(f"  {fault.kind} in {fault.cases} cases: {fault.options}")
    return met


def main() -> int:
    parts = [*WANTED, "own"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--store", help="Keep the hunts here.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part named {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [holds(part, Store(arguments.store or folder)) for part in arguments.parts or parts]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
