"""Counts of instructions under QEMU, and the cells that cannot have one."""

import json

import pytest

from decodebench.environments import arm, conda_forge
from decodebench.environments.arm import counter, emulator
from decodebench.errors import CannotMeasure

pytestmark = pytest.mark.skipif(bool(arm.obstacle() or arm.is_native()), reason="nothing is emulated here")

SUITE = """
[workloads.story]
model = "opt"
prompts = {prompts}
generate = {{ min_new_tokens = 3, max_new_tokens = 3 }}
[timing]
samples = 0
items = 2
[targets.it]
backend = "tflite-arm"
{keys}
"""


def suite(keys="", prompts=((2, 9),)):
    return SUITE.format(keys=keys, prompts=json.dumps(prompts))


def cell_of(project, *arguments, **options):
    return project.run(suite(*arguments, **options))["story", "it"]


@pytest.fixture(scope="module")
def usual(shared_project):
    return cell_of(shared_project)


@pytest.fixture
def sysroot(tmp_path_factory):
    """Laid out as a distribution's."""
    folder, (prefix, _) = tmp_path_factory.mktemp("sysroot"), conda_forge.ensure(emulator.GUEST)
    (folder / "usr").symlink_to(prefix)
    for name in ("lib", "lib64"):
        (folder / name).symlink_to(prefix / emulator.SYSROOT / name)
    return folder


def unreachable(*arguments):
    raise CannotMeasure("conda-forge is out of reach")


def test_a_cell_is_counted_without_being_timed(shared_project, usual):
    (cell,) = json.loads(shared_project.command("run", "--json").stdout)["cells"]
    assert (usual.status, usual.latency, usual.notes) == ("pass", None, [])
    assert cell["instructions"]["total"] == usual.instructions.total > 0
    assert cell["instructions"]["per_token"] == round(usual.instructions.total / 3)


def test_only_the_timed_items_count_and_the_first_call_is_as_warm_as_the_next(project, usual):
    count = cell_of(project, prompts=[[2, 9]] * 3).instructions
    assert (count.items, count.tokens) == (2, 6)
    assert count.total == pytest.approx(2 * usual.instructions.total, rel=0.001)
    assert count.prefill == pytest.approx(count.steps, rel=0.001)  # two calls of one graph each


def test_a_sysroot_of_ones_own_is_counted_as_another_system(project, sysroot, usual):
    count = cell_of(project, f'sysroot = "{sysroot}"').instructions
    assert count.system != usual.instructions.system
    assert count.total == pytest.approx(usual.instructions.total, rel=0.001)


def test_a_sysroot_and_a_qemu_of_ones_own_need_no_conda_forge(project, sysroot, monkeypatch):
    qemu = arm.ensure("litert").command[0]
    monkeypatch.setattr(emulator, "_installed_qemu", lambda: qemu)
    monkeypatch.setattr(conda_forge, "ensure", unreachable)
    own, usual = cell_of(project, f'sysroot = "{sysroot}"'), cell_of(project)
    assert (own.status, own.instructions) == ("pass", None)
    assert "not counted: the machine's own QEMU ran" in own.notes[0]
    assert (usual.status, usual.reason) == ("error", "conda-forge is out of reach")


def test_several_threads_are_not_counted(project):
    cell = cell_of(project, "threads = 2")
    assert (cell.status, cell.instructions) == ("pass", None)
    assert "`threads = 1`" in cell.notes[0]


def test_a_plugin_that_does_not_compile_costs_only_the_count(project, monkeypatch):
    source = project.folder / "counter.c"
    source.write_text("#error planted")
    monkeypatch.setattr(counter, "SOURCE", source)
    cell = cell_of(project)
    assert (cell.status, cell.instructions) == ("pass", None)
    assert "not counted: the QEMU plugin did not compile" in cell.notes[0]


@pytest.mark.parametrize(("drift", "status"), [(0, "pass"), (1, "fail")])
@pytest.mark.slow
def test_the_call_that_is_repeated_for_its_count_is_judged_too(project, workers, usual, drift, status):
    path = project.folder / "mine.tflite"
    workers("tensorflow")("stateful_generate.py:save", path=str(path), tokens=usual.items[0].tokens, drift=drift)
    cell = cell_of(project, 'artifact = "mine.tflite"')
    assert (cell.status, cell.checks["reference"], cell.own_artifact) == (status, "failed" if drift else "passed", True)
    assert cell.items[0].tokens == [token + drift for token in usual.items[0].tokens]  # the second call's
    assert (cell.checks.get("untraced") == "failed") == bool(drift)
    assert cell.instructions.total > 0
