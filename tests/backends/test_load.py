"""How busy the machine was, from made-up readings and files, and whose CPU time is whose, from real processes."""

import os
import subprocess
import sys

import pytest

from backends import load
from backends.load import Cores, Quota, Reading


def load_over(seconds, *, own, worked, stolen=0, cores=2, runnable=(1, 1), own_runnable=1, quota=None, used=0):
    start = Reading(5, 7, own_runnable, Cores(cores, 100, 10, runnable[0], cores), quota and Quota(quota, 50))
    after = Cores(cores, 100 + worked, 10 + stolen, runnable[1], cores)
    end = Reading(5 + seconds, 7 + own, own_runnable, after, quota and Quota(quota, 50 + used))
    return load.other_load(start, end)


@pytest.mark.parametrize(
    ("facts", "share"),
    [
        ({"own": 1, "worked": 1}, 0),
        ({"own": 2, "worked": 1.99}, 0),
        ({"own": 1, "worked": 2}, 0.5),
        ({"own": 0.7, "worked": 0.7, "stolen": 0.3, "cores": 64}, 0.3),
        ({"own": 0, "worked": 0, "stolen": 0.01}, 0.01),
        ({"own": 1, "worked": 2, "cores": 50}, 0.02),
        ({"own": 1, "worked": 2, "cores": 50, "quota": 2, "used": 2}, 0.5),
    ],
)
def test_other_work_is_all_but_our_own(facts, share):
    assert load_over(1, **facts) == share


@pytest.mark.parametrize(
    ("runnable", "own_runnable", "share"),
    [((1, 1), 1, 0), ((2, 1), 1, 0), ((2, 2), 2, 0), ((2, 2), 1, 0.5), ((9, 9), 1, 1)],
)
def test_a_short_stretch_goes_by_what_is_runnable_and_not_by_a_stray_tick(runnable, own_runnable, share):
    assert load_over(0.003, own=0.003, worked=0.02, runnable=runnable, own_runnable=own_runnable) == share


@pytest.mark.parametrize("stat", [None, "cpu  0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0\nprocs_running 0\n"])
def test_a_system_that_does_not_tell_gives_cpu_time_and_no_load(tmp_path, stat):
    if stat:
        (tmp_path / "stat").write_text(stat)
    start = load.read(tmp_path, tmp_path)
    sum(range(10**6))
    end = load.read(tmp_path, tmp_path)
    assert load.other_load(start, end) is None
    assert load.cpu_s(start, end) > 0


@pytest.mark.parametrize(("allowed", "count", "ticks"), [({1}, 1, 40), ({0, 1}, 2, 50), ({1, 7}, 2, 50)])
def test_only_the_cores_that_may_be_used_count(tmp_path, monkeypatch, allowed, count, ticks):
    rows = "cpu  1 1 1 1 1 1 1 1 0 0\ncpu0 10 0 0 900 9 0 0 0 0 0\ncpu1 20 5 10 900 9 2 3 0 0 0\n\nprocs_running 3\n"
    (tmp_path / "stat").write_text(rows)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: allowed, raising=False)
    assert load.read(tmp_path, tmp_path).cores == Cores(count, ticks * load.TICK_S, 0, 3, 2)


@pytest.mark.parametrize(("written", "quota"), [("150000 100000", Quota(1.5, 2)), ("max 100000", None)])
def test_a_containers_quota(tmp_path, written, quota):
    (tmp_path / "cpu.max").write_text(written + "\n")
    (tmp_path / "cpu.stat").write_text("usage_usec 2000000\nuser_usec 1\n")
    assert load.read(tmp_path, tmp_path).quota == quota


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_childs_work_is_our_own_once_whether_it_lives_or_has_ended():
    code = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"
    start = load.read()
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        living = load.cpu_s(start, load.read())
        child.communicate(b"\n")
    assert 0.25 < living <= load.cpu_s(start, load.read()) < living + 0.25
