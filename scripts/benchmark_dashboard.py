"""Times the dashboard in Chromium on generated stores, which it deletes afterwards.

    python scripts/benchmark_dashboard.py [RUNS]...     default: 1000, each of 60 cells

Exits with 1 if a figure is over its limit. The limits are for 1,000 runs, and grow in proportion above that.
"""

import argparse
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil
from large_store import described, generate, peak_memory_mb
from playwright.sync_api import Browser, Page, sync_playwright

from decodebench.support import processes

REPEATS = 3
READING_MS = 1500  # between one page and the click for the next
OVERVIEW_S, PAGE_CHANGE_S, MEMORY_MB = 2.0, 1.0, 1000.0
# Each page, and the last thing that it draws.
PAGES = {
    "Failure map": 'table[aria-label="Episodes"]',
    "Trends": '[aria-label="Speed against accuracy"] .mark-symbol path',
    "Cell": '[aria-label="Margins by step"] .mark-symbol path',
    "Hunts": 'table[aria-label="Hunted faults"]',
    "Compare": 'table[aria-label="Cells"]',
    "Masks": 'table[aria-label="Safe masks"]',
    "Sign-off": 'table[aria-label="Sign-off matrix"]',
    "Overview": 'table[aria-label="Findings"]',
}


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


def measure(browser: Browser, runs: int) -> bool:
    """Prints the figures, and returns whether all are within their limits."""
    with tempfile.TemporaryDirectory(prefix="dashboard-benchmark-") as name:
        folder = Path(name)
        generate(folder / "store", runs)
        store = described(folder / "store", runs)
        command, port, first_start = serve(folder)
        try:
            (server,) = psutil.Process(command.pid).children()
            visits = [visit(browser, port, server) for _ in range(REPEATS)]
            memory = peak_memory_mb(Path(f"/proc/{pid}/status") for pid in (command.pid, server.pid))
            load = os.getloadavg()[0]
        finally:
            processes.kill(command)
        command, _, later_start = serve(folder)
        processes.kill(command)
    scale = max(1.0, runs / 1000)
    print(f"{store}; load average {load:.1f} on {os.cpu_count()} cores")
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
    parser.add_argument("runs", nargs="*", type=int, default=[1000])
    sizes = parser.parse_args().runs
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        results = [measure(browser, runs) for runs in sizes]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
