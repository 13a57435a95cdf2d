"""A cell is reused if nothing that it depends on has changed, and never otherwise."""

import json
import shutil
from pathlib import Path

import pytest

from decodebench.errors import UsageError
from decodebench.measure.replies import Replies
from decodebench.runner import Means

EXAMPLE = Path(__file__).parents[2] / "examples/numpy_opt.py"
PLUGIN = f"""
import os, runpy, sys, time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
import helper

def load(family, folder, settings):
    (Path(__file__).parent / "table.txt").read_text()
    if os.environ.get("ENGINE_MODE") == "refusing":
        raise MemoryError
    return runpy.run_path("{EXAMPLE}")["load"](family, folder, settings)
"""
SUITE = """
timing.samples = 1
models.own.source = "checkpoint"
[workloads.story]
model = "own"
prompts = [[2, 9, 11]]
generate.max_new_tokens = 3
[targets.own]
backend = "plugin"
plugin = "engine.py"
"""
REUSE = Means(reuse=True)


@pytest.fixture
def team(project):
    shutil.copytree(project.models / "opt", project.folder / "checkpoint")
    for name, text in {"engine.py": PLUGIN, "helper.py": "", "table.txt": "1"}.items():
        (project.folder / name).write_text(text)
    return project


def cell_of(team, text=SUITE, means=REUSE, **options):
    return team.run(text, means=means, **options)["story", "own"]


def append(path, text):
    path.write_text(path.read_text() + text)


def test_an_unchanged_cell_is_taken_whole_and_names_the_run_that_measured_it(team):
    first = cell_of(team)
    assert (first.status, first.reused_from) == ("pass", None)
    (run,), _ = team.store.runs()
    (team.folder / "notes.txt").write_text("nothing reads this")
    more = SUITE + '[workloads.other]\nmodel = "own"\nprompts = [[2, 5]]\ngenerate.max_new_tokens = 2\n'
    for _ in range(2):
        again = cell_of(team, more)
        assert again.model_copy(update={"evidence": first.evidence}) == first.model_copy(update={"reused_from": run.id})
    done = team.command("run", "--reuse", "--json")
    assert [cell["reused_from"] is not None for cell in json.loads(done.stdout)["cells"]] == [True, True]
    assert f"reused from run {run.id}" in done.stderr
    assert cell_of(team, means=Means()).reused_from is None


@pytest.mark.slow
def test_each_change_has_the_cell_measured_again(team, monkeypatch):
    text = SUITE
    cell_of(team)
    for name in ("engine.py", "helper.py", "table.txt", "checkpoint/generation_config.json"):
        append(team.folder / name, "\n")
        assert cell_of(team).reused_from is None, name
    for variable in ("ENGINE_MODE", "ONEDNN_MAX_CPU_ISA"):
        monkeypatch.setenv(variable, "AVX2")
        assert cell_of(team).reused_from is None, variable
    for old, new in (
        ("tokens = 3", "tokens = 2"),
        ("11]", "12]"),
        ("samples = 1", "samples = 2"),
        ('.py"', '.py"\nthreads = 2'),
    ):
        text = text.replace(old, new)
        assert cell_of(team, text).reused_from is None, new
    assert cell_of(team, text).reused_from is not None
    monkeypatch.setattr("decodebench.runner.reuse.own_code_digest", lambda: "a later release")
    assert cell_of(team, text).reused_from is None


def test_an_error_and_a_cell_whose_evidence_is_gone_are_measured_again(team, monkeypatch):
    first = cell_of(team)
    team.store.trace_path(first.items[0].traces[0]).unlink()
    again = cell_of(team)
    assert (again.status, again.reused_from) == ("pass", None)
    monkeypatch.setenv("ENGINE_MODE", "refusing")
    for _ in range(2):
        refused = cell_of(team)
        assert (refused.status, refused.reused_from) == ("error", None)


@pytest.mark.slow
def test_a_pin_counts_where_it_reaches_the_target(project):
    text = 'timing.samples = 0\n[workloads.w]\nmodel = "whisper"\ninputs = "a.wav"\ngenerate.max_new_tokens = 2\n'

    def reused(*pins):
        cells = project.run(text, means=REUSE, targets=["onnxruntime"], pins=pins)
        return cells["w", "onnxruntime"].reused_from is not None

    assert [reused(), reused("ai-edge-litert==1.4.0"), reused("onnxruntime==0.0.1")] == [False, True, False]
    shutil.copy(project.folder / "b.wav", project.folder / "a.wav")
    assert not reused()


def test_fresh_asks_once_for_what_an_earlier_run_was_told(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path))
    answers, fresh = iter(range(9)), Replies(fresh=True)
    told = [each.get("key", answers.__next__) for each in (Replies(), Replies(), fresh, fresh, Replies())]
    assert told == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("means", "words"), [({"reuse": True, "fresh": True}, "reuses nothing"), ({"jobs": 0}, "1 or more")]
)
def test_means_that_make_no_sense_are_refused(means, words):
    with pytest.raises(UsageError, match=words):
        Means(**means)
