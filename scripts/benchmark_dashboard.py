"""Times the dashboard in Chromium on generated stores, which it deletes afterwards.

    python scripts/benchmark_dashboard.py [RUNS]...     default: 1000 10000, each of 60 cells

Exits with 1 if a figure is over its limit. The limits are for 1,000 runs, and grow in proportion above that.
"""

import argparse
import functools
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Browser, Page, sync_playwright
from pydantic_core import to_json
from rich.progress import track

from decodebench.schema import (
    Cell,
    Finding,
    ItemResult,
    Latency,
    Machine,
    ModelInfo,
    Placement,
    Revision,
    Row,
    Run,
    Samples,
    Stage,
    Step,
    Trace,
)
from decodebench.store import Store
from decodebench.suite import load_suite
from decodebench.suite.items import read_items
from decodebench.suite.planning import suite_info
from decodebench.suite.shards import item_digests
from decodebench.support import bundled, processes

WORKLOADS = [f"workload-{number}" for number in range(10)]
TARGETS = [f"target-{number}" for number in range(6)]
TOKENS = list(range(1000, 1024))
PERIOD = 100  # runs, after which the results repeat
REPEATS = 3
READING_MS = 1500  # between one page and the click for the next
OVERVIEW_S, PAGE_CHANGE_S, MEMORY_MB = 2.0, 1.0, 1000.0
# Each page, and the last thing that it draws.
PAGES = {
    "Failure map": 'table[aria-label="Episodes"]',
    "Trends": '[aria-label="Speed against accuracy"] .mark-symbol path',
    "Cell": '[aria-label="Margins by step"] .mark-symbol path',
    "Compare": 'table[aria-label="Cells"]',
    "Masks": 'table[aria-label="Safe masks"]',
    "Sign-off": 'table[aria-label="Sign-off matrix"]',
    "Overview": 'table[aria-label="Findings"]',
}


def generate(folder: Path, runs: int) -> None:
    """One run a commit. Faults come and go, and times are noisy, with steps."""
    rows = [Row(parent=0, token=token - 1, top=[(token, 9.0), (7, 5.0)]) for token in TOKENS]
    steps = [Step(index=at, stages=[Stage(name="model")], rows=[row]) for at, row in enumerate(rows)]
    trace = Store(folder).add_trace(Trace(sequences=[TOKENS], steps=steps))
    text = "The ferry leaves the harbour at seven and comes back before dark."
    item = ItemResult(id="", prompt=text, tokens=TOKENS, text=text, traces=[trace], token_errors=0)
    alike = {"reference_tokens": TOKENS, "reference_text": text, "reference_traces": [trace]}
    items = [item.model_copy(update=alike | {"id": str(at)}) for at in range(3)]
    noise = random.Random(0)
    (folder / "runs").mkdir()
    workloads = (f'workloads.{name} = {{ model = "opt", prompts = {[text] * len(items)} }}' for name in WORKLOADS)
    targets = (f'targets.{name}.backend = "torch-cpu"' for name in TARGETS)
    (folder / "suite.toml").write_text("\n".join(['models.opt.source = "opt"', *workloads, *targets]))
    suite = load_suite(folder / "suite.toml")
    digests = {name: item_digests(read_items(suite, name)) for name in WORKLOADS}
    info = suite_info(suite, digests).model_copy(update={"from_store": "suite.toml"})
    masks = next(run for run in Store(bundled.PACKAGE / "example").runs()[0] if run.masks)
    Store(folder).add(masks)

    @functools.cache
    def cells_json(number: int) -> bytes:
        return to_json([_cell(number, place, items, noise) for place in range(len(WORKLOADS) * len(TARGETS))])

    for number in track(range(runs), f"Generating {runs:,} runs", transient=True):
        run = Run(
            id=f"run-{number:06}",
            created=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=number),
            revision=Revision(id=f"revision-{number}", commit=noise.randbytes(20).hex(), suite_digest=suite.digest),
            machine=Machine(id="generated", cpu="generated", cores=2),
            suite=info,
        )
        content = to_json(run).replace(b'"cells":[]', b'"cells":' + cells_json(number % PERIOD))
        (folder / "runs" / f"{run.id}.json").write_bytes(content)


def _cell(number: int, place: int, items: list[ItemResult], noise: random.Random) -> Cell:
    failing = (number + 7 * place) % 100 < 8
    level = (1 + place % len(TARGETS)) * (1 + (number + place) // 50 % 2 / 4) / 10
    times = [noise.gauss(level, level / 30) for _ in range(5)]
    samples = Samples(load_s=1, total_s=times, first_token_s=times, per_token_s=times, peak_memory=7 * 10**8)
    finding = Finding(kind="beam-exhausted" if place % 2 else "mask-overflow", message="generated", item="0", step=3)
    return Cell(
        workload=WORKLOADS[place // len(TARGETS)],
        target=TARGETS[place % len(TARGETS)],
        status="fail" if failing else "pass",
        versions={"numpy": "2.4.6", "torch": "2.13.0", "transformers": "5.27.1"},
        model=ModelInfo(name="opt", digest="generated"),
        placement=Placement(arch="x86_64"),
        checks={"reference": "failed" if failing else "passed"},
        token_accuracy=0.5 if failing else 1.0,
        wer=0.1,
        latency=Latency(median_s=median(times), tokens=len(TOKENS), processes=[samples]),
        items=items,
        findings=[finding] * failing,
    )


def serve(folder: Path) -> tuple[subprocess.Popen[bytes], int, float]:
    """The command, its port, and the seconds until it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    began = time.perf_counter()
    command = processes.start(
        [sys.executable, "-m", "decodebench", "dashboard", "--store", folder / "store", "--port", str(port)],
        env=os.environ | {"DECODEBENCH_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
    )
    while command.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return command, port, time.perf_counter() - began
        time.sleep(0.1)
    sys.exit("the dashboard did not start")


def timed(page: Page, server: psutil.Process, action: Callable[[], object], selector: str) -> tuple[float, float]:
    """The seconds until `selector` is drawn, and the CPU seconds that the server took of them."""
    began, used = time.perf_counter(), sum(server.cpu_times()[:2])
    action()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=20)
    elapsed = time.perf_counter() - began, sum(server.cpu_times()[:2]) - used
    page.wait_for_selector('[data-test-script-state="notRunning"]')
    page.wait_for_timeout(READING_MS)
    return elapsed


def visit(browser: Browser, port: int, server: psutil.Process) -> dict[str, tuple[float, float]]:
    """In a new browser profile, so that nothing is cached."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(120_000)
    page.wait_for_timeout(READING_MS)  # the browser's own start is not the dashboard's time
    request = functools.partial(page.goto, f"http://127.0.0.1:{port}", wait_until="commit")
    times = {"first request": timed(page, server, request, PAGES["Overview"])}
    for name, selector in PAGES.items():
        tab = page.get_by_test_id("stTopNavLink").filter(has_text=name).element_handle()
        times[f"to {name}"] = timed(page, server, functools.partial(tab.evaluate, "link => link.click()"), selector)
    page.close()
    return times


def peak_memory_mb(command: subprocess.Popen[bytes]) -> float:
    """Of the command and its server together, as Linux reports it."""
    family = [command.pid, *(child.pid for child in psutil.Process(command.pid).children())]
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family)
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 / 1e6


def measure(browser: Browser, runs: int) -> bool:
    """Prints the figures, and returns whether all are within their limits."""
    with tempfile.TemporaryDirectory(prefix="dashboard-benchmark-") as name:
        folder = Path(name)
        generate(folder / "store", runs)
        size = sum(path.stat().st_size for path in Store(folder / "store").run_paths()) / 1e6
        command, port, first_start = serve(folder)
        try:
            (server,) = psutil.Process(command.pid).children()
            visits = [visit(browser, port, server) for _ in range(REPEATS)]
            memory, load = peak_memory_mb(command), os.getloadavg()[0]
        finally:
            processes.kill(command)
        command, _, later_start = serve(folder)
        processes.kill(command)
    scale = max(1.0, runs / 1000)
    print(f"{runs:,} runs × 60 cells, {size:,.0f} MB; load average {load:.1f} on {os.cpu_count()} cores")
    print(f"  start: {first_start:.1f} s with no index, {later_start:.1f} s with one")
    print(f"  peak memory: {memory:.0f} MB (limit {MEMORY_MB * scale:.0f})")
    within = memory < MEMORY_MB * scale
    for step in visits[0]:
        times, cpu = zip(*(each[step] for each in visits), strict=True)
        limit = (OVERVIEW_S if step == "first request" else PAGE_CHANGE_S) * scale
        within &= median(times) < limit
        seen = f"median {median(times):.2f} s (limit {limit:g}), slowest {max(times):.2f} s"
        print(f"  {step}: {seen}; the server's CPU time {median(cpu):.2f} s", flush=True)
    return within


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", type=int, default=[1000, 10_000])
    sizes = parser.parse_args().runs
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        results = [measure(browser, runs) for runs in sizes]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
