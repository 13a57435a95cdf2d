"""`history`, `bisect` and `--with PATH`, on a small library that a backend imports and on real releases."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from decodebench.compare import CellComparison, Comparison, LatencyChange
from decodebench.environments import requirements, sources
from decodebench.errors import UsageError
from decodebench.history import points, releases
from decodebench.history.bisection import SLOWER, Symptom, search, verdict_on
from decodebench.suite import load_suite
from decodebench.targets.base import libraries
from tests.repositories import NUMPY_OPT, asv, asv_results, commit, git

WORKLOAD = '[workloads.story]\nmodel = "opt"\nprompts = [[2, 5, 7]]\ngenerate = { max_new_tokens = 4 }\n'
SUITE = WORKLOAD + '[targets.own]\nbackend = "plugin"\nplugin = "backend.py"\nwith = ["scaling"]\n'
BACKEND = """

class Scaled(NumpyOpt):
    def forward(self, ids):
        import scaling

        return scaling.scale(super().forward(ids))


def load(family, folder, settings):
    return Scaled(folder)
"""
PROJECT = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "scaling"
version = "1.0"
"""
SOUND, WRONG = "def scale(logits):\n    return logits\n", "def scale(logits):\n    return -logits\n"


@pytest.fixture(scope="module")
def library(shared_project):
    """Its commits are: sound, unbuildable, sound, wrong, wrong."""
    folder = shared_project.folder / "scaling"
    changes = [
        {"pyproject.toml": PROJECT, "scaling.py": SOUND},
        {"pyproject.toml": "broken"},
        {"pyproject.toml": PROJECT},
        {"scaling.py": WRONG},
        {"README": "Scales."},
    ]
    (shared_project.folder / "backend.py").write_text(NUMPY_OPT + BACKEND)
    shared_project.write(SUITE)
    return SimpleNamespace(project=shared_project, folder=folder, commits=[commit(folder, each) for each in changes])


@pytest.mark.slow
def test_history_steps_over_what_will_not_build_and_resumes(library):
    project, commits = library.project, library.commits

    def history(span):
        done = project.command("history", "scaling", "--repo", "scaling", span, "--json")
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)["revisions"]

    code, first = history(f"{commits[0]}..{commits[2]}")
    assert (code, [each["cells"][0]["status"] for each in first]) == (3, ["error", "pass"])
    code, second = history(f"{commits[1]}..{commits[3]}")
    assert (code, [each["cells"][0]["status"] for each in second]) == (1, ["pass", "fail"])
    assert second[0]["id"] == first[1]["id"]
    assert str(project.folder) not in json.dumps(second)

    folder = project.store.folder / "asv/scaling-commits"
    for rebuilt in (False, True):
        if rebuilt:
            for path in folder.glob("results/*/*-decodebench-*.json"):
                path.unlink()
            assert project.command("rebuild", "scaling", "--repo", "scaling").returncode == 0
        results = asv_results(folder / "results")
        rates = [results[each]["accuracy.story_on_own.track_token_error_rate"].get("result") for each in commits[1:4]]
        assert rates == [None, [0], [1]]


@pytest.mark.slow
def test_bisect_names_the_commit(library):
    commits = library.commits
    done = library.project.command("bisect", "scaling", commits[0], "HEAD", "--repo", "scaling", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["first_bad"], result["last_good"]) == (1, commits[3], commits[2])
    assert [step["revision"] for step in result["steps"][:2]] == [commits[0], commits[4]]


def test_bisect_finds_where_a_fault_was_mended(library):
    mending = commit(library.folder, {"scaling.py": SOUND})
    done = library.project.command(
        "bisect", "scaling", library.commits[4], mending, "--repo=scaling", "--mended", "--json"
    )
    git(library.folder, "reset", "--hard", library.commits[4])
    result = json.loads(done.stdout)
    assert (result["mended"], result["first_bad"], result["last_good"]) == (True, library.commits[4], mending)


def test_bisect_says_when_nothing_changed(library):
    done = library.project.command("bisect", "scaling", *library.commits[3:], "--repo", "scaling")
    assert done.returncode == 0
    assert "Nothing changed" in done.stdout


def test_bisect_gives_no_answer_from_an_end_that_was_not_measured(library):
    done = library.project.command("bisect", "scaling", *library.commits[:2], "--repo", "scaling")
    assert done.returncode == 3
    assert "could not be installed" in done.stderr


def test_with_a_folder_measures_uncommitted_work(library, tmp_path):
    git(tmp_path, "clone", "--quiet", library.folder, "work")
    work = tmp_path / "work"
    assert sources.as_pin(str(work)) == sources.pin_of_commit("scaling", library.commits[-1])
    (work / "fix.py").write_text(SOUND)
    (work / "scaling.py").write_text("from fix import scale\n")
    (work / "pyproject.toml").write_text(PROJECT + '[tool.hatch.build]\ninclude = ["*.py"]\n')
    before = sorted(work.iterdir())
    assert library.project.run(SUITE, pins=[str(work)])["story", "own"].status == "pass"
    assert sorted(work.iterdir()) == before


@pytest.mark.slow
def test_history_of_real_releases_reaches_the_regressions_page(project):
    project.write(WORKLOAD)
    done = project.command("history", "transformers", "4.52.1", "4.51.3", "-t", "torch-cpu", "--json")
    cells = {each["label"]: each["cells"][0] for each in json.loads(done.stdout)["revisions"]}
    assert done.returncode == 1
    assert [(label, cell["versions"]["transformers"], cell["status"]) for label, cell in cells.items()] == [
        ("transformers 4.51.3", "4.51.3", "pass"),
        ("transformers 4.52.1", "4.52.1", "fail"),
    ]
    folder = project.store.folder / "asv/transformers"
    assert asv(folder, "publish").returncode == 0
    regressions = json.loads((folder / "html/regressions.json").read_text())["regressions"]
    assert "findings.story_on_torch_cpu.track_count('token-mismatch')" in [entry[0] for entry in regressions]


@pytest.mark.runtimes
def test_a_range_holds_its_ends_and_no_yanked_release():
    found = [str(each) for each in releases.chosen("transformers", ["4.51.3..4.52", "4.45"])]
    assert found == ["4.45.0", "4.51.3", "4.52.1", "4.52.2", "4.52.3", "4.52.4"]


def test_a_release_always_gets_the_same_commit(tmp_path, monkeypatch):
    old, middle, new = map(Version, ("1.9.0", "1.10.0", "2.0.0"))
    alone = releases.commits(tmp_path / "a", "thing", [middle])
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Another")
    releases.commits(tmp_path / "b", "thing", [new, old])
    held = releases.commits(tmp_path / "b", "thing", [middle])
    assert held[middle] == alone[middle]
    assert git(tmp_path / "b", "rev-list", "--reverse", "HEAD").split() == [held[old], held[middle], held[new]]
    assert releases.pin_at(tmp_path / "b", held[new]) == "thing==2.0.0"


@given(st.data(), st.integers(2, 40))
def test_search_brackets_the_first_bad_point_as_closely_as_can_be_known(data, count):
    first_bad = data.draw(st.integers(1, count - 1))
    unknown = data.draw(st.sets(st.integers(0, count - 1))) - {0, count - 1}
    asked = []

    def verdict_at(at):
        asked.append(at)
        return "unknown" if at in unknown else "bad" if at >= first_bad else "good"

    good, bad = search(count, verdict_at)
    assert good < first_bad <= bad
    assert set(range(good + 1, bad)) <= unknown
    assert len(asked) == len(set(asked))
    assert unknown or len(asked) <= (count - 2).bit_length()


@pytest.mark.parametrize(
    ("verdict", "interval", "expected"),
    [
        ("slower", (3.0, 5.0), "bad"),
        ("same", (0.98, 1.02), "good"),
        ("inconclusive", (0.8, 1.3), "good"),
        ("inconclusive", (0.8, 2.5), "unknown"),
        ("inconclusive", None, "unknown"),
    ],
)
def test_a_step_is_good_only_if_the_slowdown_is_ruled_out(verdict, interval, expected):
    names, latency = {"workload": "w", "target": "t"}, LatencyChange(verdict=verdict, interval=interval, reason="noise")
    cell = CellComparison(**names, base_status="pass", head_status="pass", latency=latency)
    symptom = Symptom(**names, what=SLOWER, least_ratio=4)
    assert verdict_on(Comparison.model_construct(cells=[cell]), [symptom])[0] == expected


def test_a_history_leaves_out_the_targets_that_its_package_does_not_reach(project):
    suite = load_suite(project.write(WORKLOAD))
    assert points.targets_using(suite, "onnxruntime", (), ()) == ["onnxruntime"]
    assert points.targets_using(suite, "ai-edge-litert", (), ()) == ["tflite-x86", "tflite-arm"]
    with pytest.raises(UsageError, match="would test nothing"):
        points.targets_using(suite, "onnxruntime", ["torch-cpu"], ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["history", "transformers", "main"], "not a version"),
        (["history", "transformres", "4.44.2"], "would test nothing"),
        (["history", "scaling", "HEAD..HEAD", "--repo", "scaling"], "holds no commit"),
        (["history", "scaling", "HEAD", "--repo", "absent"], "not the top folder"),
        (["bisect", "transformers", "4.52.1", "4.52.1"], "does not come before"),
        (["bisect", "scaling", "HEAD", "HEAD~1", "--repo", "scaling"], "not an ancestor"),
        (["bisect", "scaling", "1", "2", "--kind", "crsh"], "did you mean 'crash'"),
        (["run", "--with", "./absent"], "neither a wheel nor a folder"),
    ],
)
def test_bad_usage(library, arguments, message):
    done = library.project.command(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "-e ./vendor/transformers",
        "./torch-2.9.0-py3-none-any.whl",
        "-e git+file:///x#egg=transformers",
        "-r a.txt",
        "-r b",
    ],
)
def test_a_requirement_that_cannot_be_followed_is_not_passed_over(tmp_path, line):
    (tmp_path / "a.txt").write_text("-e .\n./tools/torch-helpers\ntorch==2.13.0\n")
    assert requirements.read(tmp_path / "a.txt") == {"torch": "torch==2.13.0"}
    (tmp_path / "a.txt").write_text(line)
    with pytest.raises(UsageError):
        requirements.read(tmp_path / "a.txt", libraries())
