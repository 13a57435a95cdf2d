"""`quick` on a scheduler and two workers of this machine."""

import json
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
from speed.cells import Figures

from decodebench.support import processes

from .commands import outcomes, timed_run

DASK = [sys.executable, "-m", "dask"]
POLL_S = 0.1


def measure(scratch: Path) -> Figures:
    _, local = timed_run(scratch, "quick")
    found = scratch / "scheduler.json"
    shared = [f"--scheduler-file={found}", "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments: str) -> subprocess.Popen[Any]:
            process = processes.start([*DASK, *arguments, *shared], cwd=scratch, stderr=subprocess.DEVNULL)
            stack.callback(processes.kill, process)
            return process

        scheduler = start("scheduler", "--port=0")
        victim, _ = (start("worker", "--nthreads=1", "--no-nanny") for _ in range(2))
        while not (found.exists() and found.read_text().endswith("}")):
            if scheduler.poll() is not None:
                sys.exit("the scheduler did not start")
            time.sleep(POLL_S)
        address = json.loads(found.read_text())["address"]
        run = stack.enter_context(ThreadPoolExecutor()).submit(timed_run, scratch, "quick", f"--cluster={address}")
        yield "a worker is killed while it decodes", _kill_while_decoding(victim.pid, run)
        seconds, far = run.result()
    same = outcomes(far) == outcomes(local)
    yield f"the run ends after {seconds:.0f} s, with a local run's statuses and tokens in {len(far.cells)} cells", same


def _kill_while_decoding(pid: int, run: Future[Any]) -> bool:
    worker = psutil.Process(pid)
    while not run.done():
        with suppress(psutil.Error):
            if any("launch.py" in " ".join(child.cmdline()) for child in worker.children()):
                worker.kill()
                return True
        time.sleep(POLL_S)
    return False
