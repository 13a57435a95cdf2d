"""A worker's bad end costs one cell, and nothing outlives the run."""

import io
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from backends import frames
from tests.signals import heed_signals

PATIENCE_S = 150
PLANTED = Path(__file__).parents[1] / "inside/planted.py"
WORKLOADS = "".join(
    f'[workloads.{name}]\nmodel = "opt"\nprompts = [[2, {token}]]\ngenerate = {{ max_new_tokens = 4 }}\n'
    for name, token in (("before", 10), ("struck", 11), ("after", 12))
)


def suite(fault, more="", settings=""):
    target = f'[targets.own]\nbackend = "plugin"\nplugin = "{PLANTED}"\n{more}\n'
    return f'{WORKLOADS}{target}settings = {{ fault = "{fault}", prompt = [2, 11]{settings} }}\n'


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_frames_carry_arrays_past_a_login_banner():
    message = {"ids": np.arange(6).reshape(2, 3).T, "nested": [np.float32(1.5), np.zeros((0, 2), np.float16)]}
    read = frames.read(io.BytesIO(b"Welcome to the board\n" + b"".join(frames.encode(message))))
    assert read["ids"].tolist() == message["ids"].tolist()
    assert (read["nested"][0], read["nested"][1].shape, read["nested"][1].dtype) == (1.5, (0, 2), np.float16)


@pytest.mark.parametrize(
    ("fault", "more", "status", "words"),
    [
        ("segfault", "", "fail", "crash: the worker died of SIGSEGV"),
        ("hang", "timeout = 5", "fail", "timeout: no answer within 5 s"),
        ("out-of-memory", "", "error", "lack of memory"),
        ("foreign-instruction", "", "error", "this processor lacks"),
        ("full-gpu", "", "error", "CUDA error: out of memory"),
    ],
)
def test_a_lost_worker_costs_one_cell(project, fault, more, status, words):
    cells = project.run(suite(fault, more))
    assert [cell.status for cell in cells.values()] == ["pass", status, "pass"]
    struck = cells["struck", "own"]
    assert words in " ".join([struck.reason, *(f"{each.kind}: {each.message}" for each in struck.findings)])


def test_stray_printing_and_reading_cost_nothing(project):
    project.write(suite("noisy"))
    done = project.command("run", "--json")
    assert done.returncode == 0
    assert [cell["status"] for cell in json.loads(done.stdout)["cells"]] == ["pass"] * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.slow_after(1)
def test_stopping_the_host_leaves_no_process(project, stop):
    pids = project.folder / "pids"
    project.write(suite("hang", settings=f', pids = "{pids}"'))
    command = [sys.executable, "-m", "decodebench", "run"]
    host = subprocess.Popen(command, cwd=project.folder, stdout=subprocess.DEVNULL, preexec_fn=heed_signals)
    try:
        wait_for(lambda: host.poll() is not None or (pids.exists() and pids.read_text()))
        assert host.poll() is None
        host.send_signal(stop)
        host.wait(PATIENCE_S)
    finally:
        host.kill()
        host.wait()
    worker, its_child = map(int, pids.read_text().split())
    wait_for(lambda: gone(worker) and gone(its_child))
    runs, problems = project.store.runs()
    assert problems == []
    assert host.returncode == (-stop if stop == signal.SIGKILL else 3)
    assert runs[0].interrupted
    assert [(cell.workload, cell.status) for cell in runs[0].cells] == [("before", "pass")]
