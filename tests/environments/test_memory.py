"""What a container has left, and how workers share it."""

import json
import struct
import sys
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from decodebench.environments import Environment, memory
from decodebench.environments.memory import GPU, HOST, Need, Reservation
from decodebench.errors import CannotMeasure
from decodebench.families.checkpoints import Checkpoint
from decodebench.support import capacity

GB = 10**9
PYTHON = Environment((sys.executable,), "host")
V2 = {"memory.max": 8 * GB, "memory.current": 7 * GB, "memory.stat": f"anon 1\nactive_file {GB}\ninactive_file {GB}"}
V1 = {"memory.limit_in_bytes": 4 * GB, "memory.usage_in_bytes": 3 * GB, "memory.stat": f"total_inactive_file {GB}"}


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("membership", "files", "free", "cores"),
    [
        ("0::/", V2 | {"cpu.max": "150000 100000"}, 3 * GB, 2),
        ("0::/", V2 | {"memory.max": "max", "cpu.max": "max 100000"}, 50 * GB, 16),
        ("0::/jobs/7", under("jobs", V2) | under("jobs/7", V2 | {"memory.max": 20 * GB}), 3 * GB, 16),
        (
            "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n0::/",
            under("memory", V1) | under("cpu", {"cpu.cfs_quota_us": 300000, "cpu.cfs_period_us": 100000}),
            2 * GB,
            3,
        ),
        ("2:cpu:/", under("cpu", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}), 50 * GB, 16),
    ],
)
def test_a_container_has_its_limit_less_what_it_cannot_drop(tmp_path, monkeypatch, membership, files, free, cores):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(capacity, "CGROUP", tmp_path)
    monkeypatch.setattr(capacity, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=50 * GB))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    assert (capacity.free_memory(), capacity.cores()) == (free, cores)


def test_a_model_is_reckoned_by_its_parameters_and_not_by_its_file(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [100, 10], "data_offsets": [0, 2000]}}).encode()
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(2000))
    (tmp_path / "config.json").write_text('{"dtype": "float32"}')
    count = Checkpoint("m", tmp_path).parameters
    assert [Need("m", count, precision).weights for precision in ("fp32", "bf16", "int8", "q4_0")] == [
        4000,
        2000,
        1000,
        500,
    ]


@pytest.fixture
def start(monkeypatch):
    """Starts a worker that is reckoned to hold so many GB, on a machine with 10 GB free."""
    monkeypatch.setattr(capacity, "free_memory", lambda: 10 * GB)
    monkeypatch.setattr(memory, "_taken", [])
    with ExitStack() as stack:

        def started(size, place=HOST, certain=True):
            room = stack.enter_context(closing(Reservation(Need("m", size * GB, "int8", (place,), certain))))
            with room.in_use():
                room.start(PYTHON)
            return room

        yield started


def test_the_worker_that_was_used_longest_ago_makes_room(start):
    first, second = start(3), start(3)
    with first.in_use():
        assert first.worker.alive and second.worker.alive
    third = start(3)
    assert [bool(each.worker) for each in (first, second, third)] == [True, False, True]


def test_a_worker_in_use_is_waited_for(start):
    first, entered, seen = start(6), threading.Event(), []

    def use():
        with first.in_use():
            entered.set()
            seen.append(first.worker.task("versions:version_of", module="numpy"))

    thread = threading.Thread(target=use)
    thread.start()
    entered.wait()
    second = start(6)
    thread.join()
    assert (len(seen), first.worker, second.worker.alive) == (1, None, True)


def test_what_cannot_fit_is_refused_and_closes_nothing(start):
    first = start(3)
    with pytest.raises(CannotMeasure, match=r"needs 12\.3 GB of memory.* 10\.0 GB is free"):
        start(12)
    assert first.worker.alive


def test_own_code_gets_all_the_room_and_is_never_refused(start):
    first, second = start(3), start(12, certain=False)
    assert (first.worker, second.worker.alive) == (None, True)


def test_a_gpu_is_shared_out_apart_from_the_host(start, stand_in_gpus, monkeypatch):
    stand_in_gpus(free=40 * GB)
    on_host, on_gpu = start(3), start(20, GPU)
    monkeypatch.setenv("STAND_IN_FREE", str(20 * GB))
    assert memory.fit_together(Need("m", 30 * GB, "int8", (GPU,)))
    close = on_gpu.close
    monkeypatch.setattr(on_gpu, "close", lambda: (close(), monkeypatch.setenv("STAND_IN_FREE", str(40 * GB))))
    last = start(30, GPU)
    assert [bool(each.worker) for each in (on_host, on_gpu, last)] == [True, False, True]
    with pytest.raises(CannotMeasure, match=r"needs 50\.3 GB of GPU memory"):
        start(50, GPU)
