"""Kills at seeded moments, full disks, too little memory and rival runs: the store stays readable, and work goes on."""

import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil
import pytest

from decodebench import environments
from decodebench.store import Store
from decodebench.support import cache, processes

SUITE = """
[workloads.story]
model = "opt"
prompts = {prompts}
generate = {{ max_new_tokens = 4 }}
[targets.onnxruntime]
backend = "onnxruntime"
"""
RUN = [sys.executable, "-m", "decodebench", "run", "--json"]
INSTALL = [sys.executable, "-c", "from decodebench import environments as e; print(e.ensure('onnxruntime').command[0])"]
WRITE_FOREVER = """
import itertools, sys
from decodebench import schema, store
from decodebench.measure import provenance
own = store.Store(sys.argv[1])
for number in itertools.count():
    name = own.add_trace(schema.Trace(sequences=[list(range(number, number + 20_000))]))
    items = [schema.ItemResult(id="0", tokens=list(range(20_000)), traces=[name])]
    cells = [schema.Cell(workload="w", target="t", status="pass", items=items)]
    own.add(provenance.new_run(schema.SuiteInfo(name="s"), schema.Revision(id="r"), None, cells=cells))
    print("wrote", flush=True)
"""


def suite(prompts=1):
    return SUITE.format(prompts=[[2, 10 + at, 11] for at in range(prompts)])


@pytest.fixture
def own_cache(tmp_path, monkeypatch, models):
    """Without exports or results, but with the installed environments."""
    for name in ("reference", "onnx-export", "onnxruntime"):
        environments.ensure(name)
    (folder := tmp_path / "cache").mkdir()
    for kind in ("environments", "locks"):
        (folder / kind).symlink_to(cache.root() / kind)
    monkeypatch.setenv("DECODEBENCH_CACHE", str(folder))
    return folder


def kill(command, folder, after, delay_s):
    """Sends SIGKILL to the command alone, `delay_s` after it prints `after`, and waits for all that it started."""
    mark = uuid.uuid4().hex
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | {"MARK": mark}, **output) as host:
        reached = any(after in line for line in host.stdout)
        time.sleep(delay_s)
        host.kill()
    for _ in range(600):
        if not (left := [each for each in psutil.process_iter() if mark_of(each) == mark]):
            return reached
        time.sleep(0.05)
    pytest.fail(f"left behind: {left}")


def mark_of(process):
    with suppress(psutil.Error):
        return process.environ().get("MARK")


def assert_whole(store):
    runs, problems = store.runs()
    assert problems == []
    names = {name for run in runs for cell in run.cells for item in cell.items for name in item.traces}
    assert all(store.trace(name).sequences for name in names)
    return runs


@pytest.mark.runtimes
@pytest.mark.slow
def test_killed_installs_leave_nothing_in_the_way(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path))
    moments = random.Random(0)
    reached = [kill(INSTALL, tmp_path, "Installing", limit * moments.random()) for limit in (0.05, 0.2, 0.5, 1)]
    assert reached[0]
    python = processes.run(INSTALL).stdout.strip()
    assert processes.run([python, "-c", "import onnx, onnxruntime"]).returncode == 0


@pytest.mark.runtimes
def test_a_damaged_environment_is_not_mended_from_uvs_equally_damaged_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    python = environments.ensure("onnxruntime").command[0]
    next(tmp_path.glob("cache/environments/*/venv/lib/*/site-packages/numpy/version.py")).write_text("(")
    assert processes.run([python, "-c", "import numpy"]).returncode == 1
    assert processes.run([*environments.ensure("onnxruntime").command, "-c", "import numpy"]).returncode == 0


@pytest.mark.slow
def test_killed_exports_and_runs_then_two_runs_at_once(project, own_cache, monkeypatch, tmp_path_factory):
    project.write(suite(30))
    moments = random.Random(0)
    for _ in range(2):
        assert kill(RUN, project.folder, "Exporting", moments.uniform(0, 6))
        for finished in own_cache.glob("artifacts/[!.]*/entry.json"):  # on a fast machine
            shutil.rmtree(finished.parent)

    rivals = [subprocess.Popen(RUN, cwd=project.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in "ab"]
    logs = [rival.communicate()[1].decode() for rival in rivals]
    assert [rival.returncode for rival in rivals] == [0, 0], logs
    assert sum("Exporting" in log for log in logs) == 1
    assert len(assert_whole(project.store)) == 2

    project.write(suite(60))
    announced = [*RUN, "-t", "torch-cpu", "-t", "onnxruntime", "-w", "story"]
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
    (temporary / "decodebench-of-a-user").mkdir()
    assert kill([*announced, "--jobs", "1"], project.folder, "[1/2]", moments.uniform(0, 0.1))
    killed = assert_whole(project.store)[-1]
    assert (killed.interrupted, [cell.status for cell in killed.cells]) == (True, ["pass"])
    assert len(list(temporary.glob("decodebench-*"))) == 2

    resumed = json.loads(processes.run([*announced, "--reuse"], cwd=project.folder).stdout)
    assert [(cell["status"], cell["reused_from"]) for cell in resumed["cells"]] == [("pass", killed.id), ("pass", None)]
    assert [path.name for path in temporary.glob("decodebench-*")] == ["decodebench-of-a-user"]
    assert not assert_whole(project.store)[-1].interrupted


def test_killed_writes_leave_the_store_whole(tmp_path):
    moments = random.Random(0)
    for _ in range(12):
        assert kill([sys.executable, "-c", WRITE_FOREVER, tmp_path], tmp_path, "wrote", moments.uniform(0, 0.05))
    assert len(assert_whole(Store(tmp_path))) >= 12


def test_what_a_killed_write_left_is_cleared_but_not_a_write_under_way(tmp_path):
    for name in ("killed", "under-way"):
        (tmp_path / f"traces/.partial-{name}").mkdir(parents=True)
    os.utime(tmp_path / "traces/.partial-killed", (0, 0))
    Store(tmp_path).prepare()
    assert [path.name for path in (tmp_path / "traces").iterdir()] == [".partial-under-way"]


def on_a_small_disk(project, size, script):
    """Runs a shell script for which the folder `disk` is a file system of that size."""
    (project.folder / "disk").mkdir()
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={size} tmpfs disk"
    if processes.run(["env", *mounted, mount], cwd=project.folder).returncode:
        pytest.skip("this system lets no user mount a file system of their own")
    return processes.run([*mounted, f"{mount} && {script}"], cwd=project.folder)


@pytest.mark.slow
def test_a_store_that_fills_up_says_so_and_keeps_its_runs(project):
    project.write(suite(40))
    run = shlex.join([*RUN, "--store", "disk"])
    script = f"{run} --item 0 && {{ {run}; echo exit $?; {run}; echo exit $?; cp -r disk copy; }}"
    done = on_a_small_disk(project, "64k", script)
    assert done.stdout.splitlines()[1:] == ["exit 3", "exit 2"]
    assert done.stderr.count("No space left on device; free some room") == 2
    assert "Traceback" not in done.stderr
    assert len(assert_whole(Store(project.folder / "copy"))) == 1


def test_a_full_temporary_folder_says_so(project):
    project.write('[workloads.calls]\nmodel = "whisper"\ninputs = "."')
    done = on_a_small_disk(project, "8k", f"TMPDIR=$PWD/disk {shlex.join(RUN)} -t torch-cpu")
    assert done.returncode == 3
    assert "set TMPDIR" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("allocation", ["torch.empty(2**50)", "numpy.empty(2**50)"])
def test_a_refused_allocation_is_no_fault_of_the_library(project, allocation):
    greedy = f"import numpy, torch\nclass Model:\n  def generate(*_): {allocation}\ndef load(*_): return Model()"
    (project.folder / "greedy.py").write_text(greedy)
    cell = project.run(suite() + '[targets.own]\nbackend = "plugin"\nplugin = "greedy.py"', targets=["own"])
    assert cell["story", "own"].status == "error"
    assert "out of memory" in cell["story", "own"].reason
