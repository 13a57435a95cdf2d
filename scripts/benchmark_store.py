"""Times the commands that read a store, on a generated one that it deletes afterwards.

    python scripts/benchmark_store.py [RUNS]     default: 1000, each of 60 cells

Exits with 1 if a figure is over its limit. The limits are for 1,000 runs, and grow in proportion above that.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from large_store import described, generate, peak_memory_mb

from decodebench.store import Store, read_run
from decodebench.store.index import SETTLED_AFTER_NS
from decodebench.support import processes

REPEATS = 5
SECONDS, MEMORY_MB = 2.0, 300.0
# The command, which leaves its status behind. The peak that `wait4` gives would count this process's memory too.
COMMAND = """
import atexit, pathlib
atexit.register(lambda: pathlib.Path("status").write_text(pathlib.Path("/proc/self/status").read_text()))
from decodebench.cli import main
main()
"""


def timed(folder: Path, words: str) -> tuple[float, float]:
    """The seconds from start to exit, and the peak memory."""
    command = [sys.executable, "-c", COMMAND, *words.split(), "--store", "store"]
    began = time.perf_counter()
    done = processes.run(command, cwd=folder, env=os.environ | {"DECODEBENCH_CACHE": str(folder / "cache")})
    seconds = time.perf_counter() - began
    if done.returncode not in (0, 1, 3) or "error: " in done.stderr or "Traceback" in done.stderr:
        sys.exit(f"`decodebench {words}` failed: {done.stderr}")
    return seconds, peak_memory_mb([folder / "status"])


def add_run(store: Store) -> None:
    """Of a revision that no timed command names."""
    paths = store.run_paths()
    store.add(read_run(paths[-1]).model_copy(update={"id": f"added-{len(paths)}"}))


def report(
    folder: Path, title: str, words: str, repeats: int = REPEATS, before: Callable[[], None] = lambda: None
) -> tuple[float, float]:
    """Prints and returns the median time and the highest peak."""
    results = []
    for _ in range(repeats):
        before()
        results.append(timed(folder, words))
    times, peaks = zip(*results, strict=True)
    print(f"  {title}: median {median(times):.2f} s of {repeats}, slowest {max(times):.2f} s; {max(peaks):.0f} MB")
    return median(times), max(peaks)


def measure(folder: Path, runs: int) -> bool:
    """Prints the figures, and returns whether all are within their limits."""
    store = Store(folder / "store")
    generate(store.folder, runs)
    time.sleep(SETTLED_AFTER_NS / 1e9)  # a store that has stood for a while
    print(f"{described(store.folder, runs)}; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    base, head = f"run-{runs - 3:06}", f"run-{runs - 2:06}"
    compare, signoff = f"compare {base} {head}", f"signoff {head} --base {base} --no-record --out report"
    first = report(folder, "compare, building the index", compare, repeats=1)
    verdicts = [
        report(folder, "compare", compare),
        report(folder, "signoff, with its report", signoff),
        report(folder, "compare, after a new run", compare, before=lambda: add_run(store)),
    ]
    exports = [
        report(folder, "export of one run", f"export {head} --out table.csv"),
        report(folder, "export of all cells", "export --out table.csv", repeats=1),
        report(folder, "export of all samples", "export --table samples --out table.csv", repeats=1),
    ]
    scale = max(1.0, runs / 1000)
    print(f"  limits: {SECONDS * scale:g} s for compare and signoff with an index, {MEMORY_MB * scale:g} MB for all")
    quick = all(seconds < SECONDS * scale for seconds, _ in verdicts)
    return quick and all(peak < MEMORY_MB * scale for _, peak in (first, *verdicts, *exports))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="?", type=int, default=1000)
    runs = parser.parse_args().runs
    if runs < 3:
        parser.error("it takes at least 3 runs")
    with tempfile.TemporaryDirectory(prefix="store-benchmark-") as folder:
        sys.exit(0 if measure(Path(folder), runs) else 1)


if __name__ == "__main__":
    main()
