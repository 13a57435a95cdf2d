"""What each release offered keeps working. A later one may add to it. Only a step in the changelog changes a test."""

import datetime
import importlib
import inspect
import json
import re

import pytest

import decodebench
from tests.promises import surface
from tests.promises.releases import RELEASES
from tests.promises.surface import call

CALLS = [
    pytest.param(release.name, words, marks=marks)
    for release in RELEASES.values()
    for calls, marks in (
        (release.store_calls, []),
        (release.measuring_calls, [pytest.mark.runtimes]),
        (release.slow_calls, [pytest.mark.runtimes, pytest.mark.slow]),
    )
    for words in calls
]
SIGNATURES = [each for release in RELEASES.values() for each in release.signatures.items()]

# The keys of `signoff` and `compare` that the changelog withdraws.
WITHDRAWN = re.compile(
    r"\.(other_suites|conflicts|reasons\.ids|(faults|fixed)\.(id|short_id)|limits\.(id|lost|exceeded))\b|.*\.discounted_ratio$"
)

# For a promise that every release made alike, or that needs the first one's project.
first_release = pytest.mark.parametrize("release", ["d5d86ae"], indirect=True)


def test_every_command_keeps_its_flags(promised):
    for command, flags in promised["flags"].items():
        assert set(flags) <= set(surface.flags(command)), command


@pytest.mark.parametrize(("release", "words"), CALLS, indirect=["release"])
def test_exit_codes_and_json_keys(release, released, promised, words):
    done = call(released, f"{words} --json")
    assert done.returncode == release.calls[words], done.stderr
    kept = {key for key in promised["keys"][words].split() if not WITHDRAWN.match(key)}
    if "--suite devices.toml" in words:  # another suite's release is no longer taken for its base
        kept = {key for key in kept if not key.startswith((".base.", ".differences.", ".limits."))}
    printed = json.loads(done.stdout)
    if words.startswith("hunt"):  # what the target lacks is no longer drawn and skipped; see the changelog
        assert "feed" in printed["covered"]["missed"] and printed["unjudged"] == []
        kept = {key for key in kept if not key.startswith(".unjudged.")}
    assert kept - surface.key_paths(printed) == set()


def test_bad_usage_exits_with_2(release, released):
    codes = {words: call(released, words).returncode for words in release.bad_usage}
    assert codes == dict.fromkeys(release.bad_usage, 2)


@first_release
def test_a_damaged_run_exits_with_3(released):
    (released / ".decodebench/runs/cut.json").write_text("{")
    for words in ("export", "compare 1.0 1.1 -w story -t model", "signoff 1.0", "merge .decodebench --store merged"):
        assert call(released, words).returncode == 3, words


def test_the_cache_is_listed_by_kind(tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("CACHEDIR.TAG", "entry"):
        (tmp_path / "models" / name).write_text("1234")
    for words in ("cache --json", "cache list --json"):
        listed = json.loads(call(tmp_path, words, DECODEBENCH_CACHE=str(tmp_path)).stdout)
        assert (listed["models"]["entries"], listed["models"]["bytes"]) == (1, 4)


def test_tables_keep_their_columns(released, promised):
    assert surface.columns(released, "cells") == list(decodebench.read_store(released / "store"))
    for table, columns in promised["columns"].items():
        assert set(decodebench.read_store(released / "store", table)) >= set(columns)


@pytest.mark.parametrize(("name", "arguments"), SIGNATURES)
def test_functions_keep_their_import_paths_and_arguments(name, arguments):
    module, function = name.split(":")
    positional, _, named = (part.split() for part in arguments.partition("*"))
    signature = inspect.signature(getattr(importlib.import_module(module), function))
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(*positional, **dict.fromkeys(named))


@first_release
def test_the_documented_functions_give_what_the_commands_print(released):
    from decodebench.compare import compare, compare_cells, side_named
    from decodebench.compare.changes import find_changes
    from decodebench.store import Store

    runs, _ = Store(released / "store").runs()
    base, head = side_named(runs, "1.0"), side_named(runs, "1.1")
    assert compare(base, head).model_dump(mode="json") == json.loads(call(released, "compare 1.0 1.1 --json").stdout)
    cells = {(cell.workload, cell.target): cell for cell in base[0].cells}
    assert compare_cells(base[0], cells["story", "model"], base[0], cells["story", "shifted"]).new
    assert [(each.kind, each.end) for each in find_changes([1] * 9 + [2] * 9)] == [("step", 9)]
    report = decodebench.sign_off("1.1", store=released / "store", date=datetime.date(2027, 1, 1), record=False)
    assert (report.verdict, report.exit_code) == ("no-go", 1)
    assert "token-mismatch" in report.reasons[0].headline
    with pytest.raises(decodebench.UsageError):
        decodebench.load_suite(released / "absent.toml")


def test_every_suite_key_is_taken_and_the_suite_keeps_its_identity(released, promised):
    assert decodebench.load_suite(released / "every-key.toml").digest == promised["suite_digest"]


@pytest.mark.runtimes
@first_release
def test_plugins_of_both_kinds(released):
    suite = decodebench.load_suite(released / "decodebench.toml")
    run = decodebench.run(suite, store=released / "new", targets=["model", "loop", "raises"])
    cells = {(cell.workload, cell.target): cell for cell in run.cells}
    for place in (("story", "model"), ("beams", "model"), ("story", "loop")):
        assert (cells[place].status, cells[place].checks["finite-scores"]) == ("pass", "passed")
    assert [cells[name, "loop"].reason for name in ("beams", "calls")] == ["no beams here", "OPT only"]
    assert cells["story", "raises"].reason == "crash"


def test_asv_finds_the_same_series_through_the_released_configuration(released, promised):
    found = surface.asv_benchmarks(released)
    for name, benchmark in promised["benchmarks"].items():
        if name.endswith((".track_wer", ".track_cer")):  # withdrawn; see the changelog
            continue
        assert (found[name]["version"], found[name]["unit"]) == (benchmark["version"], benchmark["unit"]), name
        for earlier, now in zip(benchmark["params"], found[name]["params"], strict=True):
            assert set(earlier) <= set(now)
