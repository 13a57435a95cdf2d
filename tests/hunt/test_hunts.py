"""Whole hunts: on transformers with the small models, and on a suite whose plugins have planted faults."""

import json
import signal
import subprocess
import sys
from datetime import date
from operator import methodcaller
from pathlib import Path

import pytest

import decodebench
from decodebench import environments
from decodebench.hunt import exit_code, run_hunt, search
from decodebench.hunt.crew import Crew
from decodebench.hunt.grounds import grounds_of, plan_hunt
from decodebench.hunt.known import is_new
from decodebench.hunt.refusals import refused_options
from decodebench.hunt.small_models import small_suite
from decodebench.hunt.symptoms import refusal, symptoms_of
from decodebench.hunt.tally import Tally
from decodebench.hunt.trials import Trial
from decodebench.hunt.waivers import waiver_text
from decodebench.store import Store
from decodebench.store.hunts import read_hunts
from decodebench.store.merging import merge
from decodebench.suite import load_suite
from decodebench.support import processes
from tests.judge.planting import PROMPT, target, workload
from tests.signals import heed_signals

PROMPTS = [PROMPT, [2, 50, 51, 52, 53], [2, 60, 61]]
PLANTED = workload("w", prompts=PROMPTS) + target("none", "sound") + target("suppress-ignored")
PLANTED += target("segfault", settings={"prompt": [61]})


@pytest.fixture(scope="module")
def on_transformers(shared_project):
    done = shared_project.command("hunt", "--cases", 100, "--out", "found", "--json")
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def planted(shared_project):
    store = Store(shared_project.folder / "planted")
    return run_hunt(load_suite(shared_project.write(PLANTED)), store, cases=80), store


def of_kind(hunt, kind):
    return next(fault for fault in hunt["faults"] if fault["kind"] == kind)


@pytest.mark.slow
def test_the_missed_prompt_is_found_without_a_hint_and_shrunk(on_transformers):
    hunt, summary = on_transformers
    fault = of_kind(hunt, "penalty-context")
    assert hunt["cases"] == 100 and "error" not in hunt["outcomes"]
    assert fault["options"]["feed"] == "embeds" and len(fault["options"]) == 3 and len(fault["inputs"]) == 1
    assert {side["name"]: bool(side["broke"]) for side in fault["sides"]}.items() >= {
        ("torch-cpu", True),
        ("torch-cpu, fed ids", False),
        ("the reference", False),
    }
    assert hunt["covered"]["pairs"]["feed max_new_tokens"] and "pairs" in summary


@pytest.mark.slow
def test_its_script_fails_on_the_bare_library_and_passes_without_the_cause(shared_project, on_transformers):
    script = shared_project.folder / of_kind(on_transformers[0], "penalty-context")["script"]
    text = script.read_text()
    assert "decodebench" not in text and len([line for line in text.splitlines() if line]) <= 25
    script.with_name("mended.py").write_text(text.replace("embedded=True", "embedded=False"))
    both = "import runpy; runpy.run_path('mended.py'); print('mended'); runpy.run_path('reproduce.py')"
    done = processes.run([*environments.ensure("torch").command, "-c", both], script.parent)
    assert "mended" in done.stdout and "AssertionError" in done.stderr


@pytest.mark.slow
def test_its_report_has_versions_expected_and_got(shared_project, on_transformers):
    fault = of_kind(on_transformers[0], "penalty-context")
    report = (shared_project.folder / fault["report"]).read_text()
    assert f"transformers=={fault['versions']['transformers']}" in report
    assert "Expected: Repetition and n-gram penalties see the whole context" in report and "| the reference |" in report


@pytest.mark.slow
def test_a_hunt_is_stored_and_merged_with_its_files_and_leaves_nothing_else(shared_project, on_transformers, tmp_path):
    assert merge([shared_project.store.folder], Store(tmp_path)).hunts == 1
    assert merge([shared_project.store.folder], Store(tmp_path)).hunts == 0
    (tmp_path / "hunts/broken.json").write_text("{")
    (hunt,), problems = read_hunts(Store(tmp_path))
    assert hunt.id == on_transformers[0]["id"] and problems == ["hunt broken.json is damaged"]
    assert hunt.faults and all((tmp_path / fault.script).is_file() for fault in hunt.faults)
    assert not (shared_project.folder / ".hypothesis").exists()


def test_each_planted_fault_is_found_once_and_the_sound_target_has_none(planted):
    hunt, _ = planted
    faults = {fault.target: fault for fault in hunt.faults}
    assert len(hunt.faults) == 2 and hunt.cases == 80
    assert set(faults["suppress-ignored"].options) == {"max_new_tokens", "suppress_tokens"}
    assert [side.broke for side in faults["suppress-ignored"].sides if side.name == "sound"] == [None]
    crash = faults["segfault"]
    assert (crash.kind, crash.options, crash.inputs) == ("crash", {"max_new_tokens": 3}, [[61]])


def test_run_fails_on_a_faults_suite(planted, tmp_path):
    fault = next(fault for fault in planted[0].faults if fault.target == "suppress-ignored")
    (cell,) = decodebench.run(fault.suite, store=tmp_path).cells
    assert cell.findings[0].message == fault.finding.message
    assert not fault.script_shows_it and "decodebench.run(" in Path(fault.script).read_text()


def test_with_only_new_a_known_fault_fails_nothing(planted):
    hunt, store = planted
    first, second = hunt.faults
    earlier = [read_hunts(store)[0][0].model_copy(update={"faults": [first]})]
    assert (is_new(first, earlier), is_new(second, earlier)) == (False, True)
    known = hunt.model_copy(update={"faults": [first.model_copy(update={"new": False})]})
    assert (exit_code(hunt, only_new=True), exit_code(known, only_new=True), exit_code(known)) == (1, 0, 1)


@pytest.mark.slow
def test_the_same_seed_finds_the_same_faults(shared_project, planted, tmp_path):
    hunt, _ = planted
    again = run_hunt(load_suite(shared_project.write(PLANTED)), Store(tmp_path), cases=80)
    files = {"suite", "script", "report"}
    assert [each.model_dump(exclude=files) for each in again.faults] == [
        each.model_dump(exclude=files) for each in hunt.faults
    ]
    assert again.covered == hunt.covered


@pytest.fixture
def next_night(shared_project, planted, tmp_path, monkeypatch):
    """A hunt that knows the planted faults, and draws no case that would find them."""
    monkeypatch.setattr(search, "refused_options", lambda *given: refused_options(*given) | {"suppress_tokens"})
    merge([planted[1].folder], Store(tmp_path))

    def hunt(text):
        suite = load_suite(shared_project.write(text))
        return run_hunt(suite, Store(tmp_path), targets=["suppress-ignored"], cases=3, seed=1)

    return hunt


def test_a_known_fault_stays_red_whatever_the_seed(next_night):
    hunt = next_night(PLANTED)
    (fault,) = hunt.faults
    assert (hunt.retried, fault.new) == (1, False) and "fail" not in hunt.outcomes
    assert set(fault.options) == {"max_new_tokens", "suppress_tokens"}
    assert (exit_code(hunt), exit_code(hunt, only_new=True)) == (1, 0)


@pytest.mark.slow
def test_a_known_fault_turns_green_when_it_is_waived_or_mended(planted, next_night):
    fault = next(fault for fault in planted[0].faults if fault.target == "suppress-ignored")
    waived = next_night(PLANTED + "\n" + waiver_text(fault, date.today()).replace('""', '"filled in"'))
    assert ([bool(each.waived) for each in waived.faults], exit_code(waived)) == ([True], 0)
    mended = next_night(workload("w", prompts=PROMPTS) + target("none", "suppress-ignored"))
    assert (mended.faults, mended.retried, exit_code(mended)) == ([], 1, 0)


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_found(project):
    project.write(workload("w", prompts=PROMPTS) + target("too-long"))
    command = [sys.executable, "-m", "decodebench", "hunt", "decodebench.toml", "--cases", "100000", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=project.folder, preexec_fn=heed_signals, **pipes) as hunting:
        next(line for line in hunting.stderr if "cases:" in line)
        hunting.send_signal(signal.SIGINT)
        hunt = json.loads(hunting.communicate()[0])
    assert hunting.returncode == 1 and hunt["interrupted"] and hunt["cases"] < 100_000
    assert (project.folder / of_kind(hunt, "constraint-violated")["suite"]).is_file()


@pytest.mark.slow
def test_a_hang_costs_one_case(project):
    suite = project.write(workload("w", prompts=PROMPTS) + target("hang", timeout=2, settings={"prompt": [61]}))
    hunt = run_hunt(load_suite(suite), project.store, cases=80)
    assert hunt.cases == 80 and [fault.kind for fault in hunt.faults] == ["timeout"]


@pytest.mark.runtimes
def test_a_refusal_is_no_fault_and_another_error_is_one(tmp_path):
    suite = small_suite()
    plan, _ = plan_hunt(suite, [], [], small=True)
    ground = grounds_of(suite, plan)[0]
    cases = [
        {"prefill_chunk_size": 2, "use_cache": False},
        {"prompt_lookup_num_tokens": 2, "use_cache": False},
        {"prompt_lookup_num_tokens": 2, "use_cache": False, "feed": "embeds"},
        {"prefill_chunk_size": 2, "feed": "embeds"},
    ]
    trials = [Trial(ground, [[5, 6, 7]], {"max_new_tokens": 1} | options) for options in cases]
    with Crew(plan, tmp_path, 1) as crew:
        results = list(crew.each(methodcaller("attempt", trial, "torch-cpu") for trial in trials))
    assert [bool(refusal(each)) for each in results] == [True, True, True, False]
    assert [[symptom.kind for symptom in symptoms_of(each)] for each in results] == [[], [], [], ["crash"]]

    tally = Tally()
    for result in results:
        tally.add([result])
    unjudged = [each.model_dump() for each in tally.summary()["unjudged"]]
    assert {(each["target"], each["outcome"]) for each in unjudged} == {("torch-cpu", "refused")}
    assert sum(each["cases"] for each in unjudged) == 3 and all(each["reason"] for each in unjudged)
