"""Which GPU workers run on, through nvidia-ml-py and a stand-in for the driver's library."""

import pytest

from decodebench import environments
from decodebench.environments import nvidia
from decodebench.environments.workers import variables_for
from decodebench.measure.provenance import this_machine
from decodebench.support import cache


@pytest.mark.parametrize(
    ("visible", "uuid"),
    [
        (None, "GPU-aa11"),
        ("1", "GPU-ab22"),
        ("1,0", "GPU-ab22"),
        (" 1 , 9", "GPU-ab22"),
        ("GPU-ab22", "GPU-ab22"),
        ("GPU-ab,0", "GPU-ab22"),
        ("2", "MIG-ee55"),
        ("GPU-cc33", "MIG-ee55"),
        ("MIG-ff66", "MIG-ff66"),
        ("MIG-GPU-cc33/7/0", "MIG-ff66"),
        *((none, None) for none in ("", "-1", "9,0", "3", "GPU-a", "GPU-zz", "NoDevFiles", ",0")),
    ],
)
def test_the_first_visible_device_is_the_one_that_runs(stand_in_gpus, visible, uuid):
    stand_in_gpus(visible)
    assert (nvidia.gpu() and nvidia.gpu().uuid) == uuid


def test_a_machine_is_known_by_the_gpu_that_runs(stand_in_gpus):
    machines = {}
    for visible in (None, "0", "1", "MIG-ff66", ""):
        stand_in_gpus(visible)
        machines[visible] = this_machine()
    assert [each.gpus for each in machines.values()] == [
        ["Tesla T4"],
        ["Tesla T4"],
        ["NVIDIA A10"],
        ["NVIDIA A100 MIG 1g.5gb"],
        [],
    ]
    assert len({each.id for each in machines.values()}) == 4


def test_a_machine_without_a_driver_has_the_identity_that_stores_hold(stand_in_gpus):
    stand_in_gpus(driver=None)
    own = this_machine()
    facts = {"system": own.system, "arch": own.arch, "cpu": own.cpu, "cores": own.cores, "gpus": []}
    assert own.id == cache.digest(facts)[:12]
    assert (nvidia.driver(), nvidia.free_memory(), nvidia.memory_held_by(1)) == (None, None, None)


def test_the_driver_and_the_memory_are_read(stand_in_gpus, monkeypatch):
    stand_in_gpus("MIG-ff66", driver="550.54.15", free=5 * 10**9)
    monkeypatch.setenv("STAND_IN_PID", "41")
    assert (nvidia.driver(), nvidia.free_memory()) == (550, 5 * 10**9)
    assert (nvidia.memory_held_by(41), nvidia.memory_held_by(42)) == (3 * 2**20, None)


def test_workers_number_the_cards_as_the_host_does(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    variables = variables_for(environments.Environment(("python",), "key"), 1)
    assert (variables["CUDA_VISIBLE_DEVICES"], variables["CUDA_DEVICE_ORDER"]) == ("1", "PCI_BUS_ID")
