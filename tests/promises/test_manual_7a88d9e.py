"""What the manual of 7a88d9e shows, beyond flags, exit codes and keys. These tests are never edited to fit a change."""

import json
import sys
from importlib.metadata import version

import pytest
from playwright.sync_api import expect

import decodebench
from decodebench.store import Store
from tests.dashboard.browsing import COMMAND, serving, visiting
from tests.promises import surface
from tests.promises.surface import DAY, OPEN_OBJECTS, call

pytestmark = pytest.mark.parametrize("release", ["7a88d9e"], indirect=True)

# The workloads and targets that its commands and tables name.
BUILT_IN = {
    "quick": ("opt-greedy whisper-forced", "torch-cpu tflite-arm"),
    "release": ("", "tflite-arm-forced-fp16"),
    "faults": (
        "forced-tokens multi-eos-beam multi-eos-sample embeds-penalty embeds-ngram embeds-padded-penalty embeds-chunks"
        " padded-forced-bos unasked-timestamps double-scaling nbest-copies length-penalty fp16-padding chained-masks",
        "whole-graph int8-old-runtime torch-cpu torch-fp16-eager",
    ),
}
CHECKS = (
    "front-end finite-scores live-beams penalties vocabulary constraints timestamps beam-scores distinct-beams"
    " idle-options padding embeddings reference regret rivals sampling teacher-forced language scores untraced"
    " long-form speech returned-scores token-times options completes"
)


def stored_run(project, label):
    return next(run for run in Store(project / "store").runs()[0] if run.label == label)


def outcomes(cells):
    """By workload and target. What is sampled may differ, so its tokens are left out."""
    return {
        (cell.workload, cell.target): (
            cell.status,
            [each.kind for each in cell.findings],
            [(item.id, item.tokens, item.segments) for item in cell.items if not cell.draws],
        )
        for cell in cells
    }


def test_the_version_is_printed(release):
    assert call(release.folder, "--version").stdout.split()[-1] == version("decodebench")


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_suites_keep_their_names(release, name):
    suite, (workloads, targets) = decodebench.load_suite(name), BUILT_IN[name]
    assert set(workloads.split()) <= set(suite.workloads)
    assert set(targets.split()) <= set(suite.targets)


def test_checks_keep_their_names(released):
    assert set(CHECKS.split()) <= set(json.loads(call(released, "doctor hunt.toml --json").stdout)["checks"])


def test_every_key_of_the_policy_is_taken(released):
    done = call(released, f"signoff 1.0 --suite every-key.toml --date {DAY} --no-record --json")
    assert json.loads(done.stdout)["verdict"] in ("incomplete", "no-go")


def test_the_python_example(released, monkeypatch):
    monkeypatch.chdir(released)
    cells = decodebench.read_store()
    times = cells.pivot_table(index="created", columns="workload", values="median_s")
    assert set(times) == set(decodebench.load_suite().workloads)
    assert set(decodebench.read_store(table="items", runs=["devices"])["label"]) == {"devices"}
    report = decodebench.sign_off("1.0", out="report", record=False)
    assert (report.verdict, report.exit_code, report.reasons) == ("go", 0, [])
    written = {each.name for each in released.glob("report/*")}
    assert {"report.html", "report.md", "report.json", "junit.xml"} <= written


def test_counts_are_compared_and_followed(released):
    from decodebench.compare.changes import find_count_changes

    [cell] = json.loads(call(released, "compare devices v2 -t phone --json").stdout)["cells"]
    assert (cell["instructions"]["verdict"], cell["instructions"]["ratio"]) == ("same", 1)
    assert [each.end for each in find_count_changes([100, 100, 102, 102], 1.01)] == [2]


@pytest.mark.slow
def test_asv_results_are_rebuilt_from_the_store(released):
    assert call(released, "rebuild transformers --store store --out rebuilt").returncode == 0
    assert call(released, "publish --config rebuilt/asv/transformers/asv.conf.json", module="asv").returncode == 0
    [index] = released.glob("rebuilt/asv/transformers/**/html/index.json")
    assert "4.52.1" in json.loads(index.read_text())["tags"]


def test_variables_choose_what_asv_runs(released, monkeypatch):
    for name, value in {"SUITE": "devices.toml", "TARGETS": "small,phone", "WORKLOADS": "story"}.items():
        monkeypatch.setenv(f"DECODEBENCH_{name}", value)
    cells = {name.split(".")[1] for name in surface.asv_benchmarks(released)}
    assert cells == {"suite", "story_on_small", "story_on_phone"}


@pytest.mark.runtimes
@pytest.mark.slow
def test_a_variable_chooses_where_asv_stores(released):
    surface.commit_all(released)
    chosen = {"DECODEBENCH_TARGETS": "model", "DECODEBENCH_WORKLOADS": "story", "DECODEBENCH_STORE": "chosen"}
    assert call(released, "run HEAD^!", module="asv", **chosen).returncode == 0
    assert decodebench.read_store(released / "chosen")["status"].tolist() == ["pass"]


def test_init_writes_a_workflow_and_overwrites_nothing(release, released):
    before = {name: (released / name).read_bytes() for name in ("decodebench.toml", "asv.conf.json")}
    call(released, "init")
    [workflow] = released.glob(".github/workflows/*")
    assert "DECODEBENCH_REQUIREMENT" in workflow.read_text()
    assert before == {name: (released / name).read_bytes() for name in before}


@pytest.mark.runtimes
@pytest.mark.slow
def test_plugins_for_causal_models_whisper_and_long_clips_and_a_front_end(released):
    run = decodebench.run(released / "decodebench.toml", store=released / "new", targets=["steps", "ear", "long"])
    now = outcomes(run.cells)
    assert len(now) == 4 and now.items() <= outcomes(stored_run(released, "1.0").cells).items()
    cells = {(cell.workload, cell.target): cell for cell in run.cells}
    assert cells["calls", "ear"].checks["front-end"] == cells["lecture", "long"].checks["long-form"] == "passed"
    assert "llama/model.safetensors" in cells["ids", "steps"].footprint.target.files


@pytest.mark.runtimes
def test_targets_are_held_to_the_accepted_tokens(released):
    path = released / "decodebench.accepted.json"
    accepted = json.loads(path.read_text())
    accepted["decodes"][0]["sequences"] = [[9, 9, 9, 9]]
    path.write_text(json.dumps(accepted))
    [cell] = json.loads(call(released, "run -t model -w story --json").stdout)["cells"]
    wanted = [each["sequences"][0] for each in accepted["decodes"] if each["workload"] == "story"]
    assert (cell["status"], [item["reference_tokens"] for item in cell["items"]]) == ("fail", wanted)


@pytest.mark.runtimes
@pytest.mark.slow
def test_the_whole_suite_gives_the_same_cells_keys_and_verdict(released, promised):
    then = stored_run(released, "1.0")
    done = call(released, "run --store new --json")
    assert done.returncode == 1, done.stderr
    assert outcomes(Store(released / "new").runs()[0][0].cells) == outcomes(then.cells)
    written = json.loads((released / f"store/runs/{then.id}.json").read_text())
    assert surface.key_paths(written, OPEN_OBJECTS) - surface.key_paths(json.loads(done.stdout)) == set()
    assert surface.verdict(released, "--store new") == promised["verdicts"]["1.0"]


@pytest.mark.runtimes
@pytest.mark.slow
def test_a_target_runs_in_a_python_of_its_own_and_the_teams_code_is_not_reused(released):
    with (released / "hunt.toml").open("a") as suite:
        suite.write(f'targets.own = {{ backend = "plugin", plugin = "backend.py", python = "{sys.executable}" }}\n')
    first, second = (
        decodebench.run(released / "hunt.toml", store=released / "new", targets=["own"], reuse=True) for _ in range(2)
    )
    assert [(cell.status, cell.reused_from) for cell in first.cells + second.cells] == [
        ("pass", None),
        ("pass", None),
    ]


@pytest.mark.runtimes
@pytest.mark.slow
def test_files_are_handed_over_and_signed_off(released):
    suite = released / "devices.toml"
    suite.write_text(suite.read_text() + '[signoff]\nrequire = ["small"]\n')
    assert call(released, "run devices.toml -t small --label release --store new").returncode == 0
    done = call(released, "artifacts devices.toml -t small --out ship --store new --json")
    [listed] = json.loads(done.stdout)["artifacts"]
    assert {".versions", ".tested_in.run", ".tested_in.workload"} <= surface.key_paths(listed)
    assert {".sha256", ".bytes", ".signatures.inputs", ".signatures.outputs"} <= surface.key_paths(
        list(listed["files"].values())
    )
    assert {"artifacts.json", "example.py", "config.json"} <= {each.name for each in released.glob("ship/opt/small/*")}
    assert call(released, "signoff release --suite devices.toml --ship ship/opt/small --store new").returncode == 0


@pytest.mark.slow
def test_the_dashboards_addresses_show_the_store(released, browser):
    shown = {
        "?run=1.1&base=1.0": "token-mismatch",
        "failure-map?kind=token-mismatch": "token-mismatch",
        "trends?workload=story&target=server": "story",
        "cell?run=1.0&workload=lecture&target=server&item=long.flac&window=1": "the ferry leaves at noon",
        "hunts": "token-mismatch",
        "masks?way=select": "select",
        "compare?base=1.0&run=1.1": "token-mismatch",
        "compare?mode=targets&run=devices&base_target=full&target=small": "small",
        "sign-off?run=1.1&base=1.0": "NO-GO",
    }
    with serving(COMMAND, released) as (_, port), visiting(browser, port) as page:
        for address, text in shown.items():
            page.goto(f"http://127.0.0.1:{port}/{address}")
            expect(page.get_by_test_id("stMain")).to_contain_text(text)
            expect(page.get_by_test_id("stException")).to_have_count(0)
